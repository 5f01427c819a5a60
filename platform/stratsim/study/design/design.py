"""`stratsim design`: search, confirm, compare and store."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from stratsim.cluster.pool import cluster_address, open_pool
from stratsim.errors import InputError, located
from stratsim.results.design import Design
from stratsim.results.store import Location, RunWriter, StoredRun
from stratsim.scenario.build import vary
from stratsim.scenario.load import Source, load
from stratsim.simulation.scenario import Scenario
from stratsim.study.conclude import Conclusion
from stratsim.study.describe import describe, plain
from stratsim.study.design import findings
from stratsim.study.design.brief import Brief, read_brief
from stratsim.study.design.confirm import Entry, confirm, is_found
from stratsim.study.design.family import DESIGNED, Candidate
from stratsim.study.design.frontier import frontier
from stratsim.study.design.linear import Thresholds
from stratsim.study.design.search import Searcher
from stratsim.study.evaluate import Evaluator
from stratsim.study.progress import progress as show_progress
from stratsim.study.tidy import as_table

Tables = dict[str, list[dict[str, Any]]]


def design(
    scenario: Source,
    *,
    out: Location | None = None,
    agents: int | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = True,
    command: str | None = None,
    **settings: Any,
) -> Design:
    """The best rule of the family in [design], or Fail. Further keywords replace keys of [design].

    `agents` is the number on whom the result is confirmed.
    """
    cluster_address(workers, address)
    scenario = vary(load(scenario), set, agents, seed)
    with located(scenario.source):
        brief = read_brief(scenario, settings | ({} if agents is None else {"agents": agents}))
        manifest = {"kind": "design", **describe(scenario), "kept": 0, "parameters": [], "command": command}
    with RunWriter.create(out, manifest) as writer:
        try:
            with open_pool(workers, address) as pool, show_progress(None, progress, "rules tried") as advance:
                searcher = Searcher(brief.family, brief.goal, pool, brief.effort, scenario.seed, advance)
                tables, outcome = _design(scenario, brief, searcher)
        except BaseException:
            writer.discard()
            raise
        for name, rows in tables.items():
            writer.write_table(name, as_table(rows))
        writer.finish(**outcome)
    return Design(StoredRun.open(writer.location))


def _design(scenario: Scenario, brief: Brief, searcher: Searcher) -> tuple[Tables, dict[str, Any]]:
    with located(scenario.source):
        entries, correlate = _entries(scenario, brief, searcher)
    confirm(entries, brief, correlate, Evaluator(searcher.pool))
    return _report(scenario, brief, searcher, entries, correlate)


def _entries(scenario: Scenario, brief: Brief, searcher: Searcher) -> tuple[list[Entry], bool]:
    """The rules to confirm, and whether a correlation has to stand in for their accuracy."""
    best = searcher.best()
    winner = brief.family.candidate(best.point)
    correlate = winner.rule.threshold is None or not scenario.target.is_binary
    entries = [Entry("designed", _named(winner, _free(DESIGNED, scenario.rules)))]
    entries += _baselines(scenario, brief, searcher)
    for number, point in enumerate(frontier(searcher, best, correlate) if brief.frontier else (), 1):
        name = _free(f"frontier {number}", scenario.rules)
        entries.append(Entry("frontier", _named(brief.family.candidate(point), name)))
    return entries, correlate


def _baselines(scenario: Scenario, brief: Brief, searcher: Searcher) -> Iterator[Entry]:
    if (current := brief.current) is None:
        return
    yield Entry("current", Candidate(scenario, current, scenario.spec["rules"][current.name]))
    if current.threshold is not None and current.threshold.is_constant:
        family = Thresholds(scenario, current)
        moved = family.candidate(
            replace(searcher, family=family, effort=brief.effort / 2, trials=[]).best(starts=1).point
        )
        yield Entry("threshold moved", _named(moved, f"{current.name}, threshold moved"))


def _named(candidate: Candidate, name: str) -> Candidate:
    return replace(candidate, rule=replace(candidate.rule, name=name))


def _free(name: str, taken: Collection[str]) -> str:
    return next(each for k in count(1) if (each := name if k == 1 else f"{name}_{k}") not in taken)


def _report(
    scenario: Scenario, brief: Brief, searcher: Searcher, entries: list[Entry], correlate: bool
) -> tuple[Tables, dict[str, Any]]:
    """The tables to store, and the rest of the manifest."""
    roles, goal = {entry.role: entry for entry in entries if entry.role != "frontier"}, brief.goal
    designed = roles["designed"]
    found = is_found(designed, roles.get("current"), brief, scenario.material)
    refused = [trial.error for trial in searcher.trials if trial.error]
    if refused and not found and not any(trial.moved for trial in searcher.trials):
        raise InputError(f"{scenario.source}: {refused[0]}")
    stored = Conclusion.joined(entry.stored for entry in roles.values())
    notes = [*scenario.notes, *scenario.preparer.notes, *(stored.notes if found else ())]
    if refused:
        notes.append(f"{len(refused):,} of the rules tried were left out. The first: {refused[0]}.")
    accuracy = "correlation" if correlate else "accuracy_after"
    name = brief.settings["rule"] if designed.candidate.parameters else designed.name
    tables = {**stored.tables, "rules": stored.rules}
    tables["frontier"] = findings.frontier_rows(entries, goal, accuracy, name)
    if goal.limits:
        tables["constraints"] = findings.constraint_rows(list(roles.values()), goal)
    said = [findings.failure(scenario, roles, goal, searcher.trials), *findings.comparison(roles, goal)]
    return tables, {
        "keys": ["variant", "rule"] if goal.variants else ["rule"],
        "rules": stored.rules,
        "settings": plain({**brief.settings, "rules tried": len(searcher.trials)}),
        "accuracy": accuracy,
        "agents": designed.worst("improvement")["agents"],
        "found": found,
        "improvement": designed.figure("improvement").value,
        "designed": plain(designed.candidate.table) if found else None,
        "values": {**designed.candidate.weights, **designed.candidate.parameters} if found else {},
        "toml": findings.toml(designed, name) if found else "",
        "findings": list(findings.success(roles, goal)) if found else said,
        "notes": list(dict.fromkeys(notes)),
    }
