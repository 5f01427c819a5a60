"""A finished `orient` run: the edges as a table, a networkx graph, DOT and text."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from stratsim.results.results import Results
from stratsim.results.text import summary_text, text_table
from stratsim.results.wording import Row, interval, number

if TYPE_CHECKING:
    from networkx import DiGraph
    from pandas import DataFrame

MOST_EDGES = 100
RULE_WIDTH = 48


class Orientation(Results):
    """Which way each edge of a skeleton points, and the evidence for it."""

    def __repr__(self) -> str:
        title, _, rest = summary_text(self).partition("\n\n")
        return "\n\n".join([title, _edges_text(self.records("edges")), rest])

    @cached_property
    def edges(self) -> "DataFrame":
        """One row per pair: cause, effect, status, I(f) and its interval, witness rule, agents and calls."""
        return self.table("edges")

    @property
    def calls(self) -> int:
        """How often the oracle was called."""
        return int(self.manifest["calls"])

    def graph(self) -> "DiGraph":
        """The oriented edges, with their rows as attributes. The rest are in .graph["undetermined"]."""
        import networkx

        rows = self.records("edges")
        graph = networkx.DiGraph(
            undetermined=[(row["cause"], row["effect"]) for row in rows if not _oriented(row)]
        )
        graph.add_nodes_from(self.manifest["nodes"])
        graph.add_edges_from((row["cause"], row["effect"], row) for row in rows if _oriented(row))
        return graph

    def dot(self) -> str:
        """The graph for Graphviz; an undetermined edge is dashed and has no arrowhead."""
        return dot_text(self.manifest["nodes"], self.records("edges"))


def dot_text(nodes: Iterable[str], rows: Iterable[Row]) -> str:
    lines = [f"  {_quoted(node)};" for node in nodes]
    for row in rows:
        style = "" if _oriented(row) else " [dir=none, style=dashed]"
        lines.append(f"  {_quoted(row['cause'])} -> {_quoted(row['effect'])}{style};")
    return "\n".join(["digraph {", *lines, "}\n"])


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _oriented(row: Row) -> bool:
    return bool(row["status"] == "oriented")


def _edges_text(rows: Sequence[Row]) -> str:
    """Undetermined edges come first, so that a long list never hides them."""
    shown = sorted(rows, key=_oriented)[:MOST_EDGES]
    header = ("edge", "status", "I(f)", "95% interval", "agents", "witness rule, or why none")
    rest = f"\n... and {len(rows) - len(shown):,} more in edges.arrow" if len(rows) > len(shown) else ""
    return text_table(header, [_cells(row) for row in shown], left={0, 1, 5}) + rest


def _cells(row: Row) -> list[str]:
    edge = f"{row['cause']} {'->' if _oriented(row) else '--'} {row['effect']}"
    figures = ["", ""] if row["improvement"] is None else [number(row["improvement"]), interval(row)]
    rule = row["rule"] or ""
    witness = rule[: RULE_WIDTH - 3] + "..." if len(rule) > RULE_WIDTH else rule
    return [edge, row["status"], *figures, f"{row['agents']:,}", witness or row["reason"]]
