"""The tree search under the solvers' contract."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stratsim.engine.algebra import leaves, slopes, substitute
from stratsim.engine.nodes import (
    INFINITY,
    NAN,
    ONE,
    ZERO,
    Node,
    amount,
    as_node,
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
from stratsim.strategy.problem import TIE, Limit, Problem, Response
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
    if problem.cost.coupled or problem.holds:
        return None
    form = tree_form(problem.score, set(problem.amounts.values()))
    if form is None:
        return None
    limits = [*map(Limit, form.columns), *problem.limits]
    rows = [row for limit in limits if (row := _row(problem, limit))]
    if len(rows) < len(limits):
        return None
    search, wanting = _Search(problem, form, rows), problem.wanting
    amounts = (
        search.amounts(NAN, wanting)
        if problem.threshold is None
        else search.passing(problem.threshold, wanting)
    )
    exact, may_tie = not _seeks_a_point(problem), _may_tie(problem, rows)
    return Response.of(amounts, problem.cost, "trees", wanting, exact=exact, may_tie=may_tie)


def _seeks_a_point(problem: Problem) -> bool:
    """Whether a continuous amount could have to make two numbers equal, which round-off may not allow."""
    read = leaves(leaves([problem.score], "eq"), "amount")
    return any(amount(action.name) in read and not action.step for action in problem.actions)


def _row(problem: Problem, limit: Limit) -> _Row | None:
    found = slopes(limit.value, set(problem.amounts.values()))
    found = _jumps(problem, limit.value) if found is None else found
    if found is None:
        return None
    effects = {k: found[amount(a.name)] for k, a in enumerate(problem.actions) if amount(a.name) in found}
    start, (_, low, high) = problem.at_rest(limit.value), limit
    if any(problem.actions[k].step for k in effects):  # three steps of 0.1 may go up to 0.3
        low, high = low - TIE / 2 * abs(low), high + TIE / 2 * abs(high)
    return _Row(low, high, start, effects)


def _jumps(problem: Problem, quantity: Node) -> dict[Node, Node] | None:
    """The change that each action makes, if all of them set one variable and so exclude each other."""
    read = leaves([quantity], "amount")
    if not set.intersection(*(set(a.sets) for a in problem.actions if amount(a.name) in read)):
        return None
    start = problem.at_rest(quantity)
    return {each: problem.at_rest(substitute(quantity, {each: ONE})) - start for each in read}


def _terms(problem: Problem, action: Action) -> list[Node]:
    cost, name = problem.cost, action.name
    quadratic = cost.quadratic.get(name, ZERO) + cost.matrix.get((name, name), ZERO)
    prices = (cost.fixed.get(name, ZERO), cost.linear.get(name, ZERO), quadratic)
    return [action.low, action.high, as_node(action.step), *(cost.scale * each for each in prices)]


def _may_tie(problem: Problem, rows: Sequence[_Row]) -> bool:
    """Whether two ways in can cost the same for more than a chance agent: they must be priced in lumps, or
    buy the same feature at the same rate."""
    actions, linear, quadratic = problem.actions, problem.cost.linear, problem.cost.quadratic
    lumpy = [a for a in actions if a.step or (a.name not in linear and a.name not in quadratic)]
    rates = [
        (j, abs(linear.get(actions[k].name, ZERO) / effect))
        for j, row in enumerate(rows)
        for k, effect in row.effects.items()
        if actions[k].name not in quadratic
    ]
    return len(lumpy) > 1 or len(set(rates)) < len(rates)


class _Search:
    """Builds the calls of the compiled search for one problem."""

    def __init__(self, problem: Problem, form: TreeForm, rows: Sequence[_Row]) -> None:
        self._problem, self._form = problem, form
        pairs = np.array([(j, k) for j, row in enumerate(rows) for k in row.effects], np.int64).reshape(-1, 2)
        self._search = TreeSearch(form.ensemble, group_levers(pairs, len(rows), len(problem.actions)))
        centres = form.ensemble.centres
        self._fields = [
            [term for action in problem.actions for term in _terms(problem, action)],
            [part for j, row in enumerate(rows) for part in (*row[:3], as_node(centres.get(j, math.nan)))],
            [effect for row in rows for effect in row.effects.values()],
        ]

    def amounts(self, level: Node, when: Node) -> dict[str, Node]:
        """The best response to a threshold at `level` of the ensemble, or to none if that is NaN."""
        problem, form = self._problem, self._form
        reward = minimum(problem.reward * form.factor if level is NAN else problem.reward, _PRICELESS)
        least_gain = NAN if problem.least_gain is None else problem.least_gain
        cap = INFINITY if problem.cap is None else as_node(problem.cap)
        fields = [*self._fields, [level, reward, least_gain, cap, form.offset]]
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
        all_but_in = threshold - self._problem.at_rest(self._problem.score) <= 2 * doubt * form.factor
        hopeful = where(all_but_in, level + doubt, level - doubt)
        amounts, failed = self._checked(self.amounts(hopeful, rejected), threshold)
        if doubt is ZERO:
            return amounts
        again, _ = self._checked(self.amounts(level + doubt, failed), threshold)
        return {name: amounts[name] + again[name] for name in amounts}

    def _checked(self, amounts: Mapping[str, Node], threshold: Node) -> tuple[dict[str, Node], Node]:
        """The amounts, with zeros for the agents who would move and still fail; and who those are."""
        moved = maximum(0, *map(nonzero, amounts.values()))
        failed = where(moved, self._problem.score_at(amounts, moved) < threshold, 0)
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
            Agent(terms.reshape(len(table), -1, 6), rows.reshape(len(table), -1, 4), effects, goal)
        )
