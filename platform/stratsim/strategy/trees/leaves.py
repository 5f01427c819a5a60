"""Which leaves a box of feature values can still reach, as bit sets.

Each run of 64 leaves of a tree is one word, its bits in order of falling value, so the lowest set bit is
the best leaf left. When a box shrinks past a cut, the leaves on the far side of that split are cleared.
Memory is linear in the size of the model, however deep its trees are.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from stratsim.engine.kernels import kernel
from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.ensemble import Nodes
from stratsim.strategy.trees.state import HIGH, LOW, Stack

Words = NDArray[np.uint64]


class Leaves(NamedTuple):
    """An index of an ensemble's leaves.

    first_word is (trees + 1,). value and node are (words, 65), by bit; the last value is -inf, for an empty
    word. word and bit are by node. The splits of column j are rows first_split[j]:first_split[j + 1] of
    split_cut (ascending), split_word and split_keep, which holds the bits that survive when the cut is
    below (LOW) or above (HIGH) the whole box.
    """

    first_word: Integers
    value: Floats
    node: Integers
    word: Integers
    bit: Words
    full: Words
    first_split: Integers
    split_cut: Floats
    split_word: Words
    split_keep: Words


def index_leaves(nodes: Nodes, columns: int) -> Leaves:
    is_leaf = nodes.children[:, 0] == np.arange(len(nodes.cut))
    leaves_before = np.concatenate([[0], np.cumsum(is_leaf)])
    first_word = np.concatenate([[0], np.cumsum((np.diff(leaves_before[nodes.roots]) + 63) // 64)])
    tree = np.repeat(np.arange(len(nodes.depths)), np.diff(nodes.roots))
    word = first_word[tree] + (leaves_before[:-1] - leaves_before[nodes.roots[tree]]) // 64

    ranked = np.flatnonzero(is_leaf)[np.lexsort((-nodes.value[is_leaf], word[is_leaf]))]
    rank = np.arange(len(ranked)) - np.searchsorted(word[ranked], word[ranked])
    value, node = np.full((first_word[-1], 65), -np.inf), np.zeros((first_word[-1], 65), np.int64)
    value[word[ranked], rank], node[word[ranked], rank] = nodes.value[ranked], ranked
    bit, full = np.zeros(len(word), np.uint64), np.zeros(first_word[-1], np.uint64)
    bit[ranked] = np.uint64(1) << rank.astype(np.uint64)
    np.bitwise_or.at(full, word, bit)

    splits = np.flatnonzero(~is_leaf)
    splits = splits[np.lexsort((nodes.cut[splits], nodes.column[splits]))]
    split, split_word, sides = _sides(nodes.children, splits, word, bit)
    first_split = np.searchsorted(nodes.column[split], np.arange(columns + 1))
    return Leaves(first_word, value, node, word, bit, full, first_split, nodes.cut[split], split_word, ~sides)


@kernel
def _sides(children: Integers, splits: Integers, word: Integers, bit: Words) -> tuple[Integers, Words, Words]:
    """For each split and each word under it: the split, the word, and the bits to its left and right."""
    last = np.arange(len(word))
    for node in range(len(word) - 1, -1, -1):
        last[node] = last[children[node, 1]]
    size = 0
    for node in splits:
        size += word[last[node]] - word[node] + 1
    split, words, sides = np.empty(size, np.int64), np.empty(size, np.uint64), np.zeros((size, 2), np.uint64)
    start = 0
    for node in splits:
        for below in range(node, last[node] + 1):
            row = start + word[below] - word[node]
            split[row], words[row] = node, word[below]
            sides[row, int(below >= children[node, 1])] |= bit[below]
        start += word[last[node]] - word[node] + 1
    return split, words, sides


@lean
def revive(leaves: Leaves, stack: Stack) -> None:
    """Make every leaf live in the first frame."""
    for word in range(len(leaves.full)):
        stack.live[0, word] = leaves.full[word]
    for column in range(len(leaves.first_split) - 1):
        stack.swept[0, column, LOW] = leaves.first_split[column]
        stack.swept[0, column, HIGH] = leaves.first_split[column + 1]


@lean
def sweep(leaves: Leaves, stack: Stack, top: int, column: int, low: float, high: float) -> None:
    """Clear the leaves that no value of `column` in [low, high] can reach."""
    live, cut, word, keep = stack.live[top], leaves.split_cut, leaves.split_word, leaves.split_keep
    first, end = stack.swept[top, column, LOW], stack.swept[top, column, HIGH]
    while first < end and cut[np.uint64(first)] <= low:
        live[word[np.uint64(first)]] &= keep[np.uint64(first), LOW]
        first += 1
    while first < end and cut[np.uint64(end - 1)] > high:
        end -= 1
        live[word[np.uint64(end)]] &= keep[np.uint64(end), HIGH]
    stack.swept[top, column, LOW], stack.swept[top, column, HIGH] = first, end


@lean
def ceiling(leaves: Leaves, live: Words, base: float, best: Floats) -> float:
    """base + the sum over trees of the best live leaf, whose values are left in `best`."""
    total = base
    if len(live) == len(best):
        for tree in range(len(best)):
            best[tree] = leaves.value[tree, trailing_zeros(live[tree])]
            total += best[tree]
        return total
    for tree in range(len(best)):
        best[tree] = -np.inf
        for word in range(leaves.first_word[tree], leaves.first_word[tree + 1]):
            best[tree] = max(best[tree], leaves.value[word, trailing_zeros(live[word])])
        total += best[tree]
    return total


@lean
def live_leaf(leaves: Leaves, live: Words, tree: int, value: float) -> int:
    """The node of the tree's best live leaf, given its value."""
    word = leaves.first_word[tree]
    while leaves.value[word, trailing_zeros(live[word])] != value:
        word += 1
    return int(leaves.node[word, trailing_zeros(live[word])])
