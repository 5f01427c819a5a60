"""The cost and the rule from the proof of Theorem 4.1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from stratsim.engine.algebra import substitute
from stratsim.engine.nodes import (
    AGENT,
    ONE,
    ZERO,
    Node,
    amount,
    call,
    minimum,
    nonzero,
    symbol,
    total,
    where,
)
from stratsim.engine.program import Floats
from stratsim.incentives.targets import Target
from stratsim.incentives.world import frozen
from stratsim.strategy.actions import Action
from stratsim.strategy.costs import Cost
from stratsim.strategy.problem import Problem, Response
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

ROUND_OFF = 1e-14


def only_free(variable: str, features: Sequence[str], bound: float) -> Behaviour:
    """Every feature and frozen copy can be moved, at c(a; x) = 2B [a_k != 0 for any k but `variable`]."""
    movable = list(dict.fromkeys([variable, *features, *map(frozen, [variable, *features])]))
    formula = 2 * bound * nonzero(total(abs(amount(name)) for name in movable[1:]))
    return Behaviour(tuple(Action(name, {name: ONE}) for name in movable), Cost(formula=formula))


@lru_cache(maxsize=1)
def costs_alone(behaviour: Behaviour) -> dict[str, Node]:
    """What each action costs, as an expression of its amount, when no other is taken."""
    amounts = {action.name: amount(action.name) for action in behaviour.actions}
    return _halve(behaviour.cost.of(amounts), list(amounts))


def _halve(cost: Node, actions: list[str]) -> dict[str, Node]:
    """Dropping half of the actions at a time takes n log n steps for n actions, not n^2."""
    if len(actions) <= 1:
        return dict.fromkeys(actions, cost)
    early, late = actions[: len(actions) // 2], actions[len(actions) // 2 :]
    first, second = (substitute(cost, dict.fromkeys(map(amount, half), ZERO)) for half in (late, early))
    return _halve(first, early) | _halve(second, late)


def free_actions(behaviour: Behaviour) -> dict[str, Action]:
    """By variable, the actions that do nothing but move it, to any value, at no cost."""
    return {
        variable: action
        for action in behaviour.actions
        for variable in list(action.moves)[:1]
        if costs_alone(behaviour)[action.name] is ZERO
        and variable not in behaviour.ranges
        and vars(action) == vars(Action(action.name, {variable: ONE}))
    }


class Demand(NamedTuple):
    """A variable should equal its target, and `action` moves it there for free."""

    variable: str
    action: str
    target: Target

    @property
    def wanted(self) -> Node:
        """h at the frozen copies."""
        copies = [symbol(frozen(name)) for name in (self.variable, *self.target.reads)]
        return call(_Wanted(self.target), [AGENT, *copies])


def indicator(*demands: Demand, text: str = "") -> Rule:
    """f = [x_i = h(copy of x)] for every demand, up to round-off."""
    goals = [_Goal(each.action, each.variable, each.wanted) for each in demands]
    return Rule(
        "indicator", minimum(*(goal.met for goal in goals)), ONE, text=text, solver=partial(_solve, goals)
    )


@dataclass(frozen=True)
class _Wanted:
    target: Target

    def __call__(self, agents: Floats, own: Floats, *read: Floats) -> Floats:
        wanted = self.target(dict(zip(self.target.reads, read, strict=True)), agents.astype(np.int64))
        return np.where(np.isnan(wanted), own, wanted)


class _Goal(NamedTuple):
    action: str
    variable: str
    wanted: Node

    @property
    def met(self) -> Node:
        scale = abs(self.wanted) + abs(symbol(frozen(self.variable)))
        return abs(symbol(self.variable) - self.wanted) <= ROUND_OFF * scale

    @property
    def step(self) -> Node:
        """h - x, less one unit in the last place if the sum would pass h, where the support may end."""
        value = symbol(self.variable)
        gap = self.wanted - value
        return where((value + gap - self.wanted) * gap > 0, gap * (1 - 2**-52), gap)


def _solve(goals: list[_Goal], problem: Problem) -> Response | None:
    """Exact: the free actions win the whole reward, and nothing can do better."""
    amounts = {action.name: ZERO for action in problem.actions} | {goal.action: goal.step for goal in goals}
    if problem.cost.of(amounts) is not ZERO:
        return None
    return Response.of(amounts, problem.cost, "indicator", candidates=problem.at_rest(problem.score) < 1)
