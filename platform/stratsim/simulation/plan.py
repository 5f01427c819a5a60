"""The compiled work of showing some rules to a range of agents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from stratsim.engine.algebra import Rewriter, leaves
from stratsim.engine.collector import collector_paused
from stratsim.engine.nodes import BIN, ONE, Node, symbol
from stratsim.engine.program import Binned, Column, Floats, Output, Program, Request, Sum
from stratsim.errors import located
from stratsim.simulation import finite
from stratsim.simulation.columns import Field, Layout
from stratsim.simulation.measures import NOTHING, measures
from stratsim.simulation.outcome import Outcome, follow
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import EVERYONE, Partition, Statistics
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import respond
from stratsim.strategy.rules import Rule

Recorder = Callable[[str | None, int, pa.Table], None]
"""Takes a rule's name (None for the population), the first agent's id and a block of rows."""

_BLOCK = 2**16
_VALUES_AT_ONCE = 2**24
_RULES_AT_ONCE = 64


class Plan:
    """Rules share each tile of agents, which is drawn once. Statistics do not depend on what is recorded.

    `responses` replace the solvers' own; amounts that are left open in them are given to `run`.
    """

    def __init__(
        self, scenario: Scenario, rules: Sequence[Rule], responses: Sequence[Response] = (), round_: int = 0
    ) -> None:
        self.scenario, self._round = scenario, round_
        self.bind = scenario.model.population(scenario.seed, round_)
        with collector_paused():
            self.outcomes = [
                self._follow(rule, responses[k] if responses else None) for k, rule in enumerate(rules)
            ]
        self.block = block_size(scenario)
        self._passes: dict[bool, list[_Pass]] = {}

    def _follow(self, rule: Rule, response: Response | None) -> Outcome:
        scenario = self.scenario
        with located(f"rules.{rule.name}"):
            response = response or respond(scenario.model, scenario.behaviour, rule)
            return follow(scenario.target, scenario.behaviour, rule, response)

    def __reduce__(self) -> tuple[Any, ...]:
        rules, responses = zip(*((each.rule, each.response) for each in self.outcomes), strict=True)
        return Plan, (self.scenario, rules, responses, self._round)

    def __str__(self) -> str:
        return "\n".join(str(each.program) for each in self.passes(False))

    @property
    def is_compiled(self) -> bool:
        """Whether an agent takes nanoseconds: nothing is left to a search or to a Python function."""
        return not leaves([self.bind(node) for each in self.outcomes for node in each.results], "call")

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.scenario)

    @cached_property
    def _groups(self) -> Program:
        return Program([self.bind(symbol(name)) for name in self.scenario.groups])

    def passes(self, recording: bool) -> list["_Pass"]:
        """The rules, in as few programs as keep a block's columns small."""
        if recording not in self._passes:
            with collector_paused():
                self._passes[recording] = self._split(self.outcomes, recording, with_population=True)
        return self._passes[recording]

    def _split(self, outcomes: Sequence[Outcome], recording: bool, with_population: bool) -> list["_Pass"]:
        size = _RULES_AT_ONCE
        if len(outcomes) <= size:
            whole = _Pass(self, outcomes, recording, with_population)
            size = max(len(outcomes) * _VALUES_AT_ONCE // (self.block * whole.program.width + 1), 1)
            if len(outcomes) <= size:
                return [whole]
        starts = range(0, len(outcomes), size)
        return [
            p
            for k in starts
            for p in self._split(outcomes[k : k + size], recording, with_population and not k)
        ]

    def run(
        self,
        agents: range,
        record: Recorder | None = None,
        keep: float = float("inf"),
        inputs: Mapping[Node, Floats] | None = None,
    ) -> list[Statistics]:
        """Each rule's statistics. Agents whose id is below `keep` are given to `record`, block by block.

        Blocks are added pairwise, so shards of any power-of-two size that are merged along the same tree
        give the same bits.
        """

        def total(some: range) -> Statistics:
            if len(some) > self.block:
                half = self.block << ((len(some) - 1) // self.block).bit_length() - 1
                return total(some[:half]) + total(some[half:])
            rows = slice(some.start - agents.start, some.stop - agents.start)
            kept = int(max(min(keep - some.start, len(some)), 0)) if record else 0
            return self._block(
                some, {node: each[rows] for node, each in (inputs or {}).items()}, kept, record
            )

        totals = total(agents)
        names = [names for each in next(iter(self._passes.values())) for names in each.names]
        sums = np.split(totals.sums, np.cumsum([len(each) for each in names[:-1]], dtype=int), axis=1)
        return [Statistics(names[k], totals.cells, sums[k], totals.batches[k]) for k in range(len(names))]

    def _block(
        self, agents: range, inputs: Mapping[Node, Floats], kept: int, record: Recorder | None
    ) -> Statistics:
        """The statistics of all rules side by side, without names."""
        groups, partition = self.scenario.groups, None
        if groups:
            partition = Partition(groups, self._groups.run(len(agents), agents.start).columns)
        sums, batches = [], []
        for each in self.passes(bool(kept)):
            output = each.program.run(
                len(agents), agents.start, inputs, partition.rows if partition else None
            )
            if not np.isfinite(output.sums).all():
                finite.refuse(self.scenario, each.outcomes, self.bind, agents, inputs)
            sums.append(each.measure(output.sums))
            batches.append(output.binned[each.batches])
            if record and kept:
                for name, table in each.tables(output, agents[:kept]):
                    record(name, agents.start, table)
        joined = np.concatenate(sums, axis=1)
        cells, joined = partition.margins(joined) if partition else ((EVERYONE,), joined)
        return Statistics((), cells, joined, np.concatenate(batches))


def block_size(scenario: Scenario) -> int:
    """How many agents are run, and stored, at a time: a power of two, smaller for very wide models."""
    fitting = _VALUES_AT_ONCE // (4 * len(scenario.model.variables))
    return min(max(1 << fitting.bit_length() >> 1, 1024), _BLOCK)


class _Pass:
    """One program, and where each measure and column is found in its output."""

    def __init__(
        self, plan: Plan, outcomes: Sequence[Outcome], recording: bool, with_population: bool
    ) -> None:
        scenario, self.outcomes = plan.scenario, outcomes
        self._bind: Rewriter = plan.bind
        self._requests: list[Request] = []
        self._slots: dict[type, dict[tuple[Node, ...], int]] = {Sum: {}, Binned: {}, Column: {}}
        self._fields: dict[str | None, dict[str, tuple[Field, int]]] = {}
        self.names: list[tuple[str, ...]] = []
        terms, batches = [], []
        batch = scenario.model.table.row if scenario.model.table else BIN
        counted = [self._scaled(each) for each in (Sum(ONE), NOTHING, NOTHING)]
        for probe in finite.population_probes(scenario) if with_population else ():
            self._ask(probe)
        if recording and with_population:
            self._store(None, plan.layout.population())
        for outcome in outcomes:
            found = measures(outcome, scenario.target, scenario.payoff)
            self.names.append(("agents", *found))
            for measure in found.values():
                self._scaled(measure.everyone)
            terms += [counted, *([self._scaled(part) for part in measure] for measure in found.values())]
            improvement = Binned(outcome.improvement, batch, outcome.response.candidates)
            batches.append([self._ask(Binned(ONE, batch)), self._ask(improvement)])
            for probe in finite.outcome_probes(scenario, outcome):
                self._ask(probe)
            if recording:
                self._store(outcome.rule.name, plan.layout.outcomes(outcome))
        slots, factors = np.array(terms).T
        self._terms, self._factors = slots.astype(int), np.stack([factors, factors**2], axis=-1)
        self.batches = np.array(batches)
        self.program = Program(self._requests)

    def _ask(self, request: Request) -> int:
        """The request's position among the answers of its kind; equal requests share one."""
        slots = self._slots[type(request)]
        if request not in slots:
            slots[request] = len(slots)
            self._requests.append(type(request)(*map(self._bind, request)))
        return slots[request]

    def _scaled(self, request: Sum) -> tuple[int, float]:
        """The same with a constant factor taken out: amounts along one direction then share one sum."""
        value = request.value
        if value.op == "mul" and value.args[0].is_constant:
            return self._ask(request._replace(value=value.args[1])), value.args[0].value
        return self._ask(request), 1.0

    def _store(self, name: str | None, fields: Mapping[str, Field]) -> None:
        self._fields[name] = {column: (field, self._ask(field.column)) for column, field in fields.items()}

    def measure(self, sums: Floats) -> Floats:
        everyone, gained, lost = (sums[:, self._terms] * self._factors).swapaxes(0, 1)
        return np.asarray(everyone + (gained - lost))

    def tables(self, output: Output, agents: range) -> Iterator[tuple[str | None, pa.Table]]:
        ids = pa.array(np.arange(agents.start, agents.stop, dtype=np.int64))
        for name, fields in self._fields.items():
            arrays = {c: field.array(output.columns[k, : len(agents)]) for c, (field, k) in fields.items()}
            yield name, pa.table({"agent": ids, **arrays})
