"""One form for every sum of trees: boosted models, forests and scorecards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stratsim.engine.kernels import kernel
from stratsim.engine.program import Floats, Integers

_TILE = 128


class Tree(NamedTuple):
    """Arrays by node, the root first. A row goes `right` when x[column] >= cut; a leaf has left = -1."""

    left: Integers
    right: Integers
    column: Integers
    cut: Floats
    value: Floats

    @classmethod
    def of(cls, nodes: Sequence[tuple[int, int, int, float, float]]) -> "Tree":
        return cls._make(map(np.array, zip(*nodes, strict=True)))


class Nodes(NamedTuple):
    """All trees in one table, each in depth-first order, so a left child follows its parent.

    children is (nodes, 2); a leaf is both of its own children. roots is (trees + 1,), depths (trees,).
    """

    children: Integers
    column: Integers
    cut: Floats
    value: Floats
    roots: Integers
    depths: Integers


class Link(NamedTuple):
    """score = g((base + the sum of the leaves) / divisor), where g is the sigmoid or the identity.

    The library that fitted the model may arrive at a sum that is off by up to `round_off`, and its own
    decision goes against a score of exactly `undecided`.
    """

    base: float = 0.0
    divisor: float = 1.0
    sigmoid: bool = False
    round_off: float = 0.0
    undecided: float = np.nan


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A sum of trees as a vectorised function: one array per column in, the score out.

    `centres` lists the columns that the user's own model transforms before its trees see them, each with the
    value that becomes 0. Done in float32, that blurs a cut in proportion to |cut| + |centre|.
    """

    trees: Sequence[Tree]
    link: Link
    centres: Mapping[int, float] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> Nodes:
        ordered = [_depth_first(tree) for tree in self.trees]
        roots = np.cumsum([0, *(len(order) for order, _ in ordered)])
        tables = [
            _renumbered(tree, order, root)
            for tree, (order, _), root in zip(self.trees, ordered, roots, strict=False)
        ]
        children, column, cut, value = (np.concatenate(part) for part in zip(*tables, strict=True))
        return Nodes(children, column, cut, value, roots, np.array([depth for _, depth in ordered]))

    def __call__(self, *columns: Floats) -> Floats:
        return _predict(self.nodes, self.link, np.array(np.broadcast_arrays(*columns), dtype=np.float64))


def staircase(column: int, cuts: Sequence[float], values: Sequence[float]) -> Tree:
    """The balanced tree that gives values[i] where cuts[i - 1] <= x[column] < cuts[i]."""
    spans = [(0, len(cuts))]
    rows = []
    for first, last in spans:
        if first == last:
            rows.append((-1, -1, 0, 0.0, float(values[first])))
            continue
        middle = (first + last) // 2
        rows.append((len(spans), len(spans) + 1, column, float(cuts[middle]), 0.0))
        spans += [(first, middle), (middle + 1, last)]
    return Tree.of(rows)


def _depth_first(tree: Tree) -> tuple[Integers, int]:
    """The tree's nodes in depth-first order, and its depth."""
    left, right = tree.left.tolist(), tree.right.tolist()
    order, deepest, pending = [], 0, [(0, 0)]
    while pending:
        node, depth = pending.pop()
        order.append(node)
        deepest = max(deepest, depth)
        if left[node] >= 0:
            pending += [(right[node], depth + 1), (left[node], depth + 1)]
    return np.array(order), deepest


def _renumbered(tree: Tree, order: Integers, root: int) -> tuple[Integers, Integers, Floats, Floats]:
    number = np.zeros(len(tree.left), np.int64)
    number[order] = root + np.arange(len(order))
    is_leaf = tree.left[order] < 0
    children = np.stack([np.where(is_leaf, order, side[order]) for side in (tree.left, tree.right)], axis=1)
    column = np.where(is_leaf, 0, tree.column[order]).astype(np.int64)
    return number[children], column, tree.cut[order].astype(float), tree.value[order].astype(float)


@kernel
def linked(link: Link, total: float) -> float:
    """The score for `total`, the base plus the leaves. It never falls as the total rises."""
    scaled = total / link.divisor
    return 1.0 / (1.0 + np.exp(-scaled)) if link.sigmoid else scaled


@kernel
def _predict(nodes: Nodes, link: Link, columns: Floats) -> Floats:
    """Scores of (columns, rows). A tile of rows descends level by level, so no branch is mispredicted."""
    children, column, cut = nodes.children.view(np.uint64), nodes.column.view(np.uint64), nodes.cut
    totals = np.full(columns.shape[1], link.base)
    at = np.empty(_TILE, np.uint64)
    for start in range(0, len(totals), _TILE):
        size = min(_TILE, len(totals) - start)
        for tree in range(len(nodes.depths)):
            at[:] = nodes.roots[tree]
            for _ in range(nodes.depths[tree]):
                for row in range(size):
                    node = at[row]
                    goes_right = columns[column[node], np.uint64(start + row)] >= cut[node]
                    at[row] = children[node, np.uint64(goes_right)]
            for row in range(size):
                totals[start + row] += nodes.value[at[row]]
    for row in range(len(totals)):
        totals[row] = linked(link, totals[row])
    return totals
