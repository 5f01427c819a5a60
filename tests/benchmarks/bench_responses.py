"""Best responses beside NumPy enumeration and a scipy.optimize loop, on one core.

Both sides start from the same agents' values and end with their amounts.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp, minimize
from sklearn.neural_network import MLPRegressor

import stratsim
from stratsim.engine.nodes import symbol
from stratsim.engine.program import Column, Program
from stratsim.strategy.respond import respond
from tests.benchmarks.harness import Row, timed

FUNCTIONS = {"tanh": np.tanh, "sin": np.sin, "exp": np.exp, "min": np.minimum, "max": np.maximum}
LOOPED_AGENTS = 200
SCORES = {
    "smooth": "tanh(A) + 0.7*tanh(B + C) + 0.5*D - 0.1*E**2 + 0.3*E",
    "kinked": "min(A + 0.5*B, C + D) + 0.3*min(E, 0.5)",
    "non-convex": "sin(2*A) + 0.4*B*C + exp(-(D - 1)**2 - E**2)",
}


class Setting:
    """Agents with normal features, each of which they can move within bounds at a personal price."""

    def __init__(self, seed, agents, names, score, threshold, action, cost):
        self.names, self.threshold = names, threshold
        self.score = score if callable(score) else eval(f"lambda {', '.join(names)}: {score}", FUNCTIONS)
        spec = {
            "variables": {**dict.fromkeys(names, "normal(0, 1)"), "price": "uniform(0.5, 1.5)", "Y": "A"},
            "label": "Y",
            "actions": dict.fromkeys(names, action),
            "cost": cost | {"scale": "price"},
            "rules": {"r": {"score": score, "threshold": threshold}},
        }
        scenario = stratsim.build(spec)
        response = respond(scenario.model, scenario.behaviour, scenario.prepared("r"))
        self.solver = response.solver
        self._program = Program([Column(each, response.candidates) for each in response.amounts.values()])
        rng = np.random.default_rng(seed)
        self.x, self.price = rng.normal(size=(len(names), agents)), rng.uniform(0.5, 1.5, agents)
        self.ours(min(agents, 64))

    def ours(self, agents=None):
        columns = dict(zip(map(symbol, [*self.names, "price"]), [*self.x, self.price], strict=True))
        blocks = [
            slice(k, min(k + 2**16, agents or len(self.price)))
            for k in range(0, agents or len(self.price), 2**16)
        ]
        inputs = [{node: column[block] for node, column in columns.items()} for block in blocks]
        return np.hstack(
            [self._program.run(b.stop - b.start, 0, i).columns for b, i in zip(blocks, inputs, strict=True)]
        )

    def worth(self, x):
        return self.score(*x) if self.threshold is None else 1.0 * (self.score(*x) >= self.threshold)

    def gain(self, amounts, cost):
        x, price = self.x[:, : amounts.shape[1]], self.price[: amounts.shape[1]]
        return self.worth(x + amounts) - self.worth(x) - price * cost(amounts)


def enumeration(seed, actions, levels, agents, score, threshold):
    names, weights = list("ABCDE"[:actions]), np.array([0.46, 0.31, 0.53, 0.27, 0.39])[:actions]
    action = {"min": 0, "max": 0.5 * (levels - 1), "step": 0.5}
    setting = Setting(
        seed, agents, names, score, threshold, action, {"linear": dict(zip(names, weights, strict=True))}
    )
    options = np.array(list(product(0.5 * np.arange(levels), repeat=actions))).T

    def numpy():
        chosen, size = [], max(2**16 // options.shape[1], 1)  # blocks that stay in cache
        for k in range(0, agents, size):
            worth = setting.worth(setting.x[:, k : k + size, None] + options[:, None])
            chosen.append((worth - setting.price[k : k + size, None] * (weights @ options)).argmax(axis=1))
        return options[:, np.concatenate(chosen)]

    setting.ours()
    (ours, found), (theirs, wanted) = timed(setting.ours), timed(numpy)
    assert np.allclose(*(setting.gain(each, lambda t: weights @ t) for each in (found, wanted)), atol=1e-9)
    kind = ("curved" if "tanh" in score else "linear") + (" rule" if threshold else " score")
    size = f"{agents:,} agents, {options.shape[1]:,} actions, {kind}" + ", not additive" * (") * (" in score)
    return Row("finite action sets", "solver", size, ours, "NumPy enumeration", theirs, setting.solver)


def slsqp(setting, agent, cost, bounds):
    x, price, start = setting.x[:, agent], setting.price[agent], np.zeros(len(bounds))
    if setting.threshold is None:
        return minimize(
            lambda t: price * cost(t) - setting.score(*(x + t)), start, method="SLSQP", bounds=bounds
        ).x
    if setting.score(*x) >= setting.threshold:
        return start
    passes = {"type": "ineq", "fun": lambda t: setting.score(*(x + t)) - setting.threshold - 1e-6}
    return minimize(cost, start, method="SLSQP", bounds=bounds, constraints=passes).x


def general(seed, kind, score, threshold, agents, looped=LOOPED_AGENTS):
    names = [name for name in "ABCDE" if callable(score) or name in score]
    weights = np.array([1.0, 0.6, 1.5, 0.8, 1.2])[: len(names)]
    cost = {"quadratic": dict(zip(names, weights, strict=True))}
    setting = Setting(seed, agents, names, score, threshold, {"min": -2, "max": 2}, cost)

    def quadratic(t):
        return weights @ t**2 / 2

    ours, found = timed(setting.ours)
    theirs, answers = timed(
        lambda: [slsqp(setting, k, quadratic, [(-2, 2)] * len(names)) for k in range(looped)], 1
    )
    gains = [setting.gain(t, quadratic).clip(min=0) for t in (found[:, :looped], np.array(answers).T)]
    regret, their_regret = (np.mean(np.maximum(*gains) - each) for each in gains)
    assert regret <= their_regret + 1e-6
    size = f"{agents:,} agents, {len(names)} actions, {kind} " + ("score" if threshold is None else "rule")
    note = f"regret {regret:.1g} against {their_regret:.1g}; loop timed on {looped} agents"
    feature = "general search" if setting.solver == "search" else "piecewise linear scores"
    return Row(feature, "solver", size, ours, "SLSQP per agent", theirs * agents / looped, note)


def network(seed):
    x = np.random.default_rng(seed).normal(size=(5, 2000))
    y = np.tanh(x[0]) + 0.5 * x[1] * x[2] + np.sin(x[3]) + 0.3 * x[4]
    fitted = MLPRegressor(
        hidden_layer_sizes=16, activation="tanh", solver="lbfgs", max_iter=500, tol=1e-3, random_state=seed
    ).fit(x.T, y)
    return lambda A, B, C, D, E: fitted.predict(np.column_stack([A, B, C, D, E])).reshape(np.shape(A))


def branch_and_bound(seed, agents):
    names, slopes = list("ABCDE"), np.array([1.0, 0.7, 0.5, 0.9, 0.3])
    linear, fixed = np.array([0.4, 0.2, 0.1, 0.5, 0.05]), np.array([0.02, 0.1, 0.15, 0.0, 0.08])
    score = " + ".join(f"{slope}*{name}" for slope, name in zip(slopes, names, strict=True))
    cost = {
        kind: dict(zip(names, each, strict=True)) for kind, each in [("linear", linear), ("fixed", fixed)]
    }
    setting = Setting(seed, agents, names, score, 1, {"min": 0, "max": 1}, cost)
    rows = np.vstack([np.r_[slopes, np.zeros(5)], np.hstack([-np.eye(5), np.eye(5)])])

    def highs(gap):
        limits = LinearConstraint(rows, np.r_[gap, np.zeros(5)])
        kinds, options = np.repeat([0, 1], 5), {"mip_rel_gap": 0}
        return (
            milp(
                np.r_[linear, fixed],
                constraints=limits,
                integrality=kinds,
                bounds=Bounds(0, 1),
                options=options,
            ).fun
            or np.inf
        )

    gaps = 1 - slopes @ setting.x[:, :LOOPED_AGENTS]
    ours, found = timed(setting.ours)
    theirs, costs = timed(lambda: [highs(gap) if gap > 0 else np.inf for gap in gaps], 1)
    gains = setting.gain(found[:, :LOOPED_AGENTS], lambda t: linear @ t + fixed @ (t != 0))
    assert np.allclose(gains, np.maximum(1 - setting.price[:LOOPED_AGENTS] * costs, 0), atol=1e-5)
    size, note = f"{agents:,} agents, 5 actions with fixed costs", f"loop timed on {LOOPED_AGENTS} agents"
    return Row("linear rule", "solver", size, ours, "HiGHS per agent", theirs * agents / LOOPED_AGENTS, note)


def measure(seed: int) -> Iterator[Row]:
    yield enumeration(seed, 2, 4, 10_000, "A + B", 1)
    yield enumeration(seed, 2, 4, 1_000_000, "A + B", 1)
    yield enumeration(seed, 3, 5, 200_000, "tanh(A) + 0.7*tanh(B + C)", 1)
    yield enumeration(seed, 5, 5, 20_000, "A + 0.7*B + 0.5*C + 0.9*D + 0.3*E", 1)
    yield enumeration(seed, 5, 5, 20_000, SCORES["smooth"], 1)
    yield enumeration(seed, 5, 5, 20_000, SCORES["smooth"], None)
    yield enumeration(seed, 5, 5, 20_000, "tanh(A + B + C) * (D + E)", None)
    yield branch_and_bound(seed, 100_000)
    yield general(seed, "concave", "-(A - 1)**2 - exp(-B)", None, 100_000)
    yield general(seed, "concave", "A + B + 0.5*C - 0.2*(A - D)**2 - exp(-E)", 1, 100_000)
    yield general(seed, "smooth", "tanh(A) + 0.5*B", 1, 100_000)
    yield general(seed, "kinked", "min(A, B + 0.5)", 1, 100_000)
    yield general(seed, "non-convex", "sin(2*A) + 0.4*A*B", 1, 100_000)
    yield general(seed, "smooth", SCORES["smooth"], 1, 1000)
    for kind, score in SCORES.items():
        yield general(seed, kind, score, 1, 20_000)
        yield general(seed, kind, score, None, 20_000)
    yield general(seed, "neural network", network(seed), 1, 5000, 100)
