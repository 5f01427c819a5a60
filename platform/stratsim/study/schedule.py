"""Plays the settings of a run on a pool: many small ones in packs, and large ones shard by shard."""

import gc
import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from stratsim.cluster.pool import Crash, Pool
from stratsim.errors import InputError, RunError
from stratsim.simulation.scenario import Scenario
from stratsim.study.budget import Budget
from stratsim.study.conclude import Conclusion, play
from stratsim.study.evaluate import Evaluator, Ledger
from stratsim.study.journal import Journal, Played
from stratsim.study.settings import Setting
from stratsim.study.storage import UNIT_BYTES, Block, Storage, write_packed

FEW = 16
"""With no more settings than this, one to a worker would leave cores idle."""
_PACK_WORK = 2**28
_LEAST_PACKS = 64
_NEW_OBJECTS = 20_000

Pack = list[tuple[int, dict[str, Any]]]
"""Settings by number, as their fields. Scenarios travel once, with the job, so a position stands for each."""


@dataclass(frozen=True)
class Schedule:
    """Plays what the journal lacks. `advance` hears of agents as they are done."""

    settings: Sequence[Setting]
    budget: Budget
    pool: Pool
    journal: Journal
    keep: int = 0
    advance: Callable[[int], object] = int

    def play(self) -> list[Conclusion]:
        done = self.journal.conclusions
        self.advance(sum(map(self._passes, done)))
        packs = [[number for number in pack if number not in done] for pack in self._packs()]
        crashed = self._play_packs([pack for pack in packs if pack])
        self._play_packs([[number] for number in crashed])
        for number in sorted(set(range(len(self.settings))) - self.journal.conclusions.keys()):
            self._play_in_shards(number)
        return [conclusion for _, conclusion in sorted(self.journal.conclusions.items())]

    def _passes(self, number: int) -> int:
        return self.budget.sizes[self.settings[number].scenario].passes

    def _storage(self, scenario: Scenario) -> Storage | None:
        if self.keep and self.journal.writer:
            return Storage(self.journal.writer.parts, self.keep, self.budget.sizes[scenario].agent_bytes)
        return None

    def _packs(self) -> Iterator[list[int]]:
        """The settings that are played whole. Packs, and so files, do not depend on the workers."""
        total = len(self.settings)
        for scenario, members in groupby(range(total), lambda number: self.settings[number].scenario):
            numbers, size = list(members), self.budget.sizes[scenario]
            room = UNIT_BYTES // max(size.row_bytes(self.keep), 1)
            # The more settings there are to keep workers busy, the larger each may be.
            if total > FEW and room and size.work <= _PACK_WORK * min(total // FEW, 64):
                length = int(min(math.ceil(total / _LEAST_PACKS), max(_PACK_WORK // size.work, 1), room))
                yield from (numbers[start : start + length] for start in range(0, len(numbers), length))

    def _play_packs(self, packs: list[list[int]]) -> list[int]:
        """Returns the settings that shared a pack with one that crashes its worker."""
        position = {scenario: k for k, scenario in enumerate(self.budget.sizes)}
        job = _PackJob([(scenario, self._storage(scenario)) for scenario in position])
        units = [
            [(k, vars(self.settings[k]) | {"scenario": position[self.settings[k].scenario]}) for k in pack]
            for pack in packs
        ]
        crashed = []
        for index, played in self.pool.map(job, units, self._after_crash) if units else ():
            crashed += [number for number in packs[index] if number not in played.conclusions]
            self.journal.add(played)
            self._tick(sum(map(self._passes, played.conclusions)))
        return sorted(crashed)

    def _after_crash(self, pack: Pack, error: Crash) -> Played:
        return Played({k: _failed(self.settings[k].scenario, error) for k, _ in pack if len(pack) == 1})

    def _play_in_shards(self, number: int) -> None:
        setting, tallies = self.settings[number], self.journal.tallies.setdefault(number, {})
        storage = self._storage(setting.scenario)
        bench = Evaluator(
            self.pool,
            storage and replace(storage, key=setting.key, pack=number),
            Ledger(tallies, self.journal.receive, self._tick),
        )
        conclusion = _attempt(setting, bench) if len(self.settings) > 1 else play(setting.build(), bench)
        totals = [] if is_failed(conclusion) else [tally.root for tally in tallies.values()]
        self.journal.add(Played({number: conclusion}, tuple(part for each in totals for part in each.parts)))

    def _tick(self, agents: int) -> None:
        self.journal.save_if_due()
        self.advance(agents)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """By default a setting's nodes outlive two collections, and full ones take a quarter of the time."""
    youngest, *older = gc.get_threshold()
    gc.set_threshold(youngest and max(youngest, _NEW_OBJECTS), *older)
    try:
        yield
    finally:
        gc.set_threshold(youngest, *older)


@dataclass(frozen=True)
class _PackJob:
    scenarios: list[tuple[Scenario, Storage | None]]

    @_collecting_seldom()
    def __call__(self, pack: Pack) -> Played:
        scenario, storage = self.scenarios[pack[0][1]["scenario"]]
        conclusions, blocks = {}, {}
        for number, fields in pack:
            setting = replace(Setting(**fields), scenario=scenario)
            held: list[Block] = []
            bench = Evaluator(storage=storage and replace(storage, key=setting.key, held=held))
            conclusions[number] = _attempt(setting, bench)
            blocks[number] = [] if is_failed(conclusions[number]) else held
        return Played(conclusions, tuple(write_packed(storage.writer, blocks)) if storage else ())


def is_failed(conclusion: Conclusion) -> bool:
    return "errors" in conclusion.tables


def _attempt(setting: Setting, bench: Evaluator) -> Conclusion:
    """A fault of the setting is recorded; one of the disk or the cluster stops the run."""
    try:
        return play(setting.build(), bench)
    except Exception as error:
        if isinstance(error, RunError) and not isinstance(error, Crash):
            raise
        return _failed(setting.scenario, error)


def _failed(scenario: Scenario, error: Exception) -> Conclusion:
    explained = isinstance(error, InputError | RunError)
    message = str(error) if explained else f"{type(error).__name__}: {error}"
    trace = "" if explained else "".join(traceback.format_exception(error))
    summary = [{"rule": rule, "agents": scenario.agents, "error": message} for rule in scenario.rules]
    return Conclusion({"summary": summary, "errors": [{"error": message, "traceback": trace}]})
