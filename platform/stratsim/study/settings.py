"""The settings of a run: each scenario, in each variant, at each sweep point and seed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

from stratsim.scenario.build import vary
from stratsim.scenario.variants import variants
from stratsim.simulation.scenario import Scenario
from stratsim.study.audit import affordable_in_sweep
from stratsim.study.sweep import read_sweep


@dataclass(frozen=True)
class Setting:
    """A scenario that is built only where it is run. `key` tells it from the others of its run."""

    key: Mapping[str, Any]
    scenario: Scenario
    parameters: Mapping[str, float] = field(default_factory=dict)
    seed: int | None = None

    def build(self) -> Scenario:
        return vary(self.scenario, self.parameters, seed=self.seed)

    def __str__(self) -> str:
        named = {key: value for key, value in self.key.items() if key not in ("point", "replicate")}
        named |= {name: f"{value:g}" for name, value in self.parameters.items()}
        named |= {} if self.seed is None else {"seed": self.seed}
        return ", ".join(f"{key} = {value}" for key, value in named.items())


def named(scenarios: Sequence[Scenario]) -> dict[str, Scenario]:
    """Scenarios by name; a name that is taken gets a number."""
    found: dict[str, Scenario] = {}
    for scenario in scenarios:
        names = (scenario.name if k == 1 else f"{scenario.name}-{k}" for k in count(1))
        found[next(name for name in names if name not in found)] = scenario
    return found


def expand(scenarios: Mapping[str, Scenario], pinned: Collection[str] = ()) -> list[Setting]:
    return [
        setting
        for name, scenario in scenarios.items()
        for setting in _settings({"scenario": name} if len(scenarios) > 1 else {}, scenario, pinned)
    ]


def _settings(key: Mapping[str, Any], scenario: Scenario, pinned: Collection[str]) -> Iterator[Setting]:
    points, seeds = read_sweep(scenario, pinned)
    scenario = affordable_in_sweep(scenario, len(points))
    worlds = variants(scenario)
    for variant, point, replicate in product(
        _or_none(worlds), _or_none(range(len(points))), _or_none(range(len(seeds)))
    ):
        own = {"point": point, "variant": variant, "replicate": replicate}
        yield Setting(
            {**key, **{name: value for name, value in own.items() if value is not None}},
            scenario if variant is None else worlds[variant],
            {} if point is None else points[point],
            None if replicate is None else seeds[replicate],
        )


def _or_none(axis: Iterable[Any]) -> list[Any]:
    return list(axis) or [None]
