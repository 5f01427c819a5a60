"""Expressions that a solver evaluates by itself, many times, inside one call."""

from collections.abc import Sequence

from stratsim.engine.algebra import Rewriter
from stratsim.engine.nodes import Node, symbol, walk


def varying(roots: Sequence[Node]) -> dict[Node, None]:
    """The nodes that depend on the amounts, in order."""
    found: dict[Node, None] = {}
    for node in walk(roots):
        if node.op == "amount" or any(arg in found for arg in node.args):
            found[node] = None
    return found


def localise(roots: Sequence[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """Replace the largest parts that do not depend on the amounts by placeholders, so that they are computed
    once for each agent. Returns the new roots, and what each placeholder stands for."""
    changing = varying(roots)
    parts = [*roots, *(arg for node in changing for arg in node.args)]
    fixed = dict.fromkeys(node for node in parts if node not in changing and not node.is_constant)
    placeholders = {node: symbol(f"#{k}") for k, node in enumerate(fixed)}
    rewrite = Rewriter(placeholders)
    return [rewrite(root) for root in roots], {new: old for old, new in placeholders.items()}


def parts_of(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + max(size, 1), count)) for start in range(0, count, max(size, 1))]
