"""What the search knows about a problem: each agent's room to move, and the worth of any point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stratsim.engine.distributions import logit
from stratsim.engine.nodes import INFINITY, TRUTHS, ZERO, Node, clip, nonzero, where
from stratsim.engine.program import Floats, Integers, Program
from stratsim.strategy.actions import Action
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.local import localise, parts_of
from stratsim.strategy.problem import LEAST_AMOUNT, Problem

LOSS, COST, LEVEL = range(3)
"""The rows of a point's values; the slack of each limit follows. LOSS is `Problem.loss`, and alone decides
the answer. LEVEL guides the search: where the cheapest action is sought it is 0 or more if the point is good
enough, and otherwise it is what the point earns."""

MIN, MAX, UNIT, AFFORDABLE, REACH_DOWN, REACH_UP, SIDE, PRICE = ROOM = range(8)
"""The last axis of `Ground.room`. Exploring fills in how far is worth going either way, the more promising
SIDE, and the PRICE of going that far."""

_POINTS_AT_ONCE, _OPAQUE_POINTS_AT_ONCE = 2**16, 2**20
_TOKEN_PRICE, _FEIGNED = 1e-12, 1e-13
_OVERSPEND = 4
_JUMPS = TRUTHS | {"floor", "round", "mod", "lookup", "call"}
_KINKS = _JUMPS | {"abs", "min", "max"}


class Ground(NamedTuple):
    """Some agents' `room` (agents, actions, ROOM), with the `best` amounts found for each and their `loss`.

    `step` and `switch` are by action; taking a switch, however little, makes the cost or the score jump.
    """

    room: Floats
    best: Floats
    loss: Floats
    step: Floats
    switch: Floats
    cap: int
    cheapest: bool
    has_kinks: bool


class Points(NamedTuple):
    """`amounts` (actions, points) to judge for the agents `owner`. Item i has first[i] to first[i + 1]."""

    amounts: Floats
    owner: Integers
    first: Integers


def points_for(items: int, each: int, actions: int) -> Points:
    size = items * each
    return Points(np.empty((actions, size)), np.empty(size, np.int64), np.zeros(items + 1, np.int64))


class Landscape:
    """Compiled once for a problem. `columns` are what it needs to know of each agent."""

    def __init__(self, problem: Problem) -> None:
        self.has_jumps, self.has_kinks = bool(problem.operations & _JUMPS), bool(problem.operations & _KINKS)
        if self.has_jumps and problem.threshold is not None:  # a dear way in can often be pared down
            problem = replace(problem, reward=_OVERSPEND * problem.reward)
        self.problem = problem = _with_token_prices(problem)
        amounts = problem.amounts
        loss = problem.loss(amounts)
        if not problem.seeks_cheapest:  # an overflow says nothing about the score's real value
            loss = where(loss > -INFINITY, loss, INFINITY)
        for action in problem.actions:
            loss = where(action.allows(amounts[action.name]), loss, INFINITY) if action.step else loss
        self._holding = {name for parts in problem.holds.values() for name in parts}
        for t in (amounts[name] for name in amounts if name in self._holding):
            loss = where(nonzero(t) * (abs(t) < LEAST_AMOUNT), INFINITY, loss)
        slacks = [
            sign * (limit.value - end)
            for limit in problem.limits
            for sign, end in [(1, limit.low), (-1, limit.high)]
            if abs(end) is not INFINITY
        ]
        values, context = localise([loss, problem.cost.of(amounts), _level(problem), *slacks])
        self.rows, self._program, self._context = len(values), Program(values), list(context)
        room = [node for action in problem.actions for node in _room(problem, action)]
        self.columns = [problem.staying_loss - _round_off(problem), *room, *context.values()]

    def survey(self, columns: Sequence[Floats]) -> "Survey":
        problem, count = self.problem, len(columns[0])
        n, known = len(problem.actions), 1 + 4 * len(problem.actions)
        room = np.zeros((count, n, len(ROOM)))
        room[:, :, :4] = np.array(columns[1:known]).T.reshape(count, n, 4)
        switch = [
            a.name in problem.cost.fixed or a.name in self._holding or bool(problem.cap)
            for a in problem.actions
        ]
        ground = Ground(
            room,
            np.zeros((count, n)),
            columns[0].copy(),
            np.array([action.step for action in problem.actions], dtype=np.float64),
            np.array(switch, dtype=np.float64),
            problem.cap or n,
            problem.seeks_cheapest,
            self.has_kinks,
        )
        return Survey(self, ground, dict(zip(self._context, columns[known:], strict=True)))

    def values(self, points: Points, context: dict[Node, Floats]) -> Floats:
        """The points' values, of shape (rows, points)."""
        values = np.empty((self.rows, points.first[-1]))
        size = _OPAQUE_POINTS_AT_ONCE if self.problem.is_opaque else _POINTS_AT_ONCE
        for part in parts_of(values.shape[1], size):
            inputs = {node: column.take(points.owner[part], mode="clip") for node, column in context.items()}
            inputs.update(zip(self.problem.amounts.values(), points.amounts[:, part], strict=True))
            with np.errstate(all="ignore"):  # far points may well overflow a user's function
                values[:, part] = self._program.run(part.stop - part.start, 0, inputs).columns
        return values


class Survey(NamedTuple):
    """A landscape as some agents see it."""

    landscape: Landscape
    ground: Ground
    context: dict[Node, Floats]

    def among(self, agents: Integers) -> "Survey":
        """A copy for some of the agents."""
        room, best, loss = (each[agents] for each in self.ground[:3])
        context = {node: column[agents] for node, column in self.context.items()}
        return Survey(self.landscape, self.ground._replace(room=room, best=best, loss=loss), context)

    def values(self, points: Points) -> Floats:
        """Judge some points, and keep each agent's best."""
        values = self.landscape.values(points, self.context)
        _keep_best(self.ground, points, values)
        return values


def _with_token_prices(problem: Problem) -> Problem:
    """Of all the amounts of a free action that are good enough, the smallest is wanted."""
    cost = problem.cost
    priced = {*cost.linear, *cost.quadratic, *cost.coupled}
    free = [action for action in problem.actions if action.name not in priced and problem.seeks_cheapest]
    tokens = {action.name: _TOKEN_PRICE / problem.unit(action) for action in free}
    return replace(problem, cost=replace(cost, linear={**cost.linear, **tokens}))


def _round_off(problem: Problem) -> Node:
    """The gain that the score's rounding could feign, and for which an indifferent agent must not move."""
    return ZERO if problem.seeks_cheapest else _FEIGNED * problem.reward * abs(problem.at_rest(problem.score))


def _room(problem: Problem, action: Action) -> list[Node]:
    low, high = action.low, action.high
    if action.step:
        possible = action.first_step <= action.last_step
        low, high = (where(possible, action.at_step(k)[0], 0) for k in (action.first_step, action.last_step))
    low, high = (where(action.low <= action.high, end, 0) for end in (low, high))
    return [low, high, problem.unit(action), problem.affordable(action.name)]


def _level(problem: Problem) -> Node:
    if problem.least_gain is not None:
        return problem.gain(problem.amounts) - problem.least_gain
    score, threshold = problem.score, problem.threshold
    if threshold is None:
        return problem.reward * (score - problem.at_rest(score))
    if score.op == "sigmoid":
        score, threshold = score.args[0], _log_odds(threshold)
    elif problem.is_opaque and _is_probability(problem, threshold):  # it flattens out far from the threshold
        score, threshold = _log_odds(score), _log_odds(threshold)
    return score - (threshold + 1e-13 * abs(threshold))


def _is_probability(problem: Problem, threshold: Node) -> bool:
    scores, thresholds = problem.model.pilot([problem.at_rest(problem.score), threshold])
    return bool(scores.min() >= 0 and scores.max() <= 1 and thresholds.min() > 0 and thresholds.max() < 1)


def _log_odds(probability: Node) -> Node:
    return logit(clip(probability, 1e-300, 1 - 2.0**-53))


@lean_kernel
def _keep_best(ground: Ground, points: Points, values: Floats) -> None:
    for point in range(values.shape[1]):
        agent, loss = points.owner[point], values[LOSS, point]
        if beats(loss, ground.loss[agent]):
            ground.loss[agent] = loss
            for k in range(len(ground.step)):
                ground.best[agent, k] = points.amounts[k, point]


@lean
def beats(loss: float, other: float) -> bool:
    """Whether a loss is less than another by more than round-off."""
    return loss * (1 + 1e-12 if loss > 0 else 1 - 1e-12) < other


@lean
def nearest(room: Floats, step: float, amount: float) -> float:
    """The allowed amount that is nearest to this one and not of the other sign."""
    if step:
        amount = np.rint(amount / step) * step
    allowed = min(max(amount, room[MIN]), room[MAX])
    return allowed if allowed * amount > 0 else 0.0


@lean
def add_point(points: Points, count: int, agent: int, amounts: Floats) -> int:
    """Append a point to the first `count`. Returns the new count."""
    points.owner[count] = agent
    for k in range(len(amounts)):
        points.amounts[k, count] = amounts[k]
    return count + 1
