"""Recognises a score that is a sum of trees: a fitted ensemble, a scorecard, or a sum of step functions."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from stratsim.engine.algebra import slopes, substitute
from stratsim.engine.nodes import ONE, TRUTHS, ZERO, Node, total, walk
from stratsim.strategy.trees.ensemble import Ensemble, Link, Tree

_MOST_BRANCHES = 4096


class TreeForm(NamedTuple):
    """score = factor * ensemble(columns, with `offset` added to its base) + shift.

    Only the columns read the amounts. `size` is the scale of the round-off between the two sides.
    """

    ensemble: Ensemble
    columns: tuple[Node, ...]
    offset: Node = ZERO
    factor: float = 1.0
    shift: Node = ZERO
    size: Node = ZERO


def tree_form(score: Node, unknowns: Collection[Node]) -> TreeForm | None:
    moving = set(unknowns)
    for node in walk([score]):
        if not moving.isdisjoint(node.args):
            moving.add(node)
    calls = [node for node in moving if node.op == "call" and isinstance(node.value, Ensemble)]
    if score not in moving or len(calls) > 1:
        return None
    return _scaled(score, calls[0], unknowns) if calls else _stepped(score, moving)


def _scaled(score: Node, called: Node, unknowns: Collection[Node]) -> TreeForm | None:
    found = slopes(score, {called, *unknowns}) or {}
    factor = found.get(called, ZERO)
    if len(found) != 1 or not factor.is_constant or not factor.value > 0:
        return None
    shift = substitute(score, {called: ZERO})
    size = ZERO if score is called else abs(shift) / factor.value + 1
    return TreeForm(called.value, called.args[1:], factor=factor.value, shift=shift, size=size)


def _stepped(score: Node, moving: set[Node]) -> TreeForm | None:
    """A sum whose moving terms read the amounts only through comparisons with constants."""
    sigmoid = score.op == "sigmoid"
    terms = list(_terms(score.args[0] if sigmoid else score, moving))
    columns: dict[Node, int] = {}
    trees = [_tree(factor * term, columns) for factor, term in terms if term in moving]
    found = [tree for tree in trees if tree is not None]
    if len(found) < len(trees):
        return None
    offset = total(factor * term for factor, term in terms if term not in moving)
    size = abs(offset) + sum(float(abs(tree.value).max()) for tree in found)
    return TreeForm(Ensemble(found, Link(sigmoid=sigmoid)), tuple(columns), offset, size=size)


def _terms(root: Node, moving: set[Node]) -> Iterator[tuple[Node, Node]]:
    """A sum as (constant factor, term) pairs."""
    pending = [(ONE, root)]
    while pending:
        factor, node = pending.pop()
        if node in moving and node.op == "add":
            pending += [(factor, arg) for arg in node.args]
        elif node in moving and node.op == "mul" and node.args[0].is_constant:
            pending.append((factor * node.args[0], node.args[1]))
        elif node in moving and node.op == "div" and node.args[1].is_constant:
            pending.append((factor / node.args[1], node.args[0]))
        else:
            yield factor, node


def _tree(term: Node, columns: dict[Node, int]) -> Tree | None:
    """The term as a tree, found by settling one comparison at a time until what is left is a number."""
    rows, pending = [], [(term, dict[Node, tuple[float, float]]())]
    for node, known in pending:
        node, test = _simplified(node, known)
        if node.is_constant and math.isfinite(node.value):
            rows.append((-1, -1, 0, 0.0, node.value))
            continue
        if test is None or len(pending) > _MOST_BRANCHES:
            return None
        quantity, cut = test
        low, high = known.get(quantity, (-math.inf, math.inf))
        rows.append((len(pending), len(pending) + 1, columns.setdefault(quantity, len(columns)), cut, 0.0))
        pending += [(node, known | {quantity: (low, cut)}), (node, known | {quantity: (cut, high)})]
    return Tree.of(rows)


def _simplified(node: Node, known: dict[Node, tuple[float, float]]) -> tuple[Node, tuple[Node, float] | None]:
    """The expression given that each quantity lies in its [low, high), and a cut that is still open."""
    while True:
        settled, open_cut = {}, None
        for test in (each for each in walk([node]) if each.op in TRUTHS):
            if (found := _interval(test)) is None:
                continue
            quantity, first, end = found
            low, high = known.get(quantity, (-math.inf, math.inf))
            if cuts := [cut for cut in (first, end) if low < cut < high]:
                open_cut = open_cut or (quantity, cuts[0])
            else:
                settled[test] = float(first <= low < end)
        if not settled:
            return node, open_cut
        node = substitute(node, settled)


def _interval(test: Node) -> tuple[Node, float, float] | None:
    """(quantity, first, end) for a comparison that holds when first <= quantity < end."""
    left, right = test.args
    if left.is_constant == right.is_constant:
        return None
    quantity, edge = (right, left.value) if left.is_constant else (left, right.value)
    beyond = math.nextafter(edge, math.inf)
    if test.op == "eq":
        return quantity, edge, beyond
    if left.is_constant:
        return quantity, beyond if test.op == "lt" else edge, math.inf
    return quantity, -math.inf, edge if test.op == "lt" else beyond
