"""Small models, and ways to question them."""

import numpy as np

import stratsim
from stratsim.incentives.good_incentives import solve
from stratsim.incentives.lab import Settings
from stratsim.incentives.reduction import Reduction
from stratsim.incentives.world import Report

N = "normal(0, 1)"
EXAMPLE_3_1 = {
    "label": "Y",
    "variables": {"X": N, "Y": f"X + {N}", "Z": f"Y + {N}"},
    "actions": {"X": {}, "Z": {}},
    "cost": {"matrix": [[2, -1], [-1, 1]]},
}
LABEL_CHILD = {
    "label": "Y",
    "hidden": ["H"],
    "variables": {"H": N, "X": f"H + {N}", "Y": "bernoulli(sigmoid(X + H))", "Z": f"2*Y + {N}"},
    "actions": {"X": {}},
    "cost": {"quadratic": {"X": 1}},
    "rules": {"cut": {"score": "X + Z", "threshold": 2}, "plain": {"score": "X"}},
}


def edges_of(variables, oracle=solve, seed=0, assume=False, **settings):
    """Orient a model's own skeleton, without storing anything."""
    scenario = stratsim.build({"variables": variables})
    pairs = sorted(tuple(sorted(edge)) for edge in scenario.model.edges)
    reduction = Reduction.of(stratsim.seal(scenario, seed), pairs, oracle, Settings(**settings), assume)
    return [reduction(index) for index in range(len(pairs))]


def oriented(edges):
    return {(edge.cause, edge.effect) for edge in edges if edge.status == "oriented"}


def random_linear_model(variables, edges, seed):
    """A uniformly random DAG whose names say nothing about its order, and its edges."""
    rng = np.random.default_rng(seed)
    names, pairs = [f"v{k}" for k in rng.permutation(variables)], set()
    while len(pairs) < edges:
        pairs.add(tuple(sorted(rng.choice(variables, 2, replace=False))))
    equations = dict.fromkeys(names, N)
    for cause, effect in sorted(pairs):
        equations[names[effect]] += f" + {rng.choice([-1, 1]) * rng.uniform(0.2, 0.8):.3f}*{names[cause]}"
    return equations, {(names[cause], names[effect]) for cause, effect in pairs}


class Classroom:
    """A user's own world in plain NumPy, with no equations for stratsim to see: study -> grade."""

    variables = ("grade", "study")

    def __init__(self):
        self.met = []

    def sample(self, names, agents):
        self.met.append(agents)
        study, luck = np.random.default_rng(agents.start).normal(size=(2, len(agents)))
        return {"study": study, "grade": np.tanh(study) + luck}

    def publish(self, policy, agents, *, paired, show=()):
        before = self.sample(self.variables, agents)
        added = policy.changes(before, agents).get("study", 0)
        gain = np.tanh(before["study"] + added) - np.tanh(before["study"])
        change = gain * (policy.label == "grade")
        return Report(change if paired else before[policy.label] + change, before)
