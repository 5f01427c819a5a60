"""Evaluates cases: cuts them into units of work, runs those on a pool and merges what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stratsim.cluster.pool import LocalPool, Pool
from stratsim.errors import located
from stratsim.results.store_parts import Part, PartWriter
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import Statistics
from stratsim.strategy.rules import Rule

SHARD = 2**20


@dataclass(frozen=True)
class Case:
    """One rule in one scenario. `key` tells it from the other cases of its run."""

    key: Mapping[str, Any]
    scenario: Scenario
    rule: Rule


@dataclass(frozen=True)
class _Job:
    cases: Sequence[Case]
    parts: PartWriter | None
    keep: int

    def __call__(self, unit: tuple[list[int], range]) -> tuple[list[Statistics], list[Part]]:
        members, agents = unit
        scenario, written = self.cases[members[0]].scenario, []

        def record(rule: str | None, first: int, table: pa.Table) -> None:
            assert self.parts
            written.append(
                self.parts.write(
                    ["population"] if rule is None else ["outcomes", ("rule", rule)], first, table
                )
            )

        model = StrategicModel(scenario, len(agents), first=agents.start, record=record, keep=self.keep)
        with located(scenario.source):
            model.publish(*(self.cases[k].rule for k in members))
            model.step()
        return list(model.statistics.values()), written


def evaluate(
    cases: Sequence[Case],
    pool: Pool | None = None,
    parts: PartWriter | None = None,
    keep: int = 0,
    first: int = 0,
) -> tuple[list[Statistics], list[Part]]:
    """Each case's statistics over its scenario's agents, counted from the id `first`, and the files written."""
    cohorts: dict[Scenario, list[int]] = {}
    for k, case in enumerate(cases):
        cohorts.setdefault(case.scenario, []).append(k)
    units = [
        (members, range(first + start, first + min(start + SHARD, scenario.agents)))
        for scenario, members in cohorts.items()
        for start in range(0, scenario.agents, SHARD)
    ]
    done = dict((pool or LocalPool()).map(_Job(cases, parts, keep), units))
    merged: dict[int, Statistics] = {}
    for index, (members, _) in enumerate(units):
        for k, statistics in zip(members, done[index][0], strict=True):
            merged[k] = merged[k] + statistics if k in merged else statistics
    return [merged[k] for k in range(len(cases))], [part for _, written in done.values() for part in written]
