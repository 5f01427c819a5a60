"""Check a scenario without running it: refuse bad input, point out what is doubtful, and size the run."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from stratsim.engine.algebra import names
from stratsim.errors import located
from stratsim.results.wording import listed
from stratsim.scenario.build import vary
from stratsim.scenario.load import Source, load
from stratsim.scenario.variants import BASE, variants
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.study.budget import Budget
from stratsim.study.conclude import conclude, published
from stratsim.study.design.brief import read_brief
from stratsim.study.doubt import Doubt
from stratsim.study.evaluate import Evaluator, plan_for
from stratsim.study.settings import expand, named

PILOT_SECONDS = 0.1
LEAST_PILOT = 1024
FLEXIBLE_GAIN = 0.03
POOR_FIT = -0.02


@dataclass(frozen=True)
class Checkup:
    """What `check` found. Its tables are lists of rows, which `pandas.DataFrame` takes as they are.

    `seconds` is a rough time on one core, and `disk_bytes` the size with the rows of `kept` agents.
    """

    name: str
    variables: int
    actions: int
    agents: int
    settings: int = 0
    seconds: float | None = None
    kept: int = 0
    disk_bytes: int = 0
    rows: int | None = None
    rules: list[Row] = field(default_factory=list)
    mechanisms: list[Row] = field(default_factory=list)
    independences_tested: dict[str, int] = field(default_factory=dict)
    contradictions: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        from stratsim.study.check_text import checkup_text

        return checkup_text(self)


def check(
    scenario: Source,
    *,
    agents: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
) -> Checkup:
    """Raises InputError for whatever a run would refuse at its start, or on its first agents."""
    started = time.process_time()
    scenario = vary(load(scenario), set, agents, seed)
    model = scenario.model
    worlds = variants(scenario) or {BASE: scenario}
    if "design" in scenario.spec:
        with located(scenario.source):
            read_brief(scenario)
    checkup = Checkup(scenario.name, len(model.variables), len(scenario.behaviour.actions), scenario.agents)
    checkup = _with_run(checkup, scenario, list(set or ()), started) if scenario.rules else checkup
    for name, world in worlds.items():
        where = "" if world is scenario else f"In {name}: "
        said = [*world.notes, *_reach_warnings(world)]
        checkup.warnings.extend(where + note for note in said if note not in checkup.warnings)
        if world.model.table:
            _diagnose(checkup, name, world)
    return replace(checkup, rows=model.table.rows if model.table else None)


def _with_run(checkup: Checkup, scenario: Scenario, pinned: Sequence[str], started: float) -> Checkup:
    """A run repeats all that was done since `started`: reading, fitting and preparing rules."""
    settings = expand(named([scenario]), pinned)
    budget, doubt = Budget(settings), Doubt(scenario, pinned)
    example = next(iter(budget.sizes.values())).example
    preparing = time.process_time() - started
    per_setting, per_agent, notes = _pilot(example)
    trials, trial_agents = doubt.size
    seconds = (
        preparing + per_setting * (len(settings) + trials / 2) + per_agent * (budget.passes + trial_agents)
    )
    kept = budget.kept(None)
    return replace(
        checkup,
        settings=len(settings),
        seconds=seconds,
        kept=kept,
        disk_bytes=round(budget.disk_bytes(kept)),
        rules=[_rule_row(example, outcome) for outcome in published(example)],
        warnings=list(dict.fromkeys(notes)),
    )


def _pilot(scenario: Scenario) -> tuple[float, float, list[str]]:
    """Seconds for each setting and for each agent, from ever more agents; and the notes of that small run."""
    outcomes = published(scenario)
    rules, count, first = tuple(outcome.rule for outcome in outcomes), LEAST_PILOT, True
    while True:
        pilot = vary(scenario, agents=min(count, scenario.agents))
        plan_for(pilot, rules).passes(False)
        started = time.process_time()
        statistics = Evaluator().evaluate(pilot, rules)
        seconds = time.process_time() - started
        if not first and (seconds > PILOT_SECONDS or count >= scenario.agents):
            break
        count, first = count if first else count * 8, False  # the first pass also loads the kernels
    started = time.process_time()
    plan_for(replace(scenario), rules).passes(False)
    notes = conclude(scenario, outcomes, statistics).notes
    return time.process_time() - started, seconds / pilot.agents, notes


def _reached(scenario: Scenario) -> tuple[set[str], set[str]]:
    """The variables that an action moves or reports, and those that a move can change, however indirectly."""
    actions = scenario.behaviour.actions
    direct = {name for action in actions for name in (*action.moves, *action.reports)}
    return direct, {*scenario.model.descendants(name for action in actions for name in action.moves)}


def _rule_row(scenario: Scenario, outcome: Outcome) -> Row:
    features, (direct, downstream) = names(outcome.rule.score), _reached(scenario)
    return {
        "rule": outcome.rule.name,
        "solver": outcome.response.solver,
        "exact": outcome.response.exact,
        "reached": [name for name in features if name in direct],
        "knock_on": [name for name in features if name in downstream - direct],
        "unreached": [name for name in features if name not in downstream | direct],
    }


def _reach_warnings(scenario: Scenario) -> Iterator[str]:
    if not scenario.rules:
        yield "There are no [rules], so there is nothing for `stratsim run` to compare."
        return
    with located(scenario.source):
        read = {name for rule in scenario.rules for name in names(scenario.prepared(rule).score)}
    if scenario.behaviour.actions and scenario.target.name not in _reached(scenario)[1]:
        yield f"No action can change {scenario.target.name}, so I(f) is 0 and any response is gaming."
    for action in scenario.behaviour.actions:
        if read.isdisjoint([*action.reports, *scenario.model.descendants(action.moves)]):
            yield f"No rule reads anything that the action {action.name} changes."


def _diagnose(checkup: Checkup, variant: str, world: Scenario) -> None:
    """A variant's mechanism is listed only where it differs from the base's."""
    from stratsim.causal.mechanisms.diagnostics import contradictions, held_out_fits

    assert world.model.table
    fitted, base = world.model.table.source, world.trained_on and world.trained_on.model.table
    shared = list(base.source.mechanisms.values()) if base else []
    for fit in held_out_fits(
        fitted, [name for name, each in fitted.mechanisms.items() if each not in shared]
    ):
        checkup.mechanisms.append({"variant": variant, **fit._asdict()})
        where = fit.variable + f" in {variant}" * (variant != BASE)
        if fit.explained is None:
            continue
        if fit.flexible is not None and fit.flexible > max(fit.explained, 0) + FLEXIBLE_GAIN:
            checkup.warnings.append(
                f"A flexible fit explains {fit.flexible:.0%} of {where} on held-out rows, against "
                f"{fit.explained:.0%} now; consider flexible = true."
            )
        elif fit.explained < POOR_FIT:
            parents = listed(fitted.recipes[fit.variable].causes)
            checkup.warnings.append(
                f"On held-out rows, {parents} predict {where} worse than a constant does."
            )
    found, checkup.independences_tested[variant] = contradictions(fitted)
    checkup.contradictions.extend({"variant": variant, **each._asdict()} for each in found)
