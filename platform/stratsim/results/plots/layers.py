"""Where the nodes of a graph go: causes above their effects, in rows no wider than the page.

An edge that skips rows gets a narrow slot of its own in each, so that it passes between the boxes. Edges of
one style into one node share those slots, which keeps a dense graph readable.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

SLOT = 0.16
SWEEPS = 8


@dataclass(frozen=True)
class Edge:
    cause: str
    effect: str
    style: str = "plain"


@dataclass(frozen=True)
class Layout:
    """`routes` lists each edge's nodes and slots from top to bottom; `x` and `row` place them all."""

    x: dict[Hashable, float]
    row: dict[Hashable, int]
    routes: dict[Edge, list[Hashable]]


def lay_out(nodes: Sequence[str], edges: Sequence[Edge], width: float, box: float) -> Layout:
    """`box` is the width that a node takes, with its gap."""
    row: dict[Hashable, int] = dict(_rows(nodes, edges, max(1, int(0.92 * width / box))).items())
    routes = {edge: _route(edge, row) for edge in edges}
    links = nx.Graph(pair for route in routes.values() for pair in pairwise(route))
    links.add_nodes_from(nodes)
    members = [[item for item in row if row[item] == level] for level in range(max(row.values()) + 1)]
    x = dict.fromkeys(row, width / 2)
    for sweep in range(SWEEPS):
        for items in members[:: -1 if sweep % 2 else 1]:
            wishes = {item: _centre([x[other] for other in links[item]], x[item]) for item in items}
            x.update(_pack(wishes, width, box))
    return Layout(x, row, routes)


def _centre(neighbours: list[float], own: float) -> float:
    return sum(neighbours) / len(neighbours) if neighbours else own


def _order(nodes: Sequence[str], edges: Iterable[Edge]) -> list[str]:
    """Causes first. An oracle's findings may hold a cycle, whose nodes then stand together."""
    graph = nx.DiGraph((edge.cause, edge.effect) for edge in edges if edge.style != "undetermined")
    graph.add_nodes_from(nodes)
    knots = nx.condensation(graph)
    rank = {knot: index for index, knot in enumerate(nx.topological_sort(knots))}
    return sorted(nodes, key=lambda node: rank[knots.graph["mapping"][node]])


def _rows(nodes: Sequence[str], edges: Sequence[Edge], room: int) -> dict[str, int]:
    order = _order(nodes, edges)
    place = {node: index for index, node in enumerate(order)}
    graph = nx.DiGraph(tuple(sorted((edge.cause, edge.effect), key=place.__getitem__)) for edge in edges)
    graph.add_nodes_from(nodes)
    row: dict[str, int] = {}
    filled: Counter[int] = Counter()
    for node in order:
        first = max((row[parent] + 1 for parent in graph.predecessors(node)), default=0)
        row[node] = next(level for level in range(first, first + len(nodes)) if filled[level] < room)
        filled[row[node]] += 1
    for node in reversed(order):  # sinking a node towards its children shortens more edges than it lengthens
        if graph.out_degree(node) > graph.in_degree(node):
            filled[row[node]] -= 1
            last = min(row[child] for child in graph.successors(node)) - 1
            row[node] = next(level for level in range(last, -1, -1) if filled[level] < room)
            filled[row[node]] += 1
    used = sorted(set(row.values()))
    return {node: used.index(level) for node, level in row.items()}


def _route(edge: Edge, row: dict[Hashable, int]) -> list[Hashable]:
    top, bottom = sorted((edge.cause, edge.effect), key=row.__getitem__)
    slots = {(edge.effect, edge.style, level): level for level in range(row[top] + 1, row[bottom])}
    row.update(slots.items())
    return [top, *slots, bottom]


def _pack(wishes: dict[Hashable, float], width: float, box: float) -> dict[Hashable, float]:
    """The places nearest to the wishes, by least squares, at which nothing overlaps."""
    items = sorted(wishes, key=wishes.__getitem__)
    is_node = np.array([isinstance(item, str) for item in items])
    slot = min(SLOT, (width - box * is_node.sum()) / max(1, (~is_node).sum()))
    sizes = np.where(is_node, box, slot)
    tight = np.cumsum(sizes) - sizes / 2
    shifts = isotonic_regression([wishes[item] for item in items] - tight).x
    return dict(zip(items, (tight + np.clip(shifts, 0, width - sizes.sum())).tolist(), strict=True))
