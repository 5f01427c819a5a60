"""The discrete part of the search: the other steps, and the other sets of actions, near an agent's best."""

from itertools import permutations

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.search.landscape import (
    LOSS,
    MAX,
    MIN,
    REACH_DOWN,
    REACH_UP,
    SIDE,
    Ground,
    Points,
    Survey,
)

Starts = tuple[Integers, Floats]
"""Agents, in order, and a point (starts, actions) for each."""

_MOST_SWAPPED = 12


def discrete(ground: Ground) -> Integers:
    """The actions that a walker cannot take up, give up or vary by itself."""
    gapped = ((ground.room[:, :, MIN] > 0) | (ground.room[:, :, MAX] < 0)).any(axis=0)
    return np.flatnonzero((ground.step > 0) | (ground.switch > 0) | gapped)


def allowed(ground: Ground, agents: Integers, amounts: Floats, rounding: np.ufunc = np.rint) -> Floats:
    """Allowed amounts of the same signs; `rounding` takes their sizes to whole steps."""
    steps = np.where(ground.step > 0, ground.step, 1)
    amounts = np.where(ground.step > 0, np.sign(amounts) * rounding(abs(amounts) / steps) * steps, amounts)
    within = amounts.clip(ground.room[agents, :, MIN], ground.room[agents, :, MAX])
    return np.where(within * amounts > 0, within, 0.0)


def neighbours(ground: Ground, agents: Integers) -> Starts:
    """Each discrete action given up, lessened or increased, and each of these traded against another."""
    best, room = ground.best[agents], ground.room[agents]
    side = np.where(best != 0, np.sign(best), room[:, :, SIDE])
    reach = np.maximum(room[:, :, REACH_UP], room[:, :, REACH_DOWN])
    usable = (ground.step > 0) | (ground.switch > 0) | (room[:, :, MIN] > 0) | (room[:, :, MAX] < 0)
    opening = np.where(best == 0, np.maximum(0.3 * reach, ground.step), 0)
    stride = np.where(ground.step > 0, ground.step, opening)
    less = np.where(ground.step > 0, best - side * stride, np.where(best == 0, -side * opening, 0))
    changes = [np.zeros_like(best), less, best + side * stride, np.where(best == 0, side * opening, best)]
    none, less, more, opened = (np.where(usable, allowed(ground, agents, each), best) for each in changes)
    less = np.where((less == best) & usable, 0, less)  # from the least amount, the next one down is none

    actions = discrete(ground)
    moves = [[(k, each)] for k in actions for each in (none, less, more, opened)]
    for j, k in permutations(actions[:_MOST_SWAPPED], 2):
        moves += [[(j, less), (k, more)], [(j, none), (k, opened)], [(j, none), (k, less)]]
    found = []
    for move in moves:
        point, new = best.copy(), np.ones(len(best), dtype=bool)
        for k, values in move:
            point[:, k], new = values[:, k], new & (values[:, k] != best[:, k])
        if len(move) == 2:
            new &= (best[:, move[0][0]] != 0) | ~best.any(axis=1)
        new &= np.count_nonzero(point, axis=1) <= ground.cap
        found.append((agents[new], point[new]))
    return distinct(found)


def distinct(parts: list[Starts]) -> Starts:
    """The starts together, by agent and without repeats."""
    table = np.column_stack([np.concatenate(each) for each in zip(*parts, strict=True)])
    table = table[np.lexsort(table.T[::-1])]
    table = table[np.diff(table, axis=0, prepend=np.nan).any(axis=1)]
    return table[:, 0].astype(np.int64), np.ascontiguousarray(table[:, 1:])


def tidy(survey: Survey) -> None:
    """Give up every amount that earns nothing: however small, it would hold its variable."""
    ground = survey.ground
    reach = np.maximum(ground.room[:, :, REACH_UP], ground.room[:, :, REACH_DOWN]).clip(min=1e-300)
    for k in reversed(range(len(ground.step))):
        sizes = abs(ground.best) / reach
        agents = np.flatnonzero((sizes[:, k] > 0) & (sizes[:, k] < 1e-3 * sizes.max(axis=1)))
        for stretch in (1 + 1e-6, 1.0):
            amounts = ground.best[agents] * stretch
            amounts[:, k] = 0
            amounts = allowed(ground, agents, amounts)
            points = Points(np.ascontiguousarray(amounts.T), agents, np.array([0, len(agents)]))
            loss = survey.landscape.values(points, survey.context)[LOSS]
            fine = loss <= ground.loss[agents] + 3e-6 * abs(ground.loss[agents])
            ground.best[agents[fine]], ground.loss[agents[fine]] = amounts[fine], loss[fine]
