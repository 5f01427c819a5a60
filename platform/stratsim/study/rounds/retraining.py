"""The decision-maker's side of the rounds, as a Mesa model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stratsim.engine.algebra import names
from stratsim.engine.nodes import NAN, ZERO, symbol, where
from stratsim.engine.program import Column, Floats
from stratsim.errors import InputError, located, unknown
from stratsim.simulation.agent import StrategicAgent
from stratsim.simulation.prepare import Preparer
from stratsim.simulation.rounds import RoundsModel
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.problem import Problem, Response
from stratsim.strategy.rules import Draft, Fit, Rule
from stratsim.study.rounds.dynamics import FROZEN, RETRAINED, UNRESPONSIVE, read_dynamics
from stratsim.study.rounds.places import Cutoff, fill

Records = Mapping[str, Floats]
"""One round's features as the rule saw them, and the labels that came to light; the others are NaN."""


@dataclass(frozen=True)
class Experience:
    """The rounds that the decision-maker remembers, and the rule that it last published."""

    scenario: Scenario
    draft: Draft
    records: tuple[Records, ...]
    last: Rule | None = None

    @cached_property
    def lesson(self) -> tuple[Rule, list[str]]:
        """The rule that these records give, with notes. Where they give none, the last rule stays."""
        data = {name: np.concatenate([each[name] for each in self.records]) for name in self.records[0]}
        preparer = Preparer(self.scenario.model, self.scenario.target, self.scenario.seed, data)
        try:
            return preparer.rule(self.draft), preparer.notes
        except InputError as error:
            if self.last is None:
                raise
            return self.last, [
                f"In some rounds {self.draft.name} could not be refitted, and stayed: {error}."
            ]

    @property
    def labelled(self) -> int:
        return sum(int(np.isfinite(each[self.scenario.target.name]).sum()) for each in self.records)


class RetrainingModel(RoundsModel):
    """Each step refits a rule as the scenario's [dynamics] say, publishes it, and lets the agents respond.

    The agents are those that the decision-maker learns from. `rule` is the one last published; the first is
    fitted to the scenario's own agents before any response. A `control` is "frozen rule" or
    "nobody responds".
    """

    def __init__(self, scenario: Scenario, rule: str, control: str = RETRAINED, **options: Any) -> None:
        if rule not in scenario.rules:
            raise unknown("rule", rule, scenario.rules)
        if control not in (RETRAINED, FROZEN, UNRESPONSIVE):
            raise unknown("control", control, (RETRAINED, FROZEN, UNRESPONSIVE))
        self.dynamics, self.control, draft = read_dynamics(scenario), control, scenario.rules[rule]
        draft = replace(draft, accept=None) if self.dynamics.places else draft
        options = {"agents": self.dynamics.sample, **options, **agents_of(control)}
        super().__init__(scenario, self.dynamics.turnover, **options)
        score = draft.score if isinstance(draft.score, Fit) else scenario.prepared(draft).score
        read = [*(score.features if isinstance(score, Fit) else names(score)), *filter(None, [draft.by])]
        self._seen = list(dict.fromkeys([*read, scenario.target.name]))
        self.experience = Experience(
            self.origin, draft, (self._records([Column(symbol(n)) for n in self._seen]),)
        )
        self.cutoff: Cutoff | None = None
        self.notes: dict[str, str] = {}

    @property
    def rule(self) -> Rule:
        return self.rules[0]

    def step(self) -> None:
        super().step()
        records = (*self.experience.records, self._observe())[-self.dynamics.memory :]
        self.experience = replace(self.experience, records=records, last=self.rule)

    def open_round(self) -> None:
        super().open_round()
        with located(f"rules.{self.experience.draft.name}, round {self.round}"):
            self.publish(self._next_rule())

    def _next_rule(self) -> Rule:
        if self.control == FROZEN and self.experience.last:
            return self.experience.last
        rule, notes = self.experience.lesson
        self.notes = {note[:30]: note for note in notes} | self.notes  # the first of each kind will do
        if self.control == UNRESPONSIVE:
            rule = replace(rule, solver=_nobody)
        if self.dynamics.places:
            places = max(round(self.dynamics.places * len(self.ids)), 1)
            rule, self.cutoff = fill(self, rule, places, self.cutoff)
        return rule

    def _observe(self) -> Records:
        outcome, label = self.outcomes[0], self.setting.target.node
        pairs = [(outcome.seen.get(node, node), node) for node in map(symbol, self._seen[:-1])]
        pairs.append((outcome.later(label), label))
        if self.dynamics.selective:
            decisions = outcome.accepts(outcome.score), outcome.accepts(self.rule.score)
            after, before = (where(d, value, NAN) for d, value in zip(decisions, pairs[-1], strict=True))
            pairs[-1] = after, before
        return self._records([Column(after, outcome.response.candidates, before) for after, before in pairs])

    def _records(self, columns: list[Column]) -> Records:
        return dict(zip(self._seen, self.compute(columns), strict=True))


def agents_of(control: str) -> dict[str, Any]:
    """Options for a model: agents with a behaviour of their own would respond even when nobody is to."""
    return {"agent_class": StrategicAgent} if control == UNRESPONSIVE else {}


def _nobody(problem: Problem) -> Response:
    amounts = {action.name: ZERO for action in problem.actions}
    return Response.of(amounts, problem.cost, UNRESPONSIVE, candidates=ZERO)
