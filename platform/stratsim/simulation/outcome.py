"""What follows from a response: the counterfactual, the rule's decision and the improvement."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratsim.causal.model import Model, spreads
from stratsim.engine.algebra import substitute, summands
from stratsim.engine.distributions import chance
from stratsim.engine.nodes import TRUTHS, ZERO, Node, settle, symbol, total
from stratsim.strategy.actions import moves
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

_CANCELLED = 0.01
"""The share of a sum's terms that counts as its spread, so that its round-off is 1e-14 of them."""


@dataclass(frozen=True, eq=False)
class Label:
    """The variable that should improve; `sign` is -1 if lower is better."""

    model: Model
    name: str
    sign: int = 1

    @property
    def node(self) -> Node:
        return symbol(self.name)

    @cached_property
    def chance(self) -> Node | None:
        """p or z, for a label that is bernoulli(p) or bernoulli(sigmoid(z))."""
        return chance(self.model.variables[self.name].equation)

    @cached_property
    def _pilot(self) -> np.ndarray:
        """The label or its chance, and the total size of the terms that it is the sum of."""
        terms = summands(self.model.variables[self.name].equation if self.chance is None else self.chance)
        size = total(map(abs, terms)) if len(terms) > 1 else ZERO
        return self.model.pilot([self.node if self.chance is None else self.chance, size])

    @cached_property
    def _spread(self) -> float:
        """Large terms that cancel leave more round-off than the spread of their sum would suggest."""
        size = np.nan_to_num(np.sort(self._pilot[1]), posinf=0)
        return max(spreads(self._pilot[:1])[0], _CANCELLED * float(size[len(size) * 99 // 100]))

    @cached_property
    def is_binary(self) -> bool:
        return self.chance is not None or bool(np.isin(self._pilot[0], (0, 1)).all())

    def gain(self, after: Node, before: Node) -> Node:
        """How much better the label, or its chance, has become; round-off is no change."""
        if after is before:
            return ZERO
        if after.op == "settle" and after.args[1] is before:
            after = settle(after.args[0], before, max(after.args[2].value, self._spread))
        elif after.op not in TRUTHS:
            after = settle(after, before, self._spread)
        return after - before if self.sign > 0 else before - after


@dataclass(frozen=True)
class Outcome:
    """Expressions for the response's candidates; for everyone else nothing changes.

    `after` has the variables that can change, and `seen` what the rule sees in place of each symbol.
    The sign of `lift` says whether a mover improved, gamed or was harmed.
    """

    rule: Rule
    response: Response
    after: Mapping[str, Node]
    seen: Mapping[Node, Node]
    score: Node
    improvement: Node
    lift: Node

    @property
    def results(self) -> tuple[Node, ...]:
        return self.response.candidates, self.response.cost, self.score, self.improvement

    def accepts(self, score: Node) -> Node:
        return ZERO if self.rule.threshold is None else score >= self.rule.threshold

    def later(self, node: Node) -> Node:
        """An expression of the variables, at their real values after the response."""
        changed = {symbol(name): value for name, value in self.after.items()}
        return substitute(node, changed, self.response.candidates)


def follow(label: Label, behaviour: Behaviour, rule: Rule, response: Response) -> Outcome:
    """Play out a response in the label's model, with each agent's own noise."""
    when = response.candidates
    made = moves(behaviour.actions, response.amounts, response.taken)
    after, seen = behaviour.play(label.model, made, response.amounts, when)
    lift = improvement = label.gain(after.get(label.name, label.node), label.node)
    if label.chance is not None and label.name not in made:
        changed = {symbol(name): value for name, value in after.items()}
        lift = label.gain(substitute(label.chance, changed, when), label.chance)
    return Outcome(rule, response, after, seen, substitute(rule.score, seen, when), improvement, lift)
