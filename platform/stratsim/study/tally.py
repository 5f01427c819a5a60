"""Adding up shards in one fixed order, however they are cut and whenever they arrive.

Agents are counted in grains. Totals are added along the binary tree whose leaves are the grains, so every
shard that is a node of that tree gives the same sums, bit for bit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from stratsim.results.store_parts import Part
from stratsim.simulation.statistics import Statistics


@dataclass(frozen=True)
class Total:
    """Each rule's statistics over some agents, and the files that hold their rows."""

    statistics: list[Statistics]
    parts: tuple[Part, ...] = ()

    def __add__(self, other: "Total") -> "Total":
        pairs = zip(self.statistics, other.statistics, strict=True)
        return Total([mine + theirs for mine, theirs in pairs], self.parts + other.parts)


class Span(NamedTuple):
    """A node of the tree: `size` is a power of two, and `start` a multiple of it."""

    start: int
    size: int


def pairwise(agents: range, grain: int, total: Callable[[range], Total]) -> Total:
    """The tree's sum of `total` over each grain of these agents."""
    if len(agents) <= grain:
        return total(agents)
    half = grain << ((len(agents) - 1) // grain).bit_length() - 1
    return pairwise(agents[:half], grain, total) + pairwise(agents[half:], grain, total)


@dataclass
class Tally:
    """The largest finished nodes of a tree over `grains` leaves; at the end, just its root."""

    grains: int
    nodes: dict[Span, Total]

    def add(self, span: Span, total: Total) -> None:
        nodes = dict(self.nodes)  # replaced in one step, so that Ctrl-C cannot leave a half-made sum
        while span.size < self.grains:
            sibling = Span(span.start ^ span.size, span.size)
            if sibling in nodes:
                other = nodes.pop(sibling)
                total = total + other if span < sibling else other + total
            elif sibling.start < self.grains:
                break
            span = Span(min(span, sibling).start, 2 * span.size)
        nodes[span] = total
        self.nodes = nodes

    def gaps(self) -> list[range]:
        return [gap for gap in self._between(sorted(self.nodes)) if gap]

    def _between(self, spans: list[Span]) -> Iterator[range]:
        position = 0
        for start, size in spans:
            yield range(position, start)
            position = start + size
        yield range(position, self.grains)

    @property
    def root(self) -> Total:
        (total,) = self.nodes.values()
        return total
