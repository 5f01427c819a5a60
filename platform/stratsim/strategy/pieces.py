"""Cuts a score with kinks and jumps into pieces on which it has none, and solves a linear piece.

A piece is a score and the edges within which it holds. Staying put may lie outside them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from stratsim.engine.algebra import leaves, slopes, substitute
from stratsim.engine.nodes import ONE, ZERO, Node, amount, as_node, maximum, minimum, where
from stratsim.strategy.actions import Action
from stratsim.strategy.convex import solver as convex
from stratsim.strategy.local import varying
from stratsim.strategy.problem import LEAST_AMOUNT, TIE, Limit, Problem, Response

_CLEARANCE = 1e-10
_MOST_STAIRS = 30


class Edge(NamedTuple):
    """low <= high, or low < high if `strict`. One that `recurs` stands for that of every stair."""

    low: Node
    high: Node
    strict: bool = False
    recurs: bool = False


class Piece(NamedTuple):
    problem: Problem
    edges: tuple[Edge, ...]


def split(problem: Problem) -> list[Piece]:
    """The pieces on either side of one kink or jump of something linear; none if there is no such thing."""
    unknowns = set(problem.amounts.values())
    for node in varying([problem.score]):
        cut = _CUTTERS.get(node.op)
        if cut and all(slopes(arg, unknowns) is not None for arg in node.args):
            return list(cut(problem, node))
    return []


def _at_kink(problem: Problem, node: Node) -> Iterator[Piece]:
    first, second = (node.args[0], -node.args[0]) if node.op == "abs" else node.args
    for low, high in [(first, second), (second, first)]:
        score = substitute(problem.score, {node: low if node.op == "min" else high})
        yield Piece(replace(problem, score=score), (Edge(low, high),))


def _at_comparison(problem: Problem, test: Node) -> Iterator[Piece]:
    """One piece for each interval between the constants that a quantity is compared with."""
    quantity, *_ = _cut(test)
    tests = {each: _cut(each) for each in varying([problem.score]) if each.op in ("lt", "le")}
    tests = {each: cut for each, cut in tests.items() if cut.quantity is quantity}
    places = sorted({cut.place for cut in tests.values()})
    for passed in range(len(places) + 1):
        below, above = places[:passed], places[passed:]
        truths = {each: ONE if (cut.place in below) == cut.rising else ZERO for each, cut in tests.items()}
        edges = [Edge(as_node(at), quantity, beyond) for at, beyond in below[-1:]]
        edges += [Edge(quantity, as_node(at), not beyond) for at, beyond in above[:1]]
        yield Piece(replace(problem, score=substitute(problem.score, truths)), tuple(edges))


class _Cut(NamedTuple):
    """A comparison turns true, if `rising`, or false where a quantity gets to a number, or beyond it."""

    quantity: Node
    place: tuple[float, bool]
    rising: bool


def _cut(test: Node) -> _Cut:
    (left, right), strict = test.args, test.op == "lt"
    if right.is_constant:
        return _Cut(left, (right.value, not strict), False)
    if left.is_constant:
        return _Cut(right, (left.value, strict), True)
    return _Cut(right - left, (0.0, strict), True)


def _at_stairs(problem: Problem, node: Node) -> Iterator[Piece]:
    """One piece, in which the number of stairs climbed is a further action: whole, and free."""
    if problem.cap is None and not _is_too_fine(problem, node):
        name = " or ".join(each.value for each in leaves([node], "amount")) + " (rounded)"  # for refusals
        stairs = Action(name.ljust(1 + max(map(len, problem.amounts))), step=1.0)
        whole, (value,) = problem.at_rest(node) + amount(stairs.name), node.args
        bottom = whole if node.op == "floor" else whole - 0.5
        edges = Edge(bottom, value, recurs=True), Edge(value, bottom + 1, node.op == "floor", recurs=True)
        score = substitute(problem.score, {node: whole})
        yield Piece(replace(problem, score=score, actions=[*problem.actions, stairs]), edges)


def _is_too_fine(problem: Problem, node: Node) -> bool:
    """Several flights of small stairs have countless combinations that are almost equally good."""
    flights = sum(each.op in ("floor", "round") for each in varying([problem.score]))
    return flights > 1 and problem.model.pilot([problem.at_rest(node)]).std() > _MOST_STAIRS


_CUTTERS = {
    **dict.fromkeys(["min", "max", "abs"], _at_kink),
    **dict.fromkeys(["lt", "le"], _at_comparison),
    **dict.fromkeys(["floor", "round"], _at_stairs),
}


@dataclass(frozen=True, eq=False)
class _Confined(Problem):
    """A piece's problem. Who tries, and what they have to beat, is the whole problem's business."""

    trying: Node = ONE
    to_beat: Node = ZERO

    @property
    def wanting(self) -> Node:
        return self.trying

    @property
    def staying_loss(self) -> Node:
        return self.to_beat


def solve(
    whole: Problem, piece: Piece, settled: Mapping[str, Node], required: Collection[str], to_beat: Node
) -> Mapping[str, Node] | None:
    """The best amounts within a linear piece, or zeros. The first attempt may land on an edge, as steps and
    bounds often do. Where round-off then puts an agent on the wrong side, a second keeps clear of it."""
    first = _attempt(piece, required, whole.wanting, to_beat, clear=False)
    if first is None or all(edge.strict for edge in piece.edges):
        return first.amounts if first else None
    hoped = piece.problem.score_at(first.amounts)
    least = hoped - TIE * abs(hoped) if whole.threshold is None else whole.threshold
    slipped = where(first.moved, whole.score_at({**settled, **first.amounts}) < least, 0)
    second = _attempt(piece, required, slipped, to_beat, clear=True)
    assert second is not None
    return {name: where(slipped, second.amounts[name], value) for name, value in first.amounts.items()}


def _attempt(
    piece: Piece, required: Collection[str], trying: Node, to_beat: Node, clear: bool
) -> Response | None:
    problem = piece.problem
    limits = [Limit(edge.high - edge.low, _margin(problem, edge, clear)) for edge in piece.edges]
    parts = {each.name: getattr(problem, each.name) for each in fields(problem)}
    parts["limits"] = [*problem.limits, *limits]
    found = convex.solve(_Confined(**parts, trying=trying, to_beat=to_beat), required)
    if found is None:
        return None
    return Response.of({name: where(trying, t, 0) for name, t in found.amounts.items()}, problem.cost, "")


def _margin(problem: Problem, edge: Edge, clear: bool) -> Node:
    """How far inside an edge to aim. An agent who is inside already need not move to keep clear of it."""
    if not (clear or edge.strict):
        return ZERO
    low, high = problem.at_rest(edge.low), problem.at_rest(edge.high)
    margin = maximum(_CLEARANCE * (abs(low) + abs(high)), LEAST_AMOUNT)
    if edge.recurs:
        return margin
    return where(low < high if edge.strict else low <= high, minimum(margin, high - low), margin)
