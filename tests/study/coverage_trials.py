"""How often the 95% interval holds the true I(f), on tables drawn from models whose answer is known.

Run this file to see the coverage for every kind of mechanism.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import stratsim
from stratsim.study.conclude import play
from stratsim.study.evaluate import Evaluator

MOVE = 0.5
"""Everyone below 1 raises x by this much, so who moves depends on the row."""


def _mediator(kind, x, rng):
    """The random numbers do not depend on x, so two calls with one seed give a counterfactual."""
    n = len(x)
    match kind:
        case "linear":
            return 0.8 * x + rng.normal(size=n) * (1 + 0.3 * np.cos(np.arange(n)))
        case "flexible":
            return np.tanh(x) + 0.2 * x**2 + rng.normal(0, 0.5, n)
        case "positive":
            return np.exp(0.4 * x + rng.normal(0, 0.5, n))
        case "count":
            return rng.poisson(np.exp(0.3 + 0.4 * x) * rng.gamma(3, 1 / 3, n)).astype(float)
        case "logistic":
            return 1.0 * (rng.random(n) < expit(1.2 * x))
        case "ordered":
            return 1.0 * np.searchsorted([-1, 0, 1.5], x + rng.logistic(size=n))
        case "categorical":
            shares = softmax(np.outer(x, [0, 1, -0.5]), axis=1).cumsum(axis=1)
            return 1.0 * (shares[:, :-1] < rng.random((n, 1))).sum(axis=1)


def _chance(kind, m):
    return expit((m == 1) * 1.5 - (m == 2) * 0.5 - 0.5 if kind == "categorical" else 0.8 * m - 0.5)


def truth(kind, agents=2_000_000):
    x = np.random.default_rng(0).normal(size=agents)
    before, after = (_mediator(kind, each, np.random.default_rng(1)) for each in (x, x + MOVE * (x < 1)))
    return np.mean(_chance(kind, after) - _chance(kind, before))


def interval(kind, seed, rows, agents):
    """x causes m, whose mechanism is of this kind, and m causes a 0/1 label."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    m = _mediator(kind, x, rng)
    spec = {
        "label": "y",
        "agents": agents,
        "seed": seed,
        "data": pd.DataFrame({"x": x, "m": m, "y": rng.random(rows) < _chance(kind, m)}),
        "variables": {
            "x": {},
            "m": {"parents": ["x"], "fit": kind},
            "y": {"parents": ["m"], "fit": "logistic"},
        },
        "actions": {"x": {"min": 0, "max": f"{MOVE} * (x < 1)"}},
        "cost": {"quadratic": {"x": 1}},
        "rules": {"more": {"score": "x"}},
    }
    (row,) = play(stratsim.build(spec), Evaluator()).tables["summary"]
    return row["improvement_low"], row["improvement_high"]


def coverage(kind, trials=500, rows=500, agents=20_000):
    low, high = np.transpose([interval(kind, seed, rows, agents) for seed in range(trials)])
    return np.mean((low <= (true := truth(kind))) & (true <= high))


if __name__ == "__main__":
    for kind in ("linear", "flexible", "positive", "count", "logistic", "ordered", "categorical"):
        for agents in (500, 20_000):
            print(f"{kind}: {coverage(kind, agents=agents):.1%} with {agents} agents", flush=True)
