"""Published results, through the public interface."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim.cli import main


def test_perdomo_et_al(shared, tmp_path):
    """Repeated risk minimisation on Give Me Some Credit, at epsilon = 100."""
    table = pd.read_csv(shared / "data/tables/give_me_some_credit.csv.gz", index_col=0).dropna()
    default, features = table.iloc[:, 0], table.iloc[:, 1:]
    names = [f"x{k}" for k in range(10)]
    table = (
        ((features - features.mean()) / features.std(ddof=0)).set_axis(names, axis=1).assign(default=default)
    )
    pd.concat([table[default == 1], table[default == 0][:10_000]]).to_parquet(tmp_path / "credit.parquet")
    strategic = ["x0", "x5", "x7"]
    scenario = {
        "label": "default",
        "prefer": "lower",
        "data": {"path": tmp_path / "credit.parquet"},
        "variables": {name: {} for name in table},
        "actions": {name: {} for name in strategic},
        "cost": {"quadratic": dict.fromkeys(strategic, 1 / 100)},
        "rules": {"bank": {"fit": "logistic", "output": "log-odds", "penalty": 1000 / 18_357}},
        "dynamics": {"rounds": 5, "cohort": "same", "controls": False, "tolerance": 1e-6},
    }
    results = stratsim.run(scenario, out=tmp_path / "run", keep=0, workers=0)
    rounds = results.table("rounds")
    weights = rounds.filter(like="weight_").to_numpy()
    assert results.manifest["agents"] == 18_357
    assert rounds.loss[0] == pytest.approx(0.650440513, abs=1e-9)
    assert rounds.accuracy[0] == pytest.approx(0.664270, abs=1e-6)
    assert np.linalg.norm(weights[-1] - weights[0]) == pytest.approx(0.24157, abs=1e-5)
    assert np.abs(weights[2:] - weights[1]).max() < 1e-8
    assert results.records("stability")[0].items() >= {"state": "settled", "since": 2}.items()


def test_harris_et_al(tmp_path, capsys):
    results = stratsim.run("admissions", out=tmp_path / "run", workers=0)
    flags = ["--features", "SAT", "GPA", "--instruments", "SAT_weight", "GPA_weight", "--json"]
    assert main(["estimate", results.location, *flags]) == 0
    effects = pd.DataFrame(json.loads(capsys.readouterr().out)["effects"]).set_index(["method", "feature"])
    assert effects.effect["least squares", "GPA"] == pytest.approx(0.638, abs=0.006)
    assert effects.low["instruments", "GPA"] < 0.5 < effects.high["instruments", "GPA"] < 0.507
    assert abs(effects.effect["instruments", "SAT"]) < 2e-5


def test_koenig_et_al(tmp_path):
    scenario = {
        "label": "Y",
        "agents": 300_000,
        "variables": {
            "X1": "normal(0, 1)",
            "X2": "X1 + normal(0, 1)",
            "Y": "bernoulli(sigmoid(X1 + X2))",
            "X3": "X1 + X2 + Y + normal(0, 1)",
        },
        "actions": {"X3": {}},
        "cost": {"quadratic": {"X3": 1}},
        "rules": {"best": {"fit": "logistic", "threshold": 0.5}},
    }
    weights = stratsim.build(scenario).prepared("best").weights
    assert weights == pytest.approx({"X1": 0, "X2": 0, "X3": 1, "intercept": -0.5}, abs=0.03)
    results = stratsim.run(scenario, out=tmp_path / "run", workers=0)
    row, rejected = results.case("best"), results.outcomes("best", ["Y"], where="not accepted_before")
    assert (row["verdict"], row["improvement"], row["gamed"]) == ("gaming", 0, row["moved"])
    assert row["moved"] > 0.15 and rejected.Y.mean() == pytest.approx(0.165, abs=0.003)
    assert not stratsim.design(scenario, out=tmp_path / "d", effort=0.1, frontier=False, agents=1000).found


def records(rng, count, push=1.0):
    hidden, rule = rng.normal(size=(2, count))
    x = push * rule + hidden + rng.normal(size=count)
    return pd.DataFrame({"x": x, "rule": rule, "y": 1e6 + 2 * x + hidden * (1 + abs(rule))})


def test_intervals_of_the_instrumental_estimate_cover():
    rng = np.random.default_rng(0)
    rows = pd.concat(
        stratsim.estimate_effects(records(rng, 500), ["x"], ["rule"], "y")[1:] for _ in range(200)
    )
    assert 0.91 < ((rows.low < 2) & (rows.high > 2)).mean() < 0.99
    assert math.isclose(rows.strength.mean(), 500 / 2, rel_tol=0.05)


def test_weak_or_missing_instruments_are_named():
    table = records(np.random.default_rng(0), 500, push=0)
    with pytest.warns(UserWarning, match="hardly move x"):
        stratsim.estimate_effects(table, ["x"], ["rule"], "y")
    with pytest.raises(stratsim.InputError, match="must each vary"):
        stratsim.estimate_effects(table.assign(rule=1), ["x"], ["rule"], "y")
    with pytest.raises(stratsim.InputError, match="did you mean 'rule'"):
        stratsim.estimate_effects(table, ["x"], ["rules"], "y")
