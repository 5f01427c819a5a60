"""Judges batches of candidate rules, all on the same agents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby

import numpy as np

from stratsim.causal.model import Model, Variable
from stratsim.cluster.pool import Pool
from stratsim.engine.algebra import names
from stratsim.engine.collector import collector_paused
from stratsim.engine.nodes import ZERO, amount, apply
from stratsim.engine.program import Column, Floats
from stratsim.errors import InputError
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.outcome import Label
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row, summarise
from stratsim.strategy.rules import Rule
from stratsim.study.audit import Auditor
from stratsim.study.design.brief import Goal, rivals
from stratsim.study.design.family import Candidate, Family
from stratsim.study.design.limits import Figure, figure

CAUTION = 2.0
"""By how many standard errors a candidate must keep a limit, so that it keeps it on other agents too."""
_CANDIDATES_PER_UNIT = 8
_CORRELATION_AGENTS = 100_000
_AUDITED = ("burden", "no_recourse")
_WORST = Figure(-math.inf)


@dataclass(frozen=True)
class Trial:
    """How the rule at `point` did, in the worst of the variants. `error` says why it could not be tried.

    `regime` has the direction in which each pivotal action is taken. Within a regime, merit is about smooth.
    """

    point: Floats
    value: Figure = _WORST
    violation: float = math.inf
    improvement: float = -math.inf
    accuracy: float = -math.inf
    moved: bool = False
    regime: tuple[int, ...] = ()
    error: str = ""


@dataclass(frozen=True)
class Judge:
    """A pure job from points to trials. With `correlate`, accuracy is measured as in `correlations`."""

    family: Family
    goal: Goal
    agents: range
    correlate: bool = False

    def on(self, pool: Pool, points: Floats) -> list[Trial]:
        units = [points[k : k + _CANDIDATES_PER_UNIT] for k in range(0, len(points), _CANDIDATES_PER_UNIT)]
        done = dict(pool.map(self, units))
        return [trial for k in range(len(units)) for trial in done[k]]

    def __call__(self, points: Floats) -> list[Trial]:
        with collector_paused():
            return self._judge(points)

    def _judge(self, points: Floats) -> list[Trial]:
        try:
            candidates = [self.family.candidate(point) for point in points]
            batches = groupby(zip(points, candidates, strict=True), lambda pair: pair[1].scenario)
            return [trial for scenario, batch in batches for trial in self._trials(scenario, list(batch))]
        except InputError as error:  # such as a score that outpays a linear cost without end
            if len(points) == 1:
                return [Trial(points[0], error=str(error))]
            return [trial for point in points for trial in self._judge(point[None])]

    def _trials(self, scenario: Scenario, batch: Sequence[tuple[Floats, Candidate]]) -> list[Trial]:
        rules = [replace(c.rule, name=c.rule.name + "'" * k) for k, (_, c) in enumerate(batch)]
        seen = [self._rows(world, rules) for world in _rehearsals(scenario, self.goal, self.correlate)]
        return [
            self._trial(point, rows, _pivotal(scenario))
            for (point, _), *rows in zip(batch, *seen, strict=True)
        ]

    def _rows(self, world: Scenario, rules: Sequence[Rule]) -> list[list[Row]]:
        world = replace(world)  # its cache of plans goes with it
        model = StrategicModel(world, len(self.agents), first=self.agents.start)
        model.publish(*rules)
        model.step()
        rows = [summarise(world, o, model.statistics[o.rule.name]) for o in model.outcomes]
        if not self.goal.metrics.isdisjoint(_AUDITED):
            audits = Auditor(self._audited(world), self.agents.start).burdens(rules)
            for each, audit, statistics in zip(rows, audits, model.statistics.values(), strict=True):
                for row, cell in zip(each, statistics.cells, strict=True):
                    row |= audit.row(cell)
        if self.correlate:
            for each, correlation in zip(rows, correlations(world, rules, self.agents), strict=True):
                each[0]["correlation"] = correlation
        return rows

    def _audited(self, world: Scenario) -> Scenario:
        """The scenario with burden measured on all of the judge's agents."""
        audit = {**world.spec.get("audit", {}), "agents": "all"}
        return replace(world, agents=len(self.agents), spec={**world.spec, "audit": audit})

    def _trial(self, point: Floats, by_world: Sequence[list[Row]], pivotal: Sequence[str]) -> Trial:
        def worst(metric: str) -> Figure:
            figures = [figure(rows[0], metric) for rows in by_world]
            return min(_WORST if math.isnan(each.value) else each for each in figures)

        return Trial(
            self.family.tidy(point),
            worst(self.goal.metric),
            sum(limit.violation(rows, CAUTION) for limit in self.goal.limits for rows in by_world),
            worst("improvement").value,
            worst("correlation" if self.correlate else "accuracy_after").value,
            any(rows[0]["moved"] for rows in by_world),
            tuple(int(np.sign(by_world[0][0][f"{name}_amount"])) for name in pivotal),
        )


def correlations(scenario: Scenario, rules: Sequence[Rule], agents: range) -> list[float]:
    """How well each rule's score goes with a better label after the response, on the first of the agents.

    It stands in for accuracy where there is no threshold, or the label is not 0 or 1.
    """
    model = StrategicModel(scenario, min(len(agents), _CORRELATION_AGENTS), first=agents.start)
    model.publish(*rules)
    model.respond()
    label = scenario.target.sign * scenario.target.node
    columns = [
        Column(after, outcome.response.candidates, before)
        for outcome in model.outcomes
        for after, before in [(outcome.score, outcome.rule.score), (outcome.later(label), label)]
    ]
    pairs = model.compute(columns).reshape(len(rules), 2, -1)
    return [float(np.corrcoef(*pair).flat[1]) if np.ptp(pair, axis=1).all() else 0.0 for pair in pairs]


@lru_cache(maxsize=4)
def _pivotal(scenario: Scenario) -> list[str]:
    """The actions whose taking puts a jump or a kink in merit: by their cost, by a bound at 0, or because
    they cut a variable off from what other actions do to its parents."""
    behaviour, model, cost = scenario.behaviour, scenario.model, scenario.behaviour.cost
    reached = set(model.descendants(name for action in behaviour.actions for name in action.moves))
    cut = {name for name in reached if not reached.isdisjoint(model.variables[name].parents)}
    smooth = {*cost.quadratic, *(name for name, _ in cost.matrix)} - {*cost.fixed}
    smooth -= {action.name for action in behaviour.actions if ZERO in (action.low, action.high)}
    return [
        action.name
        for action in behaviour.actions
        if action.name not in smooth or (behaviour.intervention == "set" and not cut.isdisjoint(action.moves))
    ]


@lru_cache(maxsize=4)
def _rehearsals(scenario: Scenario, goal: Goal, correlate: bool) -> list[Scenario]:
    """What the search runs on: new people in place of a table's rows, and only what the goal needs."""
    groups = tuple(dict.fromkeys(limit.group for limit in goal.limits if limit.group))
    found = []
    for world in rivals(scenario, goal).values():
        label = replace(world.target, model=world.model.fresh)
        if not correlate and goal.metrics.isdisjoint(("payoff", "burden")) and label.name not in groups:
            label = _without_luck(world, label)
        payoff = world.payoff if "payoff" in goal.metrics else None
        found.append(replace(world, model=label.model, label=label, groups=groups, payoff=payoff))
    return found


class _Chance(Label):
    """The chance of a 0/1 label. Accuracy is linear in the label, so it can be worked out from this too."""

    is_binary = True


def _without_luck(world: Scenario, label: Label) -> Label:
    """The label's chance in its place, if nothing depends on how the draw fell.

    I(f) keeps its expectation, and is far less noisy, above all for rare labels and small effects.
    """
    behaviour, equation = world.behaviour, label.model.variables[label.name].equation
    cost = behaviour.cost.of({action.name: amount(action.name) for action in behaviour.actions})
    involved = {*names(cost, *world.checks.values()), *(name for a in behaviour.actions for name in a.moves)}
    if label.chance is None or label.name in involved or len(label.model.descendants([label.name])) > 1:
        return label
    chance = label.chance if equation.args[0].op == "noise" else apply("sigmoid", label.chance)
    variables = label.model.variables | {label.name: Variable(label.name, chance)}
    return _Chance(Model(variables.values()), label.name, label.sign)
