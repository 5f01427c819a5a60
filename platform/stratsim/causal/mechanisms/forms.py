"""Each kind of mechanism: how it is fitted, its equation, and how its noise is recovered from a row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stratsim.causal.mechanisms import counts
from stratsim.causal.mechanisms.likelihoods import (
    LEAST_SQUARES,
    Bernoulli,
    Likelihood,
    Multinomial,
    NegativeBinomial,
    Ordinal,
)
from stratsim.causal.mechanisms.regression import PILOT_ROWS, Regression, Sample, regress
from stratsim.causal.mechanisms.terms import Term, require_few_levels
from stratsim.causal.tables.column import Column, Floats
from stratsim.engine.distributions import logit
from stratsim.engine.nodes import (
    ZERO,
    Node,
    Value,
    apply,
    as_node,
    call,
    clip,
    equal,
    lookup,
    maximum,
    minimum,
    symbol,
    total,
    where,
)
from stratsim.engine.noise import Noise

_FIRST_HELPER = 1000  # terms from here on serve abduction and are no part of an equation


class Equation(NamedTuple):
    """A variable's value; its noise terms given a table row; and those of new people, unless uniform."""

    value: Node
    abduced: dict[Node, Node]
    fresh: dict[Node, Node]


class Mechanism(ABC):
    """name := f(linear predictors of the parents, noise), where a stated effect is part of `offset`."""

    def __init__(
        self, name: str, column: Column, terms: Sequence[Term], offset: Node, sample: Sample
    ) -> None:
        self.name, self.column, self.terms, self.offset = name, column, terms, offset
        self.regressions = [regress(law, terms, shift, rows) for law, shift, rows in self.parts(sample)]
        self._settle(sample)

    @abstractmethod
    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        """The likelihood, offset and sample of each regression."""

    @abstractmethod
    def equation(self, draw: Node | None = None) -> Equation:
        """Under the fitted coefficients, or under the draw whose number is `draw`."""

    @cached_property
    def fitted(self) -> Equation:
        return self.equation()

    def _settle(self, sample: Sample) -> None:  # noqa: B027
        """Learn what is needed besides the regressions."""

    def _noise(self, term: int, law: str = "uniform") -> Node:
        return Noise(self.name, term, law).node

    def _helper(self, term: int = 0) -> Node:
        return self._noise(_FIRST_HELPER + term)

    def _residual_pool(self, regression: Regression, sample: Sample) -> Node:
        """The residual of a random row."""
        sample = sample.thinned(PILOT_ROWS)
        residuals = sample.y[sample.rows] - sample.values(predictor(regression))
        return lookup(residuals, self._helper(1) * len(residuals))


def coefficient(regression: Regression, place: int, draw: Node | None) -> Node:
    return as_node(regression.theta[place]) if draw is None else lookup(regression.draws[:, place], draw)


def predictor(regression: Regression, draw: Node | None = None, which: int = 0) -> Node:
    first = which * len(regression.terms)
    terms = enumerate(regression.terms, first)
    return (
        total(coefficient(regression, place, draw) * term.node for place, term in terms) + regression.offset
    )


def _coin(z: Node, noise: Node, heads: Node, within: Node) -> tuple[Node, Node]:
    """bernoulli(sigmoid(z)), and a draw from the range of its noise that gives `heads`."""
    p = apply("sigmoid", z)
    return logit(noise) < z, where(heads, within * p, p + within * (1 - p))


class Linear(Mechanism):
    """y = eta + e."""

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        return [(LEAST_SQUARES, self.offset, sample)]

    def _settle(self, sample: Sample) -> None:
        self._pool = self._residual_pool(self.regressions[0], sample)

    def equation(self, draw: Node | None = None) -> Equation:
        eta, e = predictor(self.regressions[0], draw), self._noise(0, "residual")
        return Equation(eta + e, {e: symbol(self.name) - eta}, {e: self._pool})


class Positive(Mechanism):
    """y = exp(eta + e). If the column holds zeros, a logistic mechanism first decides whether y > 0."""

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        above = sample.y > 0
        logs = replace(sample, y=np.log(np.where(above, sample.y, 1)), rows=sample.rows[above[sample.rows]])
        gate = [(Bernoulli(), ZERO, replace(sample, y=above.astype(float)))] * (self.column.extremes[0] == 0)
        return [(LEAST_SQUARES, self.offset, logs), *gate]

    def _settle(self, sample: Sample) -> None:
        self._pool = self._residual_pool(self.regressions[0], self.parts(sample)[0][2])

    def equation(self, draw: Node | None = None) -> Equation:
        y, eta, e = symbol(self.name), predictor(self.regressions[0], draw), self._noise(0, "residual")
        value, abduced = apply("exp", eta + e), {e: apply("log", y) - eta}
        if len(self.regressions) == 2:
            u = self._noise(1)
            above, abduced[u] = _coin(predictor(self.regressions[1], draw), u, y > 0, self._helper())
            value, abduced[e] = where(above, value, 0), where(y > 0, abduced[e], self._pool)
        return Equation(value, abduced, {e: self._pool})


class Count(Mechanism):
    """y = the u-quantile of a negative binomial of mean exp(eta), plus an excess.

    The excess is 0 but for a row so far out in the tail that no u in floating point reaches it.
    """

    _dispersion = 1.0  # a first fit that outliers cannot drag far

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        return [(NegativeBinomial(self._dispersion), self.offset, sample)]

    def _settle(self, sample: Sample) -> None:
        pilot = sample.thinned(PILOT_ROWS)
        self._dispersion = counts.best_dispersion(pilot.y[pilot.rows], pilot.values(self._mean(None)))
        self.regressions = [regress(NegativeBinomial(self._dispersion), self.terms, self.offset, sample)]

    def _mean(self, draw: Node | None) -> Node:
        """Capped far above the data, where an exponential would otherwise run away."""
        return minimum(apply("exp", predictor(self.regressions[0], draw)), 10 * self.column.extremes[1] + 100)

    def equation(self, draw: Node | None = None) -> Equation:
        y, u, excess = symbol(self.name), self._noise(0), self._noise(1, "residual")
        law = [self._mean(draw), as_node(self._dispersion)]
        count = call(counts.quantile, [u, *law])
        abduced = {u: call(counts.rank, [y, self._helper(), *law]), excess: y - count}
        return Equation(maximum(count + excess, 0), abduced, {excess: ZERO})


class _Discrete(Mechanism):
    """A mechanism over the places 0..k-1 of the values that the column holds."""

    def _coded(self, sample: Sample) -> Sample:
        require_few_levels(self.name, self._levels)
        return replace(sample, y=np.searchsorted(self.column.distinct, sample.y).astype(float))

    @property
    def _levels(self) -> int:
        return len(self.column.distinct)

    @cached_property
    def _place(self) -> Node:
        """The place of the row's own value."""
        return total(symbol(self.name) >= value for value in self.column.distinct[1:])

    def _value(self, place: Node) -> Node:
        values: Floats = self.column.distinct
        return place if np.array_equal(values, np.arange(len(values))) else lookup(values, place)


class Logistic(_Discrete):
    """y is the higher of its two values when u < sigmoid(eta)."""

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        return [(Bernoulli(), self.offset, self._coded(sample))]

    def equation(self, draw: Node | None = None) -> Equation:
        u = self._noise(0)
        high, abduced = _coin(predictor(self.regressions[0], draw), u, self._place, self._helper())
        return Equation(self._value(high), {u: abduced}, {})


class Ordered(_Discrete):
    """y's place is the number of cut points below eta + e, for a standard logistic e."""

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        return [(Ordinal(self._levels), self.offset, self._coded(sample))]

    def equation(self, draw: Node | None = None) -> Equation:
        regression = self.regressions[0]
        thetas = regression.theta[None] if draw is None else regression.draws
        cuts = np.sort(np.pad(thetas[:, len(regression.terms) :], ((0, 0), (1, 0))), axis=1)
        edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        first = ZERO if draw is None else draw * edges.shape[1]
        eta, e = predictor(regression, draw), self._noise(0, "residual")
        low, high = (lookup(edges.ravel(), first + self._place + k) - eta for k in (0, 1))
        levels = [as_node(cut[0]) if draw is None else lookup(cut, draw) for cut in cuts.T]
        place = total(eta + e > level for level in levels)
        return Equation(
            self._value(place), {e: _logistic_between(low, high, self._helper())}, {e: logit(self._helper())}
        )


def _logistic_between(low: Node, high: Node, within: Node) -> Node:
    """Far out in a tail the probabilities saturate, so the draw is also held inside its bounds."""
    below, above = apply("sigmoid", low), apply("sigmoid", high)
    return clip(logit(clip(below + within * (above - below), 1e-300, 1 - 1e-16)), low + 1e-9, high - 1e-9)


class Categorical(_Discrete):
    """y's place is the k with the largest eta[k] + g[k], for standard Gumbel g (the Gumbel-max model).

    Unlike inverting a CDF, this gives the same counterfactuals in whatever order the categories are listed.
    """

    def parts(self, sample: Sample) -> list[tuple[Likelihood, Node, Sample]]:
        return [(Multinomial(self._levels), ZERO, self._coded(sample))]

    def equation(self, draw: Node | None = None) -> Equation:
        places = range(self._levels)
        etas = [ZERO, *(predictor(self.regressions[0], draw, k) for k in places[:-1])]
        gumbels = [self._noise(k, "residual") for k in places]
        waits = [-apply("log", self._helper(k)) for k in range(self._levels + 1)]
        # A race of exponentials: the row's own category came first, and each other had some way to go.
        top = maximum(*etas)
        etas = [maximum(eta - top, -600) for eta in etas]
        odds = [apply("exp", eta) for eta in etas]
        winning = waits[-1] / total(odds)
        abduced = [
            -apply("log", odds[k] * winning + where(equal(self._place, k), 0, waits[k])) for k in places
        ]
        return Equation(
            self._value(_largest([eta + g for eta, g in zip(etas, gumbels, strict=True)])),
            dict(zip(gumbels, abduced, strict=True)),
            {g: -apply("log", wait) for g, wait in zip(gumbels, waits, strict=False)},
        )


def _largest(values: Sequence[Value]) -> Node:
    best, place = as_node(values[0]), ZERO
    for k, value in enumerate(values[1:], 1):
        best, place = maximum(best, value), where(best < value, k, place)
    return place


KINDS: dict[str, type[Mechanism]] = {
    "linear": Linear,
    "positive": Positive,
    "count": Count,
    "logistic": Logistic,
    "ordered": Ordered,
    "categorical": Categorical,
}
