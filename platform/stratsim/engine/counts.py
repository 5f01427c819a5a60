"""Quantiles of the Poisson and binomial distributions, in a time that hardly grows with the mean.

Both are written as one family: `trials` is infinite for a Poisson, whose mean is then `p`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.elementary import exp, log1p
from stratsim.engine.kernels import inlined, kernel
from stratsim.engine.lanes import WIDTH, Lanes, choose, gather_far, pack, reals, store

Floats = NDArray[np.float64]
_SMALL_MEAN = 20.0
_HUGE_VARIANCE = 1e9  # here the expansion is closer than a sum in floating point


@inlined
def _ratio(k: float, trials: float, p: float) -> float:
    """P(k + 1) / P(k)."""
    return p / (k + 1) if trials == math.inf else (trials - k) * p / ((k + 1) * (1 - p))


@inlined
def _mass(k: float, trials: float, p: float) -> float:
    if trials == math.inf:
        return math.exp(k * math.log(p) - p - math.lgamma(k + 1))
    ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
    return math.exp(ways + k * math.log(p) + (trials - k) * math.log1p(-p))


@inlined
def _from_zero(u: Lanes, trials: Lanes, p: Lanes, small: Lanes) -> Lanes:
    """Add up the masses from 0, in the lanes where the mean is small; 0 in the others."""
    poisson = trials == math.inf
    mass = choose(small, exp(choose(poisson, 0.0 - p, trials * log1p(0.0 - p))), 1.0)
    factor, fall = choose(poisson, p, trials * p / (1.0 - p)), choose(poisson, 0.0, p / (1.0 - p))
    rest, count, k = u - mass, reals(0.0), 0
    while pack(rest > 0.0):
        count = choose(rest > 0.0, count + 1.0, count)
        mass = mass * (factor - k * fall) * (1 / (k + 1))
        k += 1
        rest = choose(mass > (1e-18 if k > _SMALL_MEAN else 0.0), choose(trials > k, rest - mass, 0.0), 0.0)
    return count


@inlined
def _from_tail(u: float, k: float, trials: float, p: float) -> float:
    """Walk out from the guess k until nothing is left, then add up the nearer tail on the way back."""
    mass, tail = _mass(k, trials, p), min(u, 1 - u)
    if u < 0.5:
        while k > 0 and mass > 1e-15 * tail:
            k, mass = k - 1, mass / _ratio(k - 1, trials, p)
        while mass < tail:
            k, tail, mass = k + 1, tail - mass, mass * _ratio(k, trials, p)
    else:
        while k < trials and mass > 1e-15 * tail:
            k, mass = k + 1, mass * _ratio(k, trials, p)
        while mass <= tail and k > 0:
            k, tail, mass = k - 1, tail - mass, mass / _ratio(k - 1, trials, p)
    return k


@inlined
def _quantile(u: float, w: float, trials: float, p: float) -> float:
    """A Cornish-Fisher expansion in w = ndtri(u) settles most draws; the doubtful ones are summed."""
    poisson = trials == math.inf
    mean, variance = (p, p) if poisson else (trials * p, trials * p * (1 - p))
    third, fourth = (1.0, 1.0) if poisson else (1 - 2 * p, 1 - 6 * p * (1 - p))
    sd, square = math.sqrt(variance), w * w
    correction = fourth * (square - 3) / 24 - third * third * (2 * square - 5) / 36 - 1 / 24
    x = mean + sd * w + third * (square - 1) / 6 + w * correction / sd + 0.5
    k, doubt = np.floor(x), (4 + 2 * square + square * square) / (40 * variance)
    if variance > _HUGE_VARIANCE or (doubt < x - k < 1 - doubt and 0 < k < trials):
        return float(k)
    return _from_tail(u, min(max(k, 0.0), trials), trials, p)


@kernel
def _quantiles(u: Floats, w: Floats, trials: Floats, p: Floats, mean: Floats) -> Floats:
    result = np.empty(len(u) + WIDTH)
    lanes = np.minimum(np.arange(WIDTH), len(u) - 1) * 8
    for start in range(0, len(u), WIDTH):
        if start + WIDTH > len(u):
            lanes = np.minimum(lanes, 8 * (len(u) - 1 - start))
        at, offsets = 8 * start, lanes.ctypes.data
        small = gather_far(mean.ctypes.data + at, offsets) < _SMALL_MEAN
        level, size = gather_far(u.ctypes.data + at, offsets), gather_far(trials.ctypes.data + at, offsets)
        store(
            result.ctypes.data + at, _from_zero(level, size, gather_far(p.ctypes.data + at, offsets), small)
        )
    for i in range(len(u)):
        if not mean[i] < _SMALL_MEAN:
            result[i] = _quantile(u[i], w[i], trials[i], p[i]) if np.isfinite(mean[i]) else np.nan
    return result[: len(u)]


def count_quantile(u: Floats, w: Floats, trials: Floats, p: Floats, mean: Floats) -> Floats:
    """The least k with P(K <= k) >= u, given w = ndtri(u) and, for a binomial, p <= 1/2.

    A plain function pickles by name, whereas a kernel would be compiled again by whoever receives it.
    """
    return _quantiles(u, w, trials, p, mean)
