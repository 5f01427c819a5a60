"""From what a user hands an oracle to a sealed world and its settings."""

from collections.abc import Mapping
from typing import Any

from stratsim.engine.parser import mentions
from stratsim.errors import InputError, located
from stratsim.incentives.lab import Evidence, Settings
from stratsim.incentives.simulated import SimulatedWorld
from stratsim.incentives.world import World
from stratsim.scenario.build import vary
from stratsim.scenario.fields import whole
from stratsim.scenario.load import Source, load
from stratsim.simulation.scenario import Scenario

BUDGET_PER_AGENT = 20
MOST_AGENTS = 10**9


def seal(scenario: Source, seed: int | None = None) -> World:
    """The scenario's population as a world that can only be sampled and experimented on."""
    return open_world(scenario, seed)[0]


def open_world(
    source: Any, seed: int | None = None, parameters: Mapping[str, Any] | None = None
) -> tuple[World, Scenario | None]:
    """The world, and the scenario behind it if there is one."""
    if not hasattr(source, "publish"):
        scenario = vary(load(source), parameters, seed=seed)
        return SimulatedWorld(scenario.model, scenario.seed), scenario
    if seed is not None or parameters:
        raise InputError("a world has its own agents, so seed and set apply only to a scenario")
    if missing := [name for name in ("variables", "sample") if not hasattr(source, name)]:
        raise InputError(
            f"a world needs variables, sample and publish; this one lacks {' and '.join(missing)}"
        )
    return source, None


def written_edges(scenario: Scenario) -> list[tuple[str, str]]:
    """The model's edges, and those that its equations name with a coefficient of 0."""
    edges = dict.fromkeys(scenario.model.edges)
    for effect, text in scenario.spec.get("variables", {}).items():
        for cause in mentions(text, scenario.model.variables) if isinstance(text, str) else ():
            if cause != effect and (effect, cause) not in edges:
                edges[cause, effect] = None
    return list(edges)


def settings_of(evidence: Evidence, agents: int | None, budget: int | None, alpha: float) -> Settings:
    """Whichever of `agents` and `budget` is not given makes room for the other."""
    with located("agents"):
        first = Settings.agents if agents is None else whole(agents, 0, MOST_AGENTS // BUDGET_PER_AGENT)
    with located("budget"):
        most = (
            max(Settings.budget, BUDGET_PER_AGENT * first)
            if budget is None
            else whole(budget, 0, MOST_AGENTS)
        )
    return Settings(evidence, first if agents is not None else max(min(first, most // 4), 100), most, alpha)
