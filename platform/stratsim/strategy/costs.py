"""What actions cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stratsim.engine.nodes import ONE, Node, total


@dataclass(frozen=True, eq=False)
class Cost:
    """scale * (sum of linear |t| + sum of quadratic t^2 / 2 + t' matrix t / 2), with weights by action."""

    linear: Mapping[str, Node] = field(default_factory=dict)
    quadratic: Mapping[str, Node] = field(default_factory=dict)
    matrix: Mapping[tuple[str, str], Node] = field(default_factory=dict)
    scale: Node = ONE

    def of(self, amounts: Mapping[str, Node]) -> Node:
        terms = [weight * abs(amounts[name]) for name, weight in self.linear.items()]
        terms += [weight / 2 * amounts[name] ** 2 for name, weight in self.quadratic.items()]
        terms += [weight / 2 * (amounts[a] * amounts[b]) for (a, b), weight in self.matrix.items()]
        return self.scale * total(terms)
