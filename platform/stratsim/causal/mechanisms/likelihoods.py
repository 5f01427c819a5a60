"""Losses (negative log-likelihoods, 0 for a perfect fit) and their derivatives, for a block of rows.

A design `x` has shape (terms, rows) and starts with the intercept. The first coefficients are those of
the terms, once for each linear predictor; an ordered outcome's cut points follow them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stratsim.causal.tables.column import Floats
from stratsim.engine.kernels import kernel


class Derivatives(NamedTuple):
    """The total loss, each row's gradient (coefficients, rows), and the Hessian.

    `weights` is each row's curvature, where there is a single linear predictor.
    """

    loss: float
    scores: Floats
    hessian: Floats
    weights: Floats | None = None


def sigmoid(z: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -z)))


@dataclass(frozen=True)
class Likelihood:
    """Least squares, which is also the frame for any loss of a single linear predictor."""

    @property
    def predictors(self) -> int:
        return 1

    def start(self, y: Floats, terms: int) -> Floats:
        """The best coefficients that use the intercept alone."""
        return np.pad([self._link(float(y.mean()), len(y))], (0, terms - 1))

    def derivatives(self, x: Floats, offset: Floats, y: Floats, theta: Floats) -> Derivatives:
        loss, slope, weights = self._rows(theta @ x + offset, y)
        return Derivatives(float(loss.sum()), x * slope, (x * weights) @ x.T, weights)

    def _link(self, mean: float, rows: int) -> float:
        return mean

    def _rows(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        residual = eta - y
        return residual**2 / 2, residual, np.ones(len(y))


LEAST_SQUARES = Likelihood()


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """P(y = 1) = sigmoid(eta)."""

    def _link(self, mean: float, rows: int) -> float:
        return float(np.log((mean + 0.5 / rows) / (1 - mean + 0.5 / rows)))

    def _rows(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        softplus = np.logaddexp(0, eta)
        p = np.exp(eta - softplus)
        return softplus - y * eta, p - y, p * (1 - p)


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """A count of mean m = exp(eta) and variance m + dispersion * m^2; Poisson as the dispersion nears 0."""

    dispersion: float

    def _link(self, mean: float, rows: int) -> float:
        return float(np.log(mean + 0.5 / rows))

    def _rows(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        a = self.dispersion
        log_inflation = np.logaddexp(0, eta + np.log(a))
        share, deflation = np.exp(eta - log_inflation), np.exp(-log_inflation)
        loss = (y + 1 / a) * (log_inflation - np.log1p(a * y)) - y * (eta - np.log(np.maximum(y, 1)))
        return loss, share - y * deflation, (1 + a * y) * share * deflation


@dataclass(frozen=True)
class Ordinal(Likelihood):
    """P(y > k) = sigmoid(eta - cut[k]) for y in 0..levels-1, with cut[0] = 0."""

    levels: int

    def start(self, y: Floats, terms: int) -> Floats:
        counts = np.bincount(y.astype(int), minlength=self.levels) + 1e-3
        below = np.cumsum(counts)[:-1] / counts.sum()
        cuts = np.log(below / (1 - below))
        return np.concatenate([-cuts[:1], np.zeros(terms - 1), cuts[1:] - cuts[0]])

    def derivatives(self, x: Floats, offset: Floats, y: Floats, theta: Floats) -> Derivatives:
        eta, level = theta[: len(x)] @ x + offset, y.astype(int)
        cuts = np.r_[-np.inf, 0, theta[len(x) :], np.inf]
        upper, lower = cuts[level + 1] - eta, cuts[level] - eta
        # P = sigmoid(upper) sigmoid(-lower) (1 - exp(lower - upper)), which keeps its digits in the tails.
        gap = 1 / np.expm1(upper - lower)
        loss = np.logaddexp(0, -upper) + np.logaddexp(0, lower) + np.log1p(gap)
        free = np.arange(1, self.levels - 1)[:, None]
        of_upper, of_lower = np.vstack([-x, free == level]), np.vstack([-x, free == level - 1])
        of_gap = of_upper - of_lower
        above, below = sigmoid(-upper), sigmoid(lower)
        curvatures = [
            (of_upper, above * (1 - above)),
            (of_lower, below * (1 - below)),
            (of_gap, gap * (1 + gap)),
        ]
        hessian = np.sum([(part * weight) @ part.T for part, weight in curvatures], axis=0)
        total = float(loss.sum()) if np.all(np.diff(cuts) > 0) else np.inf
        return Derivatives(total, of_lower * below - of_upper * above - of_gap * gap, hessian)


@dataclass(frozen=True)
class Multinomial(Likelihood):
    """P(y = k) is proportional to exp(eta[k]), with eta[0] = 0."""

    levels: int

    @property
    def predictors(self) -> int:
        return self.levels - 1

    def start(self, y: Floats, terms: int) -> Floats:
        logs = np.log(np.bincount(y.astype(int), minlength=self.levels) + 0.5)
        return np.column_stack([logs[1:] - logs[0], np.zeros((self.predictors, terms - 1))]).ravel()

    def derivatives(self, x: Floats, offset: Floats, y: Floats, theta: Floats) -> Derivatives:
        eta = np.vstack([np.zeros(len(y)), theta.reshape(self.predictors, -1) @ x])
        eta -= eta.max(axis=0)
        log_p = eta - np.log(np.exp(eta).sum(axis=0))
        chosen = np.arange(self.levels)[:, None] == y
        p = np.exp(log_p[1:])
        upper = _multinomial_curvature(x, p).reshape(len(x), len(x), len(p), len(p))
        hessian = upper + upper.swapaxes(0, 1) * ~np.eye(len(x), dtype=bool)[:, :, None, None]
        hessian = hessian.transpose(2, 0, 3, 1).reshape(len(theta), len(theta))
        scores = ((p - chosen[1:])[:, None] * x).reshape(len(theta), -1)
        return Derivatives(float(-log_p[chosen].sum()), scores, hessian)


@kernel
def _multinomial_curvature(x: Floats, p: Floats) -> Floats:
    """Sums of x[i] x[j] (diag(p) - p p') for i <= j: (terms, terms, predictors^2).

    Most terms are indicators and 0 in most rows, which a matrix product could not skip.
    """
    terms, predictors = len(x), len(p)
    sums = np.zeros((terms, terms, predictors * predictors))
    weights, present = np.empty(predictors * predictors), np.empty(terms, np.int64)
    for row in range(x.shape[1]):
        for a in range(predictors):
            for b in range(predictors):
                weights[a * predictors + b] = p[a, row] * ((a == b) - p[b, row])
        count = 0
        for i in range(terms):
            present[count] = i
            count += x[i, row] != 0
        for first in range(count):
            for j in present[first:count]:
                product, target = x[present[first], row] * x[j, row], sums[present[first], j]
                for k in range(len(weights)):
                    target[k] += product * weights[k]
    return sums
