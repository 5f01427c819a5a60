"""How much work and disk a run's settings take, and how many agents' rows to keep."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from stratsim.errors import InputError, located
from stratsim.results.memory import in_units
from stratsim.results.store import Location, free_bytes
from stratsim.scenario.fields import whole
from stratsim.simulation.columns import Field
from stratsim.simulation.plan import Plan
from stratsim.simulation.scenario import Scenario
from stratsim.study.conclude import published, repeats
from stratsim.study.evaluate import is_fast, plan_for
from stratsim.study.settings import Setting

DEFAULT_BYTES = 1e9
_SET_UP = 2**19
"""Building and compiling a rule takes about as long as showing it to this many agents."""
_SLOW = 256
"""Roughly how much longer an agent takes with a search than with a closed form."""
_CASE_BYTES = 5000


@dataclass(frozen=True)
class Size:
    """The size of every setting of one scenario, judged by `example`, the first of them that can be run."""

    example: Scenario

    @cached_property
    def passes(self) -> int:
        """Agents, counted once for each time that they are stepped."""
        return self.example.agents * repeats(self.example)

    @cached_property
    def work(self) -> int:
        """In units of one agent's closed-form response to one rule: a few nanoseconds."""
        scenario = self.example
        pace = 1 if is_fast(self._plan) else _SLOW
        return len(scenario.rules) * (pace * self.passes + _SET_UP * repeats(scenario))

    @cached_property
    def agent_bytes(self) -> float:
        """One agent's rows in the population and under every rule."""
        layout = self._plan.layout
        tables = [layout.population(), *map(layout.outcomes, self._plan.outcomes)]
        return sum(16 + sum(map(_field_bytes, fields.values())) for fields in tables)

    @cached_property
    def _plan(self) -> Plan:
        return plan_for(self.example, [outcome.rule for outcome in published(self.example)])

    def row_bytes(self, keep: int) -> float:
        return keep and min(keep, self.example.agents) * self.agent_bytes * repeats(self.example)

    def disk_bytes(self, keep: int) -> float:
        """Rows, with a hundredth more for the files' own headers, and the summaries."""
        return 1.01 * self.row_bytes(keep) + _CASE_BYTES * len(self.example.rules) * repeats(self.example)


def _field_bytes(field: Field) -> float:
    if field.categories:
        return 1 if len(field.categories) < 128 else 4
    return 0.25 if field.truth else 8


class Budget:
    """The sizes of a run. Making one raises the first error of any scenario that has no valid setting."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self._counts = Counter(setting.scenario for setting in settings)
        self.sizes = {
            scenario: Size(_first_valid(each for each in settings if each.scenario is scenario))
            for scenario in self._counts
        }
        self.agents = max(scenario.agents for scenario in self.sizes)
        self.passes = sum(count * self.sizes[scenario].passes for scenario, count in self._counts.items())

    def kept(self, keep: int | str | None) -> int:
        """How many agents' rows are stored: the number asked for, "all", or as many as 1 GB holds."""
        if keep is None:
            return bisect_right(range(1, self.agents + 1), DEFAULT_BYTES, key=self.row_bytes)
        with located('keep, unless it is "all"'):
            return self.agents if keep == "all" else min(whole(keep), self.agents)

    def row_bytes(self, kept: int) -> float:
        return sum(count * self.sizes[each].row_bytes(kept) for each, count in self._counts.items())

    def disk_bytes(self, kept: int) -> float:
        return sum(count * self.sizes[each].disk_bytes(kept) for each, count in self._counts.items())

    def require_room(self, out: Location | None, kept: int, written: int = 0) -> None:
        free, needed = free_bytes(out), self.disk_bytes(kept) - written
        if free is None or needed <= free:
            return
        fitting = bisect_right(range(1, kept + 1), 0.9 * (free + written), key=self.disk_bytes)
        mend = f"use --keep {fitting} (summaries still cover everyone), " if self.disk_bytes(0) < free else ""
        raise InputError(
            f"with --keep {kept}, the run needs about {in_units(needed)}, and the disk of {out or 'runs'} "
            f"has {in_units(free)} free; {mend}make room, or choose another --out"
        )


def _first_valid(settings: Iterable[Setting]) -> Scenario:
    errors: list[Exception] = []
    for setting in settings:
        try:
            published(scenario := setting.build())
        except Exception as error:
            errors = errors or [error]
        else:
            return scenario
    raise errors[0]
