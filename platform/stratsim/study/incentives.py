"""The paper's questions about incentives, asked of a scenario or of a sealed world."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stratsim.engine.nodes import ONE
from stratsim.engine.parser import quote
from stratsim.errors import InputError, located
from stratsim.incentives.confirm import ALPHA
from stratsim.incentives.formula_cost import FormulaCost, fit_cost
from stratsim.incentives.good_incentives import solve
from stratsim.incentives.lab import Evidence, Finding, Instance, Lab, Settings
from stratsim.incentives.monotonic import CostFunction, Counterexample, find_counterexample
from stratsim.incentives.reduction import Reduction
from stratsim.incentives.world import World
from stratsim.scenario.build import build, vary
from stratsim.scenario.fields import Section, whole
from stratsim.scenario.load import Source, load
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.actions import Action
from stratsim.strategy.costs import Cost
from stratsim.strategy.respond import Behaviour
from stratsim.study.worlds import open_world, settings_of, written_edges

if TYPE_CHECKING:
    from pandas import DataFrame

Table = Mapping[str, Any]


def good_incentives(
    world: Source | World,
    cost: Table | None = None,
    *,
    label: str | None = None,
    actions: Table | None = None,
    features: Sequence[str] | None = None,
    prefer: str | None = None,
    reward: float | None = None,
    evidence: Evidence = "paired",
    agents: int | None = None,
    budget: int | None = None,
    alpha: float = ALPHA,
    seed: int | None = None,
) -> Finding:
    """Definition 4.1: a rule that is confirmed on fresh agents to have I(f) > 0, or Fail, which is false.

    `cost` and `actions` are written like a scenario's tables; whatever is left out is the scenario's own.
    """
    sealed, loaded = open_world(world, seed)
    posed = _pose(sealed, loaded, label=label, prefer=prefer, actions=actions, cost=cost)
    if reward is None:
        stated = [
            rule.reward.value for rule in (loaded.rules.values() if loaded else ()) if rule.reward.is_constant
        ]
        reward = max(stated, default=0) or 1.0
    if not 0 < reward < float("inf"):
        raise InputError(f"reward must be positive, not {reward!r}")
    instance = Instance(
        posed.target.name, visible(posed, features), posed.behaviour, posed.target.sign, reward
    )
    return solve(sealed, instance, settings_of(evidence, agents, budget, alpha))


def outcome_monotonic_cost(
    world: Source | World,
    *,
    label: str | None = None,
    actions: Table | None = None,
    features: Sequence[str] | None = None,
    prefer: str | None = None,
    agents: int = 40_000,
    seed: int | None = None,
) -> FormulaCost:
    """Definition 5.2: c(a; x) = max(0, E[Y after a | x] - E[Y | x]), fitted to one paired experiment."""
    sealed, loaded = open_world(world, seed)
    posed = _pose(sealed, loaded, label=label, prefer=prefer, actions=actions)
    changes = _changes(posed)
    if not changes:
        raise InputError("no action moves a variable, so the cost is 0 whatever agents do")
    if posed.target.name in changes:
        raise InputError(
            f"an action moves the label itself, {posed.target.name}; no experiment can ask for that"
        )
    free = Behaviour(
        tuple(Action(name, {name: ONE}) for name in changes), Cost(), posed.behaviour.intervention
    )
    read = tuple(dict.fromkeys([*visible(posed, features), *changes]))
    with located("agents"):
        count = whole(agents, 1000, 10**6)
    lab = Lab(sealed, Instance(posed.target.name, read, free, posed.target.sign), Settings())
    return replace(fit_cost(lab, count, posed.seed), actions=changes)


def check_monotonic(
    scenario: Source,
    cost: Table | FormulaCost | CostFunction | None = None,
    *,
    trials: int = 200,
    tolerance: float = 0.0,
    seed: int | None = None,
) -> Counterexample | None:
    """Test a cost, by default the scenario's own, for the two conditions of Definition 5.1.

    None means that `trials` random people and pairs of actions showed no violation larger than `tolerance`.
    """
    loaded = vary(load(scenario), seed=seed)
    cost = {"formula": cost.formula} if isinstance(cost, FormulaCost) else cost
    posed = _pose(None, loaded, cost=None if callable(cost) else cost)
    with located("trials"):
        trials = whole(trials, 2, 10**6)
    function = cost if callable(cost) else None
    return find_counterexample(
        posed.target, posed.behaviour, visible(posed), function, trials, tolerance, posed.seed
    )


def check_assumption(
    scenario: Source, *, agents: int | None = None, budget: int | None = None, seed: int | None = None
) -> "DataFrame":
    """Assumption 4.1 for each edge of the model: is there an h by which the cause improves the effect?

    `holds` is backed by the witness `rule`; where it is False, `reason` says what the search saw.
    """
    import pandas

    world, loaded = open_world(load(scenario), seed)
    edges = written_edges(loaded) if loaded else []
    reduction = Reduction.of(world, edges, solve, settings_of("paired", agents, budget, ALPHA), assume=True)
    rows = [
        (*edge, found.rule is not None, found.improvement, found.improvement_se, found.rule, found.reason)
        for edge, found in zip(edges, map(reduction, range(len(edges))), strict=True)
    ]
    columns = ["cause", "effect", "holds", "improvement", "improvement_se", "rule", "reason"]
    table = pandas.DataFrame(rows, columns=columns)
    return table.assign(reason=[reason.removeprefix("assumed: ") for reason in table["reason"]])


def visible(scenario: Scenario, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
    """The variables that a rule may read, sorted by name, or the chosen ones among them."""
    allowed = sorted(scenario.model.variables.keys() - {scenario.target.name, *scenario.hidden})
    return (
        tuple(allowed)
        if chosen is None
        else Section({"features": chosen}).names("features", allowed, "feature")
    )


def _pose(world: World | None, loaded: Scenario | None, **given: Any) -> Scenario:
    """The scenario with the given keys replaced. Without actions, every feature can be moved: A = R^n.

    A world gets a stand-in with the same names and no structure, so that the ordinary reader checks the keys.
    """
    given = {key: value for key, value in given.items() if value is not None}
    if loaded is None:
        loaded = build(
            {"variables": dict.fromkeys(world.variables if world else (), "normal(0, 1)")}, "world"
        )
    spec = {**loaded.spec, **given}
    if not spec.get("actions"):
        unseen = {spec.get("label"), *loaded.hidden}
        given["actions"] = {name: {} for name in loaded.model.variables if name not in unseen}
    kept = {key: value for key, value in spec.items() if key != "rules"}
    return build(kept | given, loaded.name, loaded.path) if given else loaded


def _changes(scenario: Scenario) -> dict[str, str]:
    """Each moved variable's change, as an expression of the actions' amounts."""
    parts: dict[str, list[str]] = {}
    for action in scenario.behaviour.actions:
        for variable in action.moves:
            term = f"{_factor(scenario, action, variable)}amount({quote(action.name)})"
            parts.setdefault(variable, []).append(term)
    return {variable: f"({' + '.join(terms)})" for variable, terms in parts.items()}


def _factor(scenario: Scenario, action: Action, variable: str) -> str:
    """The text that multiplies an action's amount to give a variable's change."""
    coefficient = action.moves[variable]
    if coefficient.is_constant:
        return "" if coefficient is ONE else f"{coefficient.value!r}*"
    written = scenario.spec["actions"][action.name]["sets" if variable in action.sets else "moves"][variable]
    if callable(written):
        raise InputError(f"actions.{action.name}: {variable} must be an expression to go into a formula")
    if variable not in action.sets:
        return f"({written})*"
    categories = scenario.model.variables[variable].categories
    return f"({categories.index(written) if written in categories else written} - {quote(variable)})*"
