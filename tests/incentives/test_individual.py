"""Definition 3.4, against closed forms, quadrature and I(f)."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import stratsim
from stratsim.engine.nodes import symbol
from stratsim.incentives.posterior import Posterior
from tests.incentives.worlds import LABEL_CHILD, N


def assert_within_error(found, exact):
    z = (found["improvement"] - exact) / found["improvement_se"]
    assert np.abs(z).max() < 4.5 and 0.6 < z.std() < 1.4


def test_linear_gaussian_closed_form():
    """The price depends on a hidden H, so the move is e^(H/2), and H given (X, Z) is normal."""
    scenario = LABEL_CHILD | {
        "variables": {"H": N, "X": f"H + {N}", "Y": f"0.7*X + H + {N}", "Z": f"Y + {N}"},
        "cost": {"quadratic": {"X": "exp(-H/2)"}},
    }
    people = pd.DataFrame(stratsim.seal(scenario).sample(["X", "Z"], range(100)), index=range(500, 600))
    precision = 1 + 1 + 1 / 2
    mean = (people.X + (people.Z - 0.7 * people.X) / 2) / precision
    found = stratsim.individual_improvement(scenario, "plain", people)
    assert found.index.equals(people.index)
    assert_within_error(found, 0.7 * np.exp(mean / 2 + 1 / (8 * precision)))


def test_a_child_of_a_binary_label_is_evidence():
    people = pd.DataFrame({"X": np.repeat([-1.0, 0.5], 20), "Z": np.tile(np.linspace(-1, 2.5, 20), 2)})
    x, z, h = people.X.values[:, None], people.Z.values[:, None], np.linspace(-7, 7, 1001)
    prior, p = stats.norm.pdf(h) * stats.norm.pdf(x - h), expit(x + h)
    flips = (prior * (expit(x + 1 + h) - p) * stats.norm.pdf(z)).sum(axis=1)
    evidence = (prior * (p * stats.norm.pdf(z - 2) + (1 - p) * stats.norm.pdf(z))).sum(axis=1)
    assert_within_error(
        stratsim.individual_improvement(LABEL_CHILD, "plain", people, draws=4000), flips / evidence
    )


def test_it_averages_to_the_improvement(tmp_path):
    people = pd.DataFrame(stratsim.seal(LABEL_CHILD, 1).sample(["X", "Z"], range(4000)))
    each = stratsim.individual_improvement(LABEL_CHILD, "cut", people, draws=100)
    whole = stratsim.run(LABEL_CHILD, agents=10**6, keep=0, workers=0, out=tmp_path / "run").case("cut")
    assert abs(each.improvement.mean() - whole["improvement"]) < 4 * each.improvement.sem()
    assert (each.loc[each.moved == 0, ["improvement", "improvement_se"]] == 0).all(axis=None)


H = np.linspace(-7, 7, 14_001)
LIKELIHOODS = {
    "exp(normal(H, 0.5))": (2.0, stats.lognorm.pdf(2, 0.5, scale=np.exp(H))),
    "normal(H, 0.001)": (0.7, stats.norm.pdf(0.7, H, 0.001)),
    "normal(0, exp(H))": (1.5, stats.norm.pdf(1.5, 0, np.exp(H))),
    "max(0, normal(H, 1))": (0.0, stats.norm.cdf(-H)),
    "poisson(exp(H/2))": (3.0, stats.poisson.pmf(3, np.exp(H / 2))),
    "gamma(2, exp(H))": (1.0, stats.gamma.pdf(1, 2, scale=np.exp(H))),
    "abs(normal(H + 0.5, 1))": (1.5, stats.foldnorm.pdf(1.5, np.abs(H + 0.5))),
    "normal(H, 1) if bernoulli(0.3) else normal(0, 2)": (
        2.0,
        0.3 * stats.norm.pdf(2, H) + 0.7 * stats.norm.pdf(2, 0, 2),
    ),
    f"max(normal(H, 1), {N})": (
        0.5,
        stats.norm.pdf(0.5, H) * stats.norm.cdf(0.5) + stats.norm.cdf(0.5, H) * stats.norm.pdf(0.5),
    ),
    "H > 1": (1.0, H > 1),
    "2*H": (1.0, np.isclose(H, 0.5)),
}


@pytest.mark.parametrize("equation", LIKELIHOODS)
def test_conditioning_on_any_kind_of_equation(equation):
    value, likelihood = LIKELIHOODS[equation]
    model = stratsim.build({"variables": {"H": N, "X": equation}}).model
    found = Posterior(model, ["X"], [symbol("H")]).expect({symbol("X"): np.array([value])}, 1, 10_000, 0)
    exact = np.average(H, weights=stats.norm.pdf(H) * likelihood)
    assert abs(found.mean.item() - exact) < 4 * found.se.item() + 1e-3 and found.se.item() < 0.03


def test_people_from_a_table(tmp_path):
    scenario = stratsim.load("german_credit")
    rule = next(iter(scenario.rules))
    results = stratsim.run(scenario, agents=20_000, workers=0, out=tmp_path / "run")
    people = results.outcomes(rule).head(1000)
    each = stratsim.individual_improvement(scenario, rule, people, draws=200)
    assert each.improvement.notna().all()
    np.testing.assert_allclose(each.moved, people.moved, atol=1e-9)


def test_faults_in_the_people_are_named():
    with pytest.raises(stratsim.InputError, match="unknown column 'Z'; did you mean 'z'"):
        stratsim.individual_improvement(LABEL_CHILD, "cut", pd.DataFrame({"X": [0], "z": [0]}))
    with pytest.raises(stratsim.InputError, match="Z is 'n/a' at index 1"):
        stratsim.individual_improvement(LABEL_CHILD, "cut", pd.DataFrame({"X": [0, 0], "Z": [0, "n/a"]}))
    with pytest.warns(UserWarning, match="1 of the people"):
        found = stratsim.individual_improvement(
            LABEL_CHILD, "plain", pd.DataFrame({"X": [0, 0], "Z": [0, 99]})
        )
    assert found.improvement.isna().tolist() == [False, True]


def test_one_row_is_one_person():
    people = pd.DataFrame({"X": [0.0], "Z": [1.0]}, index=["Ann"])
    whole, row = (stratsim.individual_improvement(LABEL_CHILD, "cut", p) for p in (people, people.loc["Ann"]))
    assert whole.equals(row)
