"""Walkers: each improves one start for one agent, in a box where steps and switches cause no jumps."""

from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.problem import LEAST_AMOUNT
from stratsim.strategy.search.landscape import (
    LEVEL,
    LOSS,
    MAX,
    MIN,
    PRICE,
    REACH_DOWN,
    REACH_UP,
    UNIT,
    Ground,
    Points,
    beats,
)

AT, TRIAL, LOW, HIGH, SCALE, ORTHANT, KEPT = PLACE = range(7)
"""Rows of `Walkers.place`. Slopes and steps are measured in SCALE. ORTHANT is the side of zero that the next
step stays on. KEPT is the best allowed point that the walker has seen."""

STATUS, RADIUS, STRIDE, PENALTY, PROMISED, MERIT, KEPT_LOSS, CUTS, SETBACKS, AGE = STATE = range(10)

WALKING, ARRIVED, STUCK, OUTDONE = range(4)
"""A walker is STUCK where slopes mislead it, as on a jump or a plateau."""

_FEW_STEPS = 4


class Walkers(NamedTuple):
    """The walkers of one agent stand together. Shapes, after the walkers' own axis: place (PLACE, actions),
    state (STATE,), values and multipliers (rows,), slopes (rows, actions), curvature (actions, actions), and
    cuts (cuts, 2 actions + 1), each a point, the level's slopes there and its value."""

    agent: Integers
    place: Floats
    state: Floats
    values: Floats
    multipliers: Floats
    slopes: Floats
    curvature: Floats
    cuts: Floats


def values_per_walker(actions: int, rows: int) -> int:
    """Roughly how much memory a walker and its points take."""
    return (3 * actions + 3 * rows + 20) * (actions + 1)


def walkers_from(ground: Ground, agents: Integers, starts: Floats, rows: int, relaxed: bool) -> Walkers:
    """One walker for each of the starts (walkers, actions). If `relaxed`, fine steps are ignored."""
    count, n = starts.shape
    shapes = [(len(PLACE), n), (len(STATE),), (rows,), (rows,), (rows, n), (n, n), (min(n, 4), 2 * n + 1)]
    walkers = Walkers(agents, *(np.zeros((count, *shape)) for shape in shapes))
    _set_out(ground, starts, walkers, relaxed)
    return walkers


@lean_kernel
def _set_out(ground: Ground, starts: Floats, walkers: Walkers, relaxed: bool) -> None:
    for w in range(len(starts)):
        place, rooms, dearest = walkers.place[w], ground.room[walkers.agent[w]], 1e-300
        for k in range(len(rooms)):
            dearest = max(dearest, rooms[k, PRICE])
        for k in range(len(rooms)):
            room, amount = rooms[k], starts[w, k]
            place[AT, k] = place[TRIAL, k] = place[KEPT, k] = amount
            place[LOW, k], place[HIGH, k] = _box(room, ground.step[k], ground.switch[k] > 0, amount, relaxed)
            place[SCALE, k] = max(room[REACH_UP], room[REACH_DOWN]) or room[UNIT]
            walkers.curvature[w, k, k] = 2 * max(room[PRICE], 0.02 * dearest)
        walkers.multipliers[w, LEVEL] = not ground.cheapest
        walkers.state[w, RADIUS] = 0.4 if extent(place, AT) else 1.0
        walkers.state[w, STRIDE], walkers.state[w, KEPT_LOSS] = 1.0, np.inf


@lean
def _box(room: Floats, step: float, switch: bool, amount: float, relaxed: bool) -> tuple[float, float]:
    if step and not (relaxed and room[MAX] - room[MIN] > _FEW_STEPS * step):
        return amount, amount
    if not switch and room[MIN] <= 0 <= room[MAX]:
        return room[MIN], room[MAX]
    if amount > 0:
        return min(max(room[MIN], LEAST_AMOUNT, step), amount), room[MAX]
    return (room[MIN], max(min(room[MAX], -LEAST_AMOUNT, -step), amount)) if amount else (0.0, 0.0)


@lean
def extent(place: Floats, row: int) -> float:
    """How far a point is from staying put."""
    size = 0.0
    for k in range(place.shape[1]):
        size = max(size, abs(place[row, k]) / place[SCALE, k])
    return size


@lean
def keep(walkers: Walkers, w: int, points: Points, values: Floats, item: int) -> int:
    """Remember the best of a walker's points if it beats what was kept. Returns that point, or -1."""
    best = -1
    for point in range(points.first[item], points.first[item + 1]):
        if beats(values[LOSS, point], walkers.state[w, KEPT_LOSS]):
            best, walkers.state[w, KEPT_LOSS] = point, values[LOSS, point]
    for k in range(len(points.amounts) if best >= 0 else 0):
        walkers.place[w, KEPT, k] = points.amounts[k, best]
    return best


@lean_kernel
def thin(walkers: Walkers, closeness: float) -> None:
    """Stop each walker that is heading for the same place as a better one of the same agent."""
    state = walkers.state
    for a in range(len(state)):
        b = a + 1
        while b < len(state) and walkers.agent[b] == walkers.agent[a] and state[a, STATUS] <= ARRIVED:
            worse = a if state[a, MERIT] > state[b, MERIT] else b
            rivals = state[b, STATUS] <= ARRIVED and state[worse, STATUS] == WALKING
            if rivals and _together(walkers.place[a], walkers.place[b], closeness):
                state[worse, STATUS] = OUTDONE
            b += 1


@lean
def _together(a: Floats, b: Floats, closeness: float) -> bool:
    within = closeness * extent(a, TRIAL)
    for k in range(a.shape[1]):
        if a[LOW, k] != b[LOW, k] or a[HIGH, k] != b[HIGH, k]:
            return False
        if abs(a[TRIAL, k] - b[TRIAL, k]) > within * a[SCALE, k]:
            return False
    return True
