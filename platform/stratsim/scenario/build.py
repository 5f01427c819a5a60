"""Builds a scenario from a dictionary with the keys of a scenario file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from stratsim.engine.nodes import Node, as_node, symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, located, unknown
from stratsim.scenario.actions import Checks, read_behaviour
from stratsim.scenario.fields import Section, whole
from stratsim.scenario.rules import read_rules
from stratsim.scenario.uncertain import medians
from stratsim.scenario.variables import read_model
from stratsim.simulation.files import Files
from stratsim.simulation.measures import ACCEPTED, SCORE
from stratsim.simulation.outcome import Label
from stratsim.simulation.scenario import Scenario

MAX_AGENTS = 2**60
DEFAULT_AGENTS = 100_000

KEYS = (
    *("label", "prefer", "agents", "seed", "material", "hidden", "groups", "payoff", "agent_class"),
    *("parameters", "data", "variables", "actions", "ranges", "cost", "response", "rules"),
    *("sweep", "uncertain", "variants", "design", "dynamics", "audit"),  # read by the studies that use them
)


def build(
    spec: Mapping[str, Any], name: str = "scenario", path: Path | None = None, files: Files | None = None
) -> Scenario:
    """A scenario from the keys of a scenario file.

    Equations, scores and costs may also be vectorised functions or fitted models. Paths in it are relative
    to the folder of `path`, or else to the working folder. `files` holds what an earlier build has read.
    """
    with located(path or name):
        top = Section(spec, keys=KEYS)
        files = files or Files(path.parent if path else Path())
        parameters = _parameters(top.section("parameters"))
        if "uncertain" in top:
            guessed = medians(spec, {each: node.value for each, node in parameters.items()})
            parameters |= {each: as_node(value) for each, value in guessed.items()}
        notes: list[str] = []
        model = read_model(top, parameters, files, notes)
        variables = model.variables
        scope = Scope(
            {**parameters, **{each: symbol(each) for each in variables}},
            categories={each: variable.categories for each, variable in variables.items()},
        )
        label = top.choice("label", variables, kind="variable")
        sign = 1 if top.choice("prefer", ("higher", "lower"), "higher") == "higher" else -1
        hidden = top.names("hidden", variables)
        unseen = dict.fromkeys(hidden, "hidden") | ({label: "the label"} if label else {})
        checks: Checks = {}
        judged = replace(scope, names={"accepted": ACCEPTED, "score": SCORE, **scope.names})
        return Scenario(
            name=name,
            model=model,
            behaviour=read_behaviour(top, scope, list(variables), checks),
            rules=read_rules(top, scope, unseen, checks, files, model),
            label=Label(model, label, sign) if label else None,
            agents=top.whole("agents", model.table.rows if model.table else DEFAULT_AGENTS, 1, MAX_AGENTS),
            seed=top.whole("seed", 0),
            material=_material(top, scope),
            hidden=hidden,
            groups=top.names("groups", variables),
            payoff=top.expression("payoff", judged) if "payoff" in top else None,
            parameters={each: node.value for each, node in parameters.items()},
            checks=checks,
            agent_class=_agent_class(top),
            notes=tuple(notes),
            spec=spec,
            path=path,
            files=files,
        )


def vary(
    scenario: Scenario,
    parameters: Mapping[str, Any] | None = None,
    agents: int | None = None,
    seed: int | None = None,
) -> Scenario:
    """The scenario with other parameter values, another number of agents or another seed."""
    sizes: dict[str, Any] = {}
    for key, value, low, high in [("agents", agents, 1, MAX_AGENTS), ("seed", seed, 0, 2**63 - 1)]:
        if value is not None:
            with located(key):
                sizes[key] = whole(value, low, high)
    if not parameters and not sizes:
        return scenario
    spec = {**scenario.spec, **sizes}
    trained_on = scenario.trained_on and vary(scenario.trained_on, parameters, seed=seed)
    if parameters:
        with located(scenario.source):
            for name in parameters.keys() - scenario.parameters.keys():
                raise unknown("parameter", name, scenario.parameters)
        spec["parameters"] = {**spec.get("parameters", {}), **parameters}
        scenario = build(spec, scenario.name, scenario.path, scenario.files)
    return replace(scenario, spec=spec, trained_on=trained_on, **sizes)


def _parameters(section: Section) -> dict[str, Node]:
    """Each may be an expression over those above it."""
    values: dict[str, Node] = {}
    for name in section:
        try:
            values[name] = as_node(section.number(name, Scope(values)))
        except InputError as error:
            raise InputError(
                f"{error} (a parameter is a number, or an expression of those above it)"
            ) from None
    return values


def _material(top: Section, scope: Scope) -> float:
    material = top.number("material", scope, 0)
    if not 0 <= material < math.inf:
        raise InputError(f"material is the smallest change that matters, 0 or more, not {material:g}")
    return material


def _agent_class(top: Section) -> Any:
    given = top.get("agent_class")
    if given is not None and not (isinstance(given, type) and hasattr(given, "best_response")):
        raise InputError("agent_class must be a subclass of stratsim.StrategicAgent, so it is set in Python")
    return given
