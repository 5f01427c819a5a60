"""The contract between the simulation and its solvers."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from stratsim.causal.model import Model
from stratsim.engine.algebra import Rewriter, leaves, substitute
from stratsim.engine.nodes import (
    INFINITY,
    NAN,
    ONE,
    ZERO,
    Node,
    amount,
    apply,
    maximum,
    minimum,
    nonzero,
    settle,
    total,
    where,
)
from stratsim.strategy.actions import Action
from stratsim.strategy.costs import Cost
from stratsim.strategy.local import varying

LEAST_AMOUNT = 1e-9
"""The smallest amount that holds a variable."""

TIE = 1e-12
"""Costs that differ by less than this share are equal."""

_TOTAL = frozenset("amount add mul abs min max lt le eq floor round sin cos tanh sigmoid settle".split())


class Limit(NamedTuple):
    """low <= value <= high, for an expression of the amounts. Doing nothing always satisfies it."""

    value: Node
    low: Node = -INFINITY
    high: Node = INFINITY

    def holds(self, at: Rewriter, at_rest: Rewriter) -> Node:
        """Whether the value is within the limit at some amounts, but for round-off."""
        value = at(self.value)
        terms = [at_rest(self.value), value, *map(at, leaves([self.value], "amount"))]
        slack = TIE * total(map(abs, terms))
        above = ONE if self.low is -INFINITY else self.low <= value + slack
        return above * (ONE if self.high is INFINITY else value - slack <= self.high)


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise reward * [score >= threshold] - cost, or reward * score - cost, over the actions' amounts.

    `score` is what the agent expects the rule to see, as an expression of `amount(action)`. Everything
    may also read the agent's values from before the response; `model` is where they come from. Ties go to
    the cheaper action, and then to the one listed first.

    At most `cap` amounts are not zero, and all `limits` hold. With `least_gain`, which goes only with a rule
    that has no threshold, the answer is instead the cheapest action that gains that much over staying put.
    `holds` lists the conditions in the score that say whether a variable is held, each with the coefficients
    of the actions that hold it. `effort` multiplies the work of a solver that is not exact.
    """

    score: Node
    threshold: Node | None
    reward: Node
    actions: Sequence[Action]
    cost: Cost
    model: Model
    cap: int | None = None
    limits: Sequence[Limit] = ()
    least_gain: Node | None = None
    holds: Mapping[Node, Mapping[str, Node]] = field(default_factory=dict)
    effort: int = 1

    @cached_property
    def at_rest(self) -> Rewriter:
        """Turns an expression of the amounts into its value when nothing is done."""
        return Rewriter({amount(action.name): ZERO for action in self.actions})

    @property
    def amounts(self) -> dict[str, Node]:
        return {action.name: amount(action.name) for action in self.actions}

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to it but a score, bounds, and linear, quadratic and matrix costs."""
        special = self.limits or self.holds or self.cost.fixed or any(action.step for action in self.actions)
        return not special and self.cap is None and self.least_gain is None and self.cost.formula is ZERO

    @property
    def seeks_cheapest(self) -> bool:
        """Whether the answer is the cheapest action that is good enough."""
        return self.threshold is not None or self.least_gain is not None

    @property
    def can_tie(self) -> bool:
        """Whether different actions could be equally good for more than a chance agent."""
        smooth = {*self.cost.quadratic, *(name for name, _ in self.cost.matrix)}
        lumpy = [a for a in self.actions if a.step or a.name in self.cost.fixed or a.name not in smooth]
        return len(lumpy) > 1

    @property
    def is_opaque(self) -> bool:
        """Whether trying an action takes a call of a Python function."""
        return "call" in self.operations

    @cached_property
    def operations(self) -> set[str]:
        """What the score, the cost's formula and the limits do to the amounts."""
        return {
            node.op
            for node in varying([self.score, self.cost.formula, *(each.value for each in self.limits)])
        }

    @property
    def _is_partial(self) -> bool:
        """Whether some amounts could give a value that is not a number."""
        return not self.operations <= _TOTAL

    @property
    def wanting(self) -> Node:
        """Who could have a reason to move."""
        if self.threshold is not None:
            return (self.at_rest(self.score) < self.threshold) * (self.reward > 0)
        return self.reward > 0 if self.least_gain is None else self.least_gain > 0

    @property
    def staying_loss(self) -> Node:
        """The loss that an action has to beat."""
        if self.threshold is not None:
            return self.reward
        return ZERO if self.least_gain is None else INFINITY

    def score_at(self, amounts: Mapping[str, Node], when: Node = ONE) -> Node:
        return substitute(self.score, {amount(name): value for name, value in amounts.items()}, when)

    def gain(self, amounts: Mapping[str, Node], when: Node = ONE) -> Node:
        """f - cost, over staying put."""
        after, before = self.score_at(amounts, when), self.at_rest(self.score)
        if self.threshold is not None:
            after, before = after >= self.threshold, before >= self.threshold
        return self.reward * (after - before) - self.cost.of(amounts)

    def permits(self, amounts: Mapping[str, Node], when: Node = ONE) -> Node:
        """Whether amounts that are each allowed are allowed together."""
        at = Rewriter({amount(name): value for name, value in amounts.items()}, when=when)
        tests = [limit.holds(at, self.at_rest) for limit in self.limits]
        if self.cap is not None:
            tests.append(total(map(nonzero, amounts.values())) <= self.cap)
        return math.prod(tests, start=ONE)

    def loss(self, amounts: Mapping[str, Node], allowed: Node = ONE) -> Node:
        """What ranks actions for those who are `wanting`: the less the better.

        It is infinite for one that is not allowed, is not good enough, or leads where the score or the cost
        is not defined. Python functions in the score are called only for actions that are `allowed`.
        """
        cost = self.cost.of(amounts)
        if self.threshold is not None:
            loss = where(self.score_at(amounts, allowed) >= self.threshold, cost, INFINITY)
        elif self.least_gain is not None:
            loss = where(self.gain(amounts, allowed) >= self.least_gain * (1 - TIE), cost, INFINITY)
        else:
            earned = self.reward * (self.score_at(amounts, allowed) - self.at_rest(self.score))
            loss = (1 + 100 * TIE) * cost - earned  # so that a tie goes to the cheaper action
        loss = where(allowed, where(self.permits(amounts, allowed), loss, INFINITY), INFINITY)
        return _or_else(loss, INFINITY) if self._is_partial else loss

    def passes(self, amounts: Mapping[str, Node], allowed: Node = ONE) -> Node:
        """Whether amounts are allowed and reach the threshold; never, if there is none."""
        if self.threshold is None:
            return ZERO
        passes = allowed * self.permits(amounts) * (self.score_at(amounts) >= self.threshold)
        return _or_else(passes, ZERO) if self._is_partial else passes

    def first_best(self, losses: Iterable[Node], to_beat: Node) -> tuple[Node, Node]:
        """The least of the losses and its position, the first among equals; -1 if none beats `to_beat`."""
        handicap, position = 1 + TIE if self.seeks_cheapest else 1 - 10 * TIE, -ONE
        for k, loss in enumerate(losses):
            if loss is not INFINITY:
                better = handicap * loss < to_beat
                to_beat, position = where(better, loss, to_beat), where(better, k, position)
        return to_beat, position

    def affordable(self, name: str) -> Node:
        """A size that no amount of the action that is worth paying for exceeds."""
        if self.threshold is None or self.reward is INFINITY:
            return INFINITY
        budget = self.reward / self.cost.scale * (1 + TIE)
        sizes = [budget / self.cost.linear[name]] if name in self.cost.linear else []
        if name in self.cost.quadratic:
            sizes.append(apply("sqrt", 2 * budget / self.cost.quadratic[name]))
        return minimum(*(_or_else(size, INFINITY) for size in sizes))

    def unit(self, action: Action) -> Node:
        """An amount that makes a typical difference to one of the action's variables."""
        effects = [*action.moves.items(), *action.reports.items()]
        sizes = [(self.model.spreads.get(name) or 1.0) / abs(factor) for name, factor in effects]
        least = minimum(*sizes)
        return maximum(where(least < INFINITY, least, 1), action.step or -INFINITY)

    def among(self, names: Collection[str]) -> "Problem":
        """The problem when no other action is taken, without the constraints that then cannot matter."""
        actions = [action for action in self.actions if action.name in names]
        without = Rewriter({amount(a.name): ZERO for a in self.actions if a.name not in names})
        limits = [limit._replace(value=without(limit.value)) for limit in self.limits]
        holds = {
            without(made): {name: factor for name, factor in parts.items() if name in names}
            for made, parts in self.holds.items()
        }
        return replace(
            self,
            score=self.score if len(actions) == len(self.actions) else without(self.score),
            actions=actions,
            cost=self.cost.among(names),
            cap=None if self.cap is None or self.cap >= len(actions) else self.cap,
            limits=[limit for limit in limits if leaves([limit.value], "amount")],
            holds={made: parts for made, parts in holds.items() if parts},
        )


def _or_else(value: Node, otherwise: Node) -> Node:
    """Replaces NaN: settling within an infinite spread gives the second value, if that is a number."""
    if value.is_constant:
        return otherwise if value is NAN else value
    return settle(otherwise, value, math.inf)


@dataclass(frozen=True)
class Response:
    """What agents do. Everyone outside `candidates` stays put, and the rest holds only within it.

    `amounts` has every action, with true zeros; `taken` says where each is not zero, and `moved` where any
    is. `from_below` promises that no candidate was accepted before, and `may_tie` that the order of the
    actions can matter.
    """

    amounts: Mapping[str, Node]
    taken: Mapping[str, Node]
    moved: Node
    cost: Node
    candidates: Node
    solver: str
    exact: bool = True
    from_below: bool = True
    may_tie: bool = False

    @classmethod
    def of(
        cls, amounts: Mapping[str, Node], cost: Cost, solver: str, candidates: Node = ONE, **flags: bool
    ) -> "Response":
        """The response that follows from its amounts."""
        taken = {name: nonzero(value) for name, value in amounts.items()}
        return cls(amounts, taken, maximum(0, *taken.values()), cost.of(amounts), candidates, solver, **flags)


Solver = Callable[[Problem], Response | None]
"""Gives None for a problem whose structure is not its own."""
