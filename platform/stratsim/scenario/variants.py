"""[variants.NAME]: rival accounts of the same population."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stratsim.errors import InputError, located, unknown
from stratsim.scenario.build import build
from stratsim.scenario.fields import Section
from stratsim.simulation.scenario import Scenario

BASE = "base"
MAX_VARIANTS = 100
_TABLES = ("variables", "parameters", "actions", "cost", "response")


def variants(scenario: Scenario) -> dict[str, Scenario]:
    """The scenario as written, named "base", and then each rival; nothing if it has no rivals.

    Every variant is shown the rules that were fitted to the base: one rule, several possible worlds.
    """
    with located(scenario.source):
        listed = Section(scenario.spec).section("variants", limit=MAX_VARIANTS)
        if BASE in listed and listed.get(BASE):
            raise InputError(
                f"variants.{BASE}: that name is for the scenario as it is written; choose another"
            )
        keys = [*_TABLES, "graph", "hidden", *scenario.model.variables]
        rivals = {name: _rival(scenario, listed.section(name, keys)) for name in listed if name != BASE}
    return {BASE: scenario, **rivals} if rivals else {}


def _rival(base: Scenario, changes: Section) -> Scenario:
    spec = {key: value for key, value in base.spec.items() if key != "variants"}
    spec["variables"] = {name: {} for name in base.model.variables} | dict(spec.get("variables") or {})
    if "graph" in changes:
        spec |= _with_graph(spec, changes)
    for name in changes.section("parameters"):
        if name not in base.parameters:
            with changes.at("parameters"):
                raise unknown("parameter", name, base.parameters)
    for key in _TABLES:
        spec[key] = _merged(spec.get(key) or {}, changes.section(key).values)
    equations = {name: changes.get(name) for name in changes if name not in (*_TABLES, "graph", "hidden")}
    spec["variables"] = _merged(spec["variables"], equations)
    spec["hidden"] = changes.get("hidden", base.hidden)
    stated = changes.section("parameters")
    spec["uncertain"] = {
        name: law for name, law in (spec.get("uncertain") or {}).items() if name not in stated
    }
    try:
        rival = build(spec, base.name, base.path, base.files)
    except InputError as error:
        raise InputError(f"{changes.path}: {str(error).removeprefix(f'{base.source}: ')}") from None
    _require_same_categories(base, rival, changes)
    return replace(rival, trained_on=base)


def _with_graph(spec: Mapping[str, Any], changes: Section) -> dict[str, Any]:
    """The new graph takes the place of every list of parents."""
    if spec.get("data") is None:
        raise InputError(f"{changes.key('graph')} needs a table under [data]; replace equations instead")
    data = spec["data"] if isinstance(spec["data"], Mapping) else {"path": spec["data"]}
    variables = {
        name: {key: value for key, value in each.items() if key != "parents"}
        if isinstance(each, Mapping)
        else each
        for name, each in spec["variables"].items()
    }
    return {"data": {**data, "graph": changes.get("graph")}, "variables": variables}


def _merged(old: Mapping[str, Any], new: Mapping[str, Any], depth: int = 2) -> dict[str, Any]:
    """An entry's keys are replaced one by one, so a column keeps its codes when its parents change."""
    merged = dict(old)
    for key, value in new.items():
        nested = depth > 1 and isinstance(value, Mapping) and isinstance(old.get(key), Mapping)
        merged[key] = _merged(old[key], value, depth - 1) if nested else value
    return merged


def _require_same_categories(base: Scenario, rival: Scenario, changes: Section) -> None:
    for name, variable in base.model.variables.items():
        if name != base.target.name and rival.model.variables[name].categories not in (
            (),
            variable.categories,
        ):
            raise InputError(
                f"{changes.path} changes the categories of {name}, which the rules were built on"
            )
