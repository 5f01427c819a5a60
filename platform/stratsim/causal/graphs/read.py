"""One reader for every kind of graph."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from stratsim.causal.graphs import dagitty
from stratsim.causal.graphs.dot import parse_dot
from stratsim.causal.graphs.graph import Arrow, Graph, Link, text_of
from stratsim.causal.graphs.networks import NETWORK_SUFFIXES, parse_network
from stratsim.causal.graphs.tabular import parse_csv
from stratsim.errors import InputError, located

DOT_OPENING = re.compile(r"\s*(strict\s+)?(di)?graph\b[^{\n,;]*\s*\{", re.IGNORECASE)


def read_graph(source: Any, known: Collection[str] | None = None) -> Graph:
    """The graph in a file, a networkx graph, a DataFrame or a list of (cause, effect) pairs.

    Files: edge-list or adjacency CSV, DOT, GML, GraphML, dagitty, BIF, pgmpy's linear-Gaussian JSON.
    With `known`, a node that has any other name is refused.
    """
    with located(_place(source)):
        graph = _graph(source, known or ())
        if known is not None:
            graph.require_known(known)
    return graph


def read_parents(source: Any, known: Collection[str] | None = None) -> dict[str, list[str]]:
    """Each node's parents in `source` (see `read_graph`), which must be a DAG."""
    graph = read_graph(source, known)
    with located(_place(source)):
        return graph.parents()


def _place(source: Any) -> object:
    return source if isinstance(source, str | os.PathLike) else "graph"


def _graph(source: Any, known: Collection[str]) -> Graph:
    if isinstance(source, Graph):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), known)
    if hasattr(source, "is_directed"):
        return _from_networkx(source)
    if hasattr(source, "to_csv"):
        named = list(source.columns) != [0, 1]
        square = named and set(source.index) == set(source.columns)
        return parse_csv(source.to_csv(index=square, header=named), known)
    source = source.tolist() if hasattr(source, "tolist") else source
    if not isinstance(source, Iterable):
        raise InputError(f"expected a path, a networkx graph or a list of pairs, not {source!r}")
    return Graph.of(map(_link, source))


def _link(pair: Any) -> Link:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"an edge is a pair of names, not {pair!r}")
    return str(pair[0]), "->", str(pair[1])


def _from_file(path: Path, known: Collection[str]) -> Graph:
    text, suffix = text_of(path), path.suffix.casefold()
    if suffix in NETWORK_SUFFIXES:
        return parse_network(text, suffix).graph
    if suffix in (".gml", ".graphml"):
        return _from_markup(text, suffix)
    if suffix == ".dagitty" or dagitty.OPENING.match(text):
        return dagitty.parse_dagitty(text)
    if suffix in (".dot", ".gv") or DOT_OPENING.match(text):
        return parse_dot(text)
    return parse_csv(text, known)


def _from_markup(text: str, suffix: str) -> Graph:
    import networkx

    try:
        if suffix == ".graphml":
            return _from_networkx(networkx.parse_graphml(text))
        graph = networkx.parse_gml(text, label=None)
    except (networkx.NetworkXError, SyntaxError) as error:
        raise InputError(f"not valid {suffix[1:].upper()}: {error}") from None
    # igraph writes `name` where networkx writes `label`.
    names = {node: data.get("label", data.get("name", node)) for node, data in graph.nodes(data=True)}
    if len(set(names.values())) < len(names):
        raise InputError("two nodes have the same label; give each its own")
    return _from_networkx(networkx.relabel_nodes(graph, names))


def _from_networkx(graph: Any) -> Graph:
    arrow: Arrow = "->" if graph.is_directed() else "--"
    return Graph.of(((str(a), arrow, str(b)) for a, b in graph.edges()), map(str, graph.nodes))
