"""A walker's next step: the best for a quadratic model of the cost and a piecewise linear one of the level.

    minimise  slopes'd + d' curvature d / 2 + penalty * shortfall
    subject to  each plane of the level + shortfall >= aim,  each limit's plane >= 0,  d within the box

The planes are the tangent at the walker and the cuts from points that it tried, which let it follow a kink.
Without a threshold the aim is out of reach and the penalty is 1, so the level counts in full.
"""

from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.convex.pivoting import Tableau, minimise, tableau_for
from stratsim.strategy.lean import lean
from stratsim.strategy.search.landscape import COST, LEVEL
from stratsim.strategy.search.walkers import (
    AT,
    CUTS,
    HIGH,
    LOW,
    ORTHANT,
    PENALTY,
    PROMISED,
    RADIUS,
    SCALE,
    STRIDE,
    TRIAL,
    Walkers,
    extent,
)

_CLEARANCE = 1e-9
_STIFFNESS = 100.0


class Bench(NamedTuple):
    """Working memory. Unknown j belongs to action[j], and is its step less corner[j], over stride[j]."""

    tableau: Tableau
    action: Integers
    corner: Floats
    stride: Floats
    weights: Floats
    slopes: Floats
    vectors: Floats


def bench_for(walkers: Walkers) -> Bench:
    rows, n = walkers.slopes.shape[1:]
    size = n + rows + walkers.cuts.shape[1]
    arrays = np.zeros(n), np.zeros(n), np.zeros(size), np.zeros((rows, n)), np.zeros((3, n))
    return Bench(tableau_for(size), np.zeros(n, np.int64), *arrays)


@lean
def propose(walkers: Walkers, w: int, cheapest: bool, bench: Bench) -> bool:
    """Set the walker's TRIAL, its multipliers and what the step promises. False if there is no step."""
    place, state, values, slopes = walkers.place[w], walkers.state[w], walkers.values[w], walkers.slopes[w]
    free = _free_actions(place, state[RADIUS], bench)
    planes = 1 + min(int(state[CUTS]), walkers.cuts.shape[1])
    size = free + 1 + planes + len(values) - LEVEL - 1
    rise = _length(slopes[LEVEL], bench, free)
    pull = _length(slopes[COST], bench, free) + 1e-300
    for j in range(free):
        pull += walkers.curvature[w, bench.action[j], bench.action[j]] * bench.stride[j] ** 2
    if free == 0 or (cheapest and rise == 0):
        return False
    aim = _CLEARANCE * _gross(place, slopes[LEVEL]) if cheapest else values[LEVEL] + rise
    penalty = _STIFFNESS * pull / rise if cheapest else 1.0
    rise = rise or pull
    weight = 1 / (pull if cheapest else pull + rise)
    for repair in (1.0, 0.0):  # if a limit cannot be met within the box, it must at least get no worse
        _objective(walkers, w, bench, free, size, weight, penalty * rise)
        for plane in range(planes):
            gradient, level = _plane(walkers, w, plane)
            _row(bench, gradient, level - aim, free + 1 + plane, free, size, rise)
            bench.tableau.cells[free + 1 + plane, free] = 1.0
        for row in range(LEVEL + 1, len(values)):
            clearance, slack = _CLEARANCE * _gross(place, slopes[row]), values[row]
            excess = repair * (slack - clearance) if slack < 0 else max(slack - clearance, 0.0)
            scale = _length(slopes[row], bench, free) + 1e-300
            _row(bench, slopes[row], min(excess, 2 * scale), size - len(values) + row, free, size, scale)
        if minimise(bench.tableau, free + 1, size):
            _take(walkers, w, bench, free, planes, weight, cheapest)
            return True
    return False


@lean
def _free_actions(place: Floats, radius: float, bench: Bench) -> int:
    free = 0
    for k in range(place.shape[1]):
        low, high = _interval(place, k)
        down = max((low - place[AT, k]) / place[SCALE, k], -radius)
        up = min((high - place[AT, k]) / place[SCALE, k], radius)
        if down < up:
            bench.action[free], bench.corner[free], bench.stride[free] = k, down, up - down
            free += 1
    return free


@lean
def _interval(place: Floats, k: int) -> tuple[float, float]:
    """Costs and scores often have a kink at zero, so no single step crosses it."""
    if place[ORTHANT, k] == 0:
        return place[AT, k], place[AT, k]
    if place[ORTHANT, k] > 0:
        return max(place[LOW, k], 0.0), place[HIGH, k]
    return place[LOW, k], min(place[HIGH, k], 0.0)


@lean
def _length(slopes: Floats, bench: Bench, free: int) -> float:
    """How much a plane varies over the box."""
    total = 0.0
    for j in range(free):
        total += abs(slopes[bench.action[j]]) * bench.stride[j]
    return total


@lean
def _gross(place: Floats, slopes: Floats) -> float:
    total = 0.0
    for k in range(len(slopes)):
        total += abs(slopes[k] * place[AT, k]) / place[SCALE, k]
    return total


@lean
def _objective(
    walkers: Walkers, w: int, bench: Bench, free: int, size: int, weight: float, fine: float
) -> None:
    cells, curvature = bench.tableau.cells, walkers.curvature[w]
    for i in range(free):
        k, scale = bench.action[i], weight * bench.stride[i]
        pull = walkers.slopes[w, COST, k]
        for j in range(free):
            pull += curvature[k, bench.action[j]] * bench.corner[j]
            cells[i, j] = scale * curvature[k, bench.action[j]] * bench.stride[j]
        cells[i, size + 1], cells[i, free], cells[free, i] = scale * pull, 0.0, 0.0
        bench.tableau.room[i] = 1.0
    cells[free, free], cells[free, size + 1], bench.tableau.room[free] = 0.0, weight * fine, np.inf


@lean
def _plane(walkers: Walkers, w: int, plane: int) -> tuple[Floats, float]:
    """A plane's slopes, and its value at the walker. A cut is lifted so that it never lies below the level
    there, and more so the further away it was made."""
    level = walkers.values[w, LEVEL]
    if plane == 0:
        return walkers.slopes[w, LEVEL], level
    cut, place = walkers.cuts[w, plane - 1], walkers.place[w]
    n = place.shape[1]
    error, distance, steepness = cut[-1] - level, 0.0, 0.0
    for k in range(n):
        apart = (place[AT, k] - cut[k]) / place[SCALE, k]
        error, distance, steepness = (
            error + cut[n + k] * apart,
            distance + apart**2,
            steepness + abs(cut[n + k]),
        )
    if error < 0:
        return walkers.slopes[w, LEVEL], level + abs(error) + steepness
    return cut[n : 2 * n], level + max(error, 0.01 * steepness * distance)


@lean
def _row(bench: Bench, slopes: Floats, excess: float, row: int, free: int, size: int, scale: float) -> None:
    cells = bench.tableau.cells
    bench.weights[row] = weight = 1 / scale
    for j in range(free):
        cells[row, j] = weight * slopes[bench.action[j]] * bench.stride[j]
        excess += slopes[bench.action[j]] * bench.corner[j]
    cells[row, free], cells[row, size + 1] = 0.0, weight * excess


@lean
def _take(
    walkers: Walkers, w: int, bench: Bench, free: int, planes: int, weight: float, cheapest: bool
) -> None:
    place, state, solution = walkers.place[w], walkers.state[w], bench.tableau.solution
    step, multipliers = bench.vectors[0], walkers.multipliers[w]
    negligible = 1e-7 * extent(place, AT)
    for k in range(len(step)):
        step[k], place[TRIAL, k] = 0.0, place[AT, k]
    state[STRIDE] = 0.0
    for j in range(free):
        k, (low, high) = bench.action[j], _interval(place, bench.action[j])
        amount = place[AT, k] + place[SCALE, k] * (bench.corner[j] + bench.stride[j] * solution[j])
        if abs(amount) < negligible * place[SCALE, k]:
            amount = 0.0
        blur = 1e-14 * (abs(amount) + abs(place[AT, k]))
        place[TRIAL, k] = low if amount <= low + blur else high if amount >= high - blur else amount
        step[k] = (place[TRIAL, k] - place[AT, k]) / place[SCALE, k]
        state[STRIDE] = max(state[STRIDE], abs(step[k]))
    multipliers[LEVEL] = 0.0
    for row in range(free + 1, free + 1 + planes):
        multipliers[LEVEL] += solution[row] * bench.weights[row] / weight
    for row in range(LEVEL + 1, len(multipliers)):
        position = free + planes + row - LEVEL
        multipliers[row] = solution[position] * bench.weights[position] / weight
    natural = _length(walkers.slopes[w, COST], bench, free) / _length(walkers.slopes[w, LEVEL], bench, free)
    state[PENALTY] = max(1.5 * multipliers[LEVEL], 0.5 * natural) if cheapest else 1.0
    if cheapest and solution[free] > 0:  # the aim is out of reach for now, so its multiplier means little
        multipliers[LEVEL] *= 2 / _STIFFNESS
    state[PROMISED] = _promised(walkers, w, step, planes, cheapest)


@lean
def _promised(walkers: Walkers, w: int, step: Floats, planes: int, cheapest: bool) -> float:
    """By how much the model expects the step to lower the merit."""
    values, level, fall = walkers.values[w], np.inf, 0.0
    for plane in range(planes):
        slopes, height = _plane(walkers, w, plane)
        for k in range(len(step)):
            height += slopes[k] * step[k]
        level = min(level, height)
    for k in range(len(step)):
        pull = walkers.slopes[w, COST, k]
        for j in range(len(step)):
            pull += walkers.curvature[w, k, j] * step[j] / 2
        fall -= pull * step[k]
    credit = min(level, 0.0) if cheapest else level
    return float(
        merit(walkers, w, values, cheapest) - (values[COST] - fall - walkers.state[w, PENALTY] * credit)
    )


@lean
def merit(walkers: Walkers, w: int, values: Floats, cheapest: bool) -> float:
    """The loss at some values, with a fine in place of each refusal."""
    total = values[COST] - walkers.state[w, PENALTY] * (
        min(values[LEVEL], 0.0) if cheapest else values[LEVEL]
    )
    for row in range(LEVEL + 1, len(values)):
        total -= 2 * walkers.multipliers[w, row] * min(values[row], 0.0)
    return float(total)
