"""Actions, costs and the ways in which agents choose, against answers worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim import InputError
from tests.simulation.play import CHAIN, play

MEDIATED = {"X": "normal(0, 1)", "M": "-0.5*X + normal(0, 1)", "Y": "X + M + normal(0, 1)"}
STEPS = {name: {"min": 0, "max": 2, "step": 0.5} for name in "XZ"}


def rule(score, threshold=None, reward=1):
    return {"r": {"score": score, "threshold": threshold, "reward": reward}}


@pytest.mark.parametrize("solver", ["auto", "search"])
def test_a_causal_agent_holds_a_mediator_that_would_take_back_its_gain(solver):
    run = play(
        variables=MEDIATED,
        agents=200,
        actions={"X": {}, "M": {}},
        cost={"quadratic": {"X": 1}, "linear": {"M": 100}},
        response={"foresight": "causal", "solver": solver},
        rules=rule("X + M"),
    )
    assert np.allclose(run.rows.X_amount, 1, atol=1e-4)
    assert run.rows.M_amount.abs().between(1e-9, 1e-6).all()
    assert run.summary["improvement"] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("intervention", ["set", "shift"])
@pytest.mark.parametrize("mediator", [MEDIATED["M"], "-tanh(X) + normal(0, 1)"])
def test_a_causal_agent_never_falls_short(intervention, mediator):
    spec = CHAIN | {"variables": MEDIATED | {"M": mediator}, "actions": {"X": {}, "M": {}}, "agents": 400}
    spec |= {
        "cost": {"quadratic": {"X": 1}, "linear": {"M": 2}, "fixed": {"M": 0.3}},
        "rules": rule("X + M", 1),
    }
    naive, causal = (
        play(spec, response={"foresight": each, "intervention": intervention}).summary
        for each in ("naive", "causal")
    )
    assert naive["fell_short"] > 0.1 < causal["moved"]
    assert causal["fell_short"] == 0
    assert causal["exact"] == ("tanh" not in mediator)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, job = rng.normal(size=400), rng.choice(["none", "skilled", "unskilled"], 400)
    data = pd.DataFrame(
        {"X": x, "M": 2 * x + rng.normal(size=400), "job": job, "Y": x + rng.normal(size=400)}
    )
    variables = {"X": {}, "job": {}, "M": {"parents": ["X"], "fit": "linear"}}
    variables["Y"] = {"parents": ["X", "job"], "fit": "linear"}
    return {"label": "Y", "data": {"table": data}, "variables": variables}


def test_causal_foresight_is_exact_on_a_linear_table(table):
    cost, response = {"quadratic": {"X": 1, "M": 1}}, {"foresight": "causal"}
    run = play(table, actions={"X": {}, "M": {}}, cost=cost, response=response, rules=rule("M", 1))
    assert run.summary["exact"] and run.summary["moved"] > 0.2
    assert run.summary["fell_short"] == 0 and (run.rows.M_amount == 0).all()


@pytest.mark.parametrize("intervention", ["set", "shift"])
def test_an_agent_changes_to_one_category_at_most(table, intervention):
    actions = {"X": {"min": 0}, "train": {"sets": {"job": "skilled"}}, "work": {"sets": {"job": "unskilled"}}}
    prices, points = {"skilled": 0.7, "unskilled": 0.2}, {"none": 0, "skilled": 2, "unskilled": 1}
    run = play(
        table,
        actions=actions,
        cost={"quadratic": {"X": 1}, "fixed": {"train": 0.7, "work": 0.2}},
        response={"intervention": intervention},
        rules=rule("X + 2*(job == 'skilled') + (job == 'unskilled')", 2, 5),
    )
    assert run.summary["exact"]
    for row in run.rows.itertuples():
        fees = prices | {row.job: 0}
        best = min(fees, key=lambda job: fees[job] + max(2 - row.X - points[job], 0) ** 2 / 2)
        cost = fees[best] + max(2 - row.X - points[best], 0) ** 2 / 2
        assert (row.job_after, row.cost) == ((best, pytest.approx(cost)) if cost < 5 else (row.job, 0))


def test_no_action_and_no_knock_on_effect_leaves_a_range():
    actions = {"X": {}, "more": {"moves": {"X": 2}}, "fib": {"reports": {"X": 1}}}
    cost = {"quadratic": dict.fromkeys(actions, 1)}
    rows = play(actions=actions, cost=cost, ranges={"X": {"max": 1}, "Z": {"max": 2}}, rules=rule("X")).rows
    assert (rows.X_seen <= np.maximum(rows.X, 1)).all() and (rows.Z_after <= np.maximum(rows.Z, 2)).all()
    assert np.allclose(rows.X_seen, np.maximum(rows.X, np.minimum(rows.X + 6, 1)))


@pytest.mark.parametrize("actions", [STEPS, {"X": {"min": 0, "step": 0.5}, "Z": {"min": 0}}])
def test_steps_that_reach_the_threshold_exactly_are_enough(actions):
    variables = CHAIN["variables"] | {"X": "binomial(2, 0.5)", "Z": "0*Y"}
    cost = {"linear": {"X": 0.1, "Z": 0.3}}
    rows = play(variables=variables, actions=actions, cost=cost, rules=rule("X + Z", 2)).rows
    assert (rows.X_amount == 2 - rows.X).all() and (rows.Z_amount == 0).all()


@pytest.mark.parametrize("order", ["XZ", "ZX"])
@pytest.mark.parametrize(
    ("action", "cost"),
    [
        (STEPS["X"], {"linear": {"X": 0.3, "Z": 0.3}}),
        ({"min": 0}, {"fixed": {"X": 0.1, "Z": 0.1}, "linear": {"X": 0.3, "Z": 0.3}}),
        ({"min": 0}, {"matrix": [[1, 1], [1, 1]]}),
    ],
)
def test_a_tie_goes_to_the_action_listed_first(order, action, cost):
    rows = play(actions=dict.fromkeys(order, action), cost=cost, agents=300).rows
    near = rows[rows.moved & (rows.score_before > -1)]
    assert len(near) > 30 and (near[f"{order[1]}_amount"] == 0).all()


@pytest.mark.parametrize("solver", ["auto", "search"])
@pytest.mark.parametrize("bounds", [{}, {"max": 50}])
@pytest.mark.parametrize("choice", [{"epsilon": 0.75}, {"slack": 0.1875}])
def test_good_enough_is_half_way(solver, bounds, choice):
    """The best gain is 0.75, and half of each amount earns three quarters of it."""
    response = choice | {"solver": solver}
    rows = play(actions={"X": bounds, "Z": bounds}, response=response, rules=rule("X + Z"), agents=50).rows
    assert np.allclose(rows[["X_amount", "Z_amount"]], [0.25, 0.5], atol=1e-4 if solver == "search" else 1e-9)


def test_against_a_threshold_only_slack_matters():
    best, modest, lazy = (play(response=each).rows for each in ({}, {"epsilon": 0.3}, {"slack": 0.4}))
    pd.testing.assert_frame_equal(best, modest)
    assert (lazy.moved == (best.moved & (best.cost < 0.6))).all()


def test_the_unresponsive_are_a_share_of_those_who_would_move():
    everyone, some = (play(response={"unresponsive": each}, agents=20_000).rows for each in (0, 0.25))
    assert (some.cost[some.moved] == everyone.cost[some.moved]).all()
    assert some.moved.sum() / everyone.moved.sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("noise", ["score_noise", "weight_noise"])
def test_half_of_those_who_see_dimly_fall_short(noise):
    run = play(actions={"Z": {}}, cost={"linear": {"Z": 0.001}}, response={noise: 0.01}, rules=rule("Z", 1))
    assert run.summary["fell_short"] / run.summary["moved"] == pytest.approx(0.5, abs=0.04)
    assert run.summary["accepted_after"] == pytest.approx(run.rows.accepted_after.mean())


def test_a_python_cost_agrees_with_its_formula():
    text, function = (
        play(cost={"formula": formula}, rules=rule("X + Z"), agents=100).rows
        for formula in (
            "amount(X)**4/4 + exp(X)*amount(Z)**2",
            lambda X_amount, Z_amount, X: X_amount**4 / 4 + np.exp(X) * Z_amount**2,
        )
    )
    for rows in (text, function):
        assert np.allclose(rows.X_amount, 1, atol=1e-3)
        assert np.allclose(rows.Z_amount, np.exp(-rows.X) / 2, rtol=1e-3)


@pytest.mark.parametrize("actions", [CHAIN["actions"], STEPS])
def test_a_black_box_is_asked_in_few_large_batches(actions):
    sizes = []

    def score(X, Z):
        sizes.append(len(X))
        return np.tanh(X) + 0.5 * Z

    run = play(actions=actions, rules=rule(score, 1), agents=5000)
    assert len(sizes) < 400 and run.summary["moved"] > 0.1
    assert (score(run.rows.X + run.rows.X_amount, run.rows.Z + run.rows.Z_amount)[run.rows.moved] >= 1).all()


@pytest.mark.parametrize("actions", [CHAIN["actions"], {name: STEPS[name] | {"min": -2} for name in "XZ"}])
def test_agents_avoid_where_the_score_is_not_defined(actions):
    variables = CHAIN["variables"] | {"X": "uniform(0.1, 2)"}
    rows = play(variables=variables, actions=actions, rules=rule("Z - sqrt(X)"), agents=200).rows
    assert (rows.X_after >= 0).all() and (rows.X_amount < 0).any()


@pytest.mark.parametrize(
    "changes",
    [
        {"rules": rule("sin(2*X) + tanh(Z)", 1)},
        {
            "rules": rule("sin(2*X)*Z"),
            "actions": {name: {"min": 0, "max": "3 + X", "step": 0.1} for name in "XZ"},
        },
    ],
)
def test_an_answer_does_not_depend_on_who_else_is_solved(changes):
    few, many = (play(agents=agents, **changes).rows for agents in (7, 600))
    pd.testing.assert_frame_equal(few, many[:7], check_exact=True)


def test_the_search_copes_with_very_different_units():
    variables = {"X": "normal(5e4, 1e4)", "Z": "normal(0.003, 0.001)", "Y": "X"}
    spec = CHAIN | {"variables": variables, "agents": 300, "rules": rule("X/1e4 + 1000*Z", 9, 500)}
    spec["cost"] = {"quadratic": {"X": 1e-5, "Z": 3e8}, "linear": {"X": 0.01}}
    exact, found = (play(spec, response={"solver": solver}).rows for solver in ("auto", "search"))
    assert np.allclose(found.cost, exact.cost, rtol=1e-6)
    assert ((found.X_amount == 0) == (exact.X_amount == 0)).all()


@pytest.mark.parametrize(
    ("action", "cost"),
    [({}, {"quadratic": 0.3, "fixed": 0.1}), ({"min": 0, "max": 5, "step": 0.25}, {"linear": 0.2})],
)
def test_twenty_similar_actions_are_solved_exactly(action, cost):
    names = [f"x{k}" for k in range(20)]
    run = play(
        variables={**dict.fromkeys(names, "normal(0, 0.3)"), "Y": "x0"},
        agents=100,
        actions=dict.fromkeys(names, action),
        cost={kind: dict.fromkeys(names, weight) for kind, weight in cost.items()},
        rules=rule(" + ".join(names), 2, 9),
    )
    gap, taken = (2 - run.rows.score_before.to_numpy()).clip(0), np.arange(1, 21)[:, None]
    shared_out = (0.1 * taken + 0.15 * gap**2 / taken).min(axis=0) * (gap > 0)
    assert run.summary["exact"]
    assert np.allclose(run.rows.cost, 0.05 * np.ceil(4 * gap) if action else shared_out)


FINE = {name: {"min": 0, "max": 10, "step": step} for name, step in [("X", 0.1), ("Z", 1e-5)]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": FINE, "rules": rule("sin(X)*Z")}, r"actions\.Z a coarser step"),
        ({"cost": {"matrix": [[1, 1], [1, 1]]}, "rules": rule("X - Z")}, "no best response exists"),
        ({"cost": {"linear": {"X": 2, "Z": 0.5}, "fixed": {"Z": 9}}, "rules": rule("X + Z")}, "action Z"),
        ({"rules": rule("tanh(X) + Z**2")}, "action Z"),
        ({"cost": {"matrix": [[1, "X"], ["X", 1]]}}, "cost.matrix, which must be positive semidefinite"),
        ({"cost": {"formula": "amount(X) + amount(Z)**2"}}, "less than nothing"),
        ({"cost": {"formula": "exp(amount(X))"}}, "0 when every amount is 0"),
        ({"cost": {"formula": "X**2 + amount(X)**2"}}, "0 when every amount is 0"),
        ({"actions": {"X": {"step": 0}}, "cost": {}}, r"actions\.X\.step must be above 0"),
        ({"actions": {"X": {"min": 0.2, "max": 0.8, "step": 1}}, "cost": {}}, "no multiple of step"),
        ({"actions": {"X": {}, "jump": {"sets": {"X": 1}}}, "cost": {}}, "either moves or sets"),
        ({"ranges": {"x": {"max": 1}}}, "did you mean 'X'"),
        ({"response": {"epsilon": 1.5}}, r"response\.epsilon"),
        ({"response": {"epsilon": 0.5, "slack": 1}}, "either epsilon or slack"),
        ({"response": {"unresponsive": 30}}, "a share from 0 to 1"),
        ({"response": {"max_actions": 1.5}}, "whole number"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        play(agents=100, **changes)


def test_round_off_does_not_move_an_indifferent_agent():
    run = play(
        cost={"linear": {"X": 1, "Z": 1}}, rules=rule("-abs(X)"), response={"solver": "search"}, agents=200
    )
    assert run.summary["moved"] == 0


def test_a_score_that_overflows_far_away_is_refused_only_if_it_outpays_the_cost():
    softplus = {"actions": {"X": {}}, "rules": rule("log(1 + exp(X))"), "agents": 50}
    rows = play(cost={"quadratic": {"X": 1}}, **softplus).rows
    assert np.allclose(rows.X_amount, 1 / (1 + np.exp(-rows.X - rows.X_amount)), atol=1e-3)
    with pytest.raises(InputError, match=r"no best response exists.* action X "):
        play(cost={"linear": {"X": 0.5}}, **softplus)


@pytest.mark.parametrize("score, threshold", [("sigmoid(X)", 1), ("sigmoid(X)", 50), ("X", float("inf"))])
def test_a_threshold_beyond_every_score_is_refused(score, threshold):
    with pytest.raises(InputError, match=r"rules\.r\.threshold must be"):
        play(rules=rule(score, threshold))


def test_aiming_for_one_exact_value_is_not_called_exact():
    assert not play(rules=rule("X == 1", 1), agents=20).summary["exact"]


def test_the_search_finds_a_rise_that_takes_two_actions():
    score = "3*exp(-(X - 2)**2 - (Z - 1)**2)"
    rows = play(cost={"linear": {"X": 0.4, "Z": 0.6}}, rules=rule(score), agents=200).rows
    x, z = rows.X.to_numpy(), rows.Z.to_numpy()

    def utility(a, b):
        return 3 * np.exp(-((x + a - 2) ** 2) - (z + b - 1) ** 2) - 0.4 * abs(a) - 0.6 * abs(b)

    assert np.mean(utility(rows.X_amount, rows.Z_amount) >= utility(2 - x, 1 - z)) > 0.97


def test_a_free_action_that_raises_a_probability_without_end_is_refused():
    with pytest.raises(InputError, match=r"no best response exists.* action X "):
        play(cost={"quadratic": {"Z": 1}}, rules=rule("sigmoid(X + Z)"))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_function_that_scores_the_bad_outcome_is_pointed_out(sign):
    scenario = stratsim.build(CHAIN | {"rules": rule(lambda X: sign * X, 1)})
    scenario.prepared("r")
    assert any("negate it" in note for note in scenario.preparer.notes) == (sign < 0)


def test_burden_and_recourse_under_steps_follow_from_the_gap(tmp_path):
    spec = CHAIN | {"actions": {"X": {"min": 0, "max": 1}}, "cost": {"linear": {"X": 3}}, "agents": 500}
    spec |= {"rules": rule("X >= 0.5", 1), "audit": {"qualified": "1"}}
    (summary,) = stratsim.run(spec, out=tmp_path / "run", workers=0).summary.itertuples()
    gaps = (0.5 - play(spec).rows.X).clip(lower=0)
    assert summary.solver == "trees"
    assert summary.no_recourse == pytest.approx(np.mean(gaps > 1))
    assert summary.burden == pytest.approx(3 * gaps[gaps <= 1].mean())
