"""The causal graph: the label, what the rules read and what people moved; or the edges an oracle oriented."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import networkx as nx
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from stratsim.results.cases import distinct
from stratsim.results.plots.layers import Edge, Layout, lay_out
from stratsim.results.plots.sheet import MARGIN, Sheet
from stratsim.results.plots.style import AMBER, BLUE, GREY, INK, MUTED, height, inches, wrap
from stratsim.results.wording import Row, counted

MOST_NODES = 80
NAME_SIZE, TAG_SIZE = 8.5, 7.5
BETWEEN_ROWS, BETWEEN_BOXES = 0.42, 0.14

BOXES: dict[str, dict[str, Any]] = {
    "plain": {"facecolor": "white", "edgecolor": GREY},
    "hidden": {"facecolor": "white", "edgecolor": GREY, "linestyle": (0, (3, 2))},
    "read": {"facecolor": "#e9edf2", "edgecolor": MUTED},
    "moved": {"facecolor": "#dcebf9", "edgecolor": BLUE, "linewidth": 2},
    "reported": {"facecolor": "#fdf0d5", "edgecolor": AMBER, "linewidth": 2},
    "label": {"facecolor": INK, "edgecolor": INK},
}
LINES: dict[str, dict[str, Any]] = {
    "plain": {"color": GREY, "linewidth": 0.9},
    "oriented": {"color": BLUE, "linewidth": 1.1},
    "undetermined": {"color": INK, "linewidth": 1.1, "linestyle": (0, (3, 2))},
    "carries": {"color": BLUE, "linewidth": 2},
}


@dataclass(frozen=True)
class Node:
    kind: str = "plain"
    tags: tuple[str, ...] = ()


def scenario_graph(sheet: Sheet, manifest: Row, cases: Sequence[Row]) -> None:
    """Heavy edges lie on a path from something that people moved to the label."""
    label, stored = manifest["label"], manifest["graph"]
    graph = nx.DiGraph(map(tuple, stored["edges"]))
    graph.add_nodes_from(stored["nodes"])
    used = [action for name, action in manifest["actions"].items() if _was_used(name, manifest, cases)]
    moved, reported = ({name for action in used for name in action[way]} for way in ("moves", "reports"))
    reached = moved.union(*(nx.descendants(graph, name) for name in moved))
    leading = nx.ancestors(graph, label) | {label}
    edges = [Edge(a, b, "carries" if a in reached and b in leading else "plain") for a, b in graph.edges]
    roles = {"label": {label}, "moved": moved, "reported": reported, "hidden": set(stored["hidden"])}
    nodes = {name: _node(name, roles, cases) for name in stored["nodes"]}
    key = {"causes": "plain", "carries a move to the label": "carries"}
    _draw(sheet, nodes, edges, label, key)


def _was_used(action: str, manifest: Row, cases: Sequence[Row]) -> bool:
    amount = manifest.get("columns", {}).get("amount", {}).get(action, f"{action}_amount")
    return any(case.get(amount, case["moved"]) for case in cases)


def _node(name: str, roles: Mapping[str, set[str]], rules: Sequence[Row]) -> Node:
    words = {
        "label": "the label",
        "moved": "really changed",
        "reported": "changed on paper",
        "hidden": "hidden",
    }
    kinds = [role for role, names in roles.items() if name in names]
    readers = distinct((rule for rule in rules if name in (rule.get("features") or ())), "rule")
    read = (
        [f"read by {readers[0] if len(readers) == 1 else counted(len(readers), 'rule')}"] if readers else []
    )
    return Node(
        kinds[0] if kinds else "read" if readers else "plain", (*map(words.__getitem__, kinds), *read)
    )


def oriented_graph(sheet: Sheet, rows: Sequence[Row]) -> None:
    edges = [Edge(row["cause"], row["effect"], row["status"]) for row in rows]
    nodes = {name: Node() for edge in edges for name in (edge.cause, edge.effect)}
    degrees = nx.Graph((edge.cause, edge.effect) for edge in edges).degree
    key = {"cause to effect": "oriented", "undetermined": "undetermined"}
    if nodes:
        _draw(sheet, nodes, edges, max(nodes, key=degrees), key)


def _draw(sheet: Sheet, nodes: dict[str, Node], edges: list[Edge], centre: str, key: dict[str, str]) -> None:
    if len(nodes) > MOST_NODES:
        sheet.remark(f"Only {MOST_NODES} of the {len(nodes):,} variables are drawn, around {centre}.")
        nodes = _nearest(nodes, edges, centre)
        edges = [edge for edge in edges if edge.cause in nodes and edge.effect in nodes]
    styles = {edge.style for edge in edges}
    entries: dict[str, Artist] = {word: Line2D([], [], **LINES[s]) for word, s in key.items() if s in styles}
    sheet.key(entries)
    longest = max(
        inches(text, NAME_SIZE, bold=True) for name, node in nodes.items() for text in (name, *node.tags)
    )
    box = min(longest + 0.16, 0.95 if sheet.is_narrow else 1.25 if len(nodes) > 15 else 1.62)
    texts = {name: _texts(name, node, box - 0.08) for name, node in nodes.items()}
    needs = {
        node: height(name) + 0.85 * height(tags) * bool(tags) + 0.14 for node, (name, tags) in texts.items()
    }
    canvas = _Canvas(sheet, lay_out(list(nodes), edges, sheet.room, box + BETWEEN_BOXES), box, needs)
    canvas.edges()
    for name, node in nodes.items():
        canvas.node(name, node, *texts[name])


def _nearest(nodes: dict[str, Node], edges: list[Edge], centre: str) -> dict[str, Node]:
    """Those with a part to play first, then by distance from the centre."""
    graph = nx.Graph((edge.cause, edge.effect) for edge in edges)
    graph.add_node(centre)
    distance = nx.single_source_shortest_path_length(graph, centre)
    carriers = {edge.cause for edge in edges if edge.style == "carries"}
    ranked = sorted(nodes, key=lambda n: (not nodes[n].tags, n not in carriers, distance.get(n, len(nodes))))
    return {name: nodes[name] for name in ranked[:MOST_NODES]}


def _texts(name: str, node: Node, width: float) -> tuple[str, str]:
    tags = "\n".join(wrap(tag, width, 2, TAG_SIZE) for tag in node.tags)
    return wrap(name, width, 3, NAME_SIZE, bold=True), tags


class _Canvas:
    """Axes in inches, from the top left."""

    def __init__(self, sheet: Sheet, layout: Layout, box: float, needs: Mapping[str, float]) -> None:
        self.layout, self.box = layout, box
        self._talls = [
            max(need for name, need in needs.items() if layout.row[name] == row)
            for row in range(max(layout.row.values()) + 1)
        ]
        self._tops = list(accumulate((tall + BETWEEN_ROWS for tall in self._talls), initial=0.05))
        total = self._tops[-1] - BETWEEN_ROWS + 0.05
        self.axes: Axes = sheet.axes(MARGIN, sheet.room, total)
        self.axes.set(xlim=(0, sheet.room), ylim=(total, 0))
        self.axes.set_axis_off()
        sheet.y += total

    def _top(self, item: Hashable) -> float:
        return self._tops[self.layout.row[item]]

    def _bottom(self, item: Hashable) -> float:
        return self._top(item) + self._talls[self.layout.row[item]]

    def node(self, item: str, node: Node, name: str, tags: str) -> None:
        x, top, tall = self.layout.x[item], self._top(item), self._talls[self.layout.row[item]]
        corner = (x - self.box / 2, top)
        shape = "round,pad=0,rounding_size=0.06"
        self.axes.add_artist(FancyBboxPatch(corner, self.box, tall, shape, zorder=3, **BOXES[node.kind]))
        colour = "white" if node.kind == "label" else INK
        style: dict[str, Any] = {"ha": "center", "va": "center", "color": colour, "zorder": 4}
        middle = top + tall / 2
        self.axes.text(
            x, middle - (0.43 * height(tags) if tags else 0), name, size=NAME_SIZE, weight="bold", **style
        )
        if tags:
            self.axes.text(x, middle + height(name) / 2, tags, size=TAG_SIZE, **style)

    def edges(self) -> None:
        for style, paint in LINES.items():
            chosen = {edge: route for edge, route in self.layout.routes.items() if edge.style == style}
            links = dict.fromkeys(pair for route in chosen.values() for pair in pairwise(route))
            if links:
                path = Path.make_compound_path(*(self._link(*pair) for pair in links))
                self.axes.add_artist(PathPatch(path, fill=False, **paint))
            if style != "undetermined":
                self._arrowheads(chosen, paint)

    def _port(self, item: Hashable, other: Hashable) -> float:
        """Edges meet a box on the side that they come from, so that their arrowheads stay apart."""
        x = self.layout.x
        pull = x[other] - x[item]
        return x[item] + (
            0.45 * self.box * pull / (abs(pull) + 1.3 * self.box) if isinstance(item, str) else 0
        )

    def _link(self, upper: Hashable, lower: Hashable) -> Path:
        x0, y0 = self._port(upper, lower), self._bottom(upper)
        x1, y1 = self._port(lower, upper), self._top(lower)
        bend = y0 + 0.42 * BETWEEN_ROWS
        end = y1 - 0.04 if isinstance(lower, str) else self._bottom(lower)
        points = [(x0, y0), (x0, bend), (x1, bend - 0.06), (x1, y1 - 0.07), (x1, end)]
        return Path(points, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO])

    def _arrowheads(self, routes: Mapping[Edge, list[Hashable]], paint: Mapping[str, Any]) -> None:
        for edge, route in routes.items():
            down = route[-1] == edge.effect
            x = self._port(edge.effect, route[-2] if down else route[1])
            y = self._top(edge.effect) - 0.05 if down else self._bottom(edge.effect) + 0.05
            size = 4 + 1.3 * paint["linewidth"]
            self.axes.plot(x, y, marker="v" if down else "^", color=paint["color"], markersize=size, mew=0)
