"""Who meets the rule in each round: a new cohort, or the same people with the changes that they kept."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import Rewriter
from stratsim.engine.nodes import AGENT, ZERO, Node, equal, lookup, maximum, minimum, symbol, where
from stratsim.engine.noise import Noise, realise
from stratsim.engine.program import Column, Floats
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.actions import moves

Changes = Mapping[str, Floats]
"""For each variable that was moved, of shape (2, agents): whether it was, and the value at which it is held
(under "set") or the sum of the moves (under "shift")."""


@dataclass(frozen=True)
class Turnover:
    """With `fresh`, every round has new people. Otherwise `persist` is the chance that a person's real
    changes last into the next round; what was only reported never does."""

    fresh: bool = True
    persist: float = 0.0


class RoundsModel(StrategicModel):
    """Each step is a round under the published rule. Rounds count from 1, and `scenario` has the people of
    round 0, before any rule. Another `history` gives other cohorts and other luck from the same start."""

    def __init__(
        self, scenario: Scenario, turnover: Turnover, agents: int | None = None, **options: Any
    ) -> None:
        super().__init__(scenario, agents, **options)
        self.origin, self.turnover = self.setting, turnover
        self.round, self.history = 0, 0
        self.changes: Changes = {}

    def step(self) -> None:
        self.open_round()
        super().step()
        if self.turnover.persist:
            self.changes = self._changes()

    def open_round(self) -> None:
        self.round += 1
        if self.turnover.fresh:
            self.enter(_cohort(self.origin, self._key))
        elif self.changes:
            self._lapse()
            self.enter(_peopled(self.origin, _changed(self.origin, self._kept())))

    @property
    def _key(self) -> int:
        return self.round + (self.history << 32)

    def _lapse(self) -> None:
        if self.turnover.persist < 1:
            luck = realise(Noise("(changes last)", 0), self.origin.seed, self._key)
            (lasts,) = self.compute([Column(luck < self.turnover.persist)])
            self.changes = {name: each * lasts for name, each in self.changes.items()}

    def _kept(self) -> dict[str, tuple[Node, Node]]:
        """The changes as expressions. Other agents, such as those of a pilot sample, have made none."""
        own = (self.ids.start <= AGENT) * (self.ids.stop > AGENT)

        def column(values: Floats) -> Node:
            return where(own, lookup(values, AGENT - self.ids.start), 0)

        return {name: (column(made), column(value)) for name, (made, value) in self.changes.items()}

    def _changes(self) -> Changes:
        outcome, behaviour, kept = self.outcomes[0], self.setting.behaviour, self._kept()
        response, columns = outcome.response, {}
        for name, move in moves(behaviour.actions, response.amounts, response.taken).items():
            if name in outcome.after or name in kept:
                made, value = kept.get(name, (ZERO, ZERO))
                held = where(move.made, outcome.after.get(name, value), value)
                columns[name] = [
                    Column(maximum(made, move.made), response.candidates, made),
                    Column(
                        held if behaviour.intervention == "set" else value + move.size,
                        response.candidates,
                        value,
                    ),
                ]
        values = self.compute([column for pair in columns.values() for column in pair])
        return dict(zip(columns, np.reshape(values, (-1, 2, len(self.ids))), strict=True))


def _peopled(scenario: Scenario, people: Model) -> Scenario:
    return replace(scenario, model=people, label=replace(scenario.target, model=people))


@lru_cache(maxsize=64)
def _cohort(scenario: Scenario, key: int) -> Scenario:
    """Kept, with its compiled plans, for the next shard."""
    return _peopled(scenario, _Cohort(scenario.model, key))


class _Cohort(Model):
    """New people for one round. Those of a table's model are drawn from its fitted mechanisms."""

    def __init__(self, model: Model, key: int) -> None:
        super().__init__(model.fresh.variables.values(), model.table)
        self._key = key

    def population(self, seed: int, round_: int = 0) -> Rewriter:
        return super().population(seed, self._key)


def _changed(scenario: Scenario, kept: Mapping[str, tuple[Node, Node]]) -> Model:
    """The scenario's people with their lasting changes, and with all that follows from those."""
    model, born = scenario.model, scenario.model.population(scenario.seed)
    variables, reached = dict(model.variables), model.descendants(kept)
    for name in reached:
        old, (made, value) = variables[name], kept.get(name, (ZERO, ZERO))
        holds = scenario.behaviour.intervention == "set"
        equation = where(made, value, old.equation) if holds else old.equation + value
        observed = None
        if old.observed is not None:  # a table's value stands, bit for bit, until a change reaches it
            parents = [equal(symbol(p), born(symbol(p))) for p in old.parents if p in reached]
            observed = where(minimum(equal(made, 0), *parents), born(old.observed), equation)
        noise = {term: born(term) for term in old.abduced}
        variables[name] = replace(old, equation=equation, observed=observed, abduced=noise)
    return Model(variables.values(), model.table)
