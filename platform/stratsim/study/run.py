"""The main job: compare the rules of one or more scenarios, over their sweeps, and store the results."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stratsim.cluster.pool import Pool, cluster_address, open_pool
from stratsim.errors import InputError, located, unknown
from stratsim.results.results import Results, read
from stratsim.results.store import Location, RunWriter
from stratsim.scenario.build import build, vary
from stratsim.scenario.load import Source, load
from stratsim.simulation.agent import StrategicAgent
from stratsim.simulation.scenario import Scenario
from stratsim.study.attempt import attempt, earlier_state, stopped_run
from stratsim.study.budget import Budget
from stratsim.study.describe import describe
from stratsim.study.doubt import Doubt, study_doubts
from stratsim.study.fingerprint import fingerprint
from stratsim.study.journal import Journal
from stratsim.study.progress import progress as show_progress
from stratsim.study.schedule import Schedule, is_failed
from stratsim.study.settings import expand, named
from stratsim.study.tidy import Tidy, as_table, tidy

MOST_RULES_IN_MANIFEST = 1000
_log = logging.getLogger(__name__)


def run(
    scenario: Source | Sequence[Source],
    *,
    out: Location | None = None,
    agents: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
    agent_class: type[StrategicAgent] | None = None,
    keep: int | str | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    progress: bool = True,
    command: str | None = None,
) -> Results:
    """Show every rule to the agents of a scenario, or of each in a list, and store what happened in `out`.

    The keywords are the flags of `stratsim run`; `sweep` and `agent_class` replace the scenario's own, and
    `command` is stored as the way to repeat the run. A sweep point that fails gets an `error` in the summary.
    """
    cluster_address(workers, address)
    scenarios = _load(scenario, set or {}, agents, seed, {"sweep": sweep, "agent_class": agent_class})
    pinned = sorted([*(set or {}), *([] if seed is None else ["seed"])])
    settings = expand(scenarios, pinned)
    budget = Budget(settings)
    kept = budget.kept(keep)
    doubts = {name: Doubt(each, pinned) for name, each in scenarios.items()}
    manifest = _manifest(scenarios) | {"kept": kept, "command": command}
    manifest["fingerprint"] = fingerprint(scenarios, settings, kept)
    if resume:
        out = out or stopped_run(manifest)
        state = earlier_state(out, manifest)
        if state == "finished":
            return read(out)
        resume = state is not None
    with attempt(out, manifest, budget, resume) as (writer, journal), open_pool(workers, address) as pool:
        with show_progress(budget.passes, progress) as advance:
            conclusions = Schedule(settings, budget, pool, journal, kept, advance).play()
        rows = tidy(settings, conclusions)
        if keep is None and kept < budget.agents:
            rows.conclusion.notes.append(
                f"Rows are stored for the first {kept:,} of {budget.agents:,} agents, which fill 1 GB; "
                "summaries cover everyone. --keep stores more, or fewer."
            )
        rows.conclusion.notes.extend(_unused_rows(scenarios.values()))
        _store(writer, journal, rows, doubts, pool, failed=sum(map(is_failed, conclusions)))
    results = read(writer.location)
    if failed := results.manifest["failed"]:
        _log.warning("%d of %d settings failed; the summary's error column says why.", failed, len(settings))
    return results


def _load(
    given: Source | Sequence[Source],
    parameters: Mapping[str, Any],
    agents: int | None,
    seed: int | None,
    replaced: Mapping[str, Any],
) -> dict[str, Scenario]:
    """Each parameter is set in those scenarios that have it."""
    sources = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    scenarios = [_with(load(source), replaced) for source in sources]
    if not scenarios:
        raise InputError("give at least one scenario")
    known = [name for scenario in scenarios for name in scenario.parameters]
    with located(", ".join(scenario.source for scenario in scenarios)):
        for name in parameters.keys() - known:
            raise unknown("parameter", name, known)
    own = [
        {name: value for name, value in parameters.items() if name in each.parameters} for each in scenarios
    ]
    return named([vary(each, values, agents, seed) for each, values in zip(scenarios, own, strict=True)])


def _with(scenario: Scenario, replaced: Mapping[str, Any]) -> Scenario:
    spec = {**scenario.spec, **{key: value for key, value in replaced.items() if value is not None}}
    if replaced["agent_class"] is not None:
        return build(spec, scenario.name, scenario.path, scenario.files)
    return scenario if replaced["sweep"] is None else replace(scenario, spec=spec)


def _manifest(scenarios: Mapping[str, Scenario]) -> dict[str, Any]:
    """Of several scenarios, the top level has what they agree on, and `scenarios` has each in full."""
    described = {}
    for name, scenario in scenarios.items():
        with located(scenario.source):
            described[name] = describe(scenario)
    first, *others = described.values()
    shared = {key: value for key, value in first.items() if all(other[key] == value for other in others)}
    return {"kind": "run", **shared} | (
        {"name": "+".join(described), "scenarios": described} if others else {}
    )


def _unused_rows(scenarios: Iterable[Scenario]) -> Iterator[str]:
    for scenario in scenarios:
        if (table := scenario.model.table) and scenario.agents < table.rows:
            yield (
                f"Only the first {scenario.agents:,} of the {table.rows:,} rows of {scenario.name} are used. "
                "If the table is sorted, they are no fair sample, and the intervals do not allow for that."
            )


def _store(
    writer: RunWriter,
    journal: Journal,
    rows: Tidy,
    doubts: Mapping[str, Doubt],
    pool: Pool,
    failed: int,
) -> None:
    conclusion = rows.conclusion + study_doubts(doubts, rows.conclusion, pool)
    for name, table in {"by_group": [], **conclusion.tables, "rules": conclusion.rules}.items():
        writer.write_table(name, as_table(table))
    writer.finish(
        journal.parts,
        keys=rows.keys,
        parameters=rows.parameters,
        rules=conclusion.rules[:MOST_RULES_IN_MANIFEST],
        notes=conclusion.notes,
        findings=conclusion.findings,
        failed=failed,
    )
