"""Linear scores under costs that add up by action, with personal prices and bounds.

At a marginal price p of score, an action with slope w is taken up to clip((p|w| - linear) / quadratic,
0, bound). Without a threshold p is the reward. With one, the score bought is piecewise linear in p,
with a knot wherever an action starts or is used up, and p is found between two knots. All of it is
written as expressions, so whatever is the same for every agent folds into constants.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Node,
    apply,
    clip,
    equal,
    maximum,
    minimum,
    total,
    where,
)
from stratsim.strategy.actions import Action
from stratsim.strategy.linear import SAFETY, Linear, linear_form
from stratsim.strategy.problem import TIE, Problem, Response
from stratsim.strategy.refusals import unbounded
from stratsim.strategy.spans import span


@dataclass(frozen=True)
class _Supply:
    """One action in its useful direction: `room` units at most, each adding `gain` to the score."""

    name: str
    sign: Node
    gain: Node
    room: Node
    linear: Node
    quadratic: Node

    @property
    def flat(self) -> Node:
        """Whether every unit costs the same."""
        return equal(self.quadratic, 0)

    @property
    def opens(self) -> Node:
        return self.linear / self.gain

    @property
    def closes(self) -> Node:
        return where(self.flat, self.opens, self.opens + self.room * (self.quadratic / self.gain))

    def bought_on_slope(self, price: Node, beyond: Node = ZERO) -> Node:
        return clip((price - self.opens + beyond) * (self.gain / self.quadratic), 0, self.room)

    def bought(self, price: Node) -> Node:
        rising = where(self.closes <= price, self.room, self.bought_on_slope(price))
        return where(self.flat, where(self.opens <= price, self.room, 0), rising)


def solve(problem: Problem) -> Response | None:
    line = linear_form(problem)
    if line is None or problem.cost.matrix:
        return None
    useful = [action for action in problem.actions if action.name in line.slopes]
    if not all(_starts_at_zero(problem, action, line.slopes[action.name]) for action in useful):
        return None
    supplies = [_supply(problem, action, line.slopes[action.name]) for action in useful]
    supplies = [supply for supply in supplies if supply.room is not ZERO]
    budget = where(problem.reward, problem.reward / problem.cost.scale, 0)
    if problem.threshold is None:
        amounts = _signed(problem, supplies, [_at_reward(supply, budget) for supply in supplies])
        return Response.of(amounts, problem.cost, "separable")
    amounts, passes = _crossing(problem, problem.threshold, line, supplies)
    pays = passes * (problem.cost.of(amounts) < problem.reward * (1 - TIE))
    response = Response.of(
        {name: where(pays, value, 0) for name, value in amounts.items()},
        problem.cost,
        "separable",
        line.rejected * (line.start >= line.level - _furthest(supplies, budget)) if supplies else ZERO,
        may_tie=any(_may_tie(a, b) for a, b in permutations(supplies, 2)),
    )
    return replace(response, moved=pays, cost=where(pays, problem.cost.of(amounts), 0))


def _starts_at_zero(problem: Problem, action: Action, slope: Node) -> bool:
    """Whether small amounts in the useful direction are allowed for every agent who may go that way."""
    ways = [(slope > 0, action.low, action.high), (slope < 0, -action.high, -action.low)]
    return all(
        useful is ZERO or any(span(end, problem.model)[1] <= 0 for end in ends) for useful, *ends in ways
    )


def _supply(problem: Problem, action: Action, slope: Node) -> _Supply:
    return _Supply(
        action.name,
        sign=where(slope > 0, 1, -1),
        gain=where(slope, abs(slope), 1),
        room=where(slope, maximum(where(slope > 0, action.high, -action.low), 0), 0),
        linear=problem.cost.linear.get(action.name, ZERO),
        quadratic=problem.cost.quadratic.get(action.name, ZERO),
    )


def _signed(problem: Problem, supplies: Sequence[_Supply], sizes: Sequence[Node]) -> dict[str, Node]:
    amounts = {supply.name: supply.sign * size for supply, size in zip(supplies, sizes, strict=True)}
    return {action.name: amounts.get(action.name, ZERO) for action in problem.actions}


def _at_reward(supply: _Supply, price: Node) -> Node:
    worth_it = supply.opens < price * (1 - TIE)
    size = where(worth_it, where(supply.flat, supply.room, supply.bought_on_slope(price)), 0)
    if size is INFINITY:
        raise unbounded(supply.name)
    return size


def _furthest(supplies: Sequence[_Supply], budget: Node) -> Node:
    """More score than the budget can buy: it spares the search for those who are far away."""
    by_room = total(supply.gain * supply.room for supply in supplies)
    by_linear = budget / minimum(*(supply.opens for supply in supplies))
    by_quadratic = apply("sqrt", 2 * budget * total(supply.gain**2 / supply.quadratic for supply in supplies))
    return where(budget, minimum(by_room, by_linear, by_quadratic) * (1 + 1e-6), 0)


def _crossing(
    problem: Problem, threshold: Node, line: Linear, supplies: Sequence[_Supply]
) -> tuple[dict[str, Node], Node]:
    """The cheapest amounts that reach the threshold, or come closest, and whether they reach it."""
    margin = line.margin + SAFETY * line.gap
    sizes = _cheapest(supplies, line.gap + margin)
    amounts = _signed(problem, supplies, sizes)
    if len(supplies) > 1:  # the margin alone must not bring in another action, unless it is needed
        trimmed = [
            where(s.gain * size > 2 * margin, size, 0) for s, size in zip(supplies, sizes, strict=True)
        ]
        fewer = _signed(problem, supplies, trimmed)
        enough = problem.score_at(fewer) >= threshold
        amounts = {name: where(enough, fewer[name], value) for name, value in amounts.items()}
    return amounts, problem.score_at(amounts) >= threshold


def _cheapest(supplies: Sequence[_Supply], target: Node) -> list[Node]:
    if len(supplies) == 1:
        return [clip(target / supplies[0].gain, 0, supplies[0].room)]
    price, beyond = _price(supplies, target)
    rising = [where(supply.flat, 0, supply.bought_on_slope(price, beyond)) for supply in supplies]
    rest = target - total(supply.gain * size for supply, size in zip(supplies, rising, strict=True))
    sizes = []
    for k, supply in enumerate(supplies):
        left = rest - total(
            where(other.flat * _precedes(other, supply, j < k), other.gain * other.room, 0)
            for j, other in enumerate(supplies)
            if j != k and supply.flat is not ZERO
        )
        sizes.append(where(supply.flat, clip(left / supply.gain, 0, supply.room), rising[k]))
    return sizes


def _price(supplies: Sequence[_Supply], target: Node) -> tuple[Node, Node]:
    """The marginal price at which the target is met: the last knot short of it, and how far beyond."""
    if all(supply.flat is ONE for supply in supplies):
        return ZERO, ZERO
    below, above, reached = ZERO, INFINITY, ZERO
    for knot in dict.fromkeys(knot for supply in supplies for knot in (supply.opens, supply.closes)):
        bought = total(supply.gain * supply.bought(knot) for supply in supplies)
        if knot is not INFINITY and not (knot is ZERO and bought is ZERO):
            short = bought < target
            below, reached = maximum(below, where(short, knot, 0)), maximum(reached, where(short, bought, 0))
            above = minimum(above, where(short, INFINITY, knot))
    rate = total(
        where((s.opens <= below) * (below < s.closes), s.gain**2 / s.quadratic, 0)
        for s in supplies
        if s.flat is not ONE
    )
    return below, minimum(above - below, (target - reached) / rate)


def _precedes(first: _Supply, second: _Supply, listed_earlier: bool) -> Node:
    if listed_earlier:
        return first.opens * (1 - TIE) <= second.opens
    return first.opens < second.opens * (1 - TIE)


def _may_tie(first: _Supply, second: _Supply) -> bool:
    return (
        first.flat * second.flat * _precedes(first, second, True) * _precedes(second, first, True) is not ZERO
    )
