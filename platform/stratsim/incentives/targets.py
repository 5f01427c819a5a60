"""The functions h of Assumption 4.1, which tell each agent what value to take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stratsim.engine.parser import quote
from stratsim.engine.program import Floats, Integers

Columns = Mapping[str, Floats]
STAY = math.nan
"""The target of an agent who is asked to keep its value."""


class Target(Protocol):
    """h(x): a value or STAY for each agent, from its values before the response and its id."""

    @property
    def reads(self) -> tuple[str, ...]: ...

    def __call__(self, before: Columns, agents: Integers) -> Floats: ...


@dataclass(frozen=True)
class Grid:
    """Cells made by cutting some variables. Bin b of a variable is cuts[b - 1] < value <= cuts[b]."""

    cuts: tuple[tuple[str, tuple[float, ...]], ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.cuts)

    @property
    def size(self) -> int:
        return math.prod(len(points) + 1 for _, points in self.cuts)

    def cells(self, values: Columns, count: int) -> Integers:
        cells = np.zeros(count, dtype=np.int64)
        for name, points in self.cuts:
            cells = cells * (len(points) + 1) + bins(values[name], points)
        return cells


def bins(values: Floats, points: tuple[float, ...]) -> Integers:
    """How many of a few points lie below each value."""
    below = np.zeros(len(values), dtype=np.uint8)
    for point in points:
        below += values > point
    return below.astype(np.int64)


@dataclass(frozen=True)
class Schedule:
    """One target for each cell of a grid."""

    grid: Grid
    values: tuple[float, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return self.grid.reads

    def __call__(self, before: Columns, agents: Integers) -> Floats:
        return np.array(self.values)[self.grid.cells(before, len(agents))]

    def text(self, stay: str) -> str:
        """As an expression, with `stay` in the place of STAY."""
        parts = [stay if math.isnan(value) else f"{value:.6g}" for value in self.values]
        for name, points in reversed(self.grid.cuts):
            width = len(points) + 1
            parts = [_steps(name, points, parts[k : k + width]) for k in range(0, len(parts), width)]
        return parts[0]


def _steps(name: str, points: tuple[float, ...], values: list[str]) -> str:
    changes = zip(points, values, values[1:], strict=False)
    steps = [
        f"{value} if {quote(name)} <= {point:.6g} else " for point, value, later in changes if value != later
    ]
    return f"({''.join(steps)}{values[-1]})" if steps else values[-1]


@dataclass(frozen=True)
class Lottery:
    """A randomised experiment: agents are dealt the `levels`, or STAY, in turn by their ids."""

    levels: tuple[float, ...]
    reads: tuple[str, ...] = ()

    def arms(self, agents: Integers) -> Integers:
        """Each agent's position among the levels. One more, STAY, is the control and gets about a fifth."""
        count = len(self.levels)
        return np.minimum(agents % (count + 1 + count // 5), count)

    def __call__(self, before: Columns, agents: Integers) -> Floats:
        return np.array([*self.levels, STAY])[self.arms(agents)]


def observed_quantiles(values: Floats, shares: Floats, most: int) -> Floats:
    """Every distinct value if there are at most `most`; otherwise the observed values at these quantiles."""
    ordered = np.sort(values)
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]]]
    if len(distinct) <= most:
        return distinct
    return np.unique(ordered[np.round(shares * (len(ordered) - 1)).astype(int)])
