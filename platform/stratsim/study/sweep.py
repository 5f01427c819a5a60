"""[sweep]: the parameter values and seeds to run."""

import math
from collections.abc import Collection, Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from stratsim.errors import InputError, located
from stratsim.scenario.fields import Section, whole
from stratsim.simulation.scenario import Scenario

MAX_POINTS = 100_000

Point = dict[str, float]


def read_sweep(scenario: Scenario, pinned: Collection[str] = ()) -> tuple[list[Point], list[int]]:
    """Every combination of the listed values, the last varying fastest, and the seeds; none if not swept.

    A `pinned` parameter, or seed, keeps the scenario's own value.
    """
    with located(scenario.source):
        keys = [*scenario.parameters, "points", "seed", "replicates"]
        section = Section(scenario.spec).section("sweep", keys)
        axes = [_listed_points(section, scenario, pinned)]
        for name in section:
            if name in scenario.parameters and name not in pinned:
                axes.append([{name: value} for value in _numbers(section, name)])
        seeds = _seeds(section, scenario, pinned)
        if (size := math.prod(map(len, axes)) * max(len(seeds), 1)) > MAX_POINTS:
            raise InputError(f"sweep has {size:,} points, seeds included; the limit is {MAX_POINTS:,}")
    points = [{name: value for part in parts for name, value in part.items()} for parts in product(*axes)]
    return points if any(points) else [], seeds


def _own(section: Section, scenario: Scenario, key: str) -> bool:
    return key in section and key not in scenario.parameters


def _listed_points(section: Section, scenario: Scenario, pinned: Collection[str]) -> list[Point]:
    if not _own(section, scenario, "points"):
        return [{}]
    with section.at("points"):
        listed = _items(section.get("points"), "a list of tables such as [{ price = 1, reward = 2 }]")
    points = []
    for number, values in enumerate(listed):
        point = Section(values, section.key(f"points[{number}]"), scenario.parameters)
        for name in set(point) & set(section):
            raise InputError(f"sweep.{name} is also in sweep.points; list it in one place")
        with located(point.path):
            points.append({name: float(_number(values[name])) for name in point if name not in pinned})
    return points


def _seeds(section: Section, scenario: Scenario, pinned: Collection[str]) -> list[int]:
    if _own(section, scenario, "replicates"):
        if _own(section, scenario, "seed"):
            raise InputError("sweep has both seed and replicates; keep one")
        return [(scenario.seed + k) % 2**63 for k in range(section.whole("replicates", 1, 1, MAX_POINTS))]
    if not _own(section, scenario, "seed") or "seed" in pinned:
        return []
    values = _values(section, "seed")
    with section.at("seed"):
        seeds = [whole(value) for value in values]
        if len(set(seeds)) < len(seeds):
            raise InputError("lists a seed twice, which would count the same agents as a new sample")
    return seeds


def _numbers(section: Section, name: str) -> list[float]:
    return [float(value) for value in _values(section, name)]


def _values(section: Section, name: str) -> list[Any]:
    if isinstance(section.get(name), Mapping):
        return _spaced(section.section(name, ("from", "to", "count", "spacing")))
    with section.at(name):
        example = "a list such as [1, 2, 5] or a range such as { from = 1, to = 5, count = 9 }"
        return [_number(value) for value in _items(section.get(name), example)]


def _spaced(section: Section) -> list[float]:
    spacing = section.choice("spacing", ("linear", "log"), "linear")
    with located(section.path):
        if missing := [key for key in ("from", "to", "count") if key not in section]:
            raise InputError(f"{missing[0]} is missing; write {{ from = 1, to = 5, count = 9 }}")
        ends = [float(_number(section.get(key))) for key in ("from", "to")]
        if not math.isfinite(ends[1] - ends[0]) or (spacing == "log" and min(ends) <= 0):
            raise InputError('from and to must be finite, and above 0 with spacing = "log"')
    spread = np.geomspace if spacing == "log" else np.linspace
    # Fifteen digits, so that 0.3 is the 0.3 that a user types to select it.
    return [
        float(f"{value:.15g}") for value in spread(ends[0], ends[1], section.whole("count", 2, 2, MAX_POINTS))
    ]


def _items(value: object, expected: str) -> list[Any]:
    if isinstance(value, Collection) and not isinstance(value, str | Mapping):
        if 0 < len(value) <= MAX_POINTS:
            return list(value)
        raise InputError(f"must list from 1 to {MAX_POINTS:,} values, not {len(value):,}")
    raise InputError(f"must be {expected}, not {value!r:.80}")


def _number(value: Any) -> Any:
    is_number: bool = isinstance(value, Real)
    if not is_number or not (abs(value) < 1e308 or value in (math.inf, -math.inf)):
        raise InputError(f"{value!r:.80} is not a number; write numbers without quotes")
    return value
