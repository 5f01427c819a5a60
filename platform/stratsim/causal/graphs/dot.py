"""Graphviz DOT, parsed by pydot and walked here, because networkx drops the edges of subgraphs."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from stratsim.causal.graphs.graph import Arrow, Graph, Link
from stratsim.errors import InputError

DEFAULTS = ("node", "edge", "graph")
ARROWS: dict[str, Arrow] = {"forward": "->", "back": "->", "both": "<->", "none": "--"}
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
Block = Mapping[str, Any]


def parse_dot(text: str) -> Graph:
    """Every edge of the file's graph, in subgraphs and `a -> {b c}` too, turned as its `dir` says."""
    from pydot.dot_parser import GraphParser
    from pyparsing import ParseBaseException

    try:
        graphs = GraphParser.parser.parse_string(text, parse_all=True)
    except ParseBaseException as error:
        raise InputError(f"not valid DOT: check the statements from line {error.lineno} on") from None
    if len(graphs) != 1:
        raise InputError(f"the file holds {len(graphs)} graphs; keep one")
    block = graphs[0].obj_dict
    direction = "forward" if block["type"] == "digraph" else "none"
    return Graph.of(_links(block, direction), _members(block))


def _name(identifier: str) -> str:
    """The node that an identifier names: no quotes and no port."""
    if inside := QUOTED.match(identifier):
        return re.sub(r'\\(["\\])', r"\1", inside[1])
    return identifier.partition(":")[0]


def _statements(block: Block) -> list[Block]:
    found = [
        item for kind in ("nodes", "edges", "subgraphs") for items in block[kind].values() for item in items
    ]
    return sorted(found, key=lambda statement: statement["sequence"])


def _members(part: str | Block) -> Iterator[str]:
    """The nodes in an edge's end, a statement or a whole block."""
    if isinstance(part, str):
        yield _name(part)
    elif part["type"] == "node":
        if part["name"].casefold() not in DEFAULTS:
            yield _name(part["name"])
    else:
        for inner in part["points"] if part["type"] == "edge" else _statements(part):
            yield from _members(inner)


def _links(block: Block, direction: str) -> Iterator[Link]:
    for statement in _statements(block):
        stated = _name(statement["attributes"].get("dir") or direction)
        if statement["type"] == "edge":
            yield from _edge(statement["points"], stated)
        elif statement["type"] != "node":
            yield from _links(statement, direction)
        elif statement["name"].casefold() == "edge":
            direction = stated


def _edge(ends: tuple[str | Block, str | Block], direction: str) -> Iterator[Link]:
    if direction not in ARROWS:
        raise InputError(f"an edge has dir={direction}; choose from {', '.join(ARROWS)}")
    for end in ends:
        if not isinstance(end, str):
            yield from _links(end, direction)
    tails, heads = reversed(ends) if direction == "back" else ends
    for tail, head in product(_members(tails), _members(heads)):
        yield tail, ARROWS[direction], head
