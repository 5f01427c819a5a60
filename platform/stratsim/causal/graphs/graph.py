"""A graph as its file drew it, and the two readings of it: a DAG or a skeleton."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal

from stratsim.errors import InputError, unknown

Arrow = Literal["->", "--", "<->"]
Link = tuple[str, Arrow, str]
Pair = tuple[str, str]


@dataclass(frozen=True)
class Graph:
    """Nodes and links in the order of their first mention."""

    nodes: tuple[str, ...]
    links: tuple[Link, ...]

    @classmethod
    def of(cls, links: Iterable[Link], nodes: Iterable[str] = ()) -> "Graph":
        """The graph of these links and any further nodes; repeats count once."""
        distinct = tuple(dict.fromkeys(links))
        ends = (end for first, _, second in distinct for end in (first, second))
        return cls(tuple(dict.fromkeys([*nodes, *ends])), distinct)

    def require_known(self, known: Collection[str]) -> None:
        """Refuse a node that is not among the names `known`."""
        strangers = [node for node in self.nodes if node not in known]
        if strangers:
            others = f" (also unknown: {', '.join(strangers[1:11])})" if strangers[1:] else ""
            raise InputError(f"{unknown('node', strangers[0], known)}{others}")

    def parents(self) -> dict[str, list[str]]:
        """Each node's parents. The graph must be a DAG; whatever keeps it from being one is named."""
        if bidirected := self.spelt("<->"):
            raise InputError(
                f"bidirected edge {bidirected}: it stands for a hidden common cause, which cannot be "
                "fitted; add that cause as a node, or give the edge one direction"
            )
        if undirected := self.spelt("--"):
            raise InputError(f"undirected edge {undirected}: say which end is the cause")
        if cycle := self.cycle():
            raise InputError(
                f"the graph has a cycle, {' -> '.join(cycle)}; remove or reverse one of its edges"
            )
        return self._causes()

    def skeleton(self) -> list[Pair]:
        """The adjacent pairs, each sorted by name and then all sorted, so that no direction shows."""
        for first, arrow, second in self.links:
            if first == second:
                raise InputError(f"the edge {first} {arrow} {second} joins a node to itself; remove it")
        return sorted({(min(first, second), max(first, second)) for first, _, second in self.links})

    def cycle(self) -> list[str]:
        """One directed cycle, ending where it starts; empty if there is none."""
        try:
            TopologicalSorter(self._causes()).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def spelt(self, kind: Arrow) -> str:
        """The links of one kind, for a message."""
        return ", ".join(" ".join(link) for link in self.links if link[1] == kind)

    def _causes(self) -> dict[str, list[str]]:
        causes: dict[str, list[str]] = {node: [] for node in self.nodes}
        for first, arrow, second in self.links:
            if arrow == "->":
                causes[second].append(first)
        return causes


def text_of(path: Path) -> str:
    """The contents of a UTF-8 file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
