"""Exact best responses to scores that are linear case by case: solve each case, and take the best.

A case says which variables are held (under causal foresight), which amounts the stepped actions have that
the score does not read linearly (such as a change of category), which side of a maximum counts, or
which piece of a score with kinks and jumps the agent ends on.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from stratsim.engine.algebra import Rewriter, leaves, slopes, substitute
from stratsim.engine.nodes import (
    ONE,
    ZERO,
    Node,
    amount,
    as_node,
    call,
    equal,
    maximum,
    nonzero,
    outputs,
    symbol,
    total,
    walk,
    where,
)
from stratsim.engine.program import Floats, Program
from stratsim.strategy import pieces, plain
from stratsim.strategy.actions import Action
from stratsim.strategy.convex import solver as convex
from stratsim.strategy.linear import linear_form
from stratsim.strategy.local import parts_of
from stratsim.strategy.options import amounts_at, combinations
from stratsim.strategy.problem import Problem, Response
from stratsim.strategy.spans import span

NAME = "linear cases"
MAX_CASES, MAX_PIECES = 256, 64

_INLINE_CASES = 4
_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True)
class _Case:
    """What is left to solve once some amounts are `settled`, for the agents for whom those are `allowed`."""

    problem: Problem
    settled: Mapping[str, Node] = field(default_factory=dict)
    allowed: Node = ONE
    required: frozenset[str] = frozenset()
    edges: tuple[pieces.Edge, ...] = ()


def solve(problem: Problem) -> Response | None:
    if problem.cost.formula is not ZERO or problem.is_opaque:
        return None
    waiting, linear = [_Case(_unguarded(problem))], []
    while waiting:
        case = waiting.pop()
        if not case.problem.holds and linear_form(case.problem):
            linear.append(case)
            continue
        parts = _by_holding(case) or _by_side(case) or _by_step(case) or _by_piece(case)
        if not parts or len(linear) + len(waiting) + len(parts) > (
            MAX_PIECES if parts[0].edges else MAX_CASES
        ):
            return None
        waiting += reversed(parts)
    options = [option for case in linear if (option := _solved(problem, case))]
    if len(options) < len(linear):
        return None
    amounts = _best(problem, options)
    if len(options) > _INLINE_CASES and leaves(amounts, "call"):
        amounts = _apart(amounts, problem.wanting)
    named = dict(zip(problem.amounts, amounts, strict=True))
    return Response.of(named, problem.cost, NAME, problem.wanting, may_tie=problem.can_tie)


def _unguarded(problem: Problem) -> Problem:
    """A table's variable keeps its observed value while its parents keep theirs. That differs from its
    equation only by round-off, and would hide that the equation is linear."""
    observed = {symbol(name) for name, each in problem.model.variables.items() if each.observed is not None}
    roots = [problem.score, *(limit.value for limit in problem.limits)]
    guards = [
        n.args[0] for n in leaves(roots, "where") if n.args[1] in observed and n.args[0].op in ("eq", "min")
    ]
    tests = [n for n in walk(guards) if n.op == "eq" and n.args[0].op == "symbol"]
    return _rewritten(problem, {test: ZERO for test in tests if leaves([test], "amount")})


def _rewritten(problem: Problem, changes: Mapping[Node, Node]) -> Problem:
    rewrite = Rewriter(changes)
    limits = [limit._replace(value=rewrite(limit.value)) for limit in problem.limits]
    return replace(problem, score=rewrite(problem.score), limits=limits)


def _by_holding(case: _Case) -> list[_Case]:
    problem = case.problem
    switches = [name for name in problem.amounts if any(name in parts for parts in problem.holds.values())]
    if not switches or 2 ** len(switches) > MAX_CASES:
        return []
    cases = []
    for pattern in product((False, True), repeat=len(switches)):
        taken = frozenset(name for name, on in zip(reversed(switches), pattern, strict=True) if on)
        if problem.cap is None or len(taken) <= problem.cap:
            rest = problem.among(problem.amounts.keys() - (set(switches) - taken))
            held = {made: maximum(0, *map(nonzero, parts.values())) for made, parts in rest.holds.items()}
            cases.append(_Case(replace(_rewritten(rest, held), holds={}), required=taken))
    return cases


def _by_side(case: _Case) -> list[_Case]:
    """A score that rises with max(a, b) is the greater of the two scores with a and with b in its place."""
    score, unknowns = case.problem.score, set(case.problem.amounts.values())
    index = score.args[0] if score.op == "sigmoid" and case.problem.threshold is not None else score
    curved = list(_curved(index, unknowns))
    weights = slopes(index, {*unknowns, *curved}) or {}
    for node in curved:
        weight = weights.get(node, ZERO)
        rising = weight.is_constant and weight.value * {"max": 1, "abs": 1, "min": -1}.get(node.op, 0) > 0
        if rising and node not in set(walk(arg for other in curved for arg in other.args)):
            sides = (node.args[0], -node.args[0]) if node.op == "abs" else node.args
            scores = [substitute(score, {node: side}) for side in sides]
            return [replace(case, problem=replace(case.problem, score=each)) for each in scores]
    return []


def _curved(root: Node, unknowns: set[Node]) -> Iterator[Node]:
    """The outermost terms of a weighted sum that are not linear in the unknowns."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if node not in seen and slopes(node, unknowns) is None:
            seen.add(node)
            if node.op in ("add", "settle") or (node.op == "mul" and node.args[0].is_constant):
                waiting += node.args
            else:
                yield node


def _by_step(case: _Case) -> list[_Case]:
    problem = case.problem
    score = problem.score.args[0] if problem.score.op == "sigmoid" else problem.score
    read = set(leaves(_curved(score, set(problem.amounts.values())), "amount"))
    shared = {variable for a in problem.actions if amount(a.name) in read for variable in a.sets}
    actions = [a for a in problem.actions if a.step and (amount(a.name) in read or shared & set(a.sets))]
    names = {action.name for action in actions}
    linked = [{node.value for node in leaves([limit.value], "amount")} for limit in problem.limits]
    if (
        not names
        or case.edges
        or any(link & names and link - names for link in [*linked, problem.cost.coupled])
    ):
        return []
    extents = [(span(a.first_step, problem.model)[0], span(a.last_step, problem.model)[1]) for a in actions]
    rows = combinations(replace(problem, actions=actions), extents, MAX_CASES)
    return [] if rows is None else [_settle(case, actions, row) for row in rows.tolist()]


def _settle(case: _Case, actions: Sequence[Action], multiples: Sequence[float]) -> _Case:
    settled, allowed = amounts_at(actions, [as_node(k) for k in multiples])
    rest = _rewritten(case.problem, {amount(name): value for name, value in settled.items()})
    cap = None if rest.cap is None else rest.cap - sum(map(bool, multiples))
    rest = replace(rest, cap=cap).among(rest.amounts.keys() - settled.keys())
    return _Case(rest, {**case.settled, **settled}, case.allowed * allowed, case.required)


def _by_piece(case: _Case) -> list[_Case]:
    found = [] if case.problem.holds else pieces.split(case.problem)
    return [replace(case, problem=problem, edges=case.edges + edges) for problem, edges in found]


def _solved(whole: Problem, case: _Case) -> tuple[dict[str, Node], Node] | None:
    """The case's best amounts for all of the actions, and who may take them."""
    problem = case.problem
    amounts = {**dict.fromkeys(whole.amounts, ZERO), **case.settled}
    head_start = whole.reward * (problem.at_rest(problem.score) - whole.at_rest(whole.score))
    if whole.least_gain is not None:
        problem = replace(problem, least_gain=whole.least_gain - head_start + whole.cost.of(amounts))
    if case.edges:
        to_beat = whole.staying_loss if whole.seeks_cheapest else head_start
        found = pieces.solve(whole, pieces.Piece(problem, case.edges), amounts, case.required, to_beat)
        return (
            None
            if found is None
            else ({name: found.get(name, t) for name, t in amounts.items()}, case.allowed)
        )
    if not problem.actions:
        return amounts, case.allowed
    simple = problem.threshold is not None and not case.required
    response = (plain.solve(problem) if simple else None) or convex.solve(problem, case.required)
    if response is None:
        return None
    return amounts | {
        name: where(response.candidates, t, 0) for name, t in response.amounts.items()
    }, case.allowed


def _best(problem: Problem, options: Sequence[tuple[dict[str, Node], Node]]) -> list[Node]:
    position = problem.first_best((problem.loss(*option) for option in options), problem.staying_loss)[1]
    return [
        total(where(equal(position, k), amounts[name], 0) for k, (amounts, _) in enumerate(options))
        for name in problem.amounts
    ]


def _apart(nodes: Sequence[Node], when: Node) -> list[Node]:
    """The same values from a program of their own, run on few agents at a time: every case has its own
    columns, which would not fit in memory for a whole block."""
    read = [node for node in walk(nodes) if not node.args and not node.is_constant]
    return list(outputs(call(_Piecemeal(nodes, read), [when, *read], when), len(nodes)))


class _Piecemeal:
    __name__ = NAME

    def __init__(self, nodes: Sequence[Node], read: Sequence[Node]) -> None:
        self._inputs = [symbol(f"#{k}") for k in range(len(read))]
        self._program = Program(map(Rewriter(dict(zip(read, self._inputs, strict=True))), nodes))

    def __call__(self, when: Floats, *columns: Floats) -> Floats:
        answers = []
        for part in parts_of(len(when), _VALUES_AT_ONCE // self._program.width):
            inputs = {node: column[part] for node, column in zip(self._inputs, columns, strict=True)}
            answers.append(self._program.run(part.stop - part.start, 0, inputs).columns)
        return np.hstack(answers)
