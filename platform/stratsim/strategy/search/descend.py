"""The local part of the search: sequential quadratic programming in a trust region, for all walkers at once.

Each round asks for every walker's trial point and its neighbours in one batch. Slopes are differences, so the
score may be any function; curvature is learnt by damped BFGS updates.
"""

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.search.landscape import COST, LEVEL, Ground, Points, Survey, add_point, points_for
from stratsim.strategy.search.model_step import Bench, bench_for, merit, propose
from stratsim.strategy.search.walkers import (
    AGE,
    ARRIVED,
    AT,
    CUTS,
    HIGH,
    LOW,
    MERIT,
    ORTHANT,
    OUTDONE,
    PROMISED,
    RADIUS,
    SCALE,
    SETBACKS,
    STATUS,
    STRIDE,
    STUCK,
    TRIAL,
    WALKING,
    Walkers,
    extent,
    keep,
    thin,
)

_WIDEST_DIFFERENCE = 1e-4
_TOLERANCE = 1e-9


def descend(survey: Survey, walkers: Walkers, effort: int) -> None:
    """Walk until every walker has stopped."""
    n, bench = walkers.place.shape[2], bench_for(walkers)
    # A fitted model may compute in single precision, in which a narrower difference would be noise.
    narrowest = _WIDEST_DIFFERENCE if survey.landscape.problem.is_opaque else 1e-8
    active = np.arange(len(walkers.agent))
    for _ in range(30 + 4 * n + 2 * effort):
        points = points_for(len(active), 2 * n + 1, n)
        _surround(walkers, active, narrowest, points)
        _advance(survey.ground, walkers, active, points, survey.values(points), bench, 2.0 + effort)
        thin(walkers, 0.15 / effort)
        active = active[walkers.state[active, STATUS] == WALKING]
        if not len(active):
            return
    walkers.state[active, STATUS] = STUCK


@lean_kernel
def _surround(walkers: Walkers, active: Integers, narrowest: float, points: Points) -> None:
    """Each trial point, then a point above and one below it along each action that can vary."""
    count = 0
    for item in range(len(active)):
        w = active[item]
        place, agent, size = walkers.place[w], walkers.agent[w], extent(walkers.place[w], TRIAL) or 0.1
        width = min(
            max(0.01 * (walkers.state[w, STRIDE] or 1.0), narrowest * size), _WIDEST_DIFFERENCE * size
        )
        count = add_point(points, count, agent, place[TRIAL])
        for k in range(place.shape[1]):
            amount, reach = place[TRIAL, k], width * place[SCALE, k]
            if place[LOW, k] < place[HIGH, k]:
                count = add_point(points, add_point(points, count, agent, place[TRIAL]), agent, place[TRIAL])
                points.amounts[k, count - 2] = min(
                    amount + reach, place[HIGH, k], 0.0 if amount < 0 else np.inf
                )
                points.amounts[k, count - 1] = max(
                    amount - reach, place[LOW, k], 0.0 if amount > 0 else -np.inf
                )
        points.first[item + 1] = count


@lean_kernel
def _advance(
    ground: Ground,
    walkers: Walkers,
    active: Integers,
    points: Points,
    values: Floats,
    bench: Bench,
    hope: float,
) -> None:
    for item in range(len(active)):
        w, centre = active[item], points.first[item]
        state, here = walkers.state[w], values[:, centre]
        keep(walkers, w, points, values, item)
        if abs(here[COST]) + abs(here[LEVEL]) < np.inf:
            _differences(walkers, w, points, values, centre, bench)
            _learn(ground, walkers, w, here, bench)
        elif state[AGE]:
            state[RADIUS], state[SETBACKS] = 0.3 * state[STRIDE], state[SETBACKS] + 1
        else:
            state[STATUS] = OUTDONE
            continue
        state[AGE] += 1
        state[STATUS] = _plan(ground, walkers, w, bench, hope)


@lean
def _differences(walkers: Walkers, w: int, points: Points, values: Floats, centre: int, bench: Bench) -> None:
    """Slopes at the trial point, and the side of zero that each holds for. At zero they are one-sided."""
    place, sides, above = walkers.place[w], bench.vectors[2], centre + 1
    for k in range(place.shape[1]):
        up = down = centre
        if place[LOW, k] < place[HIGH, k]:
            up, down, above = above, above + 1, above + 2
            up = up if abs(values[COST, up]) + abs(values[LEVEL, up]) < np.inf else centre
            down = down if abs(values[COST, down]) + abs(values[LEVEL, down]) < np.inf else centre
        amounts = points.amounts[k]
        sides[k] = np.sign(amounts[centre])
        if amounts[centre] == 0:
            upwards = _rate(walkers, w, amounts, values, centre, up) <= _rate(
                walkers, w, amounts, values, centre, down
            )
            sides[k], up, down = (1.0, up, centre) if upwards else (-1.0, centre, down)
        width = (amounts[up] - amounts[down]) / place[SCALE, k]
        sides[k] *= width > 0
        for row in range(COST, len(values)):
            slope = (values[row, up] - values[row, down]) / width
            bench.slopes[row, k] = slope if abs(slope) < np.inf else 0.0


@lean
def _rate(walkers: Walkers, w: int, amounts: Floats, values: Floats, centre: int, point: int) -> float:
    """How fast the Lagrangian rises from the centre towards a point. Without a multiplier, the level does."""
    if amounts[point] == amounts[centre]:
        return np.inf
    rise = values[COST, point] - values[COST, centre]
    for row in range(LEVEL, len(values)):
        rise -= (
            walkers.multipliers[w, row] * (values[row, point] - values[row, centre])
            if walkers.multipliers[w, row]
            else 0.0
        )
    if not walkers.state[w, AGE] and not walkers.multipliers[w, LEVEL]:
        rise = 1e-6 * rise - (values[LEVEL, point] - values[LEVEL, centre])
    return float(rise / abs(amounts[point]))


@lean
def _learn(ground: Ground, walkers: Walkers, w: int, here: Floats, bench: Bench) -> None:
    """Judge the trial point: move there unless it is clearly worse, and adjust the trust in the model."""
    state, place, cheapest = walkers.state[w], walkers.place[w], ground.cheapest
    if state[AGE] and state[STRIDE]:
        _update_curvature(walkers, w, bench, ground.has_kinks and _crossed_kink(walkers, w, here, bench))
        fall = merit(walkers, w, walkers.values[w], cheapest) - merit(walkers, w, here, cheapest)
        ratio = fall / state[PROMISED]
        # A good step along a curved threshold may well look a little worse, because it ends just short of it.
        if not fall > (-min(0.5 * state[PROMISED], 0.02 * here[COST]) if cheapest else 0.0):
            _add_cut(walkers, w, place[TRIAL], bench.slopes[LEVEL], here[LEVEL])
            state[RADIUS], state[SETBACKS] = 0.5 * state[STRIDE], state[SETBACKS] + 1
            return
        if ratio < 0.5 or state[CUTS]:
            _add_cut(walkers, w, place[AT], walkers.slopes[w, LEVEL], walkers.values[w, LEVEL])
        state[RADIUS] = 0.7 * state[STRIDE] if ratio < 0.1 else max(state[RADIUS], 3 * state[STRIDE])
    for k in range(place.shape[1]):
        place[AT, k], place[ORTHANT, k] = place[TRIAL, k], bench.vectors[2, k]
    for row in range(len(here)):
        walkers.values[w, row] = here[row]
        for k in range(place.shape[1]):
            walkers.slopes[w, row, k] = bench.slopes[row, k]


@lean
def _add_cut(walkers: Walkers, w: int, point: Floats, slopes: Floats, level: float) -> None:
    cut, n = walkers.cuts[w, int(walkers.state[w, CUTS]) % walkers.cuts.shape[1]], len(point)
    for k in range(n):
        cut[k], cut[n + k] = point[k], slopes[k]
    cut[-1] = level
    walkers.state[w, CUTS] += 1


@lean
def _crossed_kink(walkers: Walkers, w: int, here: Floats, bench: Bench) -> bool:
    """Whether the level's change over the step is far from what evenly changing slopes would give."""
    place, before, after = walkers.place[w], 0.0, 0.0
    for k in range(place.shape[1]):
        step = (place[TRIAL, k] - place[AT, k]) / place[SCALE, k]
        before, after = before + walkers.slopes[w, LEVEL, k] * step, after + bench.slopes[LEVEL, k] * step
    return bool(
        abs(here[LEVEL] - walkers.values[w, LEVEL] - (before + after) / 2) > 0.05 * abs(after - before)
    )


@lean
def _update_curvature(walkers: Walkers, w: int, bench: Bench, kinked: bool) -> None:
    """Powell's damped BFGS update, from the change in the Lagrangian's slopes over the step. A kink in
    the level is left to the cuts."""
    place, curvature, change, expected = (
        walkers.place[w],
        walkers.curvature[w],
        bench.vectors[0],
        bench.vectors[1],
    )
    n, seen, assumed = len(change), 0.0, 0.0
    for k in range(n):
        expected[k] = 0.0
        for j in range(n):
            expected[k] += curvature[k, j] * (place[TRIAL, j] - place[AT, j]) / place[SCALE, j]
        change[k] = bench.slopes[COST, k] - walkers.slopes[w, COST, k]
        for row in range(LEVEL + kinked, len(bench.slopes)):
            change[k] -= walkers.multipliers[w, row] * (bench.slopes[row, k] - walkers.slopes[w, row, k])
        if bench.vectors[2, k] != place[ORTHANT, k]:  # the slopes are from either side of a possible kink
            change[k] = expected[k]
        step = (place[TRIAL, k] - place[AT, k]) / place[SCALE, k]
        seen, assumed = seen + change[k] * step, assumed + expected[k] * step
    if not (assumed > 0 and abs(seen) < 1e6 * assumed):
        return
    if seen < 0.2 * assumed:
        blend = 0.8 * assumed / (assumed - seen)
        for k in range(n):
            change[k] = blend * change[k] + (1 - blend) * expected[k]
        seen = 0.2 * assumed
    for k in range(n):
        for j in range(n):
            curvature[k, j] += change[k] * change[j] / seen - expected[k] * expected[j] / assumed


@lean
def _plan(ground: Ground, walkers: Walkers, w: int, bench: Bench, hope: float) -> int:
    """Choose the next trial point. Returns the walker's status."""
    state, values = walkers.state[w], walkers.values[w]
    if state[RADIUS] < 1e-7 * extent(walkers.place[w], AT) or not propose(walkers, w, ground.cheapest, bench):
        return STUCK
    now, stake = merit(walkers, w, values, ground.cheapest), abs(values[COST])
    stake += 0.0 if ground.cheapest else abs(values[LEVEL])
    state[MERIT] = now
    allowed = values[LEVEL] >= 0 or not ground.cheapest
    for row in range(LEVEL + 1, len(values)):
        allowed = allowed and values[row] >= 0
    arrived = state[STRIDE] == 0 or (allowed and state[PROMISED] <= _TOLERANCE * stake)
    if arrived and state[AGE] == 1 and ground.cheapest:  # the sides of zero were chosen without a multiplier
        state[STRIDE] = 0.0
    elif arrived:
        return (
            STUCK
            if state[SETBACKS] >= (1 if ground.has_kinks else 4) or not _has_slope(walkers.slopes[w, LEVEL])
            else ARRIVED
        )
    state[PROMISED] = max(state[PROMISED], 100 * _TOLERANCE * stake)
    at_best = now - hope * (state[PROMISED] + 0.01 * stake)
    if state[AGE] > 2 and state[STRIDE] < 0.9 * state[RADIUS] and at_best > ground.loss[walkers.agent[w]]:
        return OUTDONE
    return WALKING


@lean
def _has_slope(slopes: Floats) -> bool:
    total = 0.0
    for slope in slopes:
        total += abs(slope)
    return total > 0
