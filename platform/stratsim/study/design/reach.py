"""Roughly how far agents can move a score, and to what effect. This only guides the search."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from stratsim.causal.model import SEPARATE_AGENTS, Move
from stratsim.engine.nodes import ONE, ZERO, Node, amount, as_node
from stratsim.engine.program import Floats, Program
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.respond import pose
from stratsim.strategy.rules import Rule

_AGENTS = 256
_WIDEST = 40.0
_HALVINGS = 16


def affordable_changes(scenario: Scenario, terms: Sequence[Node], reward: Node) -> Floats:
    """The mean change in each term when the reward is spent on one action, taken up or taken down.

    The shape is (2, actions, terms).
    """
    model, behaviour = scenario.model.fresh, scenario.behaviour
    bind = model.population(scenario.seed)
    amounts = [amount(action.name) for action in behaviour.actions]
    alone = [{a.value: a if a is taken else ZERO for a in amounts} for taken in amounts]
    problems = [pose(model, behaviour, Rule("term", term)) for term in terms]
    change = Program([bind(p.score_at(only) - p.at_rest(p.score)) for only in alone for p in problems])
    pays = Program([bind(behaviour.cost.of(only) < reward) for only in alone])
    limits = [getattr(action, side) for side in ("high", "low") for action in behaviour.actions]
    bounds = model.sample(limits, _AGENTS, scenario.seed, SEPARATE_AGENTS).reshape(2, len(amounts), _AGENTS)
    means = []
    for sign, bound in zip((1, -1), bounds, strict=True):
        most = _most(pays, amounts, sign, np.maximum(sign * bound, 0))
        means.append(np.nan_to_num(_run(change, amounts, most), posinf=0, neginf=0).mean(axis=1))
    return np.reshape(means, (2, len(amounts), len(terms)))


def reach(changes: Floats, weights: Floats) -> float:
    """How much of a linear score the reward buys; exact for quadratic costs without bounds."""
    return float(np.linalg.norm((changes @ weights).max(axis=0, initial=0)))


def effects(scenario: Scenario, terms: Sequence[Node]) -> Floats:
    """The label's mean gain per unit of each term that actions move, of shape (2, terms); 0 for the others.

    First with the other moved variables held as they are, then with them free to follow.
    """
    model, label = scenario.model.fresh, scenario.target
    moved = {name for action in scenario.behaviour.actions for name in action.moves}
    gains = []
    for held, term in product([moved, set()], terms):
        gains.append(ZERO)
        if term.op == "symbol" and term.value in moved and not model.variables[term.value].categories:
            step = model.spreads[term.value] or 1.0
            made = dict.fromkeys(held, Move(ZERO, ONE)) | {term.value: Move(as_node(step), ONE)}
            after = model.counterfactual(made, scenario.behaviour.intervention).get(label.name, label.node)
            gains[-1] = label.sign * (after - label.node) / step
    values = model.sample(gains, 32 * _AGENTS, scenario.seed, SEPARATE_AGENTS)
    return np.asarray(np.nan_to_num(values, posinf=0, neginf=0).mean(axis=1).reshape(2, -1))


def _most(pays: Program, amounts: Sequence[Node], sign: int, room: Floats) -> Floats:
    """The largest amounts that pay, of shape (actions, agents), by bisecting their binary exponents."""
    exponent = np.full(room.shape, -_WIDEST)
    for step in _WIDEST / 2.0 ** np.arange(_HALVINGS):
        exponent += step * (_run(pays, amounts, sign * np.minimum(2 ** (exponent + step), room)) > 0)
    return np.asarray(sign * np.minimum(2**exponent, room))


def _run(program: Program, amounts: Sequence[Node], values: Floats) -> Floats:
    return program.run(_AGENTS, SEPARATE_AGENTS, dict(zip(amounts, values, strict=True))).columns
