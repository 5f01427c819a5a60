"""Exact best responses when every action has a step and finitely many amounts: try them all.

The combinations of the first few actions are written out as expressions, in which equal parts are shared and
whatever does not depend on the agent folds into constants. Those of the other actions, if any, are inputs,
and an agent is shown only the ones that it is allowed and that could still be cheap enough. Combinations are
tried in an order that settles ties: least of the last action first, then of the one before it, and so on.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from stratsim.engine.algebra import Rewriter
from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    Node,
    amount,
    apply,
    as_node,
    call,
    lookup,
    maximum,
    minimum,
    outputs,
    where,
)
from stratsim.engine.program import Column, Floats, Program
from stratsim.strategy.actions import STEP_TOLERANCE, Action
from stratsim.strategy.local import localise, parts_of
from stratsim.strategy.problem import TIE, Problem, Response
from stratsim.strategy.refusals import too_large
from stratsim.strategy.spans import span

NAME = "enumeration"
MAX_COMBINATIONS = 500_000
MAX_OPAQUE_COMBINATIONS = 50_000

_SMALL = 2048
_WRITTEN_OUT = 160
_PAIRS_AT_ONCE, _OPAQUE_PAIRS_AT_ONCE = 2**14, 2**19
_TO_BEAT = amount("#loss")

Extent = tuple[float, float]
"""The least and the greatest multiple of an action's step that some agent could take."""


def solve_small(problem: Problem) -> Response | None:
    """Only where enumeration is faster than a cleverer search."""
    return None if problem.is_opaque else solve(problem, _SMALL)


def solve(problem: Problem, most: int | None = None) -> Response | None:
    if not all(action.step for action in problem.actions):
        return None
    ends = [_ends(problem, action) for action in problem.actions]
    if any(abs(end) is INFINITY for pair in ends for end in pair):
        return None
    certain = [(span(first, problem.model)[0], span(last, problem.model)[1]) for first, last in ends]
    if not problem.is_opaque and (few := combinations(problem, certain, _WRITTEN_OUT)) is not None:
        return _response(problem, _written_out(problem, few))
    pilot = problem.model.pilot([end for pair in ends for end in pair])
    usual = list(zip(pilot[::2].min(axis=1), pilot[1::2].max(axis=1), strict=True))
    unbounded = any(abs(end) is INFINITY for action in problem.actions for end in (action.low, action.high))
    most = most or (_most(problem) // 8 if unbounded or not np.isfinite(pilot).all() else None)
    if combinations(problem, usual, most or _most(problem)) is None:
        if most:
            return None
        raise _refusal(problem, usual)
    block = _Block(problem, ends)
    return _response(problem, outputs(call(block, block.columns, problem.wanting), len(ends)))


def combinations(problem: Problem, extents: Sequence[Extent], most: int) -> Floats | None:
    """Rows of multiples for the problem's actions, in the order that settles ties; None if there are more
    than `most`. Those that break the cap, or set one variable twice, are left out."""
    rows = np.zeros((1, 0))
    for k, (first, last) in enumerate(extents):
        if not last - first < most:
            return None
        levels = np.arange(first, last + 1)
        levels = levels[np.lexsort([-levels, abs(levels)])]
        levels = levels[levels != 0]
        rivals = [j for j in range(k) if set(problem.actions[j].sets) & set(problem.actions[k].sets)]
        free = ~rows[:, rivals].any(axis=1)
        free &= np.count_nonzero(rows, axis=1) < (math.inf if problem.cap is None else problem.cap)
        if len(rows) + len(levels) * free.sum() > most:
            return None
        more = np.column_stack([np.tile(rows[free], (len(levels), 1)), np.repeat(levels, free.sum())])
        rows = np.vstack([np.column_stack([rows, np.zeros(len(rows))]), more])
    return rows


def amounts_at(actions: Sequence[Action], multiples: Sequence[Node]) -> tuple[dict[str, Node], Node]:
    """The amounts at some multiples of the steps, and whether all of them are allowed."""
    pairs = {action.name: action.at_step(k) for action, k in zip(actions, multiples, strict=True)}
    return {name: pair[0] for name, pair in pairs.items()}, math.prod(
        (p[1] for p in pairs.values()), start=ONE
    )


def _ends(problem: Problem, action: Action) -> tuple[Node, Node]:
    most = apply("floor", problem.affordable(action.name) / action.step + STEP_TOLERANCE)
    return maximum(action.first_step, -most), minimum(action.last_step, most)


def _most(problem: Problem) -> int:
    return MAX_OPAQUE_COMBINATIONS if problem.is_opaque else MAX_COMBINATIONS


def _refusal(problem: Problem, extents: Sequence[Extent]) -> Exception:
    counts = [max(last - first, 0) + 1 for first, last in extents]
    finest = problem.actions[int(np.argmax(counts))].name
    reason = f"they have {math.prod(counts):,.7g} combinations, against a limit of {_most(problem):,}"
    return too_large(f"{reason}, and {finest} alone has {max(counts):,.7g} amounts", finest)


def _response(problem: Problem, multiples: Sequence[Node]) -> Response:
    amounts = amounts_at(problem.actions, multiples)[0]
    return Response.of(amounts, problem.cost, NAME, problem.wanting, may_tie=problem.can_tie)


def _written_out(problem: Problem, rows: Floats) -> list[Node]:
    options = (amounts_at(problem.actions, [as_node(k) for k in row]) for row in rows[1:].tolist())
    position = problem.first_best((problem.loss(*option) for option in options), problem.staying_loss)[1]
    return [lookup(column, position + 1) for column in rows.T]


class _Block:
    """The best multiples, of shape (actions, agents), as a function of `columns`."""

    __name__ = NAME

    def __init__(self, problem: Problem, ends: Sequence[tuple[Node, Node]]) -> None:
        self._problem, self._unknowns = problem, list(problem.amounts.values())
        amounts, allowed = amounts_at(problem.actions, self._unknowns)
        floor = problem.cost.additive().of(amounts) if problem.seeks_cheapest else -INFINITY
        floor = where(allowed, floor, INFINITY)
        loss = problem.loss(amounts, floor < _TO_BEAT if problem.is_opaque else allowed)
        (self._loss, self._floor), context = localise([loss, floor])
        self._context = list(context)
        self.columns = [problem.staying_loss, *(end for pair in ends for end in pair), *context.values()]
        self._programs: dict[bytes, Program] = {}

    def __call__(self, to_beat: Floats, *columns: Floats) -> Floats:
        n = len(self._unknowns)
        extents = [(columns[2 * k].min(), columns[2 * k + 1].max()) for k in range(n)]
        inner, outer = self._divide(extents)
        context = dict(zip(self._context, columns[2 * n :], strict=True))
        best, chosen = to_beat.copy(), np.zeros((n, len(to_beat)))
        most = _OPAQUE_PAIRS_AT_ONCE if self._problem.is_opaque else _PAIRS_AT_ONCE
        for options in parts_of(len(outer), most // len(best)):
            loss, position = self._try(inner, outer[options], context, best)
            least = loss.min(axis=0)
            option = np.argmax(loss <= least + TIE * abs(least), axis=0)
            agents = np.flatnonzero(least < best)
            option = option[agents]
            best[agents] = loss[option, agents]
            rows = inner[position[option, agents].astype(np.int64)], outer[options][option]
            chosen[:, agents] = np.hstack(rows).T
        return chosen

    def _divide(self, extents: Sequence[Extent]) -> tuple[Floats, Floats]:
        """The combinations that are written out, and those of the remaining actions."""
        problem, inner = self._problem, np.zeros((1, 0))
        if combinations(problem, extents, _most(problem)) is None:
            raise _refusal(problem, extents)
        for count in range(0 if problem.is_opaque else len(extents)):
            if (rows := combinations(problem, extents[: count + 1], _WRITTEN_OUT)) is None:
                break
            inner = rows
        count = inner.shape[1]
        outer = combinations(
            replace(problem, actions=problem.actions[count:]), extents[count:], _most(problem)
        )
        assert outer is not None
        return inner, outer

    def _try(self, inner: Floats, outer: Floats, context: Mapping[Node, Floats], best: Floats) -> Floats:
        """The least loss and its row of `inner`, of shape (2, outer, agents)."""
        given = {**context, _TO_BEAT: best}
        inputs = {node: np.tile(c, len(outer)) if len(outer) > 1 else c for node, c in given.items()}
        for unknown, column in zip(self._unknowns[inner.shape[1] :], outer.T, strict=True):
            inputs[unknown] = np.repeat(column, len(best))
        answers = self._program(inner).run(len(outer) * len(best), 0, inputs).columns
        return answers.reshape(2, len(outer), -1)

    def _program(self, inner: Floats) -> Program:
        key = repr(inner.shape).encode() + inner.tobytes()
        if key not in self._programs:
            at = [Rewriter(dict(zip(self._unknowns, row, strict=False))) for row in inner.tolist()]
            loss, position = self._problem.first_best((each(self._loss) for each in at), _TO_BEAT)
            hopeful = at[0](self._floor) < _TO_BEAT
            self._programs[key] = Program([Column(loss, hopeful, _TO_BEAT), Column(position, hopeful)])
        return self._programs[key]
