"""From statistics to summary rows: means, intervals and the verdict."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from stratsim.engine.nodes import ZERO
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import EVERYONE, Cell, Statistics

Row = dict[str, Any]


class Estimate(NamedTuple):
    """A mean with its standard error and 95% interval; None where there is nothing to average."""

    mean: float | None = None
    se: float | None = None
    low: float | None = None
    high: float | None = None

    def columns(self, name: str) -> Row:
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}


@lru_cache(maxsize=256)
def _critical(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


@dataclass(frozen=True)
class Sample:
    """A cell's totals and totals of squares. Each agent carries `information` independent observations."""

    sums: Mapping[str, tuple[float, float]]
    information: float = 1.0

    def total(self, name: str) -> float:
        return self.sums[name][0]

    def estimate(
        self, total: float, square: float, count: float, floor: bool = False, added: float = 0
    ) -> Estimate:
        """The mean of `count` values, with `added` variance from elsewhere.

        With `floor` the values are -1, 0 or 1, and one more of each sign (Bonett and Price 2012) keeps
        the interval open when none was seen.
        """
        if not count:
            return Estimate()
        mean, size = total / count, count * self.information
        if floor:
            variance = ((square * self.information + 2) / (size + 2) - (mean * size / (size + 2)) ** 2) / (
                size + 2
            )
        else:
            variance = max(square / count - mean * mean, 0) / (size - 1) if size > 1 else math.inf
        se = math.sqrt(max(variance + added, 0))
        half = se * _critical(max(round(size) - 1, 1))
        return Estimate(mean, se, mean - half, mean + half)

    def mean(self, name: str, among: str = "agents") -> Estimate:
        return self.estimate(*self.sums[name], self.total(among))

    def share(self, count: float, among: float) -> Estimate:
        """A proportion, with Wilson's interval."""
        if not among:
            return Estimate()
        p, size, z = count / among, among * self.information, 1.959963984540054
        variance = max(p * (1 - p), 0) / size
        centre, half = p + z * z / (2 * size), z * math.sqrt(variance + (z / (2 * size)) ** 2)
        low, high = ((centre + side) / (1 + z * z / size) for side in (-half, half))
        return Estimate(p, math.sqrt(variance), min(max(low, 0), p), max(min(high, 1), p))


def verdict(low: float, high: float, moved: float, all_gamed: bool, material: float) -> str:
    if not moved:
        return "no response"
    if low > material:
        return "improvement"
    if high < -material:
        return "harm"
    return (
        "gaming" if all_gamed or (material > 0 and -material <= low and high <= material) else "inconclusive"
    )


def samples(scenario: Scenario, statistics: Statistics) -> Iterator[tuple[Cell, Sample]]:
    """Resampling a table's rows into more agents adds noise, not knowledge."""
    agents, table = statistics.sums[0, 0, 0], scenario.model.table
    information = 1.0
    if table and agents > table.rows:
        information = 1 / (agents / table.rows + (agents - table.rows) / agents)
    for cell, sums in zip(statistics.cells, statistics.sums.tolist(), strict=True):
        yield cell, Sample(dict(zip(statistics.names, sums, strict=True)), float(information))


def summarise(
    scenario: Scenario,
    outcome: Outcome,
    statistics: Statistics,
    fit_variance: Mapping[Cell, float] | None = None,
) -> list[Row]:
    """The row for everyone, then a row with `group` and `value` for each group of agents.

    `fit_variance` is what a table leaves uncertain about I(f), the choice of its rows included.
    """
    rows = []
    for cell, sample in samples(scenario, statistics):
        row = {"rule": outcome.rule.name, **({} if cell == EVERYONE else _group(scenario, cell))}
        added = (fit_variance or {}).get(cell)
        row |= _headline(
            scenario, outcome, sample if added is None else replace(sample, information=1), added or 0
        )
        row |= {"solver": outcome.response.solver, "exact": outcome.response.exact}
        rows.append(row | _metrics(scenario, sample))
    return rows


def _group(scenario: Scenario, cell: Cell) -> Row:
    name, value = scenario.groups[cell[0]], cell[1]
    categories = scenario.model.variables[name].categories
    return {"group": name, "value": categories[int(value)] if categories else f"{value:.15g}"}


def _headline(scenario: Scenario, outcome: Outcome, sample: Sample, fit_variance: float) -> Row:
    agents, moved = sample.total("agents"), sample.total("moved")
    gamed = moved - sample.total("improved") - sample.total("harmed")
    can_flip = scenario.target.is_binary and outcome.lift is not ZERO
    mean, se, low, high = sample.estimate(*sample.sums["improvement"], agents, can_flip, fit_variance)
    assert low is not None and high is not None
    means = {name: total / agents for name, (total, _) in sample.sums.items()} | {"gamed": gamed / agents}
    shares = (
        "moved",
        "improved",
        "gamed",
        "harmed",
        "cost",
        "accepted_before",
        "accepted_after",
        "fell_short",
    )
    return {
        "agents": round(agents),
        "verdict": verdict(low, high, moved, gamed == moved and fit_variance <= 0, scenario.material),
        "improvement": mean,
        "improvement_se": se,
        "improvement_low": low,
        "improvement_high": high,
        **{name: means.get(name, 0.0 if name == "fell_short" else None) for name in shares},
    }


def _metrics(scenario: Scenario, sample: Sample) -> Row:
    row: Row = {}
    for time in ("before", "after"):
        accuracy, label = (
            _decisions(scenario, sample, time) if "label" in sample.sums else (Estimate(), Estimate())
        )
        row |= accuracy.columns(f"accuracy_{time}") | label.columns(f"label_accepted_{time}")
    amounts = [f"{action.name}_amount" for action in scenario.behaviour.actions]
    for name in amounts if scenario.payoff is None else ["payoff_before", "payoff", *amounts]:
        row |= (sample.mean(name) if name in sample.sums else Estimate()).columns(name)
    return row


def _decisions(scenario: Scenario, sample: Sample, time: str) -> tuple[Estimate, Estimate]:
    """Accuracy, for a 0/1 label, and the mean label among the accepted."""
    label, agents = scenario.target, sample.total("agents")
    if not label.is_binary:
        return Estimate(), sample.mean(f"accepted_label_{time}", f"accepted_{time}")
    accepted, both = sample.total(f"accepted_{time}"), sample.total(f"accepted_label_{time}")
    ones = sample.total("label") + (time == "after") * label.sign * sample.total("improvement")
    agree = agents - ones - accepted + 2 * both
    return sample.share(agree if label.sign > 0 else agents - agree, agents), sample.share(both, accepted)
