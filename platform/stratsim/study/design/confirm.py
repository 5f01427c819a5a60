"""Tries the rules that a search chose on agents that it never saw. Only these figures are reported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stratsim.incentives.confirm import significant
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.study.conclude import Conclusion, conclude
from stratsim.study.design.brief import Brief, Goal, rivals
from stratsim.study.design.family import Candidate
from stratsim.study.design.judge import correlations
from stratsim.study.design.limits import Figure, Limit, figure
from stratsim.study.design.search import COMPILED_AGENTS, EXACT_AGENTS, SEARCHED_AGENTS, sample_size
from stratsim.study.evaluate import Evaluator, plan_for

_AGENTS = {COMPILED_AGENTS: 4_000_000, EXACT_AGENTS: 500_000, SEARCHED_AGENTS: 100_000}
_TABLE_AGENTS = 200_000


@dataclass
class Entry:
    """A candidate, why it is in the comparison, its summary rows in each variant, and what to store."""

    role: str
    candidate: Candidate
    rows: dict[str, list[Row]] = field(default_factory=dict)
    stored: Conclusion = field(default_factory=Conclusion)

    @property
    def name(self) -> str:
        return self.candidate.rule.name

    def worst(self, metric: str) -> Row:
        """The summary row of the variant in which the metric is lowest."""
        return min((rows[0] for rows in self.rows.values()), key=lambda row: figure(row, metric))

    def figure(self, metric: str) -> Figure:
        return figure(self.worst(metric), metric)

    def keeps(self, limit: Limit) -> bool:
        return all(map(limit.holds, self.rows.values()))

    def is_feasible(self, goal: Goal) -> bool:
        return all(map(self.keeps, goal.limits))


def default_agents(candidate: Candidate) -> int:
    """Enough for a few tenths of a percent if the solver is fast; resampling a table's rows adds little."""
    most, scenario = _AGENTS[sample_size(candidate)], candidate.scenario
    return min(most, max(scenario.agents, _TABLE_AGENTS)) if scenario.model.table else most


def confirm(entries: Sequence[Entry], brief: Brief, correlate: bool, bench: Evaluator) -> None:
    """Fill in the entries, on the scenario's own agents: the same ones that `stratsim run` would use.

    The first entry is the designed rule. Others get as many agents, unless their responses are slow to find.
    """
    groups = tuple(limit.group for limit in brief.goal.limits if limit.group)
    most = default_agents(entries[0].candidate)
    cohorts: dict[tuple[Scenario, int], dict[str, Entry]] = {}
    for entry in entries:
        agents = brief.agents or min(most, default_agents(entry.candidate))
        cohorts.setdefault((entry.candidate.scenario, agents), {})[entry.name] = entry
    for (scenario, agents), members in cohorts.items():
        for variant, world in rivals(scenario, brief.goal).items():
            world = replace(world, agents=agents, groups=tuple(dict.fromkeys(world.groups + groups)))
            _try(members, variant, world, correlate, bench)


def _try(
    entries: Mapping[str, Entry], variant: str, world: Scenario, correlate: bool, bench: Evaluator
) -> None:
    rules = tuple(entry.candidate.rule for entry in entries.values())
    tried = zip(plan_for(world, rules).outcomes, bench.evaluate(world, rules), strict=True)
    agreement = iter(correlations(world, rules, range(world.agents)) if correlate else ())
    for outcome, statistics in tried:
        entry, key = entries[outcome.rule.name], {"variant": variant} if variant else {}
        stored = conclude(world, [outcome], [statistics], key, explained=entry.role == "designed")
        entry.rows[variant] = [*stored.tables["summary"], *stored.tables["by_group"]]
        if correlate:
            entry.rows[variant][0]["correlation"] = next(agreement)
        entry.stored += stored


def is_found(designed: Entry, current: Entry | None, brief: Brief, material: float) -> bool:
    """Whether the rule keeps the limits and does better than the bar, at a risk of `alpha`.

    The bar for I(f) is `material`. For another objective it is the current rule, if that keeps the limits.
    """
    goal = brief.goal
    if not designed.is_feasible(goal):
        return False
    if goal.metric == "improvement":
        everyone = [rows[0] for rows in designed.rows.values()]
        return all(
            significant(r["improvement"], r["improvement_se"], brief.alpha, material) for r in everyone
        )
    if current is None or not current.is_feasible(goal) or math.isnan(current.figure(goal.metric).value):
        return True
    new, old = designed.figure(goal.metric), current.figure(goal.metric)
    return significant(new.value, math.hypot(new.se, old.se), brief.alpha, old.value)
