"""A rule's `scorecard`, and tables whose keys are the values of a variable."""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.nodes import symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, unknown
from stratsim.scenario.fields import Section
from stratsim.strategy.models.columns import label_key
from stratsim.strategy.models.scorecards import Bands


def read_scorecard(rule: Section, scope: Scope, model: Model) -> tuple[tuple[dict[str, Bands], float], str]:
    """The bands of each variable and the base points; and the card as text."""
    card, base = rule.section("scorecard"), _finite(rule, "base", scope)
    closed_right = rule.choice("closed", ("left", "right"), "left") == "right"
    if not card.values:
        raise InputError(
            f"{card.path} is empty; add a line such as income = {{ bins = [20], points = [0, 10] }}"
        )
    bands, lines = {}, [f"{base:g}"] if base else []
    for name in card:
        if name not in model.variables:
            with card.at(name):
                raise unknown("variable", name, model.variables)
        entry = card.section(name)
        if not model.variables[name].categories and any(isinstance(label_key(key), str) for key in entry):
            bands[name], text = _binned(card.section(name, ("bins", "points")), scope, closed_right)
        else:
            bands[name], text = _listed(entry, scope, model, name)
        lines.append(f"{name} [{text}]")
    return (bands, base), " + ".join(lines)


def read_groups(table: Section, model: Model, variable: str) -> dict[float, str]:
    """The key of the table for each value of the variable. No category, or value seen, may be left out."""
    categories = model.variables[variable].categories
    groups = {}
    for key in table:
        value = categories.index(key) if key in categories else None if categories else label_key(key)
        if not isinstance(value, int | float):
            with table.at(key):
                if categories:
                    raise unknown(f"category of {variable}", key, categories)
                raise InputError(
                    f"{variable} is a number, so its groups are written as numbers, such as 0 and 1"
                )
        groups[float(value)] = key
    present = range(len(categories)) if categories else np.unique(model.pilot([symbol(variable)])).tolist()
    if missing := [
        categories[int(value)] if categories else f"{value:g}" for value in present if value not in groups
    ]:
        raise InputError(
            f"{table.path} needs an entry for every value of {variable}; add {', '.join(missing[:8])}"
        )
    return dict(sorted(groups.items()))


def _binned(entry: Section, scope: Scope, closed_right: bool) -> tuple[Bands, str]:
    edges, points = (_numbers(entry, key, scope) for key in ("bins", "points"))
    if any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"{entry.key('bins')} must rise from each edge to the next")
    if len(points) != len(edges) + 1:
        raise InputError(
            f"{entry.path}: {len(edges)} edges make {len(edges) + 1} bins, the outer two open-ended, "
            f"but points has {len(points)} entries"
        )
    cuts = [math.nextafter(edge, math.inf) for edge in edges] if closed_right else edges
    steps = (
        f", {'above' if closed_right else 'from'} {e:.10g}: {p:.10g}"
        for e, p in zip(edges, points[1:], strict=True)
    )
    return Bands(cuts, points), f"{points[0]:.10g}" + "".join(steps)


def _listed(entry: Section, scope: Scope, model: Model, name: str) -> tuple[Bands, str]:
    """Points by value. A number between two listed values gets those of the lower."""
    points = {
        value: (key, _finite(entry, key, scope)) for value, key in read_groups(entry, model, name).items()
    }
    text = ", ".join(f"{key}: {earned:.10g}" for key, earned in points.values())
    return Bands(list(points)[1:], [earned for _, earned in points.values()]), text


def _numbers(entry: Section, key: str, scope: Scope) -> list[float]:
    values = entry.get(key)
    if not isinstance(values, Collection) or isinstance(values, str | Mapping):
        raise InputError(
            f"{entry.key(key)} must be a list of numbers, as in bins = [20, 40], points = [0, 10, 25]"
        )
    listed = Section({str(k): value for k, value in enumerate(values, 1)}, entry.key(key))
    return [_finite(listed, position, scope) for position in listed]


def _finite(section: Section, key: str, scope: Scope) -> float:
    value = section.number(key, scope, 0)
    if not math.isfinite(value):
        raise InputError(f"{section.key(key)} must be finite; the first and last bins are open-ended already")
    return value
