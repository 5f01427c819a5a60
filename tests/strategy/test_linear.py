"""Best responses to linear scores, against a general optimiser and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from stratsim import InputError
from tests.simulation.play import play

FEATURES = ["A", "B", "C"]
BASE = {
    "label": "Y",
    "agents": 2000,
    "variables": {**dict.fromkeys(FEATURES, "normal(0, 1)"), "P": "bernoulli(0.5)", "Y": "A + normal(0, 1)"},
}


def cheapest(gap, gains, linear, quadratic, rooms):
    if gains @ rooms < gap:
        return np.inf
    found = minimize(
        lambda t: linear @ t + quadratic @ t**2 / 2,
        np.minimum(rooms, 1),
        jac=lambda t: linear + quadratic * t,
        bounds=[(0, room) for room in rooms],
        constraints={"type": "ineq", "fun": lambda t: gains @ t - gap, "jac": lambda t: gains},
        method="SLSQP",
        options={"ftol": 1e-13},
    )
    return found.fun


@given(st.integers(0, 10**6))
def test_separable_costs_with_personal_prices_and_bounds(seed):
    rng = np.random.default_rng(seed)

    def value(*choices):
        return str(rng.choice(choices)).format(round(rng.uniform(0.2, 2), 2))

    w = rng.normal(size=3).round(2) + 0.005
    actions = {
        name: {"min": value("-{}", "0", "-100"), "max": value("{}", "{}*P", "100")} for name in FEATURES
    }
    cost = {
        kind: {name: value("0", "{}", "{}", "{}*P") for name in FEATURES} for kind in ("linear", "quadratic")
    }
    score = " + ".join(f"{weight}*{name}" for weight, name in zip(w, FEATURES, strict=True))
    rule = {"score": score, "threshold": 0.5, "reward": "1 + P"}
    rows = play(BASE, agents=25, seed=seed, actions=actions, cost=cost, rules={"r": rule}).rows
    for row in rows.to_dict("records"):
        low, high = (np.array([eval(actions[n][side], row) for n in FEATURES]) for side in ("min", "max"))
        linear, quadratic = (
            np.array([eval(text, row) for text in prices.values()]) for prices in cost.values()
        )
        amounts, gap = np.array([row[f"{name}_amount"] for name in FEATURES]), 0.5 - row["score_before"]
        best = cheapest(gap, abs(w), linear, quadratic, np.where(w > 0, high, -low)) if gap > 0 else np.inf
        assert row["moved"] == (best < 1 + row["P"]) == amounts.any()
        assert row["cost"] == pytest.approx(best if row["moved"] else 0, abs=1e-7)
        assert ((low <= amounts) & (amounts <= high) & ((amounts == 0) | (abs(amounts) > 1e-9))).all()
        assert row["accepted_after"] == (row["moved"] or gap <= 0)


def test_without_a_threshold_each_action_runs_to_its_own_margin():
    actions = {"A": {"max": "1 + P"}, "B": {}, "C": {"min": -3, "max": 3}}
    cost = {"linear": {"A": 1, "B": 2, "C": "4*P"}, "quadratic": {"A": 2, "B": 1}}
    rows = play(BASE, actions=actions, cost=cost, rules={"r": {"score": "2*A + B - C", "reward": 2}}).rows
    assert (rows.A_amount == np.minimum(1.5, 1 + rows.P)).all()
    assert (rows.B_amount == 0).all()
    assert (rows.C_amount == np.where(rows.P, 0, -3)).all()


def test_a_matrix_leaves_true_zeros():
    matrix = np.array([[1.1, 0.3, 0.1], [0.3, 0.7, 0.2], [0.1, 0.2, 0.9]])
    score = " + ".join(
        f"{w!r}*{name}" for w, name in zip((matrix @ [0.3, 0, 0.7]).tolist(), FEATURES, strict=True)
    )
    actions = {name: {} for name in FEATURES}
    rows = play(BASE, actions=actions, cost={"matrix": matrix}, rules={"r": {"score": score}}).rows
    assert (rows.B_amount == 0).all()
    np.testing.assert_allclose(rows[["A_amount", "C_amount"]], [[0.3, 0.7]] * len(rows))


@pytest.mark.parametrize(
    "cost", [{"quadratic": {"A": 1, "B": 3}}, {"linear": {"A": 0.3}, "quadratic": {"B": 3}}]
)
@pytest.mark.parametrize("link", ["{}", "sigmoid({})"])
def test_paying_agents_pass_strictly_however_the_sum_is_ordered(cost, link):
    variables = BASE["variables"] | {"A": "normal(1e6, 1)", "C": "normal(1e6, 1)"}
    rule = {"score": link.format("0.7*A + 0.1*B - 0.7*C"), "threshold": 0.9}
    rows = play(BASE, variables=variables, actions={"A": {}, "B": {}}, cost=cost, rules={"r": rule}).rows
    index = rows.loc[rows.moved, ["C_seen", "A_seen", "B_seen"]].to_numpy() @ [-0.7, 0.7, 0.1]
    assert len(index) > 100
    assert ((index if link == "{}" else 1 / (1 + np.exp(-index))) > 0.9).all()


def test_a_bound_that_is_exactly_enough_brings_in_nothing_else():
    actions, cost = {"P": {"max": 1}, "A": {}}, {"linear": {"P": 0.1, "A": 0.2}}
    variables = BASE["variables"] | {"A": "0"}
    rule = {"score": "P + A", "threshold": 1}
    rows = play(BASE, variables=variables, actions=actions, cost=cost, rules={"r": rule}).rows
    assert (rows.P_after == 1).all()
    assert (rows.A_amount == 0).all()


@pytest.mark.parametrize("cost", [{"quadratic": {"P": 2}}, {"linear": {"P": 1}}])
def test_an_indifferent_agent_stays_put(cost):
    played = play(BASE, actions={"P": {}}, cost=cost, rules={"r": {"score": "P", "threshold": 1}})
    assert played.summary["verdict"] == "no response"


@pytest.mark.parametrize("first", ["A", "B"])
def test_ties_go_to_the_action_listed_first(first):
    actions = {first: {}, "A": {}, "B": {}}
    rule = {"score": "3*A + B", "threshold": 1}
    rows = play(BASE, actions=actions, cost={"linear": {"A": 0.3, "B": 0.1}}, rules={"r": rule}).rows
    assert {name for name in actions if rows[f"{name}_amount"].any()} == {first}


@pytest.mark.parametrize("price", [0.5, "0.5 + P"])
def test_an_unbounded_gain_names_the_action(price):
    with pytest.raises(InputError, match=r"rules\.r: .* A .*max"):
        play(BASE, actions={"A": {}}, cost={"linear": {"A": price}}, rules={"r": {"score": "A"}})
