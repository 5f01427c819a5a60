"""The main job: compare a scenario's rules and store the results."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from stratsim.cluster.pool import open_pool
from stratsim.errors import InputError, located
from stratsim.results.results import Results, read
from stratsim.results.store import Location, RunWriter
from stratsim.scenario.build import vary
from stratsim.scenario.load import Source, load
from stratsim.simulation.summary import summarise
from stratsim.study.describe import describe, describe_rule
from stratsim.study.evaluate import Case, evaluate
from stratsim.study.notes import explain


def run(
    scenario: Source,
    *,
    out: Location | None = None,
    agents: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    keep: int | str | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> Results:
    """Show every rule to the scenario's agents, and store what happened in `out`."""
    scenario = vary(load(scenario), set, agents, seed)
    with located(scenario.source):
        if not scenario.rules:
            raise InputError('[rules] is missing or empty; add one such as [rules.mine] score = "X"')
        rules = tuple(map(scenario.prepared, scenario.rules))
        outcomes = scenario.plan(rules).outcomes
    kept = scenario.agents if keep in (None, "all") else min(int(keep), scenario.agents)
    manifest = {"kind": "run", **describe(scenario), "kept": kept, "keys": ["rule"], "parameters": []}
    with RunWriter.create(out, manifest) as writer, open_pool(workers or 0, address) as pool:
        cases = [Case({"rule": rule.name}, scenario, rule) for rule in rules]
        statistics, parts = evaluate(cases, pool, writer.parts, kept)
        rows = [summarise(scenario, *each) for each in zip(outcomes, statistics, strict=True)]
        writer.write_table("summary", pa.Table.from_pylist([each[0] for each in rows]))
        writer.write_table("by_group", pa.Table.from_pylist([row for each in rows for row in each[1:]]))
        batches = [
            {"rule": rule.name, "batch_counts": each.batches[0], "batch_sums": each.batches[1]}
            for rule, each in zip(rules, statistics, strict=True)
        ]
        writer.write_table("statistics", pa.Table.from_pylist(batches))
        notes = [*scenario.notes, *scenario.preparer.notes]
        notes += [
            note for o, each in zip(outcomes, rows, strict=True) for note in explain(scenario, o, each[0])
        ]
        writer.finish(parts, rules=[describe_rule(outcome) for outcome in outcomes], notes=notes)
    return read(writer.location)
