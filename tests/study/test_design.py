"""Designs whose answer is known, through the public interface."""

import json
import math
import tomllib
from itertools import count

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import stratsim
from stratsim.cli import main
from stratsim.incentives.climb import climb, drive, together

QUICK = {"frontier": False, "effort": 0.4, "agents": 200_000}
CHAIN = {"X": "normal(0, 1)", "Y": "X + normal(0, 1)", "Z": "Y + normal(0, 1)"}
LENDER = {
    "label": "Y",
    "groups": ["poor"],
    "payoff": "accepted * (3*Y - 2)",
    "variables": {
        "poor": "bernoulli(0.4)",
        "X": "normal(-poor, 1)",
        "Y": "bernoulli(sigmoid(X))",
        "Z": "normal(2*Y, 1)",
    },
    "actions": {"X": {}, "Z": {}},
    "cost": {"quadratic": {"X": 2, "Z": 6}},
    "rules": {"now": {"score": "Z", "threshold": 1}},
}


def world(variables, prices, **more):
    actions = {name: {} for name in prices}
    return {"label": "Y", "variables": variables, "actions": actions, "cost": {"quadratic": prices}, **more}


@pytest.fixture
def design(tmp_path):
    folders = (tmp_path / str(k) for k in count())
    return lambda scenario, **keys: stratsim.design(
        scenario, out=next(folders), **{"workers": 0} | QUICK | keys
    )


def test_example_3_1_from_the_shell(tmp_path, capsys):
    assert main(["design", "example_3_1", "--json", "--workers", "0", "--out", str(tmp_path / "d")]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["found"] and answer["improvement"] == pytest.approx(math.sqrt(2), rel=1e-4)
    assert math.hypot(*answer["values"].values()) == pytest.approx(1, abs=1e-6)
    assert tomllib.loads(answer["toml"])["rules"]["designed"] == answer["rule"]


@pytest.mark.parametrize("family", ["score", "threshold"])
def test_moving_only_effects_of_the_label_fails(design, family):
    result = design(world(CHAIN, {"Z": 1}), family=family)
    assert (result.found, result.improvement, result.rule, result.toml) == (False, 0, None, "")
    assert "Fail: no rule can improve Y" in repr(result)


def test_luck_in_the_search_is_not_confirmed(design):
    variables = {"X": "normal(0, 1)", "Y": "X * normal(0, 1)"}
    assert not any(design(world(variables, {"X": 1}), family="threshold", seed=k).found for k in range(3))


def test_an_immaterial_gain_fails(design):
    assert not design(world(CHAIN, {"X": 10}, material=0.2)).found


def test_nobody_responding_is_explained(design):
    scenario = world(CHAIN, {"X": 1}) | {"actions": {"X": {"min": -1, "max": 1}}}
    result = design(scenario | {"cost": {"linear": {"X": 1000}}}, family="score")
    assert "nobody responds" in result.headline[0] and "reward" in result.headline[0]


def test_a_mediator_gets_a_weight_of_exactly_zero(design):
    variables = {"X": "normal(0, 1)", "W": "normal(0, 1)", "M": "2*X + normal(0, 1)", "Y": "X + 3*M + 4*W"}
    result = design(world(variables, {"X": 1, "W": 1, "M": 1}))
    assert set(result.values) == {"X", "W"}
    assert result.improvement == pytest.approx(math.hypot(7, 4), rel=1e-3)


def test_a_harmful_mediator_is_held(design):
    variables = {"X": "normal(0, 1)", "M": "2*X + normal(0, 1)", "Y": "X - 0.5*M"}
    result = design(world(variables, {"X": 1, "M": 100}))
    assert result.improvement == pytest.approx(1, rel=2e-3) and "M" in result.values


def test_many_features_of_unlike_size(design):
    rng = np.random.default_rng(0)
    effects, prices = rng.normal(size=8), np.exp(rng.normal(size=8))
    variables = {f"x{k}": f"normal(0, {10.0 ** (k % 4)})" for k in range(8)}
    variables["Y"] = " + ".join(f"{effect}*x{k}" for k, effect in enumerate(effects))
    scenario = world(variables, {f"x{k}": price for k, price in enumerate(prices)}, prefer="lower")
    result = design(scenario, effort=1, agents=1000)
    assert result.improvement == pytest.approx(np.linalg.norm(effects / prices), rel=0.005)


@pytest.mark.parametrize("reward", [0.02, 1, 200])
def test_the_best_threshold_and_the_moved_one(design, reward):
    """Whoever is within sqrt(2 reward) of the threshold closes the gap."""
    reach = math.sqrt(2 * reward)

    def improvement(threshold):
        return integrate.quad(lambda gap: gap * stats.norm.pdf(threshold - gap), 0, reach)[0]

    best = -optimize.minimize_scalar(lambda t: -improvement(t), bounds=(reach / 3, reach)).fun
    rules = {"now": {"score": "X", "accept": 0.1, "reward": reward}}
    result = design(world(CHAIN, {"X": 1}, rules=rules), features=["X"])
    moved = result.frontier.set_index("role").loc["threshold moved"]
    assert result.rule["reward"] == reward
    assert improvement(result.rule["threshold"]) > 0.99 * best < improvement(moved.threshold)


def test_the_loan_model_is_within_a_percent_of_the_best_known(design):
    result = design("loan", effort=1, agents=2_000_000, rule="savings_only")
    assert result.improvement > 0.99 * 0.02843 - 2 * result.case("designed")["improvement_se"]


def test_a_rule_that_lures_and_rejects_is_pointed_out(design):
    variables = {"X": "normal(0, 1)", "M": "2*X + normal(0, 0.1)", "Y": "X + normal(0, 1)"}
    result = design(world(variables, {"X": 1}), family="threshold", effort=0.5)
    assert "still rejected" in " ".join(result.headline)


def test_the_printed_rule_gives_the_reported_figure(design, tmp_path):
    scenario = LENDER | {"rules": {"designed": LENDER["rules"]["now"]}}
    result = design(scenario)
    again = stratsim.run(scenario | tomllib.loads(result.toml), agents=200_000, keep=0, out=tmp_path / "run")
    assert again.case("designed_2")["improvement"] == result.improvement > 0


def test_constraints_hold_on_fresh_agents(design):
    constraints = {"accepted_after": {"min": 0.2, "max": 0.3, "ratio": 0.9}}
    result = design(LENDER, constraints=constraints, signs={"Z": "+"}, effort=1)
    by_group = result.by_group.query("rule == 'designed'").accepted_after
    assert result.found and 0.198 < result.case("designed")["accepted_after"] < 0.302
    assert by_group.min() / by_group.max() > 0.89 and result.values.get("Z", 0) >= 0
    holds = result.table("constraints").groupby("rule").holds.all()
    assert holds["designed"] and not holds["now"]


def test_a_limit_on_burden(design):
    """Burden is the mean of (t - X)^2 / 2 over the qualified below the threshold t, so it caps t."""
    scenario = world({"X": "normal(0, 1)", "Y": "X"}, {"X": 1}, audit={"qualified": "1"})
    result = design(scenario, family="threshold", constraints={"burden": {"max": 0.25}}, effort=1)
    assert result.found and -0.03 < result.rule["threshold"] < 0.005


def test_signs_bind(design):
    variables = {"A": "normal(0, 1)", "B": "normal(0, 1)", "Y": "A - 2*B"}
    assert design(world(variables, {"A": 1, "B": 1}), signs={"B": "+"}).values == {"A": 1}


def test_constraints_that_cannot_be_met_fail(design):
    result = design(LENDER, constraints={"accepted_after": {"max": 0.1}, "accuracy_after": {"min": 0.95}})
    assert not result.found and "meets the constraints" in result.headline[0]


def test_the_worst_case_over_variants(design):
    variables = {"A": "normal(0, 1)", "B": "normal(0, 1)", "Y": "A"}
    scenario = world(variables, {"A": 1, "B": 1}, variants={"other": {"variables": {"Y": "2*B"}}})
    result = design(scenario, variants=True, effort=1)
    assert result.improvement == pytest.approx(2 / math.sqrt(5), rel=0.005)
    assert list(result.summary.variant) == ["base", "other"]
    assert design(scenario).improvement == pytest.approx(1)


def test_free_parameters_of_any_rule(design):
    """Against score = a X + b Z agents move X by a, and the label peaks at a move of 1.3."""
    variables = {"X": "normal(0, 0.01)", "Y": "-(X - 1.3)**2", "Z": "Y + normal(0, 1)"}
    rules = {"mine": {"score": "a*X + b*Z"}}
    scenario = world(variables, {"X": 1, "Z": 1}, parameters={"a": 0.1, "b": 1}, rules=rules)
    assert design(scenario, parameters={"a": [0, 5]}).values["a"] == pytest.approx(1.3, abs=0.05)
    result = design(scenario, parameters={"a": {"min": 0, "max": 5, "step": 0.5}})
    assert tomllib.loads(result.toml) == {"parameters": {"a": 1.5}, "rules": rules}


def test_other_objectives_and_the_frontier(design):
    paying, accurate = design(LENDER, objective="payoff"), design(LENDER, objective="accuracy")
    improving = design(LENDER, frontier=True, effort=0.7)
    rows = [each.case("designed") for each in (paying, accurate, improving)]
    for k, metric in enumerate(["payoff", "accuracy_after", "improvement"]):
        assert np.argmax([row[metric] for row in rows]) == k
    front = improving.frontier.query("on_frontier")
    assert len(front) >= 5 and front.improvement.is_monotonic_decreasing
    assert front.accuracy.max() > rows[1]["accuracy_after"] - 0.005
    assert all(tomllib.loads(text)["rules"] for text in front.toml) and "frontier" in repr(improving)


def test_a_table_with_categories(design, tmp_path):
    result = design("german_credit", features=["months", "checking"], effort=0.2)
    assert result.found and result.values["months"] < 0
    scenario = stratsim.load("german_credit")
    pasted = stratsim.build({**scenario.spec, **tomllib.loads(result.toml)}, path=scenario.path)
    again = stratsim.run(pasted, keep=0, out=tmp_path / "run").case("designed")
    assert again["improvement_low"] == pytest.approx(result.case("designed")["improvement_low"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"feature": ["X"]}, "design.feature: .*did you mean 'features'"),
        ({"family": "scores"}, "did you mean 'score'"),
        ({"features": ["Y"]}, "may not read Y"),
        ({"features": []}, "list features"),
        ({"signs": {"X": 1}}, "design.signs.X"),
        ({"objective": "payoff"}, "needs a formula"),
        ({"objective": "accuracy"}, "label that is 0 or 1"),
        (
            {"family": "score", "constraints": {"accepted_after": {"max": 0.5}}},
            "needs a rule with a threshold",
        ),
        ({"constraints": {"accepted_after": {"max": 40}}}, "is a share"),
        ({"constraints": {"accepted_after": {"min": 0.4, "max": 0.4}}}, "narrow range"),
        ({"constraints": {"accepted_after": {"ratio": 0.8}}}, "compares groups"),
        ({"family": "parameters"}, "their ranges"),
        ({"variants": True}, "no .variants"),
        ({"frontier": "no"}, "true or false"),
    ],
)
def test_bad_settings(design, keys, message):
    with pytest.raises(stratsim.InputError, match=message):
        design(world(CHAIN, {"X": 1}), **keys)


def test_an_unbounded_family_is_refused_and_leaves_nothing(tmp_path):
    scenario = world(CHAIN, {"X": 1}) | {"cost": {"linear": {"X": 0.5}}}
    with pytest.raises(stratsim.InputError, match="the action X"):
        stratsim.design(scenario, family="score", out=tmp_path / "d", workers=0, **QUICK)
    assert stratsim.design(scenario, out=tmp_path / "d", workers=0, **QUICK).rule["threshold"] > 0


def test_climbs_share_their_batches():
    batches = []

    def judge(points):
        batches.append(len(points))
        return [(point, float(((point - (1, 2, 3)) ** 2) @ (1, 30, 1))) for point in points]

    def search(steps):
        return climb(np.zeros(3), np.array(steps), 15, lambda judged: (0, judged[1]), seed=0)

    free, pinned = (
        min(each, key=lambda j: j[1])[0]
        for each in drive(together([search([1, 1, 1]), search([1, 1, 0])]), judge)
    )
    assert free == pytest.approx([1, 2, 3], abs=0.01) and pinned == pytest.approx([1, 2, 0], abs=0.05)
    assert len(batches) <= 16


@pytest.mark.ray
def test_ray_finds_the_same_rule(design):
    here, there = (design(LENDER, workers=workers, effort=0.2) for workers in (0, 2))
    assert here.rule == there.rule and here.summary.equals(there.summary)
