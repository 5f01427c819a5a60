"""Measures what a run's own responses cannot show, by solving further problems for a sample of its agents.

Social burden (Milli et al. 2019) and the share with no recourse need the cheapest way in at any price. The
regret of a solver that is not exact needs a much deeper search.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stratsim.causal.tables.column import some_rows
from stratsim.engine.algebra import Rewriter, leaves
from stratsim.engine.nodes import (
    AGENT,
    INFINITY,
    ONE,
    ZERO,
    Node,
    lookup,
    maximum,
    nonzero,
    symbol,
    where,
)
from stratsim.engine.program import Column, Program, Sum
from stratsim.errors import InputError
from stratsim.scenario.fields import Section
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.plan import block_size
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import EVERYONE, Cell, Partition, Statistics
from stratsim.simulation.summary import Estimate, Row, Sample, samples
from stratsim.strategy.pose import pose
from stratsim.strategy.problem import Problem, Response
from stratsim.strategy.respond import solve, solver_for
from stratsim.strategy.rules import Rule
from stratsim.strategy.search import solver as search

AGENTS, SEARCHED_AGENTS, REGRET_AGENTS = 2**14, 2000, 200
"""The default samples: where the solver is fast, where it searches, and for the deeper search."""
EVERYONE_UP_TO = 100_000
SWEPT_POINTS = 1000
DEEPER = 8

Measures = Mapping[str, Node]
"""Values to add up, by name."""


@dataclass
class Audit:
    """One rule's further summary columns, for everyone and by group."""

    cells: dict[Cell, Row] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def row(self, cell: Cell = EVERYONE) -> Row:
        """Null where nothing was measured, as in a group that the sample missed."""
        blank = Estimate().columns("burden") | Estimate().columns("no_recourse") | {"audited": 0}
        return blank | Estimate().columns("regret") | {"regret_agents": 0} | self.cells.get(cell, {})

    def add(self, found: Mapping[Cell, Sample], columns: Callable[[Sample], Row]) -> None:
        for cell, sample in found.items():
            self.cells[cell] = self.cells.get(cell, {}) | columns(sample)


class Auditor:
    """Reads a scenario's [audit]. Its samples start at the agent `first`."""

    def __init__(self, scenario: Scenario, first: int = 0) -> None:
        self._scenario, self._first = scenario, first
        section = Section(scenario.spec).section("audit", ("agents", "regret_agents", "qualified"))
        everyone = section.get("agents") == "all"
        self._wanted = (
            scenario.agents if everyone else section.whole("agents", 0) if "agents" in section else None
        )
        modest = min(max(scenario.agents // 20, 50), REGRET_AGENTS)
        self._regret_agents = min(section.whole("regret_agents", modest), scenario.agents)
        self._chosen = (
            nonzero(section.expression("qualified", scenario.scope)) if "qualified" in section else None
        )

    def audit(self, outcomes: Sequence[Outcome]) -> list[Audit]:
        audits = self.burdens([outcome.rule for outcome in outcomes])
        for outcome, audit in zip(outcomes, audits, strict=True):
            if not outcome.response.exact and self._regret_agents and outcome.rule.solver is None:
                try:
                    audit.add(self._regret(outcome), _regret_columns)
                except InputError as error:
                    audit.notes.append(f"Regret under {outcome.rule.name} could not be measured: {error}.")
        return audits

    def burdens(self, rules: Sequence[Rule]) -> list[Audit]:
        """Burden and the share with no recourse, under each rule that has a threshold."""
        audits = [Audit() for _ in rules]
        together: list[tuple[Audit, Measures]] = []
        for rule, audit in zip(rules, audits, strict=True):
            if rule.threshold is not None and rule.solver is None and self._wanted != 0:
                problem = self._at_any_price(rule)
                try:
                    self._burden(
                        problem, solver_for(self._scenario.behaviour, rule)(problem), audit, together
                    )
                except InputError:
                    self._burden(problem, search.solve(problem), audit, together)
                    audit.notes.append(
                        f"Under {rule.name} the ways in at any price are too many to search exactly, so "
                        "burden and no_recourse come from the general search, and may be too high."
                    )
        if together:
            agents = self._scenario.agents
            count = self._count(agents if agents <= EVERYONE_UP_TO else AGENTS)
            for (audit, _), found in zip(
                together, self._sample([m for _, m in together], count), strict=True
            ):
                audit.add(found, _burden_columns)
        return audits

    @cached_property
    def _qualified(self) -> Node:
        """By default those with the preferred label, or with one at least as good as the median."""
        label = self._scenario.target
        if self._chosen is not None:
            return self._chosen
        if label.is_binary:
            return label.node if label.sign > 0 else 1 - label.node
        middle = float(np.median(label.model.sample([label.node], AGENTS // 4, self._scenario.seed)))
        return label.node >= middle if label.sign > 0 else label.node <= middle

    def _count(self, default: int) -> int:
        return min(self._wanted or default, self._scenario.agents)

    def _at_any_price(self, rule: Rule) -> Problem:
        behaviour = self._scenario.behaviour
        if behaviour.score_noise is not ZERO or behaviour.weight_noise is not ZERO:
            behaviour = replace(behaviour, score_noise=ZERO, weight_noise=ZERO)
        return pose(self._scenario.model, behaviour, replace(rule, reward=INFINITY))

    def _burden(
        self,
        problem: Problem,
        response: Response | None,
        audit: Audit,
        together: list[tuple[Audit, Measures]],
    ) -> None:
        """Measure at once if that takes a search, which could be refused; otherwise with other rules."""
        assert response is not None
        stuck = problem.wanting * (1 - where(response.candidates, response.moved, 0))
        counted = self._qualified * (1 - stuck)
        cost = where(counted * response.candidates, response.cost, 0)
        measures = {"no_recourse": stuck, "qualified": counted, "burden": cost}
        if not leaves([response.cost], "call"):
            together.append((audit, measures))
            return
        slow = problem.is_opaque or response.solver in ("trees", search.NAME)
        (found,) = self._sample([measures], self._count(SEARCHED_AGENTS * (1 if slow else 10)))
        audit.add(found, _burden_columns)

    def _regret(self, outcome: Outcome) -> dict[Cell, Sample]:
        scenario = self._scenario
        problem = pose(scenario.model, scenario.behaviour, outcome.rule)
        if outcome.response.solver == "custom":
            own, best = self._own_gain(problem, outcome.rule), solve(replace(problem, effort=DEEPER))
        else:  # epsilon and the like are the agent's choice, so only the search for the best is judged
            own = _gain(problem, search.solve(problem))
            best = search.solve(replace(problem, effort=DEEPER * problem.effort))
        regret = maximum(_gain(problem, best) - own, 0)
        spread = outcome.response.solver != "custom"
        return self._sample([{"regret": regret}], self._regret_agents, spread)[0]

    def _own_gain(self, problem: Problem, rule: Rule) -> Node:
        """What the first agents gain with their own `best_response`."""
        model = StrategicModel(self._scenario, self._regret_agents, first=self._first)
        model.publish(rule)
        amounts = model.respond().outcomes[0].response.amounts
        gain = replace(problem, cost=self._scenario.behaviour.cost).gain(amounts)
        return lookup(model.compute([Column(gain)])[0], AGENT - self._first)

    def _sample(
        self, measures: Sequence[Measures], count: int, spread: bool = True
    ) -> list[dict[Cell, Sample]]:
        """Each set of measures over `count` agents. A table may be sorted, so its rows are `spread` out."""
        scenario, table = self._scenario, self._scenario.model.table
        population, moved = scenario.model.population(scenario.seed), None
        if spread and table and count < min(table.rows, scenario.agents):
            rows = some_rows(min(table.rows, scenario.agents), count)
            moved = Rewriter({population(table.row): lookup(rows, AGENT - self._first)})

        def bind(node: Node) -> Node:
            return moved(population(node)) if moved else population(node)

        program = Program([Sum(ONE), *(Sum(bind(node)) for each in measures for node in each.values())])
        groups = Program([bind(symbol(name)) for name in scenario.groups]) if scenario.groups else None
        parts, block = [], block_size(scenario)
        for start in range(self._first, self._first + count, block):
            size = min(block, self._first + count - start)
            partition = Partition(scenario.groups, groups.run(size, start).columns) if groups else None
            sums = program.run(size, start, cells=partition.rows if partition else None).sums
            cells, sums = partition.margins(sums) if partition else ((EVERYONE,), sums)
            parts.append(Statistics((), cells, sums, np.zeros(0)))
        whole = sum(parts[1:], parts[0])
        width = len(measures[0])
        columns = ([0, *range(1 + k * width, 1 + (k + 1) * width)] for k in range(len(measures)))
        names = ("agents", *measures[0])
        return [dict(samples(scenario, replace(whole, names=names, sums=whole.sums[:, c]))) for c in columns]


def affordable_in_sweep(scenario: Scenario, points: int) -> Scenario:
    """A very large sweep is audited only on request: that would add a third to the time of every point."""
    if points <= SWEPT_POINTS or "audit" in scenario.spec:
        return scenario
    return replace(scenario, spec={**scenario.spec, "audit": {"agents": 0}})


def _gain(problem: Problem, response: Response) -> Node:
    return where(response.candidates, problem.gain(response.amounts, response.candidates), 0)


def _burden_columns(sample: Sample) -> Row:
    agents = sample.total("agents")
    stuck = sample.share(sample.total("no_recourse"), agents).columns("no_recourse")
    return (
        _not_negative(sample.mean("burden", "qualified")).columns("burden")
        | stuck
        | {"audited": round(agents)}
    )


def _regret_columns(sample: Sample) -> Row:
    return _not_negative(sample.mean("regret")).columns("regret") | {
        "regret_agents": round(sample.total("agents"))
    }


def _not_negative(estimate: Estimate) -> Estimate:
    return estimate if estimate.low is None else estimate._replace(low=max(estimate.low, 0.0))
