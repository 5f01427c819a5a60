"""The test that a found rule must pass on fresh agents."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from stratsim.engine.program import Floats

# For independent symmetric terms, P(sum D > z sqrt(sum D^2)) <= 3.18 P(N(0, 1) > z) at every sample size
# (Bentkus and Dzindzalieva's bound on weighted sums of random signs).
SYMMETRIC_TAIL = 3.18
ALPHA = 0.001
Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """I(f) with its standard error and 95% interval."""

    improvement: float
    se: float

    @classmethod
    def of(cls, gains: Floats) -> "Estimate":
        """From independent terms whose mean is I(f)."""
        return cls(float(gains.mean()), float(gains.std(ddof=1)) / math.sqrt(len(gains)))

    @property
    def low(self) -> float:
        return self.improvement - Z_95 * self.se

    @property
    def high(self) -> float:
        return self.improvement + Z_95 * self.se


def strength(gains: Floats) -> float:
    """sum D / sqrt(sum D^2): about a t statistic, but sqrt(k) for k equal gains and no losses."""
    unit = _unit(gains)
    return float(unit.sum()) if len(unit) else -math.inf


def critical(alpha: float) -> float:
    """How many standard errors chance exceeds with probability at most `alpha`."""
    return -NormalDist().inv_cdf(alpha / SYMMETRIC_TAIL)


def significant(mean: float, se: float, alpha: float = ALPHA, above: float = 0.0) -> bool:
    """Whether a mean exceeds `above`, for when only its standard error is at hand."""
    return mean - critical(alpha) * se > above


def confirmed(gains: Floats, alpha: float) -> bool:
    """Whether the mean gain is positive; if it is not, the chance of True is at most `alpha`.

    That is exact when the gains are symmetric about 0, as treated minus control is under no effect. Rare
    large losses make the statistic's upper tail heavier, so their skew raises the bar by twice its
    Cornish-Fisher term.
    """
    unit = _unit(gains)
    bar = critical(alpha)
    skew = min(float((unit * unit) @ unit), 0.0)
    return float(unit.sum()) > bar - skew * (2 * bar**2 + 1) / 3


def _unit(gains: Floats) -> Floats:
    """The gains at unit length; none if all are 0 or any is not finite."""
    largest = float(np.abs(gains).max(initial=0))
    if not 0 < largest < math.inf:
        return gains[:0]
    scaled = gains / largest
    return scaled / math.sqrt(scaled @ scaled)
