"""Narrowing a frame of the search to what is affordable, and cutting it in two."""

import numpy as np

from stratsim.engine.program import Floats
from stratsim.strategy.actions import STEP_TOLERANCE
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.corner import find_corner, on_step
from stratsim.strategy.trees.ensemble import Nodes
from stratsim.strategy.trees.leaves import Leaves, sweep
from stratsim.strategy.trees.state import (
    CAP,
    FIXED,
    HIGH,
    LINEAR,
    LOW,
    MAX,
    MIN,
    QUADRATIC,
    START,
    STEP,
    TAKEN,
    VALUE,
    Agent,
    Levers,
    Stack,
    duplicate,
    price,
)


@lean
def inward(amount: float, terms: Floats) -> float:
    """The nearest multiple of the step between 0 and `amount`."""
    if terms[STEP] == 0 or np.isinf(amount):
        return amount
    return on_step(np.trunc(amount / terms[STEP] + np.sign(amount) * STEP_TOLERANCE) * terms[STEP], terms)


@lean
def shrink(leaves: Leaves, levers: Levers, agent: Agent, stack: Stack, top: int, spare: float) -> None:
    """Limit each amount to what `spare` more than the corner's cost would buy, and sweep the rows."""
    actions, rows, taken = stack.action[top], stack.row[top], 0.0
    for action in range(len(actions)):
        taken += actions[action, TAKEN]
    for lever in range(len(levers.first_action) - 1):
        members = levers.actions[levers.first_action[lever] : levers.first_action[lever + 1]]
        budget = spare
        for action in members:
            budget += price(agent.terms[action], actions[action, VALUE], actions[action, TAKEN] > 0)
        for action in members:
            state, terms = actions[action], agent.terms[action]
            barred = taken + 1 > agent.goal[CAP] and not state[TAKEN]
            most = 0.0 if barred else _affordable(terms, budget * (1 + 1e-9))
            state[LOW] = min(max(state[LOW], inward(-most, terms)), state[VALUE])
            state[HIGH] = max(min(state[HIGH], inward(most, terms)), state[VALUE])
    for row in levers.rows:
        low = high = agent.rows[row, START]
        for effect in range(levers.first_effect[row], levers.first_effect[row + 1]):
            size, state = agent.effects[effect], actions[levers.cause[effect]]
            if size != 0:
                low += size * state[LOW if size > 0 else HIGH]
                high += size * state[HIGH if size > 0 else LOW]
        sweep(leaves, stack, top, row, max(low, rows[row, LOW]), min(high, rows[row, HIGH]))


@lean
def _affordable(terms: Floats, budget: float) -> float:
    """The largest |t| with FIXED + LINEAR |t| + QUADRATIC t^2 / 2 <= budget."""
    left, linear, quadratic = budget - terms[FIXED], terms[LINEAR], terms[QUADRATIC]
    if left >= 0 and (np.isinf(left) or linear + quadratic == 0):
        return np.inf
    if left <= 0:
        return 0.0
    return float(
        left / linear if quadratic == 0 else 2 * left / (linear + np.sqrt(linear**2 + 2 * quadratic * left))
    )


@lean
def divide_row(nodes: Nodes, levers: Levers, agent: Agent, stack: Stack, top: int, split: int) -> None:
    """Keep the corner's side of a split in frame `top`, and put the other side above it."""
    row, cut = nodes.column[split], nodes.cut[split]
    duplicate(stack, top)
    above, below = (top, top + 1) if stack.row[top, row, VALUE] >= cut else (top + 1, top)
    stack.row[above, row, LOW] = cut
    stack.row[below, row, HIGH] = np.nextafter(cut, -np.inf)
    _refit(levers, agent, stack, top + 1, levers.of_row[row])


@lean
def unsettled(levers: Levers, agent: Agent, actions: Floats) -> int:
    """An action whose relaxed amount is off its steps, or is used without being TAKEN; -1 if none."""
    for action in range(len(actions)):
        amount = actions[action, VALUE]
        if levers.shared[action] and amount != 0:
            terms = agent.terms[action]
            counts = (
                terms[FIXED] > 0 or agent.goal[CAP] < len(actions) or not terms[MIN] <= amount <= terms[MAX]
            )
            if on_step(amount, terms) != amount or (counts and not actions[action, TAKEN]):
                return action
    return -1


@lean
def divide_action(levers: Levers, agent: Agent, stack: Stack, top: int, action: int) -> None:
    """Cut a frame between two steps of an amount, or else into taking the action and leaving it."""
    duplicate(stack, top)
    later, first, terms = stack.action[top, action], stack.action[top + 1, action], agent.terms[action]
    amount, step = first[VALUE], terms[STEP]
    nearest = on_step(amount, terms)
    if nearest < amount:
        first[HIGH], later[LOW] = nearest, on_step(nearest + step, terms)
    elif nearest > amount:
        first[LOW], later[HIGH] = nearest, on_step(nearest - step, terms)
    else:
        first[LOW], first[HIGH], first[TAKEN] = max(first[LOW], terms[MIN]), min(first[HIGH], terms[MAX]), 1.0
        later[LOW], later[HIGH] = max(later[LOW], 0.0), min(later[HIGH], 0.0)
    for frame in (top, top + 1):
        _refit(levers, agent, stack, frame, levers.of_action[action])


@lean
def _refit(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int) -> None:
    """Find a frame's corner after the bounds of one lever changed."""
    if not find_corner(levers, agent, stack, top, lever):
        stack.ceiling[top] = -np.inf
    elif levers.shared[levers.actions[levers.first_action[lever]]]:
        for tree in range(stack.leaf.shape[1]):
            stack.leaf[top, tree] = -1
