"""Poses a problem with a linear score and linear limits to the branch and bound."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from stratsim.engine.algebra import slopes
from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Node,
    Value,
    amount,
    apply,
    as_node,
    call,
    maximum,
    outputs,
    where,
)
from stratsim.engine.program import Floats
from stratsim.strategy.actions import Action
from stratsim.strategy.convex.branch import SOLVED, UNBOUNDED, solve_block
from stratsim.strategy.convex.relaxation import CROSS, GAIN, GOAL, MAXIMISE, TERMS, Task, space_for
from stratsim.strategy.linear import SAFETY, Linear, linear_form
from stratsim.strategy.problem import TIE, Problem, Response
from stratsim.strategy.refusals import too_large, unbounded

NAME = "branch and bound"

_DEPTH = 4096
_SECOND_MARGIN = 1024


def solve(problem: Problem, required: Collection[str] = ()) -> Response | None:
    """The amounts of the `required` actions are not zero, unless all are."""
    line, rows = linear_form(problem), _rows(problem)
    if line is None or rows is None or problem.holds or problem.cost.formula is not ZERO:
        return None
    factor = problem.reward if problem.threshold is None else ONE
    body = [term for a in problem.actions for term in _terms(problem, a, line, factor, a.name in required)]
    body += [*_matrix(problem), *rows]
    if problem.threshold is not None:
        amounts = _crossing(problem, line, body)
    elif problem.least_gain is not None:
        amounts = _solved(problem, body, GAIN, problem.least_gain * (1 - TIE / 2), ZERO, problem.wanting)[0]
    else:
        amounts = _solved(problem, body, MAXIMISE, ZERO, ZERO, problem.wanting)[0]
    return Response.of(amounts, problem.cost, NAME, problem.wanting, may_tie=problem.can_tie)


def _crossing(problem: Problem, line: Linear, body: Sequence[Node]) -> dict[str, Node]:
    """The cheapest way in. The first attempt allows amounts that reach the threshold exactly, as steps and
    bounds often do. Where the score's own rounding then rejects them, a second aims well beyond it."""
    margin = line.margin + SAFETY * abs(line.gap)
    first, found = _solved(
        problem, body, CROSS, _reachable(problem, line, line.gap - margin), 2 * margin, problem.wanting
    )
    passes = problem.loss(first, found) < INFINITY
    retry = found * (1 - passes)
    second, found = _solved(problem, body, CROSS, line.gap + _SECOND_MARGIN * margin, ZERO, retry)
    amounts = {name: where(passes, value, second[name]) for name, value in first.items()}
    pays = problem.loss(amounts, passes + found) < problem.reward * (1 - TIE)
    return {name: where(pays, value, 0) for name, value in amounts.items()}


def _reachable(problem: Problem, line: Linear, gap: Node) -> Node:
    """The gap, rounded up if every step is worth a whole number of points, which tightens the bounds."""
    worths = [line.slopes.get(action.name, ZERO) * action.step for action in problem.actions]
    if not all(
        worth.is_constant and action.step for worth, action in zip(worths, problem.actions, strict=True)
    ):
        return gap
    millionths = [round(worth.value * 1e6) for worth in worths]
    if any(abs(worth.value * 1e6 - k) > 1e-14 * abs(k) for worth, k in zip(worths, millionths, strict=True)):
        return gap
    point = math.gcd(*millionths) / 1e6
    return maximum(gap, -apply("floor", -gap / point) * point * (1 - 1e-13)) if point else gap


def _terms(problem: Problem, action: Action, line: Linear, factor: Node, required: bool) -> list[Node]:
    name, cost, step = action.name, problem.cost, action.step
    ends = (action.first_step * step, action.last_step * step) if step else (action.low, action.high)
    prices = cost.linear.get(name, ZERO), cost.fixed.get(name, ZERO)
    return [factor * line.slopes.get(name, ZERO), *prices, *ends, as_node(step), as_node(required)]


def _matrix(problem: Problem) -> list[Node]:
    names, cost = list(problem.amounts), problem.cost
    diagonal = {(name, name): weight for name, weight in cost.quadratic.items()}
    return [cost.matrix.get((a, b), ZERO) + diagonal.get((a, b), ZERO) for a in names for b in names]


def _rows(problem: Problem) -> list[Node] | None:
    """Each end of each limit as the coefficients and the right side of a >=; None if one is not linear."""
    rows, unknowns = [], list(problem.amounts.values())
    for limit in problem.limits:
        found = slopes(limit.value, set(unknowns))
        if found is None:
            return None
        start = problem.at_rest(limit.value)
        exact = all(action.step for action in problem.actions if amount(action.name) in found)
        for sign, end in [(1, limit.low), (-1, limit.high)]:
            if abs(end) is not INFINITY:
                rows += [sign * found.get(unknown, ZERO) for unknown in unknowns]
                rows.append(sign * (end - start) - exact * TIE / 2 * abs(start))
    return rows


def _solved(
    problem: Problem, body: Sequence[Node], mode: int, target: Node, margin: Node, when: Node
) -> tuple[dict[str, Node], Node]:
    """The amounts, and whether any were found. A task that is the same for everyone is solved once."""
    names = list(problem.amounts)
    cap = len(names) + 1 if problem.cap is None else problem.cap
    goal: list[Value] = [mode, target, margin, problem.staying_loss, problem.cost.scale, cap]
    block = _Block(names, [*map(as_node, goal), *body])
    if block.personal:
        *raw, found = outputs(call(block, block.personal, when), len(names) + 1)
    else:
        *raw, found = (as_node(value) for value in block()[:, 0].tolist())
    return {
        action.name: action.at_step(apply("round", value / action.step))[0] if action.step else value
        for action, value in zip(problem.actions, raw, strict=True)
    }, found


class _Block:
    """The kernel as a function of the task's personal values; the others are written down once."""

    __name__ = "branch_and_bound"

    def __init__(self, names: Sequence[str], values: Sequence[Node]) -> None:
        self._names = names
        self._flat = np.array([value.value if value.is_constant else 0.0 for value in values])
        self._places = np.flatnonzero([not value.is_constant for value in values])
        self.personal = [value for value in values if not value.is_constant]

    def __call__(self, *columns: Floats) -> Floats:
        n, flat = len(self._names), self._flat.copy()
        goal, terms, matrix, rows = np.split(flat, np.cumsum([len(GOAL), n * len(TERMS), n * n]))
        task = Task(terms.reshape(n, -1), matrix.reshape(n, n), rows.reshape(-1, n + 1), goal)
        values = np.array(columns) if columns else np.zeros((0, 1))
        out, stack = np.zeros((n + 1, values.shape[1])), np.empty((_DEPTH, n, 3))
        space = space_for(n, len(task.rows))
        status, action = solve_block(task, flat, self._places, values, space, stack, out)
        if status != SOLVED:
            name = self._names[action]
            raise (
                unbounded(name) if status == UNBOUNDED else too_large("there are too many combinations", name)
            )
        return out
