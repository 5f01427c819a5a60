"""The negative binomial distribution: mean m, variance m + dispersion * m^2."""

import math

import numpy as np

from stratsim.causal.tables.column import Floats
from stratsim.engine.kernels import inlined, kernel

POISSON = 1e-8
"""A dispersion so small that the distribution is Poisson for every purpose."""
TAIL = 1e-10
"""Ranks are kept this far from 0 and 1, where adding up probabilities loses its digits."""


def best_dispersion(y: Floats, mean: Floats) -> float:
    """The most likely dispersion given each count's mean, to within 3%."""
    counts, repeats = np.unique(y, return_counts=True)

    def log_likelihood(a: float) -> float:
        ways = [math.lgamma(k + 1 / a) - math.lgamma(1 / a) + k * math.log(a) for k in counts]
        return float(repeats @ ways - (y + 1 / a) @ np.log1p(a * mean))

    coarse = max(10.0 ** np.arange(-5, 2.1, 0.5), key=log_likelihood)
    return (
        POISSON
        if coarse < 2e-5
        else float(max(coarse * 10 ** np.arange(-0.3, 0.31, 0.025), key=log_likelihood))
    )


@inlined
def _first(mean: float, a: float) -> tuple[float, float]:
    """The least count that has any chance to speak of, and that chance."""
    k = max(np.floor(mean - 8 * math.sqrt(mean * (1 + a * mean))), 0.0)
    log_mass = -math.log1p(a * mean) * (k + 1 / a)
    if k > 0:
        log_mass += math.lgamma(k + 1 / a) - math.lgamma(1 / a) - math.lgamma(k + 1) + k * math.log(a * mean)
    return k, math.exp(log_mass)


@inlined
def _ratio(k: float, mean: float, a: float) -> float:
    """P(k + 1) / P(k)."""
    return (1 + a * k) * mean / ((k + 1) * (1 + a * mean))


@kernel
def _quantiles(u: Floats, mean: Floats, dispersion: Floats) -> Floats:
    result = np.empty(len(u))
    for i in range(len(u)):
        k, mass = _first(mean[i], dispersion[i])
        rest = u[i] - mass
        while rest > 0 and (mass > 1e-18 or k < mean[i]):
            mass *= _ratio(k, mean[i], dispersion[i])
            k, rest = k + 1, rest - mass
        result[i] = k + 0 * mean[i]  # a NaN mean gives NaN
    return result


@kernel
def _ranks(y: Floats, within: Floats, mean: Floats, dispersion: Floats) -> Floats:
    result = np.empty(len(y))
    for i in range(len(y)):
        k, mass = _first(mean[i], dispersion[i])
        below = 0.0
        while k < y[i] and below < 1 - TAIL:
            below, mass, k = below + mass, mass * _ratio(k, mean[i], dispersion[i]), k + 1
        result[i] = min(max(below + within[i] * mass, TAIL), 1 - TAIL)
    return result


def quantile(u: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """The least k with P(K <= k) >= u."""
    return _quantiles(u, mean, dispersion)


def rank(y: Floats, within: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """P(K < y) + within * P(K = y): for a uniform `within`, a draw of the u that gave y."""
    return _ranks(y, within, mean, dispersion)
