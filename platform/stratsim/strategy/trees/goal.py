"""What the search is after: the worth of a point, and whether it beats the best response so far."""

import numpy as np

from stratsim.engine.program import Floats
from stratsim.strategy.lean import lean
from stratsim.strategy.problem import TIE
from stratsim.strategy.trees.ensemble import Link, linked
from stratsim.strategy.trees.state import (
    CAP,
    LEAST_GAIN,
    OFFSET,
    REWARD,
    TAKEN,
    THRESHOLD,
    VALUE,
    Agent,
    Stack,
    price,
)

# The best response so far is kept as its amounts followed by f on staying put, and its own f and cost.
STAY, WORTH, COST = -3, -2, -1


@lean
def worth_of(link: Link, goal: Floats, total: float) -> float:
    """f at a total of the leaves."""
    total += goal[OFFSET]
    if np.isnan(goal[THRESHOLD]):
        return float(goal[REWARD] * linked(link, total))
    return float(goal[REWARD]) if linked(link, total - link.round_off) >= goal[THRESHOLD] else 0.0


@lean
def cost_of(agent: Agent, actions: Floats) -> float:
    total = 0.0
    for action in range(len(actions)):
        total += price(agent.terms[action], actions[action, VALUE], actions[action, TAKEN] > 0)
    return total


@lean
def budget_for(goal: Floats, worth: float, best: Floats) -> float:
    """The most that a point of this worth may cost and still match the best response so far."""
    if np.isnan(goal[LEAST_GAIN]):
        return float(worth - best[WORTH] + best[COST])
    return float(min(worth - best[STAY] - goal[LEAST_GAIN] + TIE * abs(worth), best[COST]))


@lean
def promising(agent: Agent, stack: Stack, top: int, cost: float, best: Floats) -> bool:
    """Whether the frame could hold something better than the best response so far."""
    taken = 0.0
    for action in range(len(agent.terms)):
        taken += stack.action[top, action, TAKEN]
    return taken <= agent.goal[CAP] and _beats(agent.goal, stack.action[top], stack.ceiling[top], cost, best)


@lean
def _beats(goal: Floats, actions: Floats, worth: float, cost: float, best: Floats) -> bool:
    """Ties go to the cheaper response, then to the one that uses the action listed first."""
    if worth <= best[STAY]:
        return False
    budget = budget_for(goal, worth, best)
    if not abs(budget - cost) <= TIE * cost:
        return cost < budget
    if abs(cost - best[COST]) > TIE * cost:
        return bool(cost < best[COST])
    for action in range(len(actions)):
        if (actions[action, VALUE] != 0) != (best[action] != 0):
            return bool(actions[action, VALUE] != 0)
    return False


@lean
def offer(agent: Agent, actions: Floats, worth: float, cost: float, best: Floats) -> None:
    if _beats(agent.goal, actions, worth, cost, best):
        for action in range(len(actions)):
            best[action] = actions[action, VALUE]
        best[WORTH], best[COST] = worth, cost
