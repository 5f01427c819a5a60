"""Keyed noise and every distribution, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from stratsim.causal.model import Model, Variable
from stratsim.engine import lanes, random
from stratsim.engine.kernels import kernel
from stratsim.engine.nodes import apply, symbol
from stratsim.engine.parser import Scope, parse
from stratsim.engine.program import evaluate
from stratsim.errors import InputError


def equation(text):
    return parse(text, Scope({"s": symbol("s")}, variable="X"))


def draw(text, count, seed=0, first=0):
    return Model([Variable("X", equation(text))]).sample([symbol("X")], count, seed, first)[0]


def at_quantiles(text, u, s=0.0):
    variable = Variable("X", equation(text))
    (noise,) = variable.noise
    value = special.ndtri(u) if noise.value.law == "normal" else u
    return evaluate([variable.equation], len(u), inputs={noise: value, symbol("s"): s})[0]


TAILS = 10.0 ** -np.arange(1.5, 13)
QUANTILES = np.concatenate([TAILS, np.random.default_rng(0).random(3000), 1 - TAILS])


@kernel
def philox(low, high, key, address):
    first, second = random.philox(lanes.words(low), lanes.words(high), key)
    lanes.store(address, lanes.from_bits(first))
    lanes.store(address + lanes.BYTES, lanes.from_bits(second))


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (-1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    ],
)
def test_philox_gives_the_published_vectors(word, expected):
    out = np.zeros((2, 2 * lanes.WIDTH), dtype=np.uint32)
    philox(word, word, word, out.ctypes.data)
    assert out[:, :2].ravel().tolist() == expected


def test_normal_quantile_into_the_far_tails():
    u = np.concatenate([QUANTILES, [2.0**-53, 1 - 2.0**-53, 1e-300]])
    got = evaluate([apply("ndtri", symbol("u"))], len(u), inputs={symbol("u"): u})[0]
    np.testing.assert_allclose(got, special.ndtri(u), rtol=3e-15)


INVERTED = {
    "normal(2, 3)": stats.norm(2, 3),
    "uniform(-1, 4)": stats.uniform(-1, 5),
    "lognormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
    "exponential(3)": stats.expon(scale=3),
    "laplace(1, 2)": stats.laplace(1, 2),
    "logistic(1, 2)": stats.logistic(1, 2),
    "gamma(s + 2, 3)": stats.gamma(2, scale=3),
    "beta(s + 2, 0.5)": stats.beta(2, 0.5),
}
COUNTS = {
    **{f"poisson({rate})": stats.poisson(rate) for rate in (0.01, 3, 19.9, 20, 75.5, 4000, 1e6)},
    **{
        f"binomial({n}, {p})": stats.binom(n, p)
        for n, p in [(1, 0.3), (10, 0.9), (40, 0.5), (45, 0.47), (500, 0.05), (10**6, 0.7), (10**9, 1e-9)]
    },
    "categorical(0.2, 0, 0.5, 0.3)": stats.rv_discrete(values=([0, 2, 3], [0.2, 0.5, 0.3])),
}


@pytest.mark.parametrize("text", INVERTED)
def test_continuous_quantiles(text):
    np.testing.assert_allclose(at_quantiles(text, QUANTILES), INVERTED[text].ppf(QUANTILES), rtol=1e-11)


@pytest.mark.parametrize("text", COUNTS)
def test_discrete_draws_invert_the_cdf(text):
    k, law, lower = at_quantiles(text, QUANTILES), COUNTS[text], QUANTILES < 0.5
    assert np.where(lower, law.cdf(k) >= QUANTILES, law.sf(k) <= 1 - QUANTILES).all()
    assert np.where(lower, law.cdf(k - 1) < QUANTILES, law.sf(k - 1) > 1 - QUANTILES).all()


@pytest.mark.parametrize(
    ("text", "value"), [("poisson(0)", 0), ("binomial(7, 1)", 7), ("binomial(0, 0.4)", 0)]
)
def test_degenerate_counts(text, value):
    assert (at_quantiles(text, QUANTILES) == value).all()


@pytest.mark.parametrize("text", ["bernoulli(s)", "bernoulli(sigmoid(log(s / (1 - s))))"])
def test_bernoulli_is_u_below_p(text):
    np.testing.assert_array_equal(at_quantiles(text, QUANTILES, 0.3), QUANTILES < 0.3)


SAMPLED = {
    "normal(0, 1)": stats.norm(),
    "uniform(0, 1)": stats.uniform(),
    "normal(0, 1) - normal(0, 1)": stats.norm(0, 2**0.5),
    **{f"gamma({shape}, 2)": stats.gamma(shape, scale=2) for shape in (0.05, 0.7, 1, 10, 1e6)},
    **{f"beta({a}, {b})": stats.beta(a, b) for a, b in [(0.1, 2), (0.5, 0.5), (2, 5)]},
}


@pytest.mark.parametrize("text", SAMPLED)
def test_samples_follow_their_law_tails_included(text):
    x = draw(text, 1_000_000)
    levels = np.array([1e-5, 1e-4, 1e-3, 0.01, *np.arange(1, 20) / 20, 0.99, 0.999, 0.9999, 0.99999])
    counts = np.bincount(np.searchsorted(SAMPLED[text].ppf(levels), x), minlength=len(levels) + 1)
    assert stats.chisquare(counts, len(x) * np.diff(levels, prepend=0, append=1)).pvalue > 1e-4


@pytest.mark.parametrize("text", ["normal(0, 1)", "gamma(1, 1)"])
def test_an_agent_is_a_function_of_seed_and_64_bit_id(text):
    everyone = draw(text, 3000)
    np.testing.assert_array_equal(draw(text, 1500, first=7), everyone[7:1507])
    others = [draw(text, 1, first=first + 7)[0] for first in (0, 2**32, 2**63)] + [draw(text, 8, seed=1)[7]]
    assert len(set(others)) == 4


@pytest.mark.parametrize(
    "text", ["normal(0, {})", "bernoulli({})", "poisson({})", "gamma({}, 1)", "binomial({}, 0.5)"]
)
def test_arguments_outside_the_domain(text):
    with pytest.raises(InputError, match="-1"):
        equation(text.format(-1))
    assert np.isnan(at_quantiles(text.format("s"), QUANTILES, -1.0)).all()
