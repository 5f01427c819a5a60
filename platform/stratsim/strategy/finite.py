"""Exact best responses when every action has a step and finitely many amounts: try them all.

The combinations of the first few actions are written out as expressions. Those of the other actions, if any,
are inputs, and an agent is shown only the ones that it is allowed and that could still be cheap enough.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stratsim.engine.algebra import substitute
from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Node,
    amount,
    apply,
    call,
    maximum,
    minimum,
    outputs,
    where,
)
from stratsim.engine.program import Column, Floats, Program
from stratsim.errors import InputError
from stratsim.strategy.actions import STEP_TOLERANCE, Action
from stratsim.strategy.apart import solve_apart
from stratsim.strategy.linear import linear_form
from stratsim.strategy.local import localise, parts_of
from stratsim.strategy.options import Extent, Judge, amounts_at, combinations, efficient
from stratsim.strategy.problem import TIE, Problem, Response
from stratsim.strategy.refusals import too_large
from stratsim.strategy.spans import span

NAME = "enumeration"
MAX_COMBINATIONS = 500_000
MAX_OPAQUE_COMBINATIONS = 50_000

_SMALL, _SIFTED, _WRITTEN_OUT = 2048, 50_000, 256
_PAIRS_AT_ONCE, _OPAQUE_PAIRS_AT_ONCE = 2**14, 2**19
_TO_BEAT = amount("#loss")


def solve_small(problem: Problem) -> Response | None:
    """Only where enumeration is faster than a cleverer search."""
    return None if problem.is_opaque else solve(problem, _SMALL)


def solve(problem: Problem, most: int | None = None) -> Response | None:
    """With more combinations than `most` it declines. So it does if only prices bound them and they are many;
    otherwise too many are refused."""
    if not all(action.step for action in problem.actions):
        return None
    ends = [_ends(problem, action) for action in problem.actions]
    if any(abs(end) is INFINITY for pair in ends for end in pair):
        return None
    if (few := _few(problem, ends)) is not None:
        return _response(problem, _best_of(problem, few))
    pilot = problem.model.pilot([end for pair in ends for end in pair])
    usual = list(zip(pilot[::2].min(axis=1), pilot[1::2].max(axis=1), strict=True))
    unbounded = any(abs(end) is INFINITY for action in problem.actions for end in (action.low, action.high))
    most = most or (_most(problem) // 8 if unbounded or not np.isfinite(pilot).all() else None)
    if combinations(problem, usual, most or _most(problem)) is not None:
        return _response(problem, solve_apart(problem, _best))
    if most:
        return None
    raise _refusal(problem, usual)


def _best(problem: Problem) -> dict[str, Node]:
    ends = [_ends(problem, action) for action in problem.actions]
    if (few := _few(problem, ends)) is not None:
        return _best_of(problem, few)
    block = _Block(problem, ends)
    return amounts_at(problem.actions, outputs(call(block, block.columns, problem.wanting), len(ends)))[0]


def _best_of(problem: Problem, rows: Floats) -> dict[str, Node]:
    return amounts_at(problem.actions, Judge.of(problem).choose(rows, problem.staying_loss)[1])[0]


def _ends(problem: Problem, action: Action) -> tuple[Node, Node]:
    most = apply("floor", problem.affordable(action.name) / action.step + STEP_TOLERANCE)
    return maximum(action.first_step, -most), minimum(action.last_step, most)


def _few(problem: Problem, ends: Sequence[tuple[Node, Node]]) -> Floats | None:
    """All the combinations that any agent could want, if they are certain to be few."""
    if problem.is_opaque:
        return None
    certain = [(span(first, problem.model)[0], span(last, problem.model)[1]) for first, last in ends]
    rows = combinations(problem, certain, _SIFTED if linear_form(problem) else _WRITTEN_OUT)
    rows = rows if rows is None else efficient(problem, rows)
    return rows if rows is not None and len(rows) <= _WRITTEN_OUT else None


def _most(problem: Problem) -> int:
    return MAX_OPAQUE_COMBINATIONS if problem.is_opaque else MAX_COMBINATIONS


def _refusal(problem: Problem, extents: Sequence[Extent]) -> InputError:
    counts = [max(last - first, 0) + 1 for first, last in extents]
    finest = problem.actions[int(np.argmax(counts))].name
    reason = f"they have {math.prod(counts):,.0f} combinations, against a limit of {_most(problem):,}"
    return too_large(f"{reason}, and {finest} alone has {max(counts):,.0f} amounts", finest)


def _response(problem: Problem, amounts: dict[str, Node]) -> Response:
    return Response.of(amounts, problem.cost, NAME, problem.wanting, may_tie=problem.can_tie)


class _Block:
    """The best multiples, of shape (actions, agents), as a function of `columns`."""

    __name__ = NAME

    def __init__(self, problem: Problem, ends: Sequence[tuple[Node, Node]]) -> None:
        self._problem, self._unknowns = problem, list(problem.amounts.values())
        amounts, allowed = amounts_at(problem.actions, self._unknowns)
        floor = problem.cost.additive().of(amounts) if problem.seeks_cheapest else -INFINITY
        hopeful = where(allowed, floor < _TO_BEAT, 0)
        judge = Judge.of(problem, hopeful if problem.is_opaque else ONE)
        (loss, passes, self._hopeful), context = localise([judge.loss, judge.passes, hopeful])
        self._judge, self._context = Judge(problem, loss, passes), list(context)
        self.columns = [problem.staying_loss, *(end for pair in ends for end in pair), *context.values()]
        self._programs: dict[tuple[tuple[int, ...], bytes], Program] = {}

    def __call__(self, to_beat: Floats, *columns: Floats) -> Floats:
        n, count = len(self._unknowns), len(to_beat)
        inner, outer = self._divide([(columns[2 * k].min(), columns[2 * k + 1].max()) for k in range(n)])
        program, chosen = self._program(inner), np.zeros((n, count))
        given = dict(zip(self._context, columns[2 * n :], strict=True)) | {_TO_BEAT: to_beat.copy()}
        most = _OPAQUE_PAIRS_AT_ONCE if self._problem.is_opaque else _PAIRS_AT_ONCE
        for part in parts_of(len(outer), most // count):
            rows = outer[part]
            inputs = {
                node: np.tile(each, len(rows)) if len(rows) > 1 else each for node, each in given.items()
            }
            inputs.update(
                zip(self._unknowns[inner.shape[1] :], np.repeat(rows.T, count, axis=1), strict=True)
            )
            answers = program.run(len(rows) * count, 0, inputs).columns.reshape(-1, len(rows), count)
            _keep_better(answers, rows, given[_TO_BEAT], chosen)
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
        rest = replace(problem, actions=problem.actions[inner.shape[1] :])
        outer = combinations(rest, extents[inner.shape[1] :], _most(problem))
        assert outer is not None
        return inner, outer

    def _program(self, inner: Floats) -> Program:
        """The least loss over `inner`, and its multiples."""
        key = inner.shape, inner.tobytes()
        if key not in self._programs:
            loss, multiples = self._judge.choose(inner, _TO_BEAT)
            when = substitute(self._hopeful, dict.fromkeys(self._unknowns[: inner.shape[1]], ZERO))
            self._programs[key] = Program(
                [Column(loss, when, _TO_BEAT), *(Column(k, when) for k in multiples)]
            )
        return self._programs[key]


def _keep_better(answers: Floats, outer: Floats, best: Floats, chosen: Floats) -> None:
    """`answers` has the loss and the inner multiples for each of the `outer` rows and each agent."""
    least = answers[0].min(axis=0)
    agents = np.flatnonzero(least < best)
    option = np.argmax(answers[0][:, agents] <= least[agents] + TIE * abs(least[agents]), axis=0)
    best[agents], *inner = answers[:, option, agents]
    chosen[:, agents] = [*inner, *outer[option].T]
