"""Orient a causal graph by asking an incentive oracle about each edge (Theorem 4.1, Proposition 5.1)."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow as pa

from stratsim.causal.graphs.graph import Graph
from stratsim.causal.graphs.read import read_graph
from stratsim.cluster.pool import open_pool
from stratsim.errors import InputError, located, unknown
from stratsim.incentives.confirm import ALPHA
from stratsim.incentives.curve_cost import solve_by_cost
from stratsim.incentives.good_incentives import Oracle, solve
from stratsim.incentives.lab import Evidence
from stratsim.incentives.reduction import Edge, Reduction
from stratsim.incentives.world import World
from stratsim.results.orientation import Orientation, dot_text
from stratsim.results.store import Location, RunWriter, StoredRun
from stratsim.results.wording import counted
from stratsim.scenario.load import Source
from stratsim.simulation.scenario import Scenario
from stratsim.study.describe import plain, versions
from stratsim.study.progress import progress
from stratsim.study.worlds import open_world, settings_of, written_edges

ORACLES: dict[str, Oracle] = {"incentives": solve, "cost": solve_by_cost}
FIGURES = ("improvement", "improvement_se", "improvement_low", "improvement_high")
TYPES = dict.fromkeys(FIGURES, pa.float64()) | dict.fromkeys(("agents", "calls"), pa.int64())
SCHEMA = pa.schema((name, TYPES.get(name, pa.string())) for name in Edge._fields)


def orient(
    scenario: Source | World,
    skeleton: Any = None,
    *,
    oracle: str | Oracle = "incentives",
    evidence: Evidence = "paired",
    assume: bool = False,
    agents: int | None = None,
    budget: int | None = None,
    alpha: float = ALPHA,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    out: Location | None = None,
    workers: int | None = None,
    address: str | None = None,
    command: str | None = None,
) -> Orientation:
    """Find which way each edge of the skeleton points, by experiment on a scenario or on a world of your own.

    `skeleton` is a graph file, a networkx graph or a list of pairs; by default the scenario's own. A call
    starts with `agents` agents and adds more, up to `budget`, where an effect is weak. The chance of any
    false finding in the run is at most `alpha`. `command` is stored as the way to repeat it.
    """
    world, loaded = open_world(scenario, seed, set)
    settings = settings_of(evidence, agents, budget, alpha)
    graph = _skeleton(skeleton, world, loaded)
    if not callable(oracle) and oracle not in ORACLES:
        raise unknown("oracle", oracle, ORACLES)
    reduction = Reduction.of(
        world, graph.skeleton(), oracle if callable(oracle) else ORACLES[oracle], settings, assume
    )
    stated = {name: getattr(settings, name) for name in ("evidence", "agents", "budget", "alpha")}
    manifest = {
        "kind": "orient",
        "command": command,
        "versions": versions(),
        "nodes": sorted(world.variables),
        "settings": {"oracle": plain(oracle), "assume": assume, **stated},
        **_origin(world, loaded, skeleton),
    }
    with RunWriter.create(out, manifest) as writer:
        try:
            with located(loaded.source if loaded else "world"):
                edges = ask_all(reduction, workers, address)
        except BaseException:
            writer.discard()
            raise
        _store(writer, edges, _finding(edges, reduction), list(_notes(edges, graph, loaded)))
    return Orientation(StoredRun.open(writer.location))


def ask_all(reduction: Reduction, workers: int | None, address: str | None) -> list[Edge]:
    """One unit of work for each edge."""
    count, answers = len(reduction.pairs), {}
    with open_pool(workers, address) as pool, progress(count, what="edges") as advance:
        for index, edge in pool.map(reduction, range(count)):
            answers[index] = edge
            advance(1)
    return [answers[index] for index in range(count)]


def _store(writer: RunWriter, edges: Sequence[Edge], finding: str, notes: list[str]) -> None:
    rows = [edge._asdict() for edge in edges]
    writer.write_table("edges", pa.Table.from_pylist(rows, SCHEMA))
    writer.folder.write_bytes("graph.dot", dot_text(writer.manifest["nodes"], rows).encode())
    writer.finish(calls=sum(edge.calls for edge in edges), findings=[finding], notes=notes)


def _skeleton(source: Any, world: World, loaded: Scenario | None) -> Graph:
    if source is None and loaded is None:
        raise InputError(
            "a sealed world shows no graph, so pass skeleton=: a file, a networkx graph or pairs"
        )
    graph = read_graph(
        written_edges(loaded) if loaded and source is None else source, frozenset(world.variables)
    )
    if not graph.links:
        place = loaded.source if loaded and source is None else "the skeleton"
        raise InputError(f"{place} has no edges, so there is nothing to orient")
    return graph


def _origin(world: World, loaded: Scenario | None, skeleton: Any) -> dict[str, Any]:
    sources = dict(loaded.files.digests) if loaded else {}
    if isinstance(skeleton, str | Path):
        sources[str(skeleton)] = sha256(Path(skeleton).read_bytes()).hexdigest()
    if loaded is None:
        return {"name": type(world).__name__, "sources": sources}
    return {"name": loaded.name, "seed": loaded.seed, "scenario": plain(loaded.spec), "sources": sources}


def _finding(edges: Sequence[Edge], reduction: Reduction) -> str:
    settings, oriented = reduction.settings, sum(edge.status == "oriented" for edge in edges)
    calls, agents = sum(edge.calls for edge in edges), sum(edge.agents for edge in edges)
    return (
        f"Oriented {oriented:,} of {counted(len(edges), 'edge')} with {counted(calls, 'oracle call')} and "
        f"{settings.evidence} evidence on {agents:,} agents (at most {settings.budget:,} a call). "
        f"The chance that any witness rule is false is at most {settings.alpha:g}."
    )


def _notes(edges: Sequence[Edge], skeleton: Graph, loaded: Scenario | None) -> Iterator[str]:
    oriented = [edge for edge in edges if edge.status == "oriented"]
    if len(oriented) < len(edges):
        yield (
            "An edge is undetermined when neither end could be used to improve the other: Assumption 4.1 "
            "fails, the pair only shares a cause, or the effect is too weak or rare for this --agents and "
            "--budget."
        )
    if assumed := sum(edge.rule is None for edge in oriented):
        yield f"For {counted(assumed, 'edge')} the direction rests on Assumption 4.1, with no witness rule."
    if cycle := Graph.of((edge.cause, "->", edge.effect) for edge in oriented).cycle():
        yield f"The result has a cycle, {' -> '.join(cycle)}: one of these is wrong, or there is feedback."
    if cycle := skeleton.cycle():
        yield f"The skeleton's arrows form a cycle, {' -> '.join(cycle)}; like all arrows they were ignored."
    if bidirected := skeleton.spelt("<->"):
        yield f"The skeleton has the bidirected edge {bidirected}, which was tested like any other pair."
    if loaded and loaded.model.table:
        yield from loaded.notes
        yield "The experiments ran on the fitted model, so they find its assumed graph and cannot test it."
