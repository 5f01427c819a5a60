"""Section 5: outcome-monotonic costs."""

import numpy as np
import pytest
from scipy.special import expit

import stratsim
from stratsim.incentives.curve_cost import curve_cost, solve_by_cost
from stratsim.incentives.lab import Settings
from stratsim.incentives.reduction import edge_instance
from tests.incentives.worlds import Classroom, N, edges_of, oriented

EXAMPLE_5_1 = {
    "label": "Y",
    "variables": {
        **dict.fromkeys(["X1", "X2", "X3"], N),
        "Y": f"2*X1 - 0.5*X2 + 0.01*X3 + {N}",
        "Z1": f"Y**2 + {N}",
        "Z2": f"X1*Y + {N}",
    },
}
FEATURES = ["X1", "X2", "X3", "Z1", "Z2"]
CURVED = {"label": "Y", "variables": {"S": N, "X": N, "Y": f"S*X - X**2 + {N}"}, "actions": {"X": {}}}


def test_example_5_1_signs_from_two_evaluations_a_feature():
    cost, evaluations = stratsim.outcome_monotonic_cost(EXAMPLE_5_1, agents=4000), []

    def counted(amounts, features):
        evaluations.append(amounts)
        return cost(amounts, features)

    assert stratsim.causal_features(counted, FEATURES) == {"X1": 1, "X2": -1, "X3": 1, "Z1": 0, "Z2": 0}
    assert len(evaluations) == 2 * (3 + 2)


def test_the_cost_is_the_expected_gain():
    cost = stratsim.outcome_monotonic_cost(CURVED, agents=8000)
    s, x, a = np.random.default_rng(0).normal(size=(3, 200))
    exact = np.maximum(s * a - (x + a) ** 2 + x**2, 0)
    np.testing.assert_allclose(cost({"X": a}, {"S": s, "X": x}), exact, atol=1e-4)
    assert not cost({}, {"S": s, "X": x}).any()


def test_holding_a_mediator_blocks_its_cause():
    chain = {"label": "Y", "variables": {"X": N, "M": f"2*X + {N}", "Y": f"3*M + {N}"}}
    cost = stratsim.outcome_monotonic_cost(chain, agents=4000)
    assert cost({"X": [1, 1], "M": [0, 0.5]}, {"X": 0, "M": 0}) == pytest.approx([6, 1.5])


def test_a_logistic_label():
    spec = {"label": "Y", "variables": {"A": N, "B": N, "Y": "bernoulli(sigmoid(A - 2*B))"}}
    cost = stratsim.outcome_monotonic_cost(spec)
    a, b, da, db = np.random.default_rng(0).normal(size=(4, 500))
    exact = np.maximum(expit(a + da - 2 * (b + db)) - expit(a - 2 * b), 0)
    assert np.abs(cost({"A": da, "B": db}, {"A": a, "B": b}) - exact).mean() < 0.02


def test_a_cost_from_a_users_world():
    cost = stratsim.outcome_monotonic_cost(Classroom(), label="grade", agents=4000)
    assert cost({"study": 1.0}, {"study": 0.0}) == pytest.approx(np.tanh(1), abs=0.01)


def test_the_cost_serves_a_scenario(tmp_path):
    """Work gains 2 a unit and so costs 2; posing is free. A gap of up to 1 is closed by posing first."""
    spec = {
        "label": "Y",
        "variables": {"X": N, "Y": f"X + {N}", "Z": "uniform(0, 1)"},
        "actions": {"work": {"moves": {"X": 2, "Z": 1}, "min": 0, "max": 5}, "Z": {"min": 0, "max": 1}},
        "rules": {"cut": {"score": "Z", "threshold": 2, "reward": 1}},
    }
    formula = stratsim.outcome_monotonic_cost(spec, agents=2000).formula
    run = stratsim.run(spec | {"cost": {"formula": formula}}, agents=1000, workers=0, out=tmp_path / "run")
    rows = run.outcomes("cut")
    exact = np.where(rows.Z > 0.5, 2 * (1 - rows.Z), 0)
    assert np.mean(np.abs(rows.cost - exact) < 0.01) > 0.98
    np.testing.assert_allclose(rows.cost, rows.improvement, atol=1e-9)


@pytest.mark.parametrize("spec", [EXAMPLE_5_1, CURVED])
def test_a_constructed_cost_passes_the_check(spec):
    cost = stratsim.outcome_monotonic_cost(spec, agents=8000)
    assert stratsim.check_monotonic(spec, cost, trials=50, tolerance=1e-4) is None


def gain(a):
    return np.maximum(2 * a["X1"] - 0.5 * a["X2"] + 0.01 * a["X3"], 0)


@pytest.mark.parametrize(
    ("cost", "condition", "said"),
    [
        ({"quadratic": dict.fromkeys(FEATURES, 1)}, 1, "leaves the label alone"),
        ({"linear": {"X1": 1, "X2": 1, "X3": 1}}, 1, "harms"),
        (lambda a, x: np.maximum(a["X1"], 0), 1, "is free"),
        (lambda a, x: gain(a) * np.exp(-gain(a)), 2, "costs no more"),
        (lambda a, x: gain(a) > 0, 2, "costs no more"),
    ],
)
def test_counterexamples(cost, condition, said):
    found = stratsim.check_monotonic(EXAMPLE_5_1, cost, trials=50)
    assert found.condition == len(found.actions) == condition and said in str(found)
    exact = [2 * a.get("X1", 0) - 0.5 * a.get("X2", 0) + 0.01 * a.get("X3", 0) for a in found.actions]
    assert found.gains == pytest.approx(exact)


def test_any_rising_function_of_the_gain_is_monotonic():
    assert (
        stratsim.check_monotonic(EXAMPLE_5_1, lambda a, x: gain(a) ** 2 * np.exp(x["X1"]), trials=50) is None
    )


def test_proposition_5_1_the_cost_vanishes_against_the_edge():
    world = stratsim.seal({"variables": {"X": N, "Y": f"2*X + {N}"}})
    along = curve_cost(world, edge_instance("X", "Y", [], 5), Settings(agents=100_000))
    against = curve_cost(world, edge_instance("Y", "X", [], 9), Settings())
    assert not along.vanishes and against.vanishes
    assert along(np.array([1, -1, 0]), {"X": np.zeros(3)}) == pytest.approx([2, 0, 0], abs=0.1)
    assert not against(np.array([1, -1]), {"Y": np.zeros(2)}).any()


@pytest.mark.parametrize("evidence", ["paired", "trial"])
def test_noise_does_not_make_a_cost(evidence):
    variables = {"S": "2*bernoulli(0.5) - 1", "X": N, "Y": f"S*X + {N}", "V": f"X*{N}"}
    edges = edges_of(variables, solve_by_cost, evidence=evidence, budget=300_000)
    assert oriented(edges) == {("S", "Y"), ("X", "Y")}
