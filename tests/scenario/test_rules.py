"""Every way to declare a rule, and how it is prepared."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import stratsim
from stratsim.engine.nodes import symbol
from stratsim.engine.program import evaluate
from stratsim.errors import InputError
from stratsim.simulation import prepare

SPEC = {
    "label": "repaid",
    "hidden": ["grit"],
    "parameters": {"edge": 1},
    "variables": {
        "grit": "normal(0, 1)",
        "south": "bernoulli(0.3)",
        "income": "normal(1 - south, 1)",
        "debt": "uniform(0, 2)",
        "repaid": "bernoulli(sigmoid(income - debt))",
        "failed": "1 - repaid",
    },
    "actions": {"income": {"min": 0}},
    "cost": {"linear": {"income": 1}},
}
CARD = {"income": {"bins": [0, "edge"], "points": [0, 0.1, 0.3]}, "south": {"0": 0.7, "1": 0}}


def scenario(rule, **changes):
    return stratsim.build(SPEC | {"rules": {"r": rule}} | changes)


def values(node, table):
    return evaluate([node], len(table), inputs={symbol(name): table[name] for name in table})[0]


@pytest.fixture(scope="module")
def people():
    names = list(SPEC["variables"])
    return pd.DataFrame(
        scenario({"score": "debt"}).model.sample(list(map(symbol, names)), 20_000, 5).T, columns=names
    )


@pytest.mark.parametrize(
    ("closed", "expected"), [("left", [0.7, 0.8, 1.0, 0.3]), ("right", [0.7, 0.7, 0.8, 0.3])]
)
def test_a_scorecard_adds_up_as_on_paper(closed, expected):
    rule = scenario({"scorecard": CARD, "closed": closed}).prepared("r")
    table = pd.DataFrame({"income": [-1, 0, 1, 2], "south": [0, 0, 0, 1]})
    assert values(rule.score, table).tolist() == expected


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({"accept": 0.4}, (0.4, 0.4)),
        ({"accept": {"0": 0.2, "1": 0.6}}, (0.2, 0.6)),
        ({"threshold": {"0": 1, "1": 0}}, (0.5, 0.5)),
    ],
)
def test_each_group_gets_its_own_threshold(people, keys, shares):
    rule = scenario({"score": "income", "by": "south", **keys}).prepared("r")
    accepted = pd.Series(values(rule.score >= rule.threshold, people)).groupby(people.south).mean()
    assert accepted.tolist() == pytest.approx(shares, abs=0.025)


def test_agents_aim_for_their_own_threshold(tmp_path):
    built = scenario({"score": "income", "threshold": "1 - south/2", "reward": 100})
    results = stratsim.run(built, agents=500, out=tmp_path / "run", workers=0)
    rows, south = results.outcomes("r"), built.model.sample([symbol("south")], 500, 0)[0]
    assert rows.score_after[rows.moved].to_numpy() == pytest.approx(1 - south[rows.moved] / 2)


@pytest.mark.parametrize("fit", ["logistic", "trees", RandomForestClassifier(5, max_depth=4)])
def test_a_fit_scores_the_preferred_label(people, fit):
    rule = {"fit": fit, "features": ["income", "debt"]} | ({"trees": 30} if fit == "trees" else {})
    truth = 1 / (1 + np.exp(people.debt - people.income))
    for changes in ({}, {"label": "failed", "prefer": "lower"}):
        assert np.abs(values(scenario(rule, **changes).prepared("r").score, people) - truth).mean() < 0.06


def test_fitted_trees_are_stored_as_a_score_that_can_be_used_again(people):
    rule = scenario({"fit": "trees", "trees": 10, "features": ["income", "debt", "south"]}).prepared("r")
    again = scenario({"score": rule.in_full}).prepared("r")
    assert values(again.score, people) == pytest.approx(values(rule.score, people), abs=1e-12)


def test_a_penalised_fit_to_given_rows_meets_its_optimality_condition(people):
    built = scenario(
        {"fit": "logistic", "features": ["income", "debt"], "penalty": 0.1, "output": "log-odds"}
    )
    data = people.assign(repaid=people.repaid.where(people.grit > 0))
    rule = prepare.Preparer(built.model, built.target, 0, dict(data.items())).rule(built.rules["r"])
    seen = data.dropna()
    errors = 1 / (1 + np.exp(-values(rule.score, seen))) - seen.repaid
    assert errors.mean() == pytest.approx(0, abs=1e-8)
    assert (errors * seen.debt).mean() == pytest.approx(-0.1 * rule.weights["debt"], abs=1e-8)


@pytest.mark.parametrize(
    "rule",
    [
        {"score": lambda income, debt: income - debt},
        {"model": lambda x: x @ [1, -1], "features": ["income", "debt"]},
    ],
)
def test_a_function_takes_variables_by_name_or_a_matrix(people, rule):
    assert values(scenario(rule).prepared("r").score, people) == pytest.approx(people.income - people.debt)


def test_a_model_of_the_bad_outcome_is_never_read_upside_down(people):
    table = people[["income", "debt"]]
    model = LogisticRegression().fit(table, people.failed.astype(int))
    with pytest.raises(InputError, match=r'higher for agents whose repaid is worse.*add favours = "low"'):
        scenario({"model": model}).prepared("r")
    for built in (
        scenario({"model": model, "favours": 0}),
        scenario({"score": model}, label="failed", prefer="lower"),
    ):
        assert values(built.prepared("r").score, people) == pytest.approx(model.predict_proba(table)[:, 0])
        assert "probability of class 0" in built.preparer.notes[0]
    insisted = scenario({"model": model, "favours": "high"})
    insisted.prepared("r")
    assert "is worse" in insisted.preparer.notes[0]


def test_a_model_file_is_found_beside_the_scenario_and_read_once(people, tmp_path):
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(
        people[["debt", "income"]], people.repaid
    )
    model.booster_.save_model(tmp_path / "model.txt")
    built = stratsim.build(SPEC | {"rules": {"r": {"model": "model.txt"}}}, path=tmp_path / "loans.toml")
    (tmp_path / "model.txt").unlink()
    score = stratsim.vary(built, {"edge": 2}).prepared("r").score
    assert values(score, people) == pytest.approx(model.predict_proba(people[["debt", "income"]])[:, 1])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"score": "income", "fit": "trees"}, "exactly one of"),
        ({"score": "income", "favours": 0}, "favours goes with model"),
        ({"score": "income", "features": ["income"]}, "names its own features"),
        ({"fit": "tree"}, "did you mean 'trees'"),
        ({"fit": "logistic", "depth": 3}, "depth goes with fit = 'trees'"),
        ({"fit": "trees", "trees": 0}, "trees: must be a whole number"),
        ({"fit": "trees", "features": ["grit"]}, "may not read grit, which is hidden"),
        ({"score": "income", "threshold": "grit"}, "threshold: a rule may not read grit"),
        ({"score": "income", "accept": 0.5, "by": "repaid"}, "by: a rule may not read repaid"),
        ({"score": "income", "accept": 0.5, "by": "debt"}, "over 100 values"),
        ({"score": "income", "threshold": {"0": 1, "1": 0}}, "name the variable"),
        ({"score": "income", "threshold": {"0": 1}, "by": "south"}, "every value of south; add 1"),
        ({"score": "income", "threshold": 1, "by": "south"}, "needs accept, or a table"),
        ({"scorecard": {}}, "is empty"),
        ({"scorecard": {"incom": {}}}, "did you mean 'income'"),
        ({"scorecard": {"grit": {"bins": [0], "points": [0, 1]}}}, "may not read grit"),
        ({"scorecard": {"income": {"bins": [1, 0], "points": [0, 1, 2]}}}, "must rise"),
        ({"scorecard": {"income": {"bins": [0, 1], "points": [0, 1]}}}, "2 edges make 3 bins"),
        ({"scorecard": {"income": {"bin": [0], "points": [0, 1]}}}, "did you mean 'bins'"),
        ({"scorecard": {"income": {"bins": [0, np.inf], "points": [0, 1, 2]}}}, "open-ended already"),
        ({"model": 3}, "path of a model file or a fitted estimator"),
        ({"model": "absent.json"}, "rules.r.model: cannot read"),
    ],
)
def test_a_bad_rule_is_explained(rule, message):
    with pytest.raises(InputError, match=message):
        scenario(rule).prepared("r")
