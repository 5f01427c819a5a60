"""A tighter ceiling for scorecards, whose trees each read one column.

Choosing one leaf per tree within a budget is then a knapsack problem. For any exchange rate r >= 0, no
affordable point totals more than r * spare + the sum over trees of max(value - r * extra cost), and the
best rate gives the bound of the linear relaxation.
"""

from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.ensemble import Nodes
from stratsim.strategy.trees.leaves import Leaves
from stratsim.strategy.trees.state import HIGH, LOW, START, VALUE, Agent, Levers, Stack, price

# Last axis of Stack.offers: a leaf's gain over the corner's leaf, its extra cost, its tree and its node.
_GAIN, _EXTRA, _TREE, _NODE = range(4)


class Bins(NamedTuple):
    """By node, the interval of its tree's column. By tree, that column's effect and the share of its cost.

    An action that affects several trees charges each an equal share; a shared lever charges nothing.
    All are empty unless every tree reads one column.
    """

    span: Floats
    effect: Integers
    share: Floats


def find_bins(nodes: Nodes, levers: Levers) -> Bins:
    column = nodes.column[nodes.roots[:-1]]
    splits = np.flatnonzero(nodes.children[:, 0] != np.arange(len(nodes.cut)))
    if np.any(nodes.column[splits] != np.repeat(column, np.diff(nodes.roots))[splits]):
        return Bins(np.empty((0, 2)), np.empty(0, np.int64), np.empty(0))
    span = np.tile([-np.inf, np.inf], (len(nodes.cut), 1))
    for node in splits:
        left, right = nodes.children[node]
        span[left] = span[right] = span[node]
        span[left, HIGH] = span[right, LOW] = nodes.cut[node]
    lone = np.isin(levers.of_row[column], levers.of_action[~levers.shared])
    trees_of_lever = np.bincount(levers.of_row[column])[levers.of_row[column]]
    return Bins(span, levers.first_effect[column], lone / trees_of_lever)


@lean
def affordable_gain(
    nodes: Nodes,
    leaves: Leaves,
    bins: Bins,
    levers: Levers,
    agent: Agent,
    stack: Stack,
    top: int,
    spare: float,
) -> tuple[float, int, int]:
    """The most that `spare` can add to the corner's total; and the tree and leaf that are the best buy."""
    offers = stack.offers[: _list_offers(nodes, leaves, bins, levers, agent, stack, top)]
    over_gain, over_cost, pick = _buy(offers, 0.0)
    bound, under_gain, under_cost = over_gain, 0.0, 0.0
    while over_cost > spare >= under_cost:
        rate = (over_gain - under_gain) / (over_cost - under_cost)
        gain, cost, pick = _buy(offers, rate)
        bound = min(bound, gain + rate * (spare - cost))
        if not under_cost <= cost < over_cost or gain <= under_gain:
            break
        if cost > spare:
            over_gain, over_cost = gain, cost
        else:
            under_gain, under_cost = gain, cost
    return bound * (1 + 1e-9), int(offers[pick, _TREE]), int(offers[pick, _NODE])


@lean
def _list_offers(
    nodes: Nodes, leaves: Leaves, bins: Bins, levers: Levers, agent: Agent, stack: Stack, top: int
) -> int:
    """List the live leaves that beat the corner's, tree by tree; how many there are."""
    count = 0
    for tree in range(len(bins.share)):
        held = nodes.value[stack.leaf[top, tree]]
        for word in range(leaves.first_word[tree], leaves.first_word[tree + 1]):
            for rank in range(64):
                node, gain = leaves.node[word, rank], leaves.value[word, rank] - held
                if gain <= 0:
                    break
                if stack.live[top, word] & leaves.bit[node]:
                    offer = stack.offers[count]
                    offer[_GAIN], offer[_TREE], offer[_NODE] = gain, tree, node
                    offer[_EXTRA] = _extra_cost(nodes, bins, levers, agent, stack.action[top], tree, node)
                    count += 1
    return count


@lean
def _extra_cost(
    nodes: Nodes, bins: Bins, levers: Levers, agent: Agent, actions: Floats, tree: int, leaf: int
) -> float:
    """A lower bound on the tree's share of what entering the leaf adds to the corner's cost."""
    if bins.share[tree] == 0:
        return 0.0
    effect, start = bins.effect[tree], agent.rows[nodes.column[nodes.roots[tree]], START]
    action = levers.cause[effect]
    distance = max(bins.span[leaf, LOW] - start, start - bins.span[leaf, HIGH], 0.0)
    terms, amount = agent.terms[action], actions[action, VALUE]
    extra = price(terms, distance / agent.effects[effect], True) - price(terms, amount, amount != 0)
    return float(bins.share[tree] * max(extra, 0.0))


@lean
def _buy(offers: Floats, rate: float) -> tuple[float, float, int]:
    """Gain and cost of taking, in each tree, the offer with most gain - rate * cost; and the best of all."""
    gain, cost, pick, pick_profit = 0.0, 0.0, 0, -np.inf
    chosen, chosen_profit = -1, 0.0
    for offer in range(len(offers)):
        profit = offers[offer, _GAIN] - rate * offers[offer, _EXTRA]
        if profit > chosen_profit:
            chosen, chosen_profit = offer, profit
        if profit > pick_profit:
            pick, pick_profit = offer, profit
        if chosen >= 0 and (offer + 1 == len(offers) or offers[offer + 1, _TREE] != offers[offer, _TREE]):
            gain, cost = gain + offers[chosen, _GAIN], cost + offers[chosen, _EXTRA]
            chosen, chosen_profit = -1, 0.0
    return gain, cost, pick
