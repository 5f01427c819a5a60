"""A pattern search, for the walkers that slopes could not bring home: it only ever compares losses."""

from functools import lru_cache

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.search.landscape import (
    LOSS,
    REACH_DOWN,
    REACH_UP,
    SIDE,
    Ground,
    Points,
    Survey,
    add_point,
    beats,
    nearest,
    points_for,
)
from stratsim.strategy.search.walkers import (
    AGE,
    AT,
    KEPT,
    KEPT_LOSS,
    SCALE,
    STATUS,
    STUCK,
    TRIAL,
    Walkers,
    extent,
    keep,
)

_MESH = AT
"""The row of `place` that now holds each action's step length, as a share of the point's extent."""
_FINEST = 1e-7
_ALONG = (-1.0, -0.3, 1.0)


def polish(survey: Survey, walkers: Walkers, effort: int) -> None:
    ground, n = survey.ground, walkers.place.shape[2]
    active = np.flatnonzero((walkers.state[:, STATUS] == STUCK) & (walkers.state[:, KEPT_LOSS] < np.inf))
    walkers.place[active, _MESH], walkers.state[active, AGE] = 0.4, 0
    for jumps in _jumps(n, effort):
        if not len(active):
            return
        points = points_for(len(active), (len(_ALONG) + 3) * n + len(jumps) + 1, n)
        _poll(ground, walkers, active, jumps, points)
        active = active[: _move(ground, walkers, active, points, survey.values(points), 0.5 * effort)]


@lru_cache(maxsize=32)
def _jumps(n: int, effort: int) -> Floats:
    """For each round, moves (2, actions) that give up a share of some amounts and add to a few others."""
    random = np.random.default_rng(n)
    shape = (24 + 4 * min(n, 10), effort * (2 if n == 1 else min(2 + 2 * n, 24)), n)
    share = min(1.5 / n, 0.6)
    less = np.minimum(random.uniform(0, 1.5, shape), 1) * (random.random(shape) < 0.5)
    picked = (random.random(shape) < share) | (random.random(shape).argsort() == 0)
    return np.stack([less, random.normal(0.2, 0.5, shape) * picked], axis=2)


@lean_kernel
def _poll(ground: Ground, walkers: Walkers, active: Integers, jumps: Floats, points: Points) -> None:
    count = 0
    for item in range(len(active)):
        w = active[item]
        place, agent = walkers.place[w], walkers.agent[w]
        size, finest = extent(place, KEPT) or 0.1, 0.0
        count = add_point(points, count, agent, place[TRIAL if walkers.state[w, AGE] else KEPT])
        for k in range(place.shape[1]):
            amount, room, step = place[KEPT, k], ground.room[agent, k], ground.step[k]
            length = max(place[_MESH, k] * size * place[SCALE, k], step) * (1.0 if amount >= 0 else -1.0)
            finest = max(finest, place[_MESH, k] * (amount != 0))
            for along in _ALONG:
                moved = amount + along * length
                moved = nearest(room, step, 0.0 if moved * amount < 0 else moved)
                if (
                    moved != amount
                    and place[_MESH, k] > _FINEST
                    and (along < 0 or amount == 0 or not ground.cheapest)
                ):
                    count = add_point(points, count, agent, place[KEPT])
                    points.amounts[k, count - 1] = moved
            if amount != 0:
                count = add_point(points, count, agent, place[KEPT])
                points.amounts[k, count - 1] = 0.0
            count = _scan(ground, agent, place, k, walkers.state[w, AGE], points, count)
        for j in range(len(jumps)):
            scale = 1.0 if j % 2 else min(4 * finest, 1.0) if j % 4 else np.sqrt(finest)
            count = add_point(points, count, agent, place[KEPT])
            _jump(ground, agent, place, jumps[j], scale, size, points.amounts[:, count - 1])
        points.first[item + 1] = count


@lean
def _scan(ground: Ground, agent: int, place: Floats, k: int, age: float, points: Points, count: int) -> int:
    """Two amounts of one action from anywhere in its reach; the golden ratio spreads them over rounds."""
    room = ground.room[agent, k]
    for half in range(0 if ground.cheapest else 2):
        share = ((age * 0.6180339887) % 1 + half) / 2
        amount = share * (room[REACH_UP] + room[REACH_DOWN]) - room[REACH_DOWN]
        count = add_point(points, count, agent, place[KEPT])
        points.amounts[k, count - 1] = nearest(room, ground.step[k], amount)
    return count


@lean
def _jump(
    ground: Ground, agent: int, place: Floats, jump: Floats, scale: float, size: float, to: Floats
) -> None:
    for k in range(len(to)):
        room = ground.room[agent, k]
        more = scale * jump[1, k] * size * place[SCALE, k] * (np.sign(to[k]) or room[SIDE])
        more *= to[k] != 0 or scale > 1e-3  # a speck of a new action would only hold its variable
        to[k] = nearest(room, ground.step[k], to[k] * (1 - scale * jump[0, k]) + more)


@lean_kernel
def _move(
    ground: Ground, walkers: Walkers, active: Integers, points: Points, values: Floats, hope: float
) -> int:
    """Move each walker to its best point, and list first in `active` those that go on. Returns how many."""
    going = 0
    for item in range(len(active)):
        w = active[item]
        place, state = walkers.place[w], walkers.state[w]
        before = state[KEPT_LOSS]
        _refine(place, points, values, item, before)
        best = keep(walkers, w, points, values, item)
        leap = best >= 0 and before - state[KEPT_LOSS] > 4 * abs(before) * _coarsest(place)
        for k in range(place.shape[1] if leap else 0):
            place[_MESH, k] = max(place[_MESH, k], min((before - state[KEPT_LOSS]) / abs(before), 0.2), 0.02)
        coarsest, state[AGE] = _coarsest(place), state[AGE] + 1
        stake = abs(before) + abs(ground.loss[walkers.agent[w]])
        behind = state[KEPT_LOSS] - ground.loss[walkers.agent[w]]
        if coarsest > _FINEST and (state[AGE] < 6 or behind <= hope * stake * np.sqrt(coarsest)):
            active[going] = w
            going += 1
    return going


@lean
def _refine(place: Floats, points: Points, values: Floats, item: int, loss: float) -> None:
    """Shorten the step of each action along which nothing was better, and make TRIAL the point that takes
    all the better steps together."""
    for k in range(place.shape[1]):
        place[TRIAL, k], least = place[KEPT, k], loss
        for point in range(points.first[item] + 1, points.first[item + 1]):
            if beats(values[LOSS, point], least) and _differs_only_in(place, points, point, k):
                place[TRIAL, k], least = points.amounts[k, point], values[LOSS, point]
        place[_MESH, k] *= 0.2 if least == loss else 0.8


@lean
def _differs_only_in(place: Floats, points: Points, point: int, action: int) -> bool:
    alone = True
    for k in range(place.shape[1]):
        alone = alone and (k == action or points.amounts[k, point] == place[KEPT, k])
    return alone


@lean
def _coarsest(place: Floats) -> float:
    coarsest = 0.0
    for k in range(place.shape[1]):
        coarsest = max(coarsest, place[_MESH, k])
    return coarsest
