"""Solving g(z) = x for one standard normal z per particle, whatever the shape of g.

The solution is the set of z where g is within a narrow window of x. Its probability is a mass where g is flat
(a discrete or clipped value) and is proportional to a density elsewhere, so one rule weighs both, and a mass
outweighs a density as it should.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from stratsim.engine.program import Floats

Curve = Callable[[Floats | float], Floats]
REACH = 8.0
HALVINGS = 22
PIECES = 256


class Shape(NamedTuple):
    """The work that a curve needs: the pieces in each of which it is monotone, and the halvings in one."""

    pieces: int
    halvings: int

    @classmethod
    def of(cls, curve: Curve) -> "Shape":
        """Judged from a scan, which is best made on a few particles."""
        steps = np.diff([curve(z) for z in np.linspace(-REACH, REACH, 129)], axis=0)
        if (np.abs(steps - steps[0]) <= 1e-10 * np.abs(steps[0])).all():
            return cls(1, 0)
        monotone = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all()
        return cls(1, HALVINGS) if monotone else cls(PIECES, HALVINGS - 8)


def invert(
    curve: Curve, shape: Shape, wanted: Floats, window: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """z drawn given |curve(z) - wanted| <= window, and an unbiased estimate of that event's probability."""
    start, stop, boost = _piece(curve, shape.pieces, wanted, window, rng)
    first, last = curve(start), curve(stop)
    sign = np.where(last >= first, 1.0, -1.0)
    ends = (start, stop, sign * first, sign * last)
    low, high = (
        _crossing(lambda z: sign * curve(z), sign * wanted + side * window, ends, shape.halvings)
        for side in (-1, 1)
    )
    mirror = np.where(low > 0, -1.0, 1.0)  # the lower tail keeps its precision
    below, above = ndtr(mirror * low), ndtr(mirror * high)
    drawn = mirror * ndtri(below + rng.random(len(low)) * (above - below))
    return np.clip(drawn, low, high), np.nan_to_num(boost * np.abs(above - below))


def _piece(
    curve: Curve, pieces: int, wanted: Floats, window: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """A piece that reaches the window, drawn by its probability, and 1 / the chance of that draw."""
    count, width = len(wanted), 2 * REACH / pieces
    start, chosen, total = np.full(count, -REACH), np.ones(count), np.zeros(count)
    scan = ((z, curve(z)) for z in np.linspace(-REACH, REACH, pieces + 1))
    for (z, left), (_, right) in pairwise(scan):
        reaches = (np.minimum(left, right) <= wanted + window) & (np.maximum(left, right) >= wanted - window)
        rows = np.flatnonzero(reaches)
        middle = -abs(z + width / 2)
        mass = ndtr(middle + width / 2) - ndtr(middle - width / 2)
        total[rows] += mass
        rows = rows[rng.random(len(rows)) * total[rows] < mass]
        start[rows], chosen[rows] = z, mass
    return start, start + width, total / chosen


def _crossing(rising: Curve, level: Floats, ends: tuple[Floats, ...], halvings: int) -> Floats:
    """Where a rising curve passes `level` within ends = (z, z', value, value'), or else the nearer end."""
    left, right, below, above = ends
    for _ in range(halvings):
        middle = (left + right) / 2
        value = rising(middle)
        under = value < level
        left, below = np.where(under, middle, left), np.where(under, value, below)
        right, above = np.where(under, right, middle), np.where(under, above, value)
    with np.errstate(all="ignore"):
        share = np.where(above > below, (level - below) / (above - below), level > below)
    return np.asarray(left + np.clip(share, 0, 1) * (right - left))
