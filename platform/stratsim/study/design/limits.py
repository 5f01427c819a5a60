"""Constraints on what a designed rule does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stratsim.incentives.confirm import Z_95
from stratsim.simulation.summary import Row

SHARES = ("accepted_before", "accepted_after", "moved", "improved", "gamed", "harmed", "fell_short")


class Figure(NamedTuple):
    """A metric and its standard error; NaN where it is undefined, as among nobody."""

    value: float = math.nan
    se: float = 0.0


def figure(row: Row, metric: str) -> Figure:
    value = row.get(metric)
    if value is None:
        return Figure()
    if row.get(f"{metric}_low") is not None:
        return Figure(value, (row[f"{metric}_high"] - row[f"{metric}_low"]) / (2 * Z_95))
    if metric in SHARES:
        return Figure(value, math.sqrt(max(value * (1 - value), 0) / row["agents"]))
    # Only movers pay; what they pay is taken to vary by as much as its mean.
    return Figure(value, abs(value) * math.sqrt(2 / max(row["moved"] * row["agents"], 1)))


@dataclass(frozen=True)
class Limit:
    """low <= metric <= high. With a `group`, it is on the metric's lowest value there over its highest."""

    metric: str
    low: float = -math.inf
    high: float = math.inf
    group: str | None = None

    def __str__(self) -> str:
        what = f"{self.metric}, lowest over highest by {self.group}," if self.group else self.metric
        if math.isinf(self.low) or math.isinf(self.high):
            return (
                f"{what} at least {self.low:g}" if math.isinf(self.high) else f"{what} at most {self.high:g}"
            )
        return f"{what} from {self.low:g} to {self.high:g}"

    def measured(self, rows: Sequence[Row]) -> Figure:
        """From a rule's summary rows: that of everyone, then those of the groups."""
        if self.group is None:
            return figure(rows[0], self.metric)
        return _ratio([figure(row, self.metric) for row in rows[1:] if row["group"] == self.group])

    def holds(self, rows: Sequence[Row]) -> bool:
        """Whether the metric's 95% interval reaches the allowed range."""
        return not self.violation(rows, -Z_95)

    def violation(self, rows: Sequence[Row], caution: float) -> float:
        """How far outside the limit the rule is, relative to the limit, which is first drawn in by `caution`
        standard errors. A metric that is exactly 0 or 1 is so by construction, and needs no caution."""
        value, se = self.measured(rows)
        if math.isnan(value):
            return 1.0
        margin = 0.0 if value in (0, 1) else min(caution * se, (self.high - self.low) / 4)
        if value < self.low + margin:
            return (self.low + margin - value) / (abs(self.low) or 1)
        return max(value - self.high + margin, 0) / (abs(self.high) or 1)


def _ratio(figures: Sequence[Figure]) -> Figure:
    if any(math.isnan(each.value) for each in figures):
        return Figure()
    small, large = min(figures), max(figures)
    if small.value == large.value:
        return Figure(1.0)
    if large.value <= 0:
        small, large = large, small
    ratio = small.value / large.value
    return Figure(ratio, math.hypot(small.se, ratio * large.se) / abs(large.value))
