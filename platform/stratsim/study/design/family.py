"""What the search needs to know about a family of rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from stratsim.engine.program import Floats
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.rules import Rule

DESIGNED = "designed"


@dataclass(frozen=True)
class Candidate:
    """A rule and the scenario it belongs in. `table` has the keys that would declare it in a scenario file,
    once `parameters` are set; the search judges the rule exactly as it is written there."""

    scenario: Scenario
    rule: Rule
    table: Mapping[str, Any]
    parameters: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)


class Family(Protocol):
    """Rules as points of shape (d,), scaled so that a step of 1 changes a rule thoroughly."""

    def candidate(self, point: Floats) -> Candidate: ...

    def starts(self, rng: np.random.Generator) -> Floats:
        """Points of shape (n, d), spread over the whole family."""

    def hints(self) -> Floats:
        """A few points that there is reason to think lie below a high peak, however they do themselves."""

    def tidy(self, point: Floats) -> Floats:
        """The standard one among the points that mean the same rule."""

    def distance(self, first: Floats, second: Floats) -> float:
        """How unlike two rules are in what a climb does not soon put right."""

    def steps(self, point: Floats) -> Floats:
        """A step size for each coordinate, and 0 for one that a climb should leave."""

    def jumps(self, point: Floats, tuned: bool) -> Floats:
        """Points of shape (n, d) that differ in a coordinate or two, across the family's discontinuities.

        Of a point that is `tuned`, small changes need not be tried.
        """


def changed(point: Floats, changes: list[dict[int, float]]) -> Floats:
    """One copy of the point for each set of new coordinates."""
    points = np.tile(point, (len(changes), 1))
    for row, change in zip(points, changes, strict=True):
        row[list(change)] = list(change.values())
    return points
