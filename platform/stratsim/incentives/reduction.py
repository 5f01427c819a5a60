"""Orienting an edge with one oracle call (Theorem 4.1, Proposition 5.1), or two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stratsim.incentives.good_incentives import Oracle
from stratsim.incentives.indicator import only_free
from stratsim.incentives.lab import Finding, Instance, Settings
from stratsim.incentives.world import World, look

BOUND_SAMPLE = 256


class Edge(NamedTuple):
    """What became of one pair. If undetermined, `cause` and `effect` are merely in the order of names."""

    cause: str
    effect: str
    status: str
    improvement: float | None
    improvement_se: float | None
    improvement_low: float | None
    improvement_high: float | None
    rule: str | None
    agents: int
    calls: int
    reason: str


def edge_instance(variable: str, label: str, neighbours: Sequence[str], bound: float) -> Instance:
    """The problem that only `variable` -> `label` can solve: no other feature is worth moving."""
    features = tuple(dict.fromkeys([variable, *neighbours]))
    return Instance(label, features, only_free(variable, features, bound))


@dataclass(frozen=True)
class Reduction:
    """Orients the edges of a skeleton, each by itself. `settings.alpha` covers all of them together.

    With `assume`, Assumption 4.1 is taken to hold, so a Fail proves the reverse direction.
    """

    world: World
    pairs: Sequence[tuple[str, str]]
    neighbours: Mapping[str, Sequence[str]]
    oracle: Oracle
    settings: Settings
    assume: bool = False

    @classmethod
    def of(
        cls,
        world: World,
        pairs: Sequence[tuple[str, str]],
        oracle: Oracle,
        settings: Settings,
        assume: bool = False,
    ) -> "Reduction":
        neighbours: dict[str, list[str]] = {}
        for name, other in sorted([*pairs, *(pair[::-1] for pair in pairs)]):
            neighbours.setdefault(name, []).append(other)
        return cls(world, pairs, neighbours, oracle, settings, assume)

    def __call__(self, index: int) -> Edge:
        """Edge number `index`: a pure function, so it may run anywhere and more than once."""
        first, second = self.pairs[index]
        forward = self.ask(index)
        if forward:
            return _edge(first, second, "oriented", [forward])
        if self.assume:
            return _edge(second, first, "oriented", [replace(forward, reason=f"assumed: {forward.reason}")])
        backward = self.ask(index, reverse=True)
        if backward:
            return _edge(second, first, "oriented", [forward, backward])
        return _edge(first, second, "undetermined", [forward, backward])

    def ask(self, index: int, reverse: bool = False) -> Finding:
        """Can a rule improve the pair's second variable by way of its first?"""
        variable, label = self.pairs[index][:: -1 if reverse else 1]
        # In a trial nobody is met twice. Paired calls share their agents, which alpha's union bound allows.
        block = 2 * index + reverse if self.settings.evidence == "trial" else 0
        first = self.settings.first + block * (self.settings.budget + BOUND_SAMPLE)
        values = look(self.world, [variable], range(first, first + BOUND_SAMPLE))[variable]
        bound = max(float(np.abs(values).max()), 1.0)  # an indicator rule pays 1, and B must bound that too
        alpha = self.settings.alpha / (len(self.pairs) * (1 if self.assume else 2))
        settings = replace(self.settings, alpha=alpha, first=first + BOUND_SAMPLE)
        return self.oracle(
            self.world, edge_instance(variable, label, self.neighbours[label], bound), settings
        )


def _edge(cause: str, effect: str, status: str, findings: list[Finding]) -> Edge:
    rule, found = findings[-1].rule, findings[-1].estimate
    reason = "" if rule else "; ".join(finding.reason for finding in findings)
    agents = sum(finding.agents for finding in findings)
    tail = (rule.text if rule else None, agents, len(findings), reason)
    if found is None:
        return Edge(cause, effect, status, None, None, None, None, *tail)
    return Edge(cause, effect, status, found.improvement, found.se, found.low, found.high, *tail)
