"""The tree solver through scenarios, judged by the user's own model."""

import re
import tomllib
from dataclasses import replace
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import stratsim
from stratsim.engine.nodes import symbol, where
from stratsim.strategy.respond import respond
from stratsim.strategy.trees.solver import solve

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "pay": RNG.lognormal(1, 0.5, 400),
        "debt": RNG.uniform(0, 4, 400),
        "home": pd.Categorical(RNG.choice(["free", "own", "rent"], 400)),
    }
)
MERIT = PEOPLE.pay - PEOPLE.debt + 1.5 * (PEOPLE.home == "own") - (PEOPLE.home == "rent") - 1.5
GOOD = (RNG.logistic(size=400) < MERIT).astype(int)
SMALL = {"n_estimators": 12, "max_depth": 3, "random_state": 0}


def encoded(numbers, estimator):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["home"]), remainder=numbers), estimator)


MODELS = {
    "xgboost": xgboost.XGBClassifier(**SMALL, enable_categorical=True),
    "lightgbm": lightgbm.LGBMClassifier(**SMALL, verbose=-1, n_jobs=1, min_data_per_group=5),
    "forest": encoded("passthrough", RandomForestClassifier(**SMALL)),
    "scaled": encoded(StandardScaler(), GradientBoostingClassifier(**SMALL)),
    "binned": encoded(KBinsDiscretizer(5, strategy="uniform"), LogisticRegression()),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param].fit(PEOPLE, GOOD)


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    path = tmp_path_factory.mktemp("people") / "people.csv"
    PEOPLE.assign(good=GOOD).to_csv(path, index=False)
    return {
        "label": "good",
        "data": {"path": str(path)},
        "variables": {name: {} for name in [*PEOPLE, "good"]},
    }


def responses(spec, agents, solver="trees"):
    """Each agent's cost, and its amounts, of shape (agents, actions)."""
    scenario = stratsim.build(spec)
    rule = replace(scenario.prepared("r"), solver=solve if solver == "trees" else None)
    response = respond(scenario.model, scenario.behaviour, rule)
    assert (response.solver, response.exact) == (solver, True)
    nodes = [response.cost, *(response.amounts[name] for name in spec["actions"])]
    cost, *amounts = scenario.model.sample([where(response.candidates, node, 0) for node in nodes], agents, 0)
    return cost, np.transpose(amounts)


MENU = {
    "actions": {
        "work": {"moves": {"pay": 1, "debt": -0.5}, "min": 0, "max": 1.5, "step": 0.5},
        "boast": {"reports": {"pay": "1 + debt/4"}, "min": 0, "max": 2, "step": 1},
        "debt": {"min": -2, "max": 0, "step": 1},
        "buy": {"sets": {"home": "own"}},
        "move_in": {"sets": {"home": "free"}},
    },
    "cost": {
        "linear": {"work": 0.11, "debt": "0.13 + pay/50"},
        "quadratic": {"boast": 0.09},
        "fixed": {"boast": 0.05, "buy": 0.31, "move_in": 0.07},
    },
    "ranges": {"debt": {"min": 0}},
}


def menu_gains(model, person, plans, threshold, cap):
    """f - cost of each plan, and the cost; -inf for a plan that is not allowed."""
    work, boast, repay, buy, move_in = plans.T
    home = pd.Categorical(
        np.where(buy, "own", np.where(move_in, "free", person.home)), ["free", "own", "rent"]
    )
    pay, debt = person.pay + work + (1 + person.debt / 4) * boast, person.debt - work / 2 + repay
    score = model.predict_proba(pd.DataFrame({"pay": pay, "debt": debt, "home": home}))[:, 1]
    cost = 0.11 * work - (0.13 + person.pay / 50) * repay + 0.045 * boast**2 + 0.05 * (boast > 0)
    cost += 0.31 * buy + 0.07 * move_in
    allowed = (debt >= 0) & (buy + move_in <= 1) & ((plans != 0).sum(axis=1) <= cap)
    return np.where(allowed, (score >= threshold if threshold else score) - cost, -np.inf), cost


@pytest.mark.parametrize(
    ("threshold", "cap", "epsilon"), [(0.62, 5, 1), (0.62, 2, 1), (None, 3, 1), (None, 5, 0.6)]
)
def test_a_menu_of_actions_matches_enumeration_with_the_model_itself(
    population, model, threshold, cap, epsilon
):
    rules = {"r": {"model": model, "threshold": threshold}}
    spec = population | MENU | {"rules": rules, "response": {"max_actions": cap, "epsilon": epsilon}}
    _, amounts = responses(spec, 20)
    assert amounts.any()
    plans = np.array(list(product([0, 0.5, 1, 1.5], [0, 1, 2], [0, -1, -2], [0, 1], [0, 1])))
    for person, found in zip(PEOPLE.itertuples(), amounts, strict=False):
        gains, costs = menu_gains(model, person, np.vstack([plans, found]), threshold, cap)
        enough = gains - gains[0] >= epsilon * (gains.max() - gains[0]) - 1e-6
        assert enough[-1]
        assert costs[-1] == pytest.approx(costs[enough].min())


def test_continuous_moves_pass_the_model_in_float32_and_none_can_be_shorter(population, model):
    actions = {"pay": {"min": 0}, "boast": {"reports": {"pay": 2}, "min": 0}, "debt": {"min": "-debt"}}
    cost = {"linear": {"debt": 1, "pay": 0.5}, "quadratic": {"pay": 1, "boast": 3}}
    rules = {"r": {"model": model, "threshold": 0.5, "reward": 100}}
    paid, amounts = responses(population | {"actions": actions, "cost": cost, "rules": rules}, 400)

    def accepted(share, kind):
        pay, debt = (
            PEOPLE.pay + share * (amounts[:, 0] + 2 * amounts[:, 1]),
            PEOPLE.debt + share * amounts[:, 2],
        )
        return model.predict(PEOPLE.assign(pay=pay.astype(kind), debt=debt.astype(kind)))[paid > 0]

    assert (paid > 0).sum() > 100
    assert accepted(1, np.float64).all()
    assert accepted(1, np.float32).all()
    assert not accepted(0.98, np.float64)[paid[paid > 0] > 1e-3].any()


def test_a_scaled_logistic_pipeline_gets_an_exact_linear_solver(population):
    pipeline = encoded(StandardScaler(), LogisticRegression()).fit(PEOPLE, GOOD)
    rules = {"r": {"model": pipeline, "threshold": 0.5, "reward": 1000}}
    spec = population | {"actions": {"pay": {}}, "cost": {"quadratic": {"pay": 1}}, "rules": rules}
    _, amounts = responses(spec, 400, "closed form")
    aimed = PEOPLE.assign(pay=PEOPLE.pay + amounts[:, 0])
    assert pipeline.predict(aimed).all()
    assert pipeline.decision_function(aimed)[amounts[:, 0] != 0] == pytest.approx(0, abs=1e-9)


STEPS = {
    "label": "y",
    "variables": {"a": "uniform(0, 4)", "b": "uniform(0, 4)", "c": "bernoulli(0.5)", "y": "a + b"},
    "actions": {"a": {"min": -2, "max": 2, "step": 0.5}, "b": {"min": -2, "max": 2, "step": 0.5}},
    "cost": {"linear": {"a": 0.2, "b": 0.27}},
}


@pytest.mark.parametrize(
    ("score", "threshold"),
    [
        ("10*(a > 3) + (5 if b < 1 else 2 if b <= 2 else 0) + 3*c", 13),
        ("0.1*(a >= 1) + 0.2*(b > 2) + 0.3*c + 0.7*(a > 3)", 0.8),
        ("0.1*(a >= 1) + 0.2*(b > 2) + 0.3*c", 0.1 + 0.2 + 0.3),
        ("0.3*c + 0.2*(b > 2) + 0.1*(a >= 1)", 0.1 + 0.2 + 0.3),
        ("a > 2 and (b < 1 or c == 1)", 1),
        ("sigmoid(2*(a + b > 5) - (1 < a < 3)/2 - c)", None),
    ],
)
def test_a_sum_of_steps_is_recognised_and_solved(score, threshold):
    spec = STEPS | {"rules": {"r": {"score": score, "threshold": threshold}}}
    scenario = stratsim.build(spec)
    paid, amounts = responses(spec, 60)
    table = scenario.model.sample([symbol(name) for name in "abc"], 60, 0)
    plans = np.array(list(product(np.arange(-2, 2.1, 0.5), repeat=2)))

    def worth(a, b, c):
        value = eval(score, {"a": a, "b": b, "c": c, "sigmoid": lambda z: 1 / (1 + np.exp(-z))})
        return value if threshold is None else value >= threshold

    for (a, b, c), cost, (up, across) in zip(table.T.tolist(), paid, amounts, strict=True):
        best = max(worth(a + s, b + t, c) - 0.2 * abs(s) - 0.27 * abs(t) for s, t in plans.tolist())
        assert worth(a + up, b + across, c) - cost == pytest.approx(best)


def test_the_bundled_comparison_is_solved_exactly(tmp_path):
    summary = stratsim.run("three_models", agents=3000, out=tmp_path / "run", workers=0).summary.set_index(
        "rule"
    )
    assert summary.accepted_before.tolist() == pytest.approx([0.4] * 3, abs=0.04)
    assert summary.solver[["trees", "scorecard"]].tolist() == ["trees", "trees"]
    assert summary.gamed.idxmax() == "logistic"


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("loans.toml").write_text("\n".join(re.findall(r"```toml\n(.*?)```", page, re.S)))
    declared = tomllib.loads(Path("loans.toml").read_text())["rules"]
    assert stratsim.run("loans.toml", workers=0).summary.rule.tolist() == list(declared)
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, {})
