"""Small runs of a scenario under other guesses at its parameters, all on the same agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stratsim.cluster.pool import Pool
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.scenario.build import vary
from stratsim.simulation.fit_doubt import fit_doubt
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import summarise
from stratsim.study.evaluate import Evaluator, is_fast, plan_for

AGENTS = 100_000
SEARCHING_AGENTS = 5_000
FIT_AGENTS = 2_000


class Trial(NamedTuple):
    variant: str
    parameters: Mapping[str, float]


class Finding(NamedTuple):
    """One rule in one trial. `draws` is I(f) under each draw of the fit, or just I(f) without a table."""

    verdict: str
    improvement: float
    se: float
    draws: Floats

    @classmethod
    def of(cls, row: Mapping[str, object], draws: Floats | None) -> "Finding":
        """The draws come from a sample of the agents, so they are centred on the summary row's estimate."""
        improvement, se = (float(row[key]) for key in ("improvement", "improvement_se"))  # type: ignore[arg-type]
        around = np.zeros(1) if draws is None else draws - np.mean(draws)
        return cls(str(row["verdict"]), improvement, se, improvement + around)


Findings = dict[str, Finding]
"""By rule."""


@dataclass(frozen=True)
class Trials:
    """Runs trials in the `worlds`, which are a scenario's variants. The rules stay as first fitted."""

    worlds: Mapping[str, Scenario]
    agents: int

    @classmethod
    def of(cls, worlds: Mapping[str, Scenario]) -> "Trials":
        base = next(iter(worlds.values()))
        fast = is_fast(plan_for(base, list(map(base.prepared, base.rules))))
        return cls(worlds, min(base.agents, AGENTS if fast else SEARCHING_AGENTS))

    def run(self, trials: Sequence[Trial], pool: Pool) -> list[Findings | str]:
        """Each trial's findings, or why it could not be run."""
        done = dict(pool.map(self, trials)) if trials else {}
        return [done[place] for place in range(len(trials))]

    def __call__(self, trial: Trial) -> Findings | str:
        try:
            return self._findings(self.world(trial), self._first(self.worlds[trial.variant]))
        except InputError as error:
            return str(error)

    def world(self, trial: Trial) -> Scenario:
        world = self.worlds[trial.variant]
        varied = vary(replace(world, trained_on=None, groups=()), trial.parameters, agents=self.agents)
        return replace(varied, trained_on=world.trained_on or world, groups=())

    def _first(self, world: Scenario) -> int:
        """A table may be sorted, so a trial of part of it takes the agents that are rows picked at random."""
        table = world.model.table
        return table.rows if table and self.agents < min(table.rows, world.agents) else 0

    def _findings(self, world: Scenario, first: int) -> Findings:
        rules = tuple(map(world.prepared, world.rules))
        findings = {}
        for outcome, statistics in zip(
            plan_for(world, rules).outcomes, Evaluator().evaluate(world, rules, first), strict=True
        ):
            doubt = fit_doubt(world, outcome.rule, FIT_AGENTS)
            (row,) = summarise(world, outcome, statistics, doubt.variance if doubt else None)
            findings[outcome.rule.name] = Finding.of(row, doubt.draws if doubt else None)
        return findings
