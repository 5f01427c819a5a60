"""Whole runs on a table: the population, the honest interval, and bad input."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stratsim
from stratsim.scenario.variants import variants
from tests.study.coverage_trials import coverage

ROWS = 400


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    y = 2 * x + rng.normal(size=ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "Y (net)": y,
            "town": rng.choice(["Oslo", "Lima", "Pune"], ROWS),
            "visits": rng.poisson(np.exp(0.5 * x)),
            "paid": np.where(rng.random(ROWS) < expit(y / 2), "yes", "no"),
        }
    )


def linear(frame, **changes):
    """Everyone raises x by 1."""
    spec = {
        "label": "y",
        "data": frame,
        "variables": {"x": {}, "y": {"column": "Y (net)", "parents": ["x"], "fit": "linear"}},
        "actions": {"x": {}},
        "cost": {"quadratic": {"x": 1}},
        "rules": {"more": {"score": "x"}},
    }
    return spec | changes


def run(spec, **flags):
    return stratsim.run(spec, **{"workers": 0, "keep": 0} | flags)


def test_with_no_response_the_table_comes_back(frame, tmp_path):
    frame.to_csv("people.csv", index=False)
    (tmp_path / "graph.dot").write_text('digraph { x -> "Y (net)" -> paid; x -> town -> paid; x -> visits }')
    spec = linear(
        {"path": "people.csv", "graph": "graph.dot"},
        label="paid",
        variables={"y": {"column": "Y (net)"}, "local": 'town == "Oslo"'},
        rules={"idle": {"score": "x", "reward": 0}},
    )
    results = run(spec, keep="all")
    rows = results.outcomes("idle").rename(columns={"y": "Y (net)"})
    pd.testing.assert_frame_equal(rows[list(frame)].astype(frame.dtypes), frame, check_exact=True)
    assert rows["local"].astype(bool).tolist() == (frame["town"] == "Oslo").tolist()
    assert set(results.manifest["sources"]) == {"people.csv", "graph.dot"}


@pytest.mark.parametrize("agents", [None, 1_000_000])
def test_the_interval_is_the_slopes_however_many_agents_there_are(frame, agents):
    x, y = frame["x"] - frame["x"].mean(), frame["Y (net)"] - frame["Y (net)"].mean()
    slope = x @ y / (x @ x)
    sandwich = np.sqrt(np.sum((x * (y - slope * x)) ** 2)) / (x @ x)
    (row,) = run(linear(frame), agents=agents).records("summary")
    assert row["agents"] == (agents or ROWS)
    assert row["improvement"] == pytest.approx(slope, rel=1e-10)
    assert row["improvement_se"] == pytest.approx(sandwich, rel=0.12)


def test_the_interval_covers_the_truth_in_500_trials():
    assert 0.92 <= coverage("linear", trials=500, rows=300, agents=5000) <= 0.98


def test_foresight_carries_the_doubt_into_the_response(frame):
    """Agents who are paid for y move x by the slope b, so I(f) = b^2, whose standard error is 2 b se(b)."""
    variables = linear(frame)["variables"] | {"shown": "y"}
    spec = linear(
        frame,
        variables=variables,
        rules={"r": {"score": "shown"}},
        response={"foresight": "causal", "intervention": "shift"},
    )
    (plain,), (seeing,) = (run(each).records("summary") for each in (linear(frame), spec))
    assert seeing["improvement"] == pytest.approx(plain["improvement"] ** 2)
    assert seeing["improvement_se"] == pytest.approx(
        2 * plain["improvement"] * plain["improvement_se"], rel=0.02
    )


def test_a_users_own_agents_get_the_interval_of_their_own_response(frame):
    class Eager(stratsim.StrategicAgent):
        def best_response(self, rule):
            return {"x": 3.0}

    (plain,), (eager,) = (run(linear(frame), agent_class=each).records("summary") for each in (None, Eager))
    assert eager["improvement_se"] == pytest.approx(3 * plain["improvement_se"])


def test_a_rule_is_trained_on_new_people_not_on_the_rows_it_scores():
    """Trees that had seen the rows would tell their labels, which are pure chance."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=100), "y": rng.integers(2, size=100)})
    variables = {"x": {}, "y": {"parents": ["x"]}}
    rules = {"trees": {"fit": "trees", "threshold": 0.5}}
    (row,) = run(linear(frame, variables=variables, rules=rules, actions={}, cost={})).records("summary")
    assert row["accuracy_before"] < 0.7


def test_a_scenario_travels_with_one_copy_of_its_table_and_needs_no_file(frame, tmp_path):
    large = pd.concat([frame[["x", "Y (net)"]]] * 2500)
    assert len(pickle.dumps(stratsim.build(linear(large)))) < 1.2 * large.to_numpy().nbytes
    frame.to_csv("people.csv")
    spec = linear("people.csv", parameters={"b": 0}, variants={"stated": {"y": {"effects": {"x": "b"}}}})
    sent = pickle.dumps(variants(stratsim.build(spec))["stated"])
    (tmp_path / "people.csv").unlink()
    assert run(stratsim.vary(pickle.loads(sent), {"b": 0.7})).summary.improvement[0] == pytest.approx(0.7)


@pytest.mark.ray
def test_workers_give_the_same_study(frame):
    spec = linear(frame, uncertain={"price": "uniform(1, 2)", "draws": 4}, cost={"quadratic": {"x": "price"}})
    here, there = (run(spec, agents=200_000, workers=workers) for workers in (0, 2))
    for table in ("summary", "doubt", "guesses"):
        pd.testing.assert_frame_equal(here.table(table), there.table(table), check_exact=True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"data": "nowhere.csv"}, "data.path: nowhere.csv: no such file"),
        ({"data": {"paths": "a.csv"}}, "did you mean 'path'"),
        ({"data": None}, r"variables.x describes a column; add \[data\]"),
        ({"variables": {"y": {"column": "Y net"}}}, r"did you mean 'Y \(net\)'"),
        ({"variables": {"x": {}, "X": {}}}, "'x' and 'X' both name one column"),
        ({"variables": {"x": {"parent": ["y"]}}}, "variables.x.parent: .*did you mean 'parents'"),
        ({"variables": {"x": {"parents": ["z"]}}}, "variables.x.parents: unknown variable 'z'"),
        ({"variables": {"x": {"parents": ["y"]}, "y": "x + 1"}}, "cycle"),
        ({"variables": {"x": {"valid": [3]}}}, r"variables.x.valid must be \[lowest, highest\]"),
        ({"variables": {"x": {"valid": [9, 10]}}}, "it has no values"),
        ({"variables": {"x": {}, "town": {"parents": ["x"], "fit": "linear"}}}, "town: fit = "),
        ({"variables": {"town": {}, "x": {"effects": {"town": 1}}}}, "unordered category"),
    ],
)
def test_bad_input_names_the_key(frame, change, said):
    with pytest.raises(stratsim.InputError, match=said):
        stratsim.build(linear(frame, **change))


def test_a_parent_that_is_only_a_column_is_explained(frame):
    variables = {"x": {}, "y": {"column": "Y (net)", "parents": ["x", "visits"]}}
    with pytest.raises(stratsim.InputError, match=r"'visits'.*listed in \[variables\]"):
        stratsim.build(linear(frame, variables=variables))


def test_rows_that_are_no_agents_are_pointed_out(frame):
    assert "first 50 of the 400 rows" in run(linear(frame), agents=50).notes[-1]
    assert not run(linear(frame)).notes


def test_the_report_names_a_mechanism_that_was_chosen_for_the_user(frame):
    results = run(linear(frame, label="visits", variables={"x": {}, "visits": {"parents": ["x"]}}))
    assert results.manifest["mechanisms"] == {"visits": "count"}
    assert "fitted as" in Path(results.report()).read_text(encoding="utf-8")


@pytest.mark.parametrize("score", ["town", "x + 2*town", "x + (town > 1)"])
def test_text_with_no_order_is_not_a_number(frame, score):
    spec = {"data": frame, "variables": {"x": {}, "town": {}}, "rules": {"r": {"score": score}}}
    with pytest.raises(stratsim.InputError, match="town == 'Lima'"):
        stratsim.build(spec)
    spec["variables"]["town"] = {"order": ["Oslo", "Lima", "Pune"]}
    assert "r" in stratsim.build(spec).rules


def test_an_effect_that_the_table_cannot_tell_apart_is_not_called_gaming(frame):
    spec = {
        "label": "y",
        "data": frame.assign(twin=2 * frame.x, y=frame["Y (net)"]),
        "variables": {"x": {}, "twin": {}, "y": {"parents": ["x", "twin"], "fit": "linear"}},
        "actions": {"twin": {}},
        "cost": {"quadratic": {"twin": 1}},
        "rules": {"r": {"score": "twin"}},
    }
    assert stratsim.run(spec, workers=0).summary.verdict.tolist() == ["inconclusive"]
