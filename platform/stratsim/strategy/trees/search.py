"""Exact best responses to a sum of trees, by branch and bound over boxes.

A frame is a box of feature values. Its corner is the cheapest point in it, and no point in it scores above
the sum of each tree's best reachable leaf. A frame is dropped when that ceiling cannot pay for its corner.
Otherwise it shrinks to what the agent would still pay for, and is cut in two at a split that keeps the
corner from the leaf it would gain most by. Only `_solve_block` is an entry point: all else is inlined.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stratsim.engine.kernels import kernel
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.ensemble import Ensemble, Link, Nodes
from stratsim.strategy.trees.frames import divide_action, divide_row, inward, shrink, unsettled
from stratsim.strategy.trees.goal import COST, STAY, WORTH, budget_for, cost_of, offer, promising, worth_of
from stratsim.strategy.trees.knapsack import Bins, affordable_gain, find_bins
from stratsim.strategy.trees.leaves import Leaves, ceiling, index_leaves, live_leaf, revive, sweep
from stratsim.strategy.trees.state import (
    HIGH,
    LEAST_GAIN,
    LOW,
    MAX,
    MIN,
    REWARD,
    START,
    TAKEN,
    THRESHOLD,
    VALUE,
    Agent,
    Levers,
    Stack,
    allocate,
    duplicate,
)

_FIRST_TRY = 48
_DONE, _TOO_DEEP, _TOO_LONG = range(3)


class _Model(NamedTuple):
    nodes: Nodes
    link: Link
    leaves: Leaves
    bins: Bins
    levers: Levers


@dataclass(frozen=True, eq=False)
class TreeSearch:
    """The search for one ensemble and one pattern of effects."""

    ensemble: Ensemble
    levers: Levers
    patience: float = 4e9  # boxes times words of leaves, for one agent: some seconds

    @cached_property
    def _model(self) -> _Model:
        nodes, levers = self.ensemble.nodes, self.levers
        leaves = index_leaves(nodes, len(levers.of_row))
        return _Model(nodes, self.ensemble.link, leaves, find_bins(nodes, levers), levers)

    def solve(self, agents: Agent) -> Floats:
        """The amounts, (agents, actions), for a block of agents."""
        trees, words = len(self.ensemble.trees), len(self._model.leaves.full)
        best = np.zeros((len(agents.goal), len(self.levers.of_action) + 3))
        boxes, frames, first = int(self.patience / (words + 100)), 64, 0
        while True:
            stack = allocate(frames, self.levers, words, trees)
            first, status = _solve_block(self._model, agents, stack, best, first, boxes)
            if status == _DONE:
                return best[:, :STAY]
            if status == _TOO_LONG:
                raise InputError(
                    f"one agent's exact search of the trees passed {boxes:,} boxes. Give the actions a min "
                    "and a max or a coarser step, allow fewer of them, or use fewer or shallower trees; "
                    'or accept an approximate answer, with solver = "search" in [response]'
                )
            frames *= 4


@kernel
def _solve_block(
    model: _Model, agents: Agent, stack: Stack, best: Floats, first: int, boxes: int
) -> tuple[int, int]:
    """Solve agents from `first` on; where it stopped, and why."""
    for index in range(first, len(best)):
        agent = Agent(agents.terms[index], agents.rows[index], agents.effects[index], agents.goal[index])
        if agent.goal[REWARD] > 0:
            _open(model, agent, stack, best[index])
            status = _widen(model, agent, stack, best[index], boxes)
            if status != _DONE:
                return index, status
    return len(best), _DONE


@lean
def _open(model: _Model, agent: Agent, stack: Stack, best: Floats) -> None:
    """Fill the first frame with everything the agent may do, and take staying put as the best so far."""
    nodes, link, leaves, _, levers = model
    for action in range(len(agent.terms)):
        state, terms = stack.action[0, action], agent.terms[action]
        allowed = terms[MIN] <= terms[MAX]
        state[LOW] = inward(min(terms[MIN], 0.0), terms) if allowed else 0.0
        state[HIGH] = inward(max(terms[MAX], 0.0), terms) if allowed else 0.0
        state[VALUE] = state[TAKEN] = best[action] = 0.0
    revive(leaves, stack)
    for row in range(len(agent.rows)):
        start = stack.row[0, row, VALUE] = agent.rows[row, START]
        stack.row[0, row, LOW] = min(agent.rows[row, LOW], start)
        stack.row[0, row, HIGH] = max(agent.rows[row, HIGH], start)
        if levers.first_effect[row] == levers.first_effect[row + 1]:
            sweep(leaves, stack, 0, row, start, start)
    total = link.base
    for tree in range(len(nodes.depths)):
        stack.leaf[0, tree] = _descend(nodes, tree, stack.row[0])
        total += nodes.value[stack.leaf[0, tree]]
    best[STAY] = best[WORTH] = worth_of(link, agent.goal, total)
    best[COST] = np.inf if agent.goal[LEAST_GAIN] > 0 else 0.0
    stack.ceiling[0] = (
        worth_of(link, agent.goal, np.inf) if np.isnan(agent.goal[THRESHOLD]) else agent.goal[REWARD]
    )


@lean
def _widen(model: _Model, agent: Agent, stack: Stack, best: Floats, boxes: int) -> int:
    """Try a short search; if it does not finish, search within ever larger spending limits.

    The work grows steeply with the limit, so this costs little more than knowing the answer's cost.
    """
    limit, allowed, scale = np.inf, _FIRST_TRY, 0.0
    while True:
        status, used, dearest = _search(model, agent, stack, best, limit, allowed)
        budget = budget_for(agent.goal, stack.ceiling[0], best)
        if status == _TOO_LONG and allowed < boxes:
            scale = min(dearest, budget)
            limit, allowed = scale / 1024, boxes
        elif status != _DONE or budget <= limit:
            return status
        else:
            limit *= 4 if used < 8 else 2
        if limit >= scale:
            limit = np.inf


@lean
def _search(
    model: _Model, agent: Agent, stack: Stack, best: Floats, limit: float, boxes: int
) -> tuple[int, int, float]:
    """Improve `best` among responses that cost up to `limit`; how it ended, the boxes used, the top cost."""
    duplicate(stack, 0)
    top, dearest = 1, 0.0
    for used in range(boxes):
        if top == 0 or top + 1 == len(stack.ceiling):
            return _DONE if top == 0 else _TOO_DEEP, used, dearest
        cost = cost_of(agent, stack.action[top])
        if cost > limit or not promising(agent, stack, top, cost, best):
            top -= 1
            continue
        dearest = max(dearest, cost)
        action = unsettled(model.levers, agent, stack.action[top])
        split = _examine(model, agent, stack, top, cost, limit, best) if action < 0 else -1
        if action >= 0:
            divide_action(model.levers, agent, stack, top, action)
        elif split >= 0:
            divide_row(model.nodes, model.levers, agent, stack, top, split)
        top += 1 if max(action, split) >= 0 else -1
    return _TOO_LONG, boxes, dearest


@lean
def _examine(
    model: _Model, agent: Agent, stack: Stack, top: int, cost: float, limit: float, best: Floats
) -> int:
    """Narrow a frame and offer its corner; the split to cut it at, or -1 if it holds nothing better."""
    nodes, link, leaves, bins, levers = model
    shrink(leaves, levers, agent, stack, top, _spare(agent, stack, top, cost, limit, best))
    stack.ceiling[top] = worth_of(
        link, agent.goal, ceiling(leaves, stack.live[top], link.base, stack.best_leaf)
    )
    if not promising(agent, stack, top, cost, best):
        return -1
    total, tree = _score_corner(nodes, link, leaves, stack, top)
    worth = worth_of(link, agent.goal, total)
    offer(agent, stack.action[top], worth, cost, best)
    if tree < 0 or worth >= stack.ceiling[top]:
        return -1
    target = live_leaf(leaves, stack.live[top], tree, stack.best_leaf[tree])
    if len(bins.share):
        spare = _spare(agent, stack, top, cost, limit, best)
        gain, tree, target = affordable_gain(nodes, leaves, bins, levers, agent, stack, top, spare)
        within_reach = worth_of(link, agent.goal, total + gain + 1e-12 * abs(total))
        stack.ceiling[top] = min(stack.ceiling[top], within_reach)
        if not promising(agent, stack, top, cost, best):
            return -1
    return _obstacle(nodes, tree, stack.leaf[top, tree], target)


@lean
def _spare(agent: Agent, stack: Stack, top: int, cost: float, limit: float, best: Floats) -> float:
    """How much more than the corner a point of the frame may cost, with room for ties and round-off."""
    return max(min(budget_for(agent.goal, stack.ceiling[top], best), limit) - cost, 0.0) + 1e-9 * cost


@lean
def _descend(nodes: Nodes, tree: int, rows: Floats) -> int:
    node = np.uint64(nodes.roots[tree])
    for _ in range(nodes.depths[tree]):
        goes_right = rows[np.uint64(nodes.column[node]), VALUE] >= nodes.cut[node]
        node = np.uint64(nodes.children[node, np.uint64(goes_right)])
    return int(np.int64(node))


@lean
def _score_corner(nodes: Nodes, link: Link, leaves: Leaves, stack: Stack, top: int) -> tuple[float, int]:
    """The corner's total, and the tree in which it is furthest below the best live leaf (-1 if none).

    A leaf that held the last corner and still meets the frame holds the new corner too, since a lone action
    stops at the near edge of the frame. Shared levers forget their leaves instead.
    """
    live, found = stack.live[top], stack.leaf[top]
    total, widest, gap = link.base, -1, 0.0
    for tree in range(len(found)):
        leaf = np.uint64(found[tree])
        if found[tree] < 0 or not live[np.uint64(leaves.word[leaf])] & leaves.bit[leaf]:
            found[tree] = _descend(nodes, tree, stack.row[top])
        value = nodes.value[np.uint64(found[tree])]
        total += value
        if stack.best_leaf[tree] - value > gap:
            widest, gap = tree, stack.best_leaf[tree] - value
    return total, widest


@lean
def _obstacle(nodes: Nodes, tree: int, leaf: int, target: int) -> int:
    """The split at which the paths to two leaves of a tree part."""
    node = nodes.roots[tree]
    while (leaf >= nodes.children[node, 1]) == (target >= nodes.children[node, 1]):
        node = nodes.children[node, int(leaf >= nodes.children[node, 1])]
    return int(node)
