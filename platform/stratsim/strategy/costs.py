"""What actions cost."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from stratsim.engine.algebra import leaves, substitute
from stratsim.engine.nodes import ONE, ZERO, Node, amount, nonzero, total


@dataclass(frozen=True, eq=False)
class Cost:
    """scale * (sum of linear |t| + quadratic t^2 / 2 + fixed [t != 0], + t' matrix t / 2 + formula).

    Weights are by action. `formula` is an expression of `amount(action)`: never negative, and 0 when nothing
    is done.
    """

    linear: Mapping[str, Node] = field(default_factory=dict)
    quadratic: Mapping[str, Node] = field(default_factory=dict)
    matrix: Mapping[tuple[str, str], Node] = field(default_factory=dict)
    scale: Node = ONE
    fixed: Mapping[str, Node] = field(default_factory=dict)
    formula: Node = ZERO

    def of(self, amounts: Mapping[str, Node]) -> Node:
        terms = [weight * abs(amounts[name]) for name, weight in self.linear.items()]
        terms += [weight / 2 * amounts[name] ** 2 for name, weight in self.quadratic.items()]
        terms += [weight / 2 * (amounts[a] * amounts[b]) for (a, b), weight in self.matrix.items()]
        terms += [weight * nonzero(amounts[name]) for name, weight in self.fixed.items()]
        if self.formula is not ZERO:
            terms.append(substitute(self.formula, {amount(name): value for name, value in amounts.items()}))
        return self.scale * total(terms)

    @property
    def coupled(self) -> set[str]:
        """The actions that can make another one cheaper."""
        crossed = {name for pair in self.matrix if pair[0] != pair[1] for name in pair}
        return crossed | {node.value for node in leaves([self.formula], "amount")}

    def additive(self) -> "Cost":
        """The terms that belong to one action alone. The whole cost is never less."""
        return replace(self, matrix={}, formula=ZERO)

    def among(self, names: Collection[str]) -> "Cost":
        """The cost when no other action is taken, without zero weights or a matrix that is only diagonal."""

        def kept(weights: Mapping[str, Node]) -> dict[str, Node]:
            return {name: weight for name, weight in weights.items() if name in names and weight is not ZERO}

        matrix = {(a, b): weight for (a, b), weight in self.matrix.items() if a in names and b in names}
        quadratic = kept(self.quadratic)
        if all(a == b for a, b in matrix):
            quadratic |= {a: quadratic.get(a, ZERO) + weight for (a, _), weight in matrix.items()}
            matrix = {}
        others = {node: ZERO for node in leaves([self.formula], "amount") if node.value not in names}
        formula = substitute(self.formula, others) if others else self.formula
        return Cost(kept(self.linear), quadratic, matrix, self.scale, kept(self.fixed), formula)
