"""Scores with kinks and jumps are solved exactly, piece by piece."""

import numpy as np
import pytest

from stratsim import InputError
from tests.simulation.play import play

GRID = np.meshgrid(*[np.linspace(-4, 4, 161)] * 2)
SCORES = {
    "round(X + Z)": lambda x, z: np.round(x + z),
    "floor(X) + floor(2*Z)/2": lambda x, z: np.floor(x) + np.floor(2 * z) / 2,
    "0.2*X + (X >= 1) - (X > 2) + (Z > X)": lambda x, z: 0.2 * x + (x >= 1) - 1.0 * (x > 2) + (z > x),
    "min(X, Z)": np.minimum,
    "clip(X + Z, -1, 1)": lambda x, z: np.clip(x + z, -1, 1),
    "X if Z > 0 else -abs(X)": lambda x, z: np.where(z > 0, x, -abs(x)),
}


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("threshold, epsilon", [(None, 1), (None, 0.6), (1, 1)])
def test_no_point_of_a_grid_serves_an_agent_better(score, threshold, epsilon):
    rules = {"r": {"score": score, "threshold": threshold}}
    run = play(agents=40, cost={"matrix": [[2, -0.5], [-0.5, 1]]}, rules=rules, response={"epsilon": epsilon})
    assert run.summary["exact"]

    def outcome(row, a, b):
        before, after = SCORES[score](row.X, row.Z), SCORES[score](row.X + a, row.Z + b)
        cost = a * a - a * b / 2 + b * b / 2
        return (after - before if threshold is None else 1.0 * (after >= 1) - (before >= 1)) - cost, cost

    for row in run.rows.itertuples():
        (gain, cost), (gains, costs) = outcome(row, row.X_amount, row.Z_amount), outcome(row, *GRID)
        assert gain >= epsilon * gains.max() - 1e-8
        assert cost <= costs[gains >= gain].min(initial=np.inf) + 1e-8


def test_a_bound_that_lands_on_a_stair_reaches_it():
    variables = {"X": "binomial(3, 0.5)", "Y": "X"}
    actions, rules = {"X": {"min": 0, "max": 2}}, {"r": {"score": "floor(X)"}}
    run = play(variables=variables, actions=actions, cost={"linear": {"X": 0.9}}, rules=rules, agents=20)
    assert (run.rows.X_amount == 2).all()


def test_endless_stairs_are_refused_by_the_name_of_the_action():
    with pytest.raises(InputError, match=r"no best response exists.* action X "):
        play(cost={"linear": {"X": 0.5, "Z": 1}}, rules={"r": {"score": "floor(X)"}}, agents=20)


def test_several_flights_of_small_stairs_go_to_the_search():
    rules = {"r": {"score": "round(1000*X) + round(1000*Z)", "threshold": 1000}}
    assert play(cost={"linear": {"X": 1, "Z": 1}}, rules=rules, agents=20).summary["solver"] == "search"
