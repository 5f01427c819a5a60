"""One column of a table, as the simulation holds it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.parser import Unordered

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Column:
    """Values of shape (rows,), NaN where missing. A category holds codes 0..k-1 into `levels`."""

    values: Floats
    levels: tuple[str, ...] = ()
    ordered: bool = False

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    @cached_property
    def mean(self) -> float:
        return float(np.mean(self.values, where=self.known))

    @cached_property
    def sd(self) -> float:
        return float(np.std(self.values, where=self.known))

    @cached_property
    def two_valued(self) -> bool:
        low, high = self.extremes
        return low < high and not np.any((self.values > low) & (self.values < high))

    @cached_property
    def whole(self) -> bool:
        return not np.any(np.abs(self.values - np.rint(self.values)) > 0)

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values[self.known])

    @property
    def unordered(self) -> bool:
        """Whether the codes are mere names, so that a fit needs one indicator for each."""
        return len(self.levels) > 2 and not self.ordered

    @property
    def categories(self) -> tuple[str, ...]:
        return Unordered(self.levels) if self.unordered else self.levels

    def sample(self, size: int = 100_000) -> Floats:
        """Known values from a fixed random choice of rows, for summaries that need not be exact."""
        values = self.values[some_rows(len(self.values), size)]
        return values[~np.isnan(values)] if not np.isnan(values).all() else self.values[self.known]

    def ranks(self, values: Floats) -> Floats:
        """The share of the column below each value, with ties counted half."""
        ranked = self._sorted_sample
        return (np.searchsorted(ranked, values) + np.searchsorted(ranked, values, "right")) / (
            2 * len(ranked)
        )

    @cached_property
    def _sorted_sample(self) -> Floats:
        return np.sort(self.sample())

    def take(self, rows: Mask | Rows) -> "Column":
        return replace(self, values=self.values[rows])


Table = dict[str, Column]


def some_rows(rows: int, size: int) -> Rows:
    """All row numbers, or a fixed random choice of `size` of them, in order."""
    if rows <= size:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False, shuffle=False))


def is_unbroken(rows: Rows) -> bool:
    """Whether ascending row numbers skip none."""
    return bool(rows[-1] - rows[0] == len(rows) - 1)


def row_count(table: Table) -> int:
    return len(next(iter(table.values())).values)


def spell(value: object) -> str:
    """A cell as people write it: 2.0 is "2"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
