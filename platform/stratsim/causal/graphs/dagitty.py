"""dagitty's model code: `dag { a -> b <- {c d}  a <-> c [pos="0,1"] }`."""

import re
from collections import deque
from itertools import product

from stratsim.causal.graphs.graph import Arrow, Graph, Link
from stratsim.errors import InputError

OPENING = re.compile(r'\s*(?:dag|pdag|mag|pag)\s*(?:"[^"]*"|\w+)?\s*(?=\{)', re.IGNORECASE)
QUOTED = r'"(?:[^"\\]|\\.)*"'
NAME = rf"{QUOTED}|[\w.]+(?:-(?![->@])[\w.]+)*"
LAYOUT = rf'[\s;,]+|\[(?:{QUOTED}|[^\]"])*\]|\w+\s*=\s*(?:{NAME})|(?:#|//)[^\n]*'
TOKEN = re.compile(rf"(?:{LAYOUT})|(?P<token><->|<-@|@->|@-@|@--|--@|->|<-|--|[{{}}]|{NAME})|(?P<stray>.)")
# The circle marks of a partial ancestral graph leave an edge's direction open.
ARROWS: dict[str, Arrow] = {"->": "->", "<-": "->", "<->": "<->"}
ARROWS |= dict.fromkeys(("--", "@->", "<-@", "@-@", "@--", "--@"), "--")


def parse_dagitty(text: str) -> Graph:
    """The nodes and edges; positions and roles such as `exposure` are passed over."""
    tokens = _tokens(text)
    links: list[Link] = []
    nodes = _operand(tokens, links)
    if tokens:
        raise InputError(f"{tokens[0]!r} stands after the graph's closing brace")
    return Graph.of(links, nodes)


def _tokens(text: str) -> deque[str]:
    opening = OPENING.match(text)
    if not opening:
        raise InputError("dagitty code starts with `dag {`")
    matches = list(TOKEN.finditer(text, opening.end()))
    for match in matches:
        if match["stray"]:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"line {line}: unexpected {match['stray']!r}; put an odd name in double quotes")
    return deque(match["token"] for match in matches if match["token"])


def _operand(tokens: deque[str], links: list[Link]) -> list[str]:
    """Consume a node or a braced group and return its nodes; edges found inside go to `links`."""
    if not tokens:
        raise InputError("the graph's closing brace is missing")
    token = tokens.popleft()
    if token in ARROWS or token == "}":
        raise InputError(f"expected a node before {token!r}")
    if token != "{":
        return [token[1:-1].replace('\\"', '"') if token.startswith('"') else token]
    nodes = []
    while not tokens or tokens[0] != "}":
        nodes += _chain(tokens, links)
    tokens.popleft()
    return nodes


def _chain(tokens: deque[str], links: list[Link]) -> list[str]:
    left = _operand(tokens, links)
    nodes = list(left)
    while tokens and tokens[0] in ARROWS:
        arrow = tokens.popleft()
        right = _operand(tokens, links)
        pairs = product(right, left) if arrow == "<-" else product(left, right)
        links += [(first, ARROWS[arrow], second) for first, second in pairs]
        nodes += right
        left = right
    return nodes
