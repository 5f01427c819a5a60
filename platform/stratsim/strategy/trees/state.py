"""The arrays that the tree search reads and works in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.convex.pivoting import Tableau, tableau_for
from stratsim.strategy.lean import lean

# Last axis of Stack.action, Stack.row and Stack.swept.
LOW, HIGH, VALUE, TAKEN = range(4)
# Last axis of Agent.terms. An amount t != 0 lies in [MIN, MAX], is a multiple of STEP unless that is 0,
# and costs FIXED + LINEAR |t| + QUADRATIC t^2 / 2.
MIN, MAX, STEP, FIXED, LINEAR, QUADRATIC = range(6)
# Last axis of Agent.rows: the value before any action, and the range that it may not leave; and the
# size of its centre, or NaN (see Ensemble).
START, CENTRE = VALUE, 3
# Agent.goal. THRESHOLD is NaN for a rule without one. LEAST_GAIN is NaN for the best response; otherwise
# the search is for the cheapest response that gains that much over staying put. At most CAP actions are
# taken, and OFFSET is added to the ensemble's base.
THRESHOLD, REWARD, LEAST_GAIN, CAP, OFFSET = range(5)


class Agent(NamedTuple):
    """One agent's problem; with a leading axis on every array, a block of agents.

    terms is (actions, 6), rows (rows, 4), effects (effects,) and goal (5,). The rows are the ensemble's
    columns, then any other quantity whose range is limited: row j is START + sum of effect * amount.
    """

    terms: Floats
    rows: Floats
    effects: Floats
    goal: Floats


class Levers(NamedTuple):
    """Which action affects which row, the same for all agents.

    A lever is a group of actions that share rows with each other and with no other action. The effects on
    row j are first_effect[j]:first_effect[j + 1], and `cause` names their actions. Lever l owns
    actions[first_action[l]:first_action[l + 1]] and rows[first_row[l]:first_row[l + 1]].
    """

    first_effect: Integers
    cause: Integers
    first_action: Integers
    actions: Integers
    first_row: Integers
    rows: Integers
    of_action: Integers
    of_row: Integers
    shared: NDArray[np.bool_]  # by action: whether its lever has other actions


class Stack(NamedTuple):
    """The open boxes of a depth-first search, one frame each, and scratch space.

    A frame bounds every amount and row, and holds its corner: the cheapest point within those bounds.
    """

    action: Floats  # (frames, actions, 4); TAKEN is 1 once the frame counts the action as used
    row: Floats  # (frames, rows, 3)
    ceiling: Floats  # (frames,): no point of the frame is worth more; -inf for an empty one
    swept: Integers  # (frames, columns, 2): the splits that still cut through the frame
    live: NDArray[np.uint64]  # (frames, words)
    leaf: Integers  # (frames, trees): where the corner falls
    best_leaf: Floats  # (trees,)
    offers: Floats
    tableau: Tableau
    unknowns: Floats


def group_levers(effects: Integers, rows: int, actions: int) -> Levers:
    """The levers of `effects`, an array of (row, action) pairs sorted by row."""
    row, cause = effects.T
    first_effect = np.searchsorted(row, np.arange(rows + 1))
    label = np.arange(actions)
    for action, first in zip(cause, cause[first_effect[row]], strict=True):
        label[label == label[action]] = label[first]
    _, of_action, sizes = np.unique(label, return_inverse=True, return_counts=True)
    of_row = np.full(rows, len(sizes))
    of_row[row] = of_action[cause]
    first_action, members = _grouped(of_action, len(sizes))
    first_row, owned = _grouped(of_row, len(sizes))
    shared = sizes[of_action] > 1
    return Levers(
        first_effect, cause.copy(), first_action, members, first_row, owned, of_action, of_row, shared
    )


def _grouped(group: Integers, groups: int) -> tuple[Integers, Integers]:
    order = np.argsort(group, kind="stable")
    first = np.searchsorted(group[order], np.arange(groups + 1))
    return first, order[: first[-1]]


def allocate(frames: int, levers: Levers, words: int, trees: int) -> Stack:
    actions, rows = len(levers.of_action), len(levers.of_row)
    size = int(np.max(2 * np.diff(levers.first_action) + 2 * np.diff(levers.first_row), initial=0))
    return Stack(
        action=np.empty((frames, actions, 4)),
        row=np.empty((frames, rows, 3)),
        ceiling=np.empty(frames),
        swept=np.empty((frames, rows, 2), np.int64),
        live=np.empty((frames, words), np.uint64),
        leaf=np.empty((frames, trees), np.int64),
        best_leaf=np.empty(trees),
        offers=np.empty((64 * words, 4)),
        tableau=tableau_for(size),
        unknowns=np.empty((2 * actions, 4)),
    )


@lean
def price(terms: Floats, amount: float, taken: bool) -> float:
    size = abs(amount)
    return float(terms[FIXED] * taken + size * (terms[LINEAR] + 0.5 * terms[QUADRATIC] * size))


@lean
def duplicate(stack: Stack, top: int) -> None:
    """Copy frame `top` to the frame above it."""
    _copy_up(stack.action, top)
    _copy_up(stack.row, top)
    _copy_up(stack.swept, top)
    _copy_up(stack.live, top)
    _copy_up(stack.leaf, top)
    stack.ceiling[top + 1] = stack.ceiling[top]


@lean
def _copy_up(frames: NDArray[Any], top: int) -> None:
    source, target = frames[top].flat, frames[top + 1].flat
    for index in range(frames[top].size):
        target[index] = source[index]
