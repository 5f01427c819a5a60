"""Scores that add up by groups of actions, against brute force over all the actions together."""

from itertools import product

import numpy as np
import pytest

from tests.simulation.play import play

VARIABLES = {**dict.fromkeys("ABCD", "normal(0, 1)"), "Y": "A"}
SCORES = {
    "apart": "sin(2*A) + tanh(B)*C + 0.3*D",
    "chained": "sin(A*B) + sin(C*D) + tanh(B - C)",
    "some unread": "sin(2*A) + tanh(C)",
}
COSTS = {
    "additive": ({}, lambda t: 0),
    "coupled": ({"formula": "(amount(A) + amount(D))**2"}, lambda t: (t[0] + t[3]) ** 2),
}


@pytest.mark.parametrize("cap", [None, 1])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("score", SCORES)
def test_enumeration_gains_as_much_as_the_best_of_all_combinations(score, cost, cap):
    extra, coupling = COSTS[cost]
    run = play(
        variables=VARIABLES,
        agents=40,
        actions={name: {"min": -1, "max": 1, "step": 0.5} for name in "ABCD"},
        cost={"linear": dict.fromkeys("ABCD", 0.1)} | extra,
        response={"max_actions": cap} if cap else {},
        rules={"r": {"score": SCORES[score]}},
    )
    x, found = (run.rows[[name + end for name in "ABCD"]].to_numpy().T[:, :, None] for end in ("", "_amount"))
    options = np.array(
        [t for t in product(np.linspace(-1, 1, 5), repeat=4) if np.count_nonzero(t) <= (cap or 4)]
    )

    def utility(t):
        worth = eval(SCORES[score], {"sin": np.sin, "tanh": np.tanh}, dict(zip("ABCD", x + t, strict=True)))
        return worth - 0.1 * abs(t).sum(axis=0) - coupling(t)

    assert run.summary["solver"] == "enumeration"
    assert np.allclose(utility(found)[:, 0], utility(options.T[:, None]).max(axis=1))


def test_the_search_climbs_the_best_wave_of_every_action():
    rows = play(
        variables=VARIABLES,
        agents=200,
        actions={name: {"min": -2, "max": 2} for name in "ABCD"},
        cost={"quadratic": dict.fromkeys("ABCD", 1)},
        rules={"r": {"score": " + ".join(f"sin(3*{name})" for name in "ABCD")}},
    ).rows
    grid = np.linspace(-2, 2, 2001)[:, None]
    for name in "ABCD":
        x, t = rows[name].to_numpy(), rows[f"{name}_amount"].to_numpy()
        best = (np.sin(3 * (x + grid)) - grid**2 / 2).max(axis=0)
        assert np.mean(np.sin(3 * (x + t)) - t**2 / 2 > best - 1e-6) > 0.98
