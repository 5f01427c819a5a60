"""Evaluates rules: cuts a population into shards, runs them on a pool and adds up what comes back."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, Self

from stratsim.cluster.pool import LocalPool, Pool
from stratsim.errors import located
from stratsim.results.store_parts import Part
from stratsim.simulation.agent import StrategicAgent
from stratsim.simulation.custom import open_response
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.plan import Plan, Recorder
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import Statistics
from stratsim.strategy.rules import Rule
from stratsim.study.storage import UNIT_BYTES, Storage
from stratsim.study.tally import Span, Tally, Total, pairwise

Step = Callable[[range, Recorder | None, int], list[Statistics]]
"""Takes agents, a function to record rows with, and the id from which on no rows are kept."""

SHARD_SECONDS = 0.25
SECONDS_PER_CORE = 0.005
"""On a large cluster, shards last this long for each of its cores, so that the driver keeps up with them."""


@dataclass
class Ledger:
    """The tallies of a sequence of evaluations, by position. Replaying the sequence redoes only their gaps.

    `receive` takes in a shard's files before it is counted, and `advance` hears how many agents were.
    """

    tallies: dict[int, Tally]
    receive: Callable[[Iterable[Part]], tuple[Part, ...]] = tuple
    advance: Callable[[int], object] = int
    calls: Iterator[int] = field(default_factory=count)


@dataclass(frozen=True)
class Evaluator:
    """A pool to evaluate on, with a place for rows and a record of progress if there is a run to keep."""

    pool: Pool = field(default_factory=LocalPool)
    storage: Storage | None = None
    ledger: Ledger | None = None

    def keyed(self, **key: Any) -> Self:
        """The same, but rows are stored under these further keys."""
        return replace(self, storage=self.storage and replace(self.storage, key={**self.storage.key, **key}))

    def evaluate(self, scenario: Scenario, rules: Sequence[Rule], first: int = 0) -> list[Statistics]:
        """Each rule's statistics over the scenario's agents, counted from the id `first`."""
        step, agents = partial(_step, scenario, tuple(rules)), range(first, first + scenario.agents)
        with located(scenario.source):
            plan = plan_for(scenario, rules)
            if is_fast(plan):
                return self.total(step, agents, plan.block, adds_pairwise=True)
            # Slow agents are worth sharing out even when there are few of them.
            grain = max(1 << (len(agents) // 64).bit_length(), 4096)
            return self.total(step, agents, min(grain, plan.block))

    def total(self, step: Step, agents: range, grain: int, adds_pairwise: bool = False) -> list[Statistics]:
        """The sum of a pure `step` over each `grain` agents.

        A step that itself `adds_pairwise` over grains is given whole shards, which saves setting it up.
        """
        ledger = self.ledger or Ledger({})
        tally = ledger.tallies.setdefault(next(ledger.calls), Tally(math.ceil(len(agents) / grain), {}))
        job = _Job(step, agents, grain, adds_pairwise, self.storage)
        shards = _Shards(tally.gaps(), self.pool, job)
        ledger.advance(max(len(agents) - shards.left * grain, 0))
        for _, (span, total, seconds) in self.pool.map(job, shards) if shards.left else ():
            shards.seconds_per_grain = max(seconds, 1e-6) / span.size
            tally.add(span, replace(total, parts=ledger.receive(total.parts)))
            ledger.advance(len(job.members(span)))
        return tally.root.statistics


def asks_agents(scenario: Scenario) -> bool:
    """Whether agents bring their own `best_response`, so that no solver is used."""
    return (scenario.agent_class or StrategicAgent).best_response is not StrategicAgent.best_response


def plan_for(scenario: Scenario, rules: Sequence[Rule]) -> Plan:
    """The plan that a shard follows."""
    if asks_agents(scenario):
        return Plan(scenario, rules, [open_response(scenario.behaviour, k) for k in range(len(rules))])
    return scenario.plan(tuple(rules))


def is_fast(plan: Plan) -> bool:
    return not asks_agents(plan.scenario) and plan.is_compiled


def _step(
    scenario: Scenario, rules: tuple[Rule, ...], agents: range, record: Recorder | None, keep: int
) -> list[Statistics]:
    model = StrategicModel(scenario, len(agents), first=agents.start, record=record, keep=keep)
    model.publish(*rules)
    model.step()
    return list(model.statistics.values())


@dataclass(frozen=True)
class _Job:
    step: Step
    agents: range
    grain: int
    adds_pairwise: bool
    storage: Storage | None

    def members(self, span: Span) -> range:
        return self.agents[span.start * self.grain : (span.start + span.size) * self.grain]

    def __call__(self, span: Span) -> tuple[Span, Total, float]:
        started, agents = time.perf_counter(), self.members(span)
        total = self._total(agents) if self.adds_pairwise else pairwise(agents, self.grain, self._total)
        return span, total, time.perf_counter() - started

    def _total(self, agents: range) -> Total:
        if self.storage is None:
            return Total(self.step(agents, None, 0))
        parts: list[Part] = []
        statistics = self.step(agents, self.storage.recorder(parts), self.agents.start + self.storage.keep)
        return Total(statistics, tuple(parts))


class _Shards:
    """Cuts the gaps of a tally into spans, each sized by how long the latest one took."""

    def __init__(self, gaps: list[range], pool: Pool, job: _Job) -> None:
        self._gaps, self._pool, self._job = gaps[::-1], pool, job
        self.left = sum(map(len, gaps))
        self.seconds_per_grain = math.inf
        self._size = 1

    def __iter__(self) -> Self:
        return self

    def __length_hint__(self) -> int:
        """How many more spans like the latest there would be, by which a pool can judge the time left."""
        return self.left // self._size

    def __next__(self) -> Span:
        if not self._gaps:
            raise StopIteration
        gap = self._gaps.pop()
        most = min(self._wanted(gap.start), len(gap), gap.start & -gap.start or len(gap))
        self._size = 1 << max(int(most), 1).bit_length() - 1
        self.left -= self._size
        if rest := gap[self._size :]:
            self._gaps.append(rest)
        return Span(gap.start, self._size)

    def _wanted(self, start: int) -> float:
        cores, storage, grain = self._pool.cores, self._job.storage, self._job.grain
        limits = [max(SHARD_SECONDS, SECONDS_PER_CORE * cores) / self.seconds_per_grain]
        if cores > 1:  # smaller towards the end, so that all workers finish together
            limits.append(self.left / (3 * cores))
        if storage and start * grain < storage.keep:
            limits.append(UNIT_BYTES / (grain * storage.agent_bytes))
        return min(limits)
