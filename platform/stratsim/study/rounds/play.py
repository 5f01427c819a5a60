"""Plays a scenario's rounds: the course of each process first, then every shard of agents through it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from stratsim.errors import located
from stratsim.simulation.plan import Recorder
from stratsim.simulation.rounds import RoundsModel, Turnover
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import Statistics
from stratsim.strategy.rules import Rule
from stratsim.study.audit import EVERYONE_UP_TO
from stratsim.study.conclude import Conclusion, conclude
from stratsim.study.evaluate import Evaluator, is_fast, plan_for
from stratsim.study.rounds.course import Course, follow_course
from stratsim.study.rounds.dynamics import RETRAINED, Dynamics, read_dynamics
from stratsim.study.rounds.findings import caveats, findings
from stratsim.study.rounds.retraining import agents_of

_BLOCKS_PER_SHARD = 8
_SLOW_SHARD = 2**15


@dataclass(frozen=True)
class _Schedule:
    """The rules of each round for people who stay alike under all of them. A pure job for a shard."""

    scenario: Scenario
    turnover: Turnover
    control: str
    rounds: Sequence[Sequence[Rule]]

    def __call__(self, agents: range, record: Recorder | None, keep: int) -> list[Statistics]:
        return [each for model in self.steps(agents, record, keep) for each in model.statistics.values()]

    def steps(self, agents: range, record: Recorder | None = None, keep: int = 0) -> Iterator[RoundsModel]:
        options = {"first": agents.start, "keep": keep, **agents_of(self.control)}
        model = RoundsModel(self.scenario, self.turnover, len(agents), **options)
        for number, rules in enumerate(self.rounds, 1):
            model.record = record and partial(self._store, record, {"round": number, "control": self.control})
            model.publish(*rules)
            model.step()
            yield model

    def _store(self, record: Any, key: Mapping[str, Any], rule: str | None, *rows: Any) -> None:
        own = {"rule": self.rounds[0][0].name} if rule is None and self.turnover.persist else {}
        record(rule, *rows, **key, **own)


def play_rounds(scenario: Scenario, bench: Evaluator) -> Conclusion:
    with located(scenario.source):
        dynamics = read_dynamics(scenario)
        courses = {
            (control, rule): follow_course(scenario, rule, control)
            for control in dynamics.processes
            for rule in scenario.rules
        }
        schedules = list(_schedules(scenario, dynamics, courses))
        bench = _counting(bench, dynamics.rounds * len(dynamics.processes) / len(schedules))
        played = Conclusion.joined(part for schedule in schedules for part in _play(schedule, bench))
    played += Conclusion.joined(_recorded(*key, course) for key, course in courses.items())
    played.findings = list(findings(dynamics, courses, played.tables["summary"]))
    played.notes += caveats(scenario, dynamics, played.tables["rounds"])
    return played


def _schedules(
    scenario: Scenario, dynamics: Dynamics, courses: Mapping[tuple[str, str], Course]
) -> Iterator[_Schedule]:
    """Rules share their agents, unless each leaves lasting changes of its own."""
    names = list(scenario.rules)
    for control in dynamics.processes:
        for together in [[name] for name in names] if dynamics.turnover.persist else [names]:
            rounds = list(zip(*(courses[control, name].rules for name in together), strict=True))
            yield _Schedule(scenario, dynamics.turnover, control, rounds)


def _counting(bench: Evaluator, passes: float) -> Evaluator:
    """The evaluator, with progress that counts a shard's agents in each of their rounds."""
    if (ledger := bench.ledger) is None:
        return bench
    return replace(bench, ledger=replace(ledger, advance=lambda done: ledger.advance(round(done * passes))))


def _play(schedule: _Schedule, bench: Evaluator) -> Iterator[Conclusion]:
    scenario = schedule.scenario
    statistics = iter(bench.total(schedule, range(scenario.agents), _shard_size(schedule)))
    # A small model goes through the rounds again, to show each round's people and solver to `conclude`.
    for model in schedule.steps(range(_audited(scenario) if schedule.turnover.persist else 1)):
        own = [next(statistics) for _ in model.rules]
        key = {"round": model.round, "control": schedule.control}
        explained = key == {"round": 1, "control": RETRAINED}
        yield conclude(model.setting, model.outcomes, own, key, explained)


def _shard_size(schedule: _Schedule) -> int:
    """Each shard compiles its own rounds, so it should be large; but it holds its agents' lasting changes."""
    scenario = schedule.scenario
    plan = plan_for(scenario, schedule.rounds[0])
    moved = {
        name for action in scenario.behaviour.actions for name in action.moves if schedule.turnover.persist
    }
    return plan.block * max(_BLOCKS_PER_SHARD // (len(moved) or 1), 1) if is_fast(plan) else _SLOW_SHARD


def _audited(scenario: Scenario) -> int:
    """How many agents' lasting changes an audit of burden or regret may read."""
    asked = scenario.spec.get("audit", {}).get("agents", 0)
    return scenario.agents if asked == "all" else min(max(int(asked), EVERYONE_UP_TO), scenario.agents)


def _recorded(control: str, rule: str, course: Course) -> Conclusion:
    key = {"control": control, "rule": rule}
    rounds = [{"round": number, **key, **row} for number, row in enumerate(course.rows, 1)]
    return Conclusion({"rounds": rounds, "stability": [key | course.stability._asdict()]}, notes=course.notes)
