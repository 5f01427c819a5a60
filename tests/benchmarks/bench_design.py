"""Design and rounds, beside the same jobs written by hand in NumPy, SciPy and scikit-learn."""

import json
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

import stratsim
from tests.benchmarks.harness import Row, timed

BEST_KNOWN_ON_LOAN = 0.02843
"""The best I(f) of some twenty searches, at up to four times the effort, judged on the label's chance."""
SCRATCH = tempfile.TemporaryDirectory()


def folder():
    return tempfile.mkdtemp(dir=SCRATCH.name)


def loan(seed):
    def command():
        line = [sys.executable, "-m", "stratsim", "design", "loan", "--json", "--seed", str(seed)]
        return json.loads(subprocess.run([*line, "--out", folder()], capture_output=True, check=True).stdout)

    seconds, answer = timed(command, 1)
    scenario = stratsim.load("loan").spec | {"rules": {"found": answer["rule"]}}
    share = stratsim.run(scenario, agents=10**8, keep=0, workers=0, out=folder()).case()["improvement"]
    share /= BEST_KNOWN_ON_LOAN
    assert share > 0.99
    yield Row("design, with frontier", "shell", "loan", seconds, note=f"{share:.1%} of the best known I(f)")


def by_evolution(effects, prices, seed):
    """The best linear threshold rule by differential evolution, and its I(f) on fresh agents."""
    rng = np.random.default_rng(seed)

    def improvement(point, x):
        weights, gap = point[:-1], point[-1] - x @ point[:-1]
        reach = weights**2 @ (1 / prices)
        moving = (gap > 0) & (gap**2 < 2 * reach)
        z = x[moving] @ effects
        gain = special.expit(z + gap[moving] * (weights / prices @ effects) / reach) - special.expit(z)
        return gain.sum() / len(x)

    x, bounds = rng.normal(size=(100_000, len(effects))), [(-1, 1)] * len(effects) + [(-3, 3)]
    best = optimize.differential_evolution(lambda p: -improvement(p, x), bounds, rng=seed, polish=False)
    return improvement(best.x, rng.normal(size=(4_000_000, len(effects))))


def thresholds(seed):
    rng = np.random.default_rng(seed)
    for size in (2, 6):
        effects, prices = rng.uniform(0.3, 1, size) * rng.choice([-1, 1], size), rng.uniform(1, 4, size)
        names = [f"x{k}" for k in range(size)]
        index = " + ".join(f"{effect}*{name}" for effect, name in zip(effects, names, strict=True))
        scenario = {
            "label": "Y",
            "seed": seed,
            "variables": dict.fromkeys(names, "normal(0, 1)") | {"Y": f"bernoulli(sigmoid({index}))"},
            "actions": {name: {} for name in names},
            "cost": {"quadratic": dict(zip(names, prices, strict=True))},
        }
        design = partial(stratsim.design, scenario, family="threshold", frontier=False, workers=0)
        design(out=folder(), effort=0.1, agents=1000)
        ours, found = timed(lambda design=design: design(out=folder()), 1)
        theirs, value = timed(partial(by_evolution, effects, prices, seed), 1)
        assert abs(found.improvement / value - 1) < 0.03
        note = f"I(f) {found.improvement:.4f} against {value:.4f}"
        yield Row("design", "Python", f"{size} features", ours, "SciPy differential evolution", theirs, note)


def by_hand(agents, rounds, seed):
    """Refit on 200,000 of each fresh cohort. The last share accepted, in the process and its two controls."""
    rng, prices, accepted = np.random.default_rng(seed), np.array([4.0, 2.0]), []

    def cohort(rule, responds):
        x, luck, noise = rng.normal(size=agents), rng.logistic(size=agents), rng.normal(size=agents)
        seen = np.column_stack([x, 2 * (luck < 2 * x) + noise])
        if rule is None:
            return seen, luck < 2 * x, 0
        weights, gap = rule.coef_[0], -rule.decision_function(seen)
        reach = weights**2 @ (1 / prices)
        moving = responds & (gap > 0) & (gap**2 < 2 * reach)
        seen += np.outer(gap * moving, weights / prices / reach)
        return seen, luck < 2 * seen[:, 0], np.mean(moving | (gap <= 0))

    for refits, responds in [(True, True), (False, True), (True, False)]:
        (seen, labels, share), rule = cohort(None, False), None
        for _ in range(rounds):
            if refits or rule is None:
                rule = LogisticRegression(C=100, solver="newton-cholesky").fit(
                    seen[:200_000], labels[:200_000]
                )
            seen, labels, share = cohort(rule, responds)
        accepted.append(share)
    return accepted


def rounds(seed):
    scenario = {
        "label": "Y",
        "variables": {"X": "normal(0, 1)", "Y": "bernoulli(sigmoid(2*X))", "Z": "normal(2*Y, 1)"},
        "actions": {"X": {}, "Z": {}},
        "cost": {"quadratic": {"X": 4, "Z": 2}},
        "rules": {"r": {"fit": "logistic", "threshold": 0.5}},
        "dynamics": {"rounds": 10},
    }
    run = partial(stratsim.run, scenario, seed=seed, keep=0, workers=0, progress=False)
    run(agents=1000, out=folder())
    for agents in (50_000, 4_000_000):
        ours, results = timed(lambda agents=agents: run(agents=agents, out=folder()), 1)
        theirs, accepted = timed(partial(by_hand, agents, 10, seed), 1)
        assert np.allclose(results.summary.query("round == 10").accepted_after, accepted, atol=0.02)
        size = f"{agents:,} agents, 10 rounds, 2 controls"
        yield Row(
            "rounds", "Python", size, ours, "NumPy and scikit-learn", theirs, "ours also tests stability"
        )


def measure(seed):
    for part in (loan, thresholds, rounds):
        yield from part(seed)
