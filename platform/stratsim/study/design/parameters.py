"""The family of any one rule, as some of the scenario's parameters range between bounds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats
from stratsim.scenario.build import vary
from stratsim.simulation.scenario import Scenario
from stratsim.study.design.family import Candidate, changed


class Range(NamedTuple):
    """From `low` to `high`, in multiples of `step` above `low` if there is one."""

    low: float
    high: float
    step: float = 0.0

    def value(self, position: float) -> float:
        offset = position * (self.high - self.low)
        if self.step:
            most = int((self.high - self.low) / self.step + 1e-9)
            offset = self.step * min(round(offset / self.step), most)
        value = self.low + offset
        return 0.0 if abs(value) < 1e-12 * (self.high - self.low) else float(f"{value:.9g}")

    def position(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


class Parameters:
    """A point holds each parameter's position in its range, from 0 to 1.

    The scenario is built anew for each, so a parameter may also set a price or an equation.
    """

    def __init__(self, scenario: Scenario, rule: str, ranges: Mapping[str, Range]) -> None:
        self._table = scenario.spec["rules"][rule]
        self._scenario = replace(scenario, spec={**scenario.spec, "rules": {rule: self._table}})
        self._rule, self._ranges = rule, ranges

    def candidate(self, point: Floats) -> Candidate:
        positions = zip(self._ranges.items(), self.tidy(point).tolist(), strict=True)
        values = {name: span.value(position) for (name, span), position in positions}
        scenario = vary(self._scenario, values)
        return Candidate(scenario, scenario.prepared(self._rule), self._table, values)

    def starts(self, rng: np.random.Generator) -> Floats:
        """A Latin hypercube."""
        positions = np.linspace(0, 1, 16 + 12 * len(self._ranges))
        return np.transpose([rng.permutation(positions) for _ in self._ranges])

    def hints(self) -> Floats:
        """The present values."""
        present = self._scenario.parameters
        return self.tidy(np.array([[span.position(present[name]) for name, span in self._ranges.items()]]))

    def tidy(self, point: Floats) -> Floats:
        return np.clip(point, 0, 1)

    def distance(self, first: Floats, second: Floats) -> float:
        return 2 * float(np.linalg.norm(first - second))

    def steps(self, point: Floats) -> Floats:
        return np.full(len(point), 0.15)

    def jumps(self, point: Floats, tuned: bool) -> Floats:
        """Each parameter at its bounds, at zero, and a step to either side."""
        changes = []
        for k, span in enumerate(self._ranges.values()):
            step = span.step / (span.high - span.low) or 0.05
            changes += [{k: to} for to in (0, 1, span.position(0), point[k] - step, point[k] + step)]
        return np.unique(self.tidy(changed(point, changes)), axis=0)
