"""The distributions of the expression language, each as a function of one standard noise term.

An argument outside its domain is refused if it is a constant, and otherwise makes that agent's value NaN.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from stratsim.engine.counts import count_quantile
from stratsim.engine.nodes import (
    INFINITY,
    NAN,
    ONE,
    Node,
    apply,
    call,
    equal,
    minimum,
    total,
    where,
)
from stratsim.engine.program import Floats
from stratsim.errors import InputError

Draw = Callable[..., Node]
"""draw(law, *shapes) gives the equation's next noise term."""


def _require(value: Node, holds: Node, demand: str) -> Node:
    if holds.is_constant and holds is not ONE:
        raise InputError(f"{demand}, not {value!r}")
    return where(holds, value, NAN)


def _spread(value: Node, name: str) -> Node:
    return (
        value
        if value.op in ("exp", "abs", "sqrt")
        else _require(value, value >= 0, f"{name} must be 0 or more")
    )


def _shape(value: Node) -> Node:
    return _require(value, (value > 0) * (value < INFINITY), "a shape must be positive")


def _probability(p: Node) -> Node:
    return (
        p if p.op == "sigmoid" else _require(p, (p >= 0) * (p <= 1), "a probability must be between 0 and 1")
    )


def logit(p: Node) -> Node:
    return apply("log", p / (1 - p))


def normal(draw: Draw, mean: Node, sd: Node) -> Node:
    return mean + _spread(sd, "sd") * draw("normal")


def uniform(draw: Draw, low: Node, high: Node) -> Node:
    return low + _spread(high - low, "high - low") * draw("uniform")


def bernoulli(draw: Draw, p: Node) -> Node:
    """U < p. For p = sigmoid(z) that is logit(U) < z, which spares every counterfactual an exponential."""
    return logit(draw("uniform")) < p.args[0] if p.op == "sigmoid" else draw("uniform") < _probability(p)


def chance(equation: Node) -> Node | None:
    """p if the equation is bernoulli(p), and z if it is bernoulli(sigmoid(z))."""
    if equation.op != "lt":
        return None
    noise, level = equation.args
    if noise.op == "log" and noise.args[0].op == "div" and noise is logit(noise.args[0].args[0]):
        noise = noise.args[0].args[0]
    return level if noise.op == "noise" and noise.value.law == "uniform" else None


def lognormal(draw: Draw, mu: Node, sigma: Node) -> Node:
    return apply("exp", mu + _spread(sigma, "sigma") * draw("normal"))


def exponential(draw: Draw, scale: Node) -> Node:
    return _spread(scale, "scale") * -apply("log1p", -draw("uniform"))


def gamma(draw: Draw, shape: Node, scale: Node) -> Node:
    shape = _shape(shape)
    standard = (
        draw("gamma", shape.value) if shape.is_constant else call(_gamma_quantile, [shape, draw("uniform")])
    )
    return _spread(scale, "scale") * standard


def beta(draw: Draw, a: Node, b: Node) -> Node:
    a, b = _shape(a), _shape(b)
    fixed = a.is_constant and b.is_constant
    return draw("beta", a.value, b.value) if fixed else call(_beta_quantile, [a, b, draw("uniform")])


def laplace(draw: Draw, loc: Node, scale: Node) -> Node:
    u = draw("uniform")
    tail = apply("log", 2 * minimum(u, 1 - u))
    return loc + _spread(scale, "scale") * where(u < 0.5, tail, -tail)


def logistic(draw: Draw, loc: Node, scale: Node) -> Node:
    return loc + _spread(scale, "scale") * logit(draw("uniform"))


def poisson(draw: Draw, rate: Node) -> Node:
    rate = _spread(rate, "rate")
    return _count(draw("uniform"), INFINITY, rate, rate)


def binomial(draw: Draw, n: Node, p: Node) -> Node:
    whole = equal(n, apply("floor", abs(n))) * (n < INFINITY)
    n, p, u = _require(n, whole, "n must be a whole number, 0 or more"), _probability(p), draw("uniform")
    flip, rarer = p > 0.5, minimum(p, 1 - p)
    count = _count(where(flip, 1 - u, u), n, rarer, n * rarer)
    return where(flip, n - count, count)


def categorical(draw: Draw, *probabilities: Node) -> Node:
    """0 with probability p0, 1 with p1 and so on. They may miss 1 by rounding, as 0.33 three times does."""
    cumulative = list(accumulate(_probability(p) for p in probabilities))
    whole = _require(cumulative[-1], abs(cumulative[-1] - 1) <= 0.0101, "the probabilities must add up to 1")
    u = draw("uniform") * whole
    return total(level <= u for level in cumulative[:-1])


def _count(u: Node, trials: Node, p: Node, mean: Node) -> Node:
    return call(count_quantile, [u, apply("ndtri", u), trials, p, mean])


def _gamma_quantile(shape: Floats, u: Floats) -> object:
    from scipy.special import gammaincinv

    return gammaincinv(shape, u)


def _beta_quantile(a: Floats, b: Floats, u: Floats) -> object:
    from scipy.special import betaincinv

    return betaincinv(a, b, u)


class Signature(NamedTuple):
    """A function of the language: its argument names, or None for any number, and how to build it."""

    arguments: tuple[str, ...] | None
    build: Callable[..., Node]


DISTRIBUTIONS = {
    "normal": Signature(("mean", "sd"), normal),
    "uniform": Signature(("low", "high"), uniform),
    "bernoulli": Signature(("p",), bernoulli),
    "lognormal": Signature(("mu", "sigma"), lognormal),
    "exponential": Signature(("scale",), exponential),
    "gamma": Signature(("shape", "scale"), gamma),
    "beta": Signature(("a", "b"), beta),
    "laplace": Signature(("loc", "scale"), laplace),
    "logistic": Signature(("loc", "scale"), logistic),
    "poisson": Signature(("rate",), poisson),
    "binomial": Signature(("n", "p"), binomial),
    "categorical": Signature(None, categorical),
}
