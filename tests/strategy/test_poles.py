"""A score that agents can take to infinity is refused; one that only looks like it is not."""

import numpy as np
import pytest

from stratsim import InputError
from tests.simulation.play import play


@pytest.mark.parametrize("score", ["1/abs(X)", "1/X", "2/X**2 + Z", "-log(abs(X))", "abs(X + Z)**-1.5"])
def test_a_pole_is_refused(score):
    with pytest.raises(InputError, match=r"no best response exists: the action [XZ] .* infinity"):
        play(rules={"r": {"score": score}}, agents=50)


@pytest.mark.parametrize(
    "score", ["1/(1e-9 + abs(X))", "min(1/abs(X), 50)", "-1/abs(X)", "sin(X)/X", "X/abs(X)"]
)
def test_a_score_with_a_maximum_is_answered(score):
    assert play(rules={"r": {"score": score}}, agents=50).summary["moved"] > 0


def test_a_bound_just_short_of_a_pole_is_the_answer():
    rows = play(
        variables={"X": "uniform(1, 2)", "Y": "X"},
        actions={"X": {"min": "1e-7 - X"}},
        cost={"quadratic": {"X": 1}},
        rules={"r": {"score": "1/abs(X)"}},
        agents=50,
    ).rows
    assert np.allclose(rows.X + rows.X_amount, 1e-7, rtol=1e-3, atol=0)


def test_a_pole_under_a_threshold_is_approached_only_as_far_as_needed():
    rows = play(rules={"r": {"score": "1/abs(X)", "threshold": 2}}, agents=50).rows
    assert rows.moved.any()
    assert np.allclose(abs(rows.X + rows.X_amount)[rows.moved], 0.5, atol=1e-4)
