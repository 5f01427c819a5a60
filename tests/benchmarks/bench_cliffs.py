"""Each distribution, and each thing that a user may add to a fast scenario, beside plain NumPy."""

import tempfile
from functools import partial

import numpy as np
from scipy import special

import stratsim
from stratsim.engine.nodes import symbol
from tests.benchmarks.harness import Row, timed

DRAWS = 2**21
DISTRIBUTIONS = {
    "normal(1, 2)": lambda rng, n: rng.normal(1, 2, n),
    "uniform(1, 2)": lambda rng, n: rng.uniform(1, 2, n),
    "bernoulli(0.3)": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
    "lognormal(0, 0.5)": lambda rng, n: rng.lognormal(0, 0.5, n),
    "exponential(2)": lambda rng, n: rng.exponential(2, n),
    "gamma(3, 2)": lambda rng, n: rng.gamma(3, 2, n),
    "gamma(0.5, 2)": lambda rng, n: rng.gamma(0.5, 2, n),
    "beta(2, 5)": lambda rng, n: rng.beta(2, 5, n),
    "laplace(1, 2)": lambda rng, n: rng.laplace(1, 2, n),
    "logistic(1, 2)": lambda rng, n: rng.logistic(1, 2, n),
    "poisson(3)": lambda rng, n: rng.poisson(3, n),
    "poisson(uniform(0, 500))": lambda rng, n: rng.poisson(rng.uniform(0, 500, n)),
    "binomial(20, 0.3)": lambda rng, n: rng.binomial(20, 0.3, n),
    "categorical(0.2, 0.5, 0.3)": lambda rng, n: rng.choice(3, n, p=[0.2, 0.5, 0.3]),
    # A shape that varies has to invert the CDF, or agents would not keep their noise.
    "gamma(uniform(1, 3), 1)": lambda rng, n: special.gammaincinv(rng.uniform(1, 3, n), rng.random(n)),
}


def distributions(seed):
    for text, draw in DISTRIBUTIONS.items():
        sample = partial(stratsim.build({"variables": {"X": text}}).model.sample, [symbol("X")])
        sample(1, seed)
        ours, (x,) = timed(partial(sample, DRAWS, seed))
        theirs, y = timed(partial(draw, np.random.default_rng(seed), DRAWS))
        assert abs(x.mean() - y.mean()) < 7 * y.std() / DRAWS**0.5
        yield Row(text, "Python", f"{DRAWS:,} draws", ours, "NumPy", theirs)


def label_of(X, noise):
    return np.tanh(X) + noise


def by_hand(weights, agents, seed, cap=np.inf, groups=False):
    """Quadratic costs 2 and 1 on X and Z; X is capped, and Z makes up the rest. I(f) by rule."""
    rng = np.random.default_rng(seed)
    x, noise, group = rng.normal(size=agents), rng.normal(size=agents), (rng.random(agents) * 5).astype(int)
    y = label_of(x, noise)
    z = y + rng.normal(size=agents)
    means = []
    for a, b in weights:
        gap = 1 - a * x - b * z
        on_x = np.minimum(gap * a / 2 / (a * a / 2 + b * b), cap if cap == np.inf else cap * (1 + group))
        cost = on_x**2 + ((gap - a * on_x) / b) ** 2 / 2
        moved = (gap > 0) & (cost < 1)
        gain = label_of(x + on_x * moved, noise) - y
        columns = gain, gain**2, moved, gain > 0, gain < 0, cost * moved, gap <= 0
        totals = [np.bincount(group, column) if groups else column.sum() for column in columns]
        means.append(np.sum(totals[0]) / agents)
    return means


def additions(seed, agents):
    weights = np.random.default_rng(seed).uniform(0.3, 2, (8, 2)).round(2).tolist()
    variables = {"X": "normal(0, 1)", "G": "floor(uniform(0, 5))", "Y": "tanh(X) + normal(0, 1)"}
    variables["Z"] = "Y + normal(0, 1)"
    plain = {
        "label": "Y",
        "variables": variables,
        "actions": {"X": {}, "Z": {}},
        "cost": {"quadratic": {"X": 2, "Z": 1}},
        "rules": {f"r{k}": {"score": f"{a}*X + {b}*Z", "threshold": 1} for k, (a, b) in enumerate(weights)},
    }

    def run(spec):
        with tempfile.TemporaryDirectory() as out:
            return stratsim.run(spec, agents=agents, keep=0, workers=0, out=out).summary.improvement

    for feature, change, options in [
        ("8 rules, plain", {}, {}),
        ("with personal bounds", {"actions": {"X": {"min": 0, "max": "0.1*(1 + G)"}, "Z": {}}}, {"cap": 0.1}),
        ("with groups", {"groups": ["G"]}, {"groups": True}),
        ("with a Python equation", {"variables": variables | {"Y": label_of}}, {}),
    ]:
        ours, got = timed(partial(run, plain | change))
        theirs, expected = timed(partial(by_hand, weights, agents, seed, **options))
        np.testing.assert_allclose(got, expected, atol=1.5 / agents**0.5)
        yield Row(feature, "Python", f"{agents:,} agents", ours, "NumPy", theirs)


def measure(seed):
    yield from distributions(seed)
    for agents in (100_000, 4_000_000):
        yield from additions(seed, agents)
