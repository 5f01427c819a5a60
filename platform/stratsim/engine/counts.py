"""Quantiles of the Poisson and binomial distributions, in a time that hardly grows with the mean.

Both are written as one family: `trials` is infinite for a Poisson, whose mean is then `p`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stratsim.engine.kernels import inlined, kernel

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
def _from_zero(u: float, trials: float, p: float, mass: float) -> float:
    k, rest = 0.0, u - mass
    while rest > 0 and k < trials and (mass > 1e-18 or k < _SMALL_MEAN):
        mass *= _ratio(k, trials, p)
        k, rest = k + 1, rest - mass
    return k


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
    if mean < _SMALL_MEAN:
        return _from_zero(u, trials, p, math.exp(-p if poisson else trials * math.log1p(-p)))
    third, fourth = (1.0, 1.0) if poisson else (1 - 2 * p, 1 - 6 * p * (1 - p))
    sd, square = math.sqrt(variance), w * w
    correction = fourth * (square - 3) / 24 - third * third * (2 * square - 5) / 36 - 1 / 24
    x = mean + sd * w + third * (square - 1) / 6 + w * correction / sd + 0.5
    k, doubt = np.floor(x), (4 + 2 * square + square * square) / (40 * variance)
    if variance > _HUGE_VARIANCE or (doubt < x - k < 1 - doubt and 0 < k < trials):
        return float(k)
    return _from_tail(u, min(max(k, 0.0), trials), trials, p)


@kernel
def count_quantile(u: Floats, w: Floats, trials: Floats, p: Floats) -> Floats:
    """The least k with P(K <= k) >= u; NaN where p is."""
    result = np.empty(len(u))
    for i in range(len(u)):
        flip = trials[i] < math.inf and p[i] > 0.5  # count the failures, which are the rarer outcome
        k = _quantile(
            1 - u[i] if flip else u[i], -w[i] if flip else w[i], trials[i], 1 - p[i] if flip else p[i]
        )
        result[i] = np.nan if np.isnan(p[i] + trials[i]) else trials[i] - k if flip else k
    return result
