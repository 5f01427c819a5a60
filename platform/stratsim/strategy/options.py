"""The combinations of stepped actions, and expressions that choose among a few of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stratsim.engine.algebra import Rewriter, leaves
from stratsim.engine.nodes import ONE, ZERO, Node, as_node, lookup, where
from stratsim.engine.program import Floats, evaluate
from stratsim.strategy.actions import Action
from stratsim.strategy.linear import linear_form
from stratsim.strategy.problem import TIE, Problem

Extent = tuple[float, float]
"""The least and the greatest multiple of an action's step that some agent could take."""


def combinations(problem: Problem, extents: Sequence[Extent], most: int) -> Floats | None:
    """Rows of multiples for the problem's first actions; None if there are more than `most`.

    Those that break the cap, or set one variable twice, are left out. The order settles ties: least of the
    last action first, then of the one before it, and so on. The first row is all zeros.
    """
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
    allowed = math.prod((pair[1] for pair in pairs.values()), start=ONE)
    return {name: pair[0] for name, pair in pairs.items()}, allowed


def by_cost(problem: Problem, rows: Floats) -> Floats | None:
    """The rows from the cheapest on, if that order is the same for every agent, whatever else it does."""
    actions = problem.actions[: rows.shape[1]]
    names = {action.name for action in actions}
    unknowns = {name: node for name, node in problem.amounts.items() if name in names}
    cost = replace(problem.cost.among(names), scale=ONE).of(unknowns)
    coupled = problem.cost.coupled
    if leaves([cost], "symbol") or (coupled & names and coupled - names):
        return None
    amounts = rows * [action.step for action in actions]
    (costs,) = evaluate([cost], len(rows), inputs=dict(zip(unknowns.values(), amounts.T, strict=True)))
    order = np.argsort(costs)
    ranks = np.empty(len(rows))
    ranks[order] = np.cumsum(np.diff(costs[order], prepend=0) > TIE * costs[order])
    return rows.take(
        [k for k in np.argsort(ranks, kind="stable").tolist() if math.isfinite(costs[k])], axis=0
    )


def efficient(problem: Problem, rows: Floats) -> Floats:
    """The rows without those that a cheaper one beats for everyone, where the score is linear."""
    line, ends = linear_form(problem), [end for a in problem.actions for end in (a.low, a.high)]
    if line is None or problem.limits or not all(node.is_constant for node in (*line.slopes.values(), *ends)):
        return rows
    if (ordered := by_cost(problem, rows)) is None:
        return rows
    rises = ordered @ [line.slopes.get(action.name, ZERO).value * action.step for action in problem.actions]
    record = np.maximum.accumulate(rises)
    return ordered.compress(np.append(True, rises[1:] > record[:-1] + TIE * abs(rises).max()), axis=0)


@dataclass(frozen=True)
class Judge:
    """A combination's loss and whether it `passes` a threshold, with multiples in place of the amounts."""

    problem: Problem
    loss: Node
    passes: Node

    @classmethod
    def of(cls, problem: Problem, allowed: Node = ONE) -> Self:
        amounts, on_steps = amounts_at(problem.actions, list(problem.amounts.values()))
        return cls(problem, problem.loss(amounts, on_steps * allowed), problem.passes(amounts, on_steps))

    def choose(self, rows: Floats, to_beat: Node) -> tuple[Node, list[Node]]:
        """The least loss among the rows, or else `to_beat`, and the multiples that give it, or else zeros.

        The rows are written out, so that equal parts are shared and constants fold.
        """
        ordered = by_cost(self.problem, rows) if self.passes is not ZERO and len(rows) > 1 else None
        if ordered is None:
            losses = (self._at([as_node(k) for k in row])(self.loss) for row in rows.tolist())
            loss, position = self.problem.first_best(losses, to_beat)
            return loss, [lookup(np.append(0, column), position + 1) for column in rows.T]
        position = ZERO  # the cheapest that passes is the best, so no losses need be compared
        for k, row in reversed(list(enumerate(ordered.tolist()))):
            position = where(self._at([as_node(each) for each in row])(self.passes), k, position)
        multiples = [lookup(column, position) for column in ordered.T]
        loss, found = self.problem.first_best([self._at(multiples)(self.loss)], to_beat)
        return loss, [where(found, 0, each) for each in multiples]

    def _at(self, multiples: Sequence[Node]) -> Rewriter:
        return Rewriter(dict(zip(self.problem.amounts.values(), multiples, strict=False)))
