"""The Mesa model: a range of agents, stepped all at once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mesa
import numpy as np

from stratsim.engine.nodes import NAN, ZERO, Node, symbol
from stratsim.engine.program import Column, Floats, Program
from stratsim.errors import InputError
from stratsim.simulation import custom
from stratsim.simulation.agent import StrategicAgent
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.plan import Plan, Recorder
from stratsim.simulation.scenario import AnyRule, Scenario
from stratsim.simulation.statistics import Statistics
from stratsim.simulation.summary import summarise
from stratsim.strategy.rules import Rule

if TYPE_CHECKING:
    import pandas as pd


class StrategicModel(mesa.Model):  # type: ignore[misc]
    """Agents `first` to `first + agents` of a scenario, which is kept as `setting`.

    `step` shows them every published rule, each from their state before any response, and leaves the
    totals in `statistics`. Agents then show their outcome under the first published rule. Columns and agent
    objects are made only when someone asks for them. A `record` function is given the rows of the agents
    whose id is below `keep`.
    """

    def __init__(
        self,
        scenario: Scenario,
        agents: int | None = None,
        *,
        seed: int | None = None,
        first: int = 0,
        agent_class: type[StrategicAgent] | None = None,
        record: Recorder | None = None,
        keep: float = float("inf"),
    ) -> None:
        self._populated = True  # Mesa's own set-up must not create the agents
        self.setting = scenario if seed in (None, scenario.seed) else replace(scenario, seed=seed)
        super().__init__(rng=self.setting.seed + first)
        self.ids = range(first, first + (scenario.agents if agents is None else agents))
        if not self.ids:
            raise InputError(f"agents must be 1 or more, not {agents}")
        self.agent_class = agent_class or scenario.agent_class or StrategicAgent
        self.record, self.keep = record, keep
        self.rules: tuple[Rule, ...] = ()
        self.statistics: dict[str, Statistics] = {}
        self.plan: Plan | None = None
        self._inputs: dict[Node, Floats] = {}
        self._views: dict[object, tuple[list[str], Floats]] = {}
        self._populated = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_views": {}}

    @property
    def agents(self) -> Any:
        self._populate()
        return super().agents

    @property
    def agents_by_type(self) -> Any:
        self._populate()
        return super().agents_by_type

    @property
    def agent_types(self) -> list[type]:
        return list(self.agents_by_type)

    def _populate(self) -> None:
        if not self._populated:
            self._populated = True
            for row in range(len(self.ids)):
                self.agent_class(self, row)
            getattr(mesa.Agent, "_ids", {}).pop(self, None)  # Mesa 3.3 would keep the model alive for ever

    def publish(self, *rules: AnyRule) -> None:
        """Announce rules for the next step, by name or from `scenario.rules`; by default all of them."""
        self.rules = tuple(self.setting.prepared(rule) for rule in rules or self.setting.rules)
        self._views.pop("outcome", None)

    def step(self) -> None:
        statistics = self.respond().run(self.ids, self.record, self.keep, self._inputs)
        self.statistics = {rule.name: each for rule, each in zip(self.rules, statistics, strict=True)}

    def respond(self) -> Plan:
        """The part of a step in which agents choose what to do; nothing is counted or recorded."""
        if not self.rules:
            raise InputError("publish a rule before stepping, as in model.publish(name)")
        self._show(None)
        if self.agent_class.best_response is StrategicAgent.best_response:
            plan, self._inputs = self.setting.plan(self.rules), {}
        else:
            plan, self._inputs = self._ask_agents()
        self._show(plan)
        return plan

    def enter(self, setting: Scenario) -> None:
        """Go on with the same ids in another scenario, such as that of the next round."""
        self.setting, self.plan, self._inputs, self._views = setting, None, {}, {}

    @property
    def outcomes(self) -> list[Outcome]:
        """What followed from each rule in the last step, as expressions for `compute`."""
        return self.plan.outcomes if self.plan else []

    def _show(self, plan: Plan | None) -> None:
        self.plan = plan
        for kind in ("now", "amounts", "outcome"):
            self._views.pop(kind, None)

    def _ask_agents(self) -> tuple[Plan, dict[Node, Floats]]:
        behaviour = self.setting.behaviour
        limits = [getattr(action, side) for side in ("low", "high") for action in behaviour.actions]
        bounds = self.compute([Column(limit) for limit in limits]).reshape(2, -1, len(self.ids))
        responses = [custom.open_response(behaviour, k) for k in range(len(self.rules))]
        inputs: dict[Node, Floats] = {}
        for rule, response in zip(self.rules, responses, strict=True):
            inputs |= custom.ask(self.agents, rule, response, bounds)
        return Plan(self.setting, self.rules, responses), inputs

    @property
    def summary(self) -> "pd.DataFrame":
        """One row for each rule of the last step."""
        import pandas as pd

        from stratsim.simulation.fit_doubt import fit_doubt

        sized, rows = replace(self.setting, agents=len(self.ids)), []
        for outcome in self.outcomes:
            doubt, statistics = fit_doubt(sized, outcome.rule), self.statistics[outcome.rule.name]
            rows.append(summarise(self.setting, outcome, statistics, doubt.variance if doubt else None)[0])
        return pd.DataFrame(rows)

    def best_response(self, rule: AnyRule, row: int) -> dict[str, float]:
        """The solver's amounts for one agent."""
        return self.view(self.setting.prepared(rule), row)

    def view(self, kind: str | Rule, row: int) -> dict[str, float]:
        """One agent's "noise", "before", "now", "amounts" or "outcome", or its best response to a rule."""
        if kind not in self._views:
            columns = self._columns(kind)
            self._views[kind] = list(columns), np.ascontiguousarray(self.compute(list(columns.values())).T)
        names, values = self._views[kind]
        return dict(zip(names, values[row].tolist(), strict=True))

    def compute(self, columns: list[Column]) -> Floats:
        """The columns' values, of shape (columns, agents)."""
        bind = self.setting.model.population(self.setting.seed)
        program = Program([Column(*map(bind, column)) for column in columns])
        return program.run(len(self.ids), self.ids.start, self._inputs).columns

    def _columns(self, kind: str | Rule) -> Mapping[str, Column]:
        model = self.setting.model
        if kind == "noise":
            return {term.value.name: Column(term) for term in model.noise}
        plan = self.setting.plan((kind,)) if isinstance(kind, Rule) else self.plan
        outcome = plan.outcomes[0] if plan and kind != "before" else None
        when = outcome.response.candidates if outcome else ZERO
        if kind in ("before", "now"):
            after = outcome.after if outcome else {}
            return {
                name: Column(after.get(name, symbol(name)), when, symbol(name)) for name in model.variables
            }
        if kind == "outcome":
            rule = outcome.rule if outcome else next(iter(self.rules), None)
            before = NAN if rule is None or rule.threshold is None else rule.score >= rule.threshold
            return {
                "cost": Column(outcome.response.cost if outcome else ZERO, when),
                "improvement": Column(outcome.improvement if outcome else ZERO, when),
                "accepted": Column(
                    outcome.accepts(outcome.score) if outcome and before is not NAN else NAN, when, before
                ),
            }
        amounts = outcome.response.amounts if outcome else {}
        return {a.name: Column(amounts.get(a.name, ZERO), when) for a in self.setting.behaviour.actions}
