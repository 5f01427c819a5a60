"""The tree search under the solvers' contract."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stratsim.engine.algebra import slopes, substitute
from stratsim.engine.nodes import (
    INFINITY,
    NAN,
    ONE,
    ZERO,
    Node,
    amount,
    call,
    equal,
    maximum,
    minimum,
    nonzero,
    outputs,
    where,
)
from stratsim.engine.program import Floats
from stratsim.strategy.actions import Action
from stratsim.strategy.problem import Problem, Response
from stratsim.strategy.trees.recognise import TreeForm, tree_form
from stratsim.strategy.trees.search import TreeSearch
from stratsim.strategy.trees.state import Agent, group_levers

_AGENTS_AT_ONCE = 1024
_PRICELESS = 1e150  # stands for an infinite reward, and can still be squared
_ROUND_OFF = 1e-13


class _Row(NamedTuple):
    """start + sum of effects[action] * amount, to be kept between low and high."""

    low: Node
    high: Node
    start: Node
    effects: Mapping[int, Node]


def solve(problem: Problem) -> Response | None:
    """Exact for a sum of trees over columns affine in the amounts, with a cost that adds up by action."""
    unknowns = [amount(action.name) for action in problem.actions]
    form = tree_form(problem.score, unknowns)
    if form is None or any(first != second for first, second in problem.cost.matrix):
        return None
    found = [_row(problem, column, -INFINITY, INFINITY) for column in form.columns]
    rows = [row for row in found if row is not None]
    if len(rows) < len(found):
        return None
    search = _Search(problem, form, rows)
    if problem.threshold is None:
        return Response.of(search.amounts(NAN, ONE), problem.cost, "trees", from_below=False)
    rejected = problem.at_rest(problem.score) < problem.threshold
    return Response.of(search.passing(problem.threshold, rejected), problem.cost, "trees", rejected)


def _row(problem: Problem, quantity: Node, low: Node, high: Node) -> _Row | None:
    unknowns = {amount(action.name): k for k, action in enumerate(problem.actions)}
    found = slopes(quantity, unknowns)
    if found is None:
        return None
    return _Row(
        low, high, problem.at_rest(quantity), {k: found[u] for u, k in unknowns.items() if u in found}
    )


def _terms(problem: Problem, action: Action) -> list[Node]:
    cost, name = problem.cost, action.name
    quadratic = cost.quadratic.get(name, ZERO) + cost.matrix.get((name, name), ZERO)
    prices = (ZERO, cost.linear.get(name, ZERO), quadratic)
    return [action.low, action.high, ZERO, *(cost.scale * each for each in prices)]


class _Search:
    """Builds the calls of the compiled search for one problem."""

    def __init__(self, problem: Problem, form: TreeForm, rows: Sequence[_Row]) -> None:
        self._problem, self._form = problem, form
        pairs = np.array([(j, k) for j, row in enumerate(rows) for k in row.effects], np.int64).reshape(-1, 2)
        self._search = TreeSearch(form.ensemble, group_levers(pairs, len(rows), len(problem.actions)))
        self._fields = [
            [term for action in problem.actions for term in _terms(problem, action)],
            [part for row in rows for part in row[:3]],
            [effect for row in rows for effect in row.effects.values()],
        ]

    def amounts(self, level: Node, when: Node) -> dict[str, Node]:
        """The best response to a threshold at `level` of the ensemble, or to none if that is NaN."""
        problem, form = self._problem, self._form
        reward = minimum(problem.reward * form.factor if level is NAN else problem.reward, _PRICELESS)
        fields = [*self._fields, [level, reward, NAN, INFINITY, form.offset]]
        personal = [node for field in fields for node in field if not node.is_constant]
        found = outputs(call(_Block(self._search, fields), personal, when), len(problem.actions))
        return {action.name: each for action, each in zip(problem.actions, found, strict=True)}

    def passing(self, threshold: Node, rejected: Node) -> dict[str, Node]:
        """The best response that passes when the rule itself scores it.

        Where the search adds up the score in another order than the rule, it first gives round-off the
        benefit of the doubt, and searches again without for the few agents who then fail.
        """
        form = self._form
        level = (threshold - form.shift) / form.factor
        if not math.isnan(undecided := form.ensemble.link.undecided):
            level = where(equal(level, undecided), math.nextafter(undecided, math.inf), level)
        doubt = _ROUND_OFF * form.size
        amounts, failed = self._checked(self.amounts(level - doubt, rejected), threshold)
        if doubt is ZERO:
            return amounts
        again, _ = self._checked(self.amounts(level + doubt, failed), threshold)
        return {name: amounts[name] + again[name] for name in amounts}

    def _checked(self, amounts: Mapping[str, Node], threshold: Node) -> tuple[dict[str, Node], Node]:
        """The amounts, with zeros for the agents who would move and still fail; and who those are."""
        moved = maximum(0, *map(nonzero, amounts.values()))
        score = substitute(self._problem.score, {amount(name): t for name, t in amounts.items()}, moved)
        failed = where(moved, score < threshold, 0)
        return {name: where(failed, 0, each) for name, each in amounts.items()}, failed


class _Block:
    """Lays out a block of agents for the search. What is the same for everyone is not passed as a column."""

    __name__ = "tree search"

    def __init__(self, search: TreeSearch, fields: Sequence[Sequence[Node]]) -> None:
        nodes = [node for field in fields for node in field]
        self._search, self._ends = search, np.cumsum([len(field) for field in fields[:-1]])
        self._shared = np.array([node.value if node.is_constant else 0.0 for node in nodes])
        self._positions = [k for k, node in enumerate(nodes) if not node.is_constant]

    def __call__(self, *columns: Floats) -> Floats:
        starts = range(0, len(columns[0]), _AGENTS_AT_ONCE)
        parts = [self._solve([column[k : k + _AGENTS_AT_ONCE] for column in columns]) for k in starts]
        return np.concatenate(parts).T

    def _solve(self, columns: Sequence[Floats]) -> Floats:
        table = np.tile(self._shared, (len(columns[0]), 1))
        table[:, self._positions] = np.column_stack(columns)
        terms, rows, effects, goal = (part.copy() for part in np.split(table, self._ends, axis=1))
        return self._search.solve(
            Agent(terms.reshape(len(table), -1, 6), rows.reshape(len(table), -1, 3), effects, goal)
        )
