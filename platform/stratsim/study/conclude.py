"""Playing one setting, and turning its statistics into the rows and sentences that a run stores."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np

from stratsim.engine.program import Floats
from stratsim.errors import InputError, located
from stratsim.simulation.fit_doubt import fit_doubt
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import Statistics
from stratsim.simulation.summary import Row, summarise
from stratsim.study.audit import Audit, Auditor
from stratsim.study.describe import describe_rule
from stratsim.study.evaluate import Evaluator, asks_agents, plan_for
from stratsim.study.notes import explain
from stratsim.study.rounds.dynamics import read_dynamics


@dataclass
class Conclusion:
    """Rows by the name of their table, the rules as published, and sentences for the user.

    It is saved for --resume, so it holds only plain values and NumPy arrays.
    """

    tables: dict[str, list[Row]] = field(default_factory=dict)
    rules: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    @classmethod
    def joined(cls, conclusions: Iterable["Conclusion"]) -> Self:
        whole = cls()
        for part in conclusions:
            for name, rows in part.tables.items():
                whole.tables.setdefault(name, []).extend(rows)
            whole.rules += part.rules
            whole.notes += part.notes
            whole.findings += part.findings
        return whole

    def __add__(self, other: "Conclusion") -> Self:
        return self.joined([self, other])

    def keyed(self, key: Mapping[str, Any]) -> "Conclusion":
        """The same, with further columns in front of every row."""
        tables = {name: [_interned({**key, **row}) for row in rows] for name, rows in self.tables.items()}
        return Conclusion(tables, [{**key, **rule} for rule in self.rules], self.notes, self.findings)


def play(scenario: Scenario, bench: Evaluator) -> Conclusion:
    """All that a run does for one setting, on the driver or on a worker."""
    if "dynamics" in scenario.spec:
        from stratsim.study.rounds.play import play_rounds

        return play_rounds(scenario, bench)
    outcomes = published(scenario)
    statistics = bench.evaluate(scenario, [outcome.rule for outcome in outcomes])
    return conclude(scenario, outcomes, statistics)


def repeats(scenario: Scenario) -> int:
    """How many times `play` goes through the agents."""
    if "dynamics" not in scenario.spec:
        return 1
    with located(scenario.source):
        dynamics = read_dynamics(scenario)
    return dynamics.rounds * len(dynamics.processes)


def published(scenario: Scenario) -> list[Outcome]:
    """What follows from each of the scenario's rules, once it is prepared."""
    with located(scenario.source):
        Auditor(scenario)  # a mistake in [audit] should not wait for the end of the run
        if not scenario.rules:
            raise InputError('[rules] is missing or empty; add one such as [rules.mine] score = "X"')
        return plan_for(scenario, list(map(scenario.prepared, scenario.rules))).outcomes


def conclude(
    scenario: Scenario,
    outcomes: Sequence[Outcome],
    statistics: Sequence[Statistics],
    key: Mapping[str, Any] | None = None,
    explained: bool = True,
) -> Conclusion:
    explained = explained and not asks_agents(scenario)  # the explanations are about what a solver would do
    general = Conclusion(notes=[*scenario.notes, *scenario.preparer.notes])
    with located(scenario.source):
        audits = Auditor(scenario).audit(outcomes)
        cases = [_case(scenario, *each, explained) for each in zip(outcomes, statistics, audits, strict=True)]
    return Conclusion.joined([general, *cases]).keyed(key or {})


def _case(
    scenario: Scenario, outcome: Outcome, statistics: Statistics, audit: Audit, explained: bool
) -> Conclusion:
    doubt = fit_doubt(scenario, outcome.rule)
    rows = summarise(scenario, outcome, statistics, doubt.variance if doubt else None)
    row, *by_group = (each | audit.row(cell) for each, cell in zip(rows, statistics.cells, strict=True))
    counts, sums = statistics.batches
    batches: Row = {
        "rule": outcome.rule.name,
        "batch_counts": _shared(counts.tobytes()),
        "batch_sums": sums.copy(),
    }
    batches |= {"fit_draws": doubt.draws} if doubt else {}
    tables = {"summary": [row], "by_group": by_group, "statistics": [batches]}
    return Conclusion(
        tables,
        [describe_rule(outcome)],
        [*(explain(scenario, outcome, row) if explained else ()), *audit.notes],
    )


@lru_cache(maxsize=16)
def _shared(counts: bytes) -> Floats:
    """All cases with the same agents have the same counts, and a sweep holds thousands of cases."""
    return np.frombuffer(counts)


def _interned(row: Row) -> Row:
    """Rows that spell out their own column names are twice the size."""
    return dict(zip(map(sys.intern, row), row.values(), strict=True))
