"""One suite for every solver: answers are allowed, pass the rule, and are as good as brute force finds."""

from dataclasses import replace

import numpy as np
import pytest

from stratsim.engine.nodes import as_node
from stratsim.strategy import cases, finite, plain
from stratsim.strategy.convex import solver as convex
from stratsim.strategy.respond import solve
from stratsim.strategy.search import solver as search
from stratsim.strategy.trees import solver as trees
from tests.strategy.conformance import Judge, answers, problem_of, random_spec

DISCRETE = ("gaps", "fixed", "cap", "ranges")
EVERYTHING = (*DISCRETE, "matrix", "formula")
AGENTS = 8
EXACT = {
    "closed form and separable": (plain.solve, "linear", (), 0),
    "branch and bound, convex": (convex.solve, "linear", ("matrix", "ranges"), 0),
    "branch and bound": (convex.solve, "linear", (*DISCRETE, "matrix"), 0.4),
    "linear cases": (cases.solve, "cases", (*DISCRETE, "matrix"), 0.3),
    "trees": (trees.solve, "trees", DISCRETE, 0.4),
    "enumeration": (finite.solve, "wavy", EVERYTHING, 1),
    "enumeration of trees": (finite.solve, "trees", EVERYTHING, 1),
    "whichever is chosen": (solve, "linear", (*DISCRETE, "matrix"), 0.7),
}


def regrets(solver, spec):
    """How much less than brute force each agent gains, once its answer has been checked."""
    problem = problem_of(spec)
    for agent, amounts in answers(problem, solver(problem), spec["seed"], AGENTS):
        judge = Judge(spec, agent)
        assert judge.allowed(amounts), (spec, agent, amounts)
        assert judge.gain(amounts) > 0 or not amounts.any(), (spec, agent, amounts)
        yield judge.best(judge.gain) - judge.gain(amounts)


@pytest.mark.parametrize("name", EXACT)
def test_exact_solvers_match_brute_force(name):
    solver, *kind = EXACT[name]
    for seed in range(12):
        assert max(regrets(solver, random_spec(seed, *kind))) < 1e-6, seed


@pytest.mark.parametrize("name", [name for name, (solver, *_) in EXACT.items() if solver is not plain.solve])
def test_exact_solvers_find_the_cheapest_action_that_gains_enough(name):
    solver, *kind = EXACT[name]
    for seed in range(5):
        spec = random_spec(seed, *kind)
        spec["rules"]["r"].pop("threshold", None)
        problem = replace(problem_of(spec), least_gain=as_node(0.21))
        for agent, amounts in answers(problem, solver(problem), seed, AGENTS):
            judge = Judge(spec, agent)
            cheapest = -judge.best(
                lambda t, judge=judge: np.where(judge.gain(t) >= 0.21, -judge.cost(t), -np.inf)
            )
            assert judge.allowed(amounts)
            assert judge.gain(amounts) >= 0.21 - 1e-9 if amounts.any() else cheapest == np.inf, seed
            assert judge.cost(amounts) <= cheapest + 1e-6, seed


@pytest.mark.parametrize("family", ["linear", "smooth", "kinked", "wavy", "cases", "trees"])
@pytest.mark.parametrize(
    ("extras", "stepped"), [(("matrix",), 0), (EVERYTHING, 0.3)], ids=["continuous", "mixed"]
)
def test_the_general_search_rarely_trails_brute_force(family, extras, stepped):
    found = [
        each
        for seed in range(6)
        for each in regrets(search.solve, random_spec(seed, family, extras, stepped))
    ]
    assert np.mean(np.array(found) > 1e-4) < 0.07
    assert np.mean(np.maximum(found, 0)) < 3e-3
