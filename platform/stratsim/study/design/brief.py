"""[design]: which rules to search, for what, and within which limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stratsim.engine.nodes import Node
from stratsim.engine.parser import Scope
from stratsim.errors import InputError
from stratsim.scenario.actions import price
from stratsim.scenario.fields import Section
from stratsim.scenario.options import Options
from stratsim.scenario.variants import variants
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.rules import Rule
from stratsim.study.design.family import Family
from stratsim.study.design.limits import SHARES, Limit
from stratsim.study.design.linear import Linear
from stratsim.study.design.parameters import Parameters, Range

OBJECTIVES = {"improvement": "improvement", "payoff": "payoff", "accuracy": "accuracy_after"}
MAX_COORDINATES = 200
_FAMILY_KEYS = {
    "score": ("features", "signs", "reward"),
    "threshold": ("features", "signs", "reward"),
    "parameters": ("parameters",),
}
_KEYS = (
    *("family", "features", "signs", "reward", "parameters", "rule", "objective", "constraints"),
    *("variants", "frontier", "effort", "alpha", "agents"),
)
_DECISIONS = (
    *("accepted_before", "accepted_after", "fell_short", "accuracy_before", "accuracy_after"),
    *("label_accepted_before", "label_accepted_after", "burden", "no_recourse"),
)
"""The metrics that only a rule with a threshold has."""


@dataclass(frozen=True)
class Goal:
    """Maximise the summary column `metric` within `limits`, in the worst of any `variants`."""

    metric: str
    limits: tuple[Limit, ...] = ()
    variants: tuple[str, ...] = ()

    @property
    def metrics(self) -> set[str]:
        return {self.metric, *(limit.metric for limit in self.limits)}


@dataclass(frozen=True)
class Brief:
    """`current` is the rule to set the result beside, and `settings` what the user chose or left to us."""

    family: Family
    goal: Goal
    current: Rule | None
    frontier: bool
    effort: float
    alpha: float
    agents: int | None
    settings: Mapping[str, Any]


def read_brief(scenario: Scenario, replaced: Mapping[str, Any] | None = None) -> Brief:
    section = Options(scenario, "design", _KEYS, replaced)
    scope = section.scope
    if not scenario.behaviour.actions:
        raise InputError("[actions] is missing or empty, so no rule can change anything; add an action")
    objective = section.choice("objective", OBJECTIVES, "improvement")
    goal = Goal(OBJECTIVES[objective], _limits(section, scenario, scope), _variants(section, scenario))
    name = section.choice("rule", scenario.rules, kind="rule")
    kind = section.choice("family", _FAMILY_KEYS, _default_family(section, scenario, name, goal))
    for key in {key for keys in _FAMILY_KEYS.values() for key in keys} - set(_FAMILY_KEYS[kind]):
        if key in section:
            raise InputError(f'{section.key(key)} does not go with family = "{kind}"; remove one of them')
    alike = [each for each in scenario.rules if kind == "parameters" or _kind(scenario, each) == kind]
    name = name or next(iter(alike or scenario.rules), None)
    _require_metrics(scenario, goal, _kind(scenario, name) if kind == "parameters" and name else kind)
    current = scenario.prepared(name) if name else None
    settings = {"family": kind, "objective": objective, "rule": name}
    if kind == "parameters":
        family: Family = _parameters(section, scenario, scope, name)
    else:
        features = _features(section, scenario)
        reward = _reward(section, scenario, scope, name if name in alike else None)
        family = Linear(scenario, features, _signs(section, features), reward, kind == "threshold", current)
        settings |= {"features": ", ".join(features), "reward": reward[1]}
    effort, alpha = section.within("effort", 1, 0.1, 100), section.within("alpha", 0.001, 1e-12, 0.2)
    agents = section.count("agents", 0, 2**53) if "agents" in section else None
    settings |= {"effort": effort, "alpha": alpha}
    return Brief(family, goal, current, section.flag("frontier", True), effort, alpha, agents, settings)


def rivals(scenario: Scenario, goal: Goal) -> dict[str, Scenario]:
    """The models in which a rule must do well, by the name of their variant; or only the scenario itself."""
    if not goal.variants:
        return {"": scenario}
    return {name: world for name, world in variants(scenario).items() if name in goal.variants}


def _kind(scenario: Scenario, rule: str) -> str:
    draft = scenario.rules[rule]
    return "score" if draft.threshold is None and draft.accept is None else "threshold"


def _default_family(section: Section, scenario: Scenario, rule: str | None, goal: Goal) -> str:
    if "parameters" in section:
        return "parameters"
    if not goal.metrics.isdisjoint(_DECISIONS):
        return "threshold"
    if scenario.rules:
        return _kind(scenario, rule or next(iter(scenario.rules)))
    cost = scenario.behaviour.cost  # a score can outpay a linear or fixed price without end
    return "threshold" if (cost.linear or cost.fixed) and not (cost.quadratic or cost.matrix) else "score"


def _require_metrics(scenario: Scenario, goal: Goal, kind: str) -> None:
    for metric in sorted(goal.metrics):
        if metric in _DECISIONS and kind == "score":
            raise InputError(f'design: {metric} needs a rule with a threshold; use family = "threshold"')
        if metric.startswith("accuracy") and not scenario.target.is_binary:
            raise InputError(f"design: {metric} needs a label that is 0 or 1; state a payoff instead")
        if metric == "payoff" and scenario.payoff is None:
            raise InputError(
                'design: payoff needs a formula at the top of the file, as in payoff = "accepted*(2*Y - 1)"'
            )


def _features(section: Section, scenario: Scenario) -> tuple[str, ...]:
    unseen = dict.fromkeys(scenario.hidden, "hidden") | {scenario.target.name: "the label"}
    visible = tuple(name for name in scenario.model.variables if name not in unseen)
    features = section.names("features", scenario.model.variables) if "features" in section else visible
    with section.at("features"):
        for name in unseen.keys() & features:
            raise InputError(f"a rule may not read {name}, which is {unseen[name]}; use other features")
        terms = sum(max(len(scenario.model.variables[name].categories) - 1, 1) for name in features)
        if not 0 < terms <= MAX_COORDINATES:
            raise InputError(f"list features that give 1 to {MAX_COORDINATES} weights, not {terms:,}")
    return features


def _signs(section: Section, features: tuple[str, ...]) -> dict[str, int]:
    signs = section.section("signs", features)
    return {name: 1 if signs.choice(name, ("+", "-")) == "+" else -1 for name in signs}


def _reward(section: Section, scenario: Scenario, scope: Scope, rule: str | None) -> tuple[Node, Any]:
    """As given, or else that of the current rule if it is of the same kind."""
    if "reward" in section or rule is None:
        return price(section, "reward", scope, {}, 1), section.get("reward", 1)
    return scenario.rules[rule].reward, scenario.spec["rules"][rule].get("reward", 1)


def _parameters(section: Section, scenario: Scenario, scope: Scope, rule: str | None) -> Parameters:
    listed = section.section("parameters", scenario.parameters, MAX_COORDINATES)
    if rule is None or not listed.values:
        raise InputError(
            'design: family = "parameters" needs a rule that reads some of [parameters], and their ranges, '
            "as in parameters = { weight = [0, 5] }"
        )
    return Parameters(scenario, rule, {name: _range(listed, name, scope) for name in listed})


def _range(listed: Section, name: str, scope: Scope) -> Range:
    given = listed.get(name)
    if isinstance(given, list | tuple) and len(given) == 2:
        given = {"min": given[0], "max": given[1]}
    if isinstance(given, Mapping):
        bounds = Section(given, listed.key(name), ("min", "max", "step"))
        span = Range(
            bounds.number("min", scope), bounds.number("max", scope), bounds.number("step", scope, 0)
        )
        if 0 < span.high - span.low < math.inf and 0 <= span.step <= span.high - span.low:
            return span
    raise InputError(
        f"{listed.key(name)} must be a finite range, such as [0, 5] or {{ min = 0, max = 5, step = 1 }}"
    )


def _limits(section: Section, scenario: Scenario, scope: Scope) -> tuple[Limit, ...]:
    amounts = [f"{action.name}_amount" for action in scenario.behaviour.actions]
    listed = section.section("constraints", {*SHARES, *_DECISIONS, "improvement", "cost", "payoff", *amounts})
    limits = []
    for metric in listed:
        bounds = listed.section(metric, ("min", "max", "ratio", "by"))
        found = [*_bounded(metric, bounds, scope), *_ratios(metric, bounds, scenario, scope)]
        if not found:
            raise InputError(f"{bounds.path} needs min, max or ratio, as in {{ min = 0.2, max = 0.4 }}")
        limits += found
    return tuple(limits)


def _bounded(metric: str, bounds: Section, scope: Scope) -> list[Limit]:
    low, high = bounds.number("min", scope, -math.inf), bounds.number("max", scope, math.inf)
    if low >= high:
        raise InputError(f"{bounds.path}: min must be below max; for an exact figure, give a narrow range")
    if (metric in SHARES or metric.startswith("accuracy")) and any(1 < b < math.inf for b in (low, high)):
        raise InputError(f"{bounds.path} is a share between 0 and 1, such as 0.4")
    return [] if math.isinf(low) and math.isinf(high) else [Limit(metric, low, high)]


def _ratios(metric: str, bounds: Section, scenario: Scenario, scope: Scope) -> list[Limit]:
    groups = bounds.names("by", scenario.model.variables) or scenario.groups
    if "ratio" not in bounds:
        if "by" in bounds:
            raise InputError(f"{bounds.key('by')} goes with ratio")
        return []
    if not groups:
        raise InputError(f'{bounds.key("ratio")} compares groups; name their variable, as in by = "region"')
    if not 0 < (ratio := bounds.number("ratio", scope)) < 1:
        raise InputError(
            f"{bounds.key('ratio')} is the lowest group's figure over the highest's, such as 0.8"
        )
    return [Limit(metric, ratio, group=group) for group in groups]


def _variants(section: Section, scenario: Scenario) -> tuple[str, ...]:
    if section.get("variants", False) is False:
        return ()
    if not (known := list(variants(scenario))):
        raise InputError(f"{section.key('variants')}: the scenario has no [variants.NAME] to guard against")
    return tuple(known) if section.get("variants") is True else section.names("variants", known, "variant")
