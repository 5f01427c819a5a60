"""stratsim check"""

import json

import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim.cli import main


def test_check_finds_each_planted_fault():
    rng = np.random.default_rng(0)
    age, effort = rng.normal(size=(2, 3000))
    late = rng.poisson(0.5, 3000)
    late[:30] = 98
    frame = pd.DataFrame(
        {"age": age, "effort": effort, "late": late, "skill": effort**2 + rng.normal(size=3000)}
    )
    frame["pay"] = frame["skill"] + age + rng.normal(size=3000)
    checkup = stratsim.check(
        {
            "label": "pay",
            "data": frame,
            "variables": {
                "age": {},
                "effort": {},
                "late": {},
                "skill": {"parents": ["effort"]},
                "pay": {"parents": ["skill"]},
            },
            "actions": {"effort": {}, "late": {}},
            "cost": {"quadratic": {"effort": 1, "late": 1}},
            "rules": {"r": {"score": "effort + skill + age"}},
        }
    )
    (rule,) = checkup.rules
    assert (rule["reached"], rule["knock_on"], rule["unreached"]) == (["effort"], ["skill"], ["age"])
    assert [(row["variable"], row["other"]) for row in checkup.contradictions] == [("pay", "age")]
    assert checkup.mechanisms[1]["explained"] == pytest.approx(3 / 5, abs=0.04)
    text = " ".join(repr(checkup).split())
    for said in ("missing = [98]", "of skill on held-out rows", "the action late changes", "contradicts 1"):
        assert said in text


def test_the_disk_estimate_is_close(tmp_path, capsys):
    assert main(["check", "hiring", "--agents", "50000", "--json"]) == 0
    estimate = json.loads(capsys.readouterr().out)
    stratsim.run("hiring", agents=50_000, workers=0, out=tmp_path / "run")
    size = sum(path.stat().st_size for path in (tmp_path / "run").rglob("*.arrow"))
    assert estimate["disk_bytes"] == pytest.approx(size, rel=0.1)
    assert estimate["seconds"] > 0


def test_check_refuses_what_a_run_would_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(
        'label = "Y"\n[variables]\nX = "normal(0, 1)"\nY = "log(X)"\n[rules.r]\nscore = "X"'
    )
    assert main(["check", "s.toml"]) == 2
    assert "Y" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]


def test_a_model_without_rules_is_valid():
    assert "no [rules]" in stratsim.check({"variables": {"X": "normal(0, 1)"}}).warnings[0]


def test_the_codes_in_give_me_some_credit_are_named(shared):
    late = {"column": "NumberOfTimes90DaysLate"}
    spec = {"data": shared / "data/tables/give_me_some_credit.csv.gz", "variables": {"age": {}, "late": late}}
    (warning,) = stratsim.build(spec).notes
    assert warning.startswith("late holds 96, 98 in 269 rows")
