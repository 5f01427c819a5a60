import pytest

import stratsim
from tests.results.written import write_run


def test_the_interval_is_that_of_the_per_agent_differences(tmp_path):
    results, rows = write_run(tmp_path, rules="abcd", agents=20_000, kept=0)
    paired = rows["a"]["improvement"] - rows["d"]["improvement"]
    found = results.compare("a", "d")
    assert found.difference == pytest.approx(paired.mean())
    assert found.difference_se == pytest.approx(paired.sem(), rel=0.15)
    assert found.difference_se < results.case("a")["improvement_se"]
    assert found.better == results.compare("d", "a").better == "a"


def test_a_rule_does_not_differ_from_itself(school):
    found = school[0].compare("test", "test")
    assert (found.difference_low, found.difference_high, found.better) == (0, 0, None)
    assert "cannot be told apart" in str(found)


def test_a_binary_label_keeps_the_interval_open_when_no_agent_differs(tmp_path):
    rule = {"score": "X", "threshold": 0}
    scenario = {
        "label": "Y",
        "variables": {"X": "normal(0, 1)", "Y": "bernoulli(sigmoid(X))"},
        "actions": {"X": {}},
        "cost": {"quadratic": {"X": 1}},
        "rules": {"a": rule, "b": rule | {"threshold": 1e-9}},
    }
    found = stratsim.run(stratsim.build(scenario), agents=1000, out=tmp_path, workers=0).compare("a", "b")
    assert found.difference == 0
    assert 2 / 1000 < found.difference_high < 4 / 1000


def test_only_cases_with_the_same_agents_are_called_paired(tmp_path):
    results = stratsim.run("hiring", agents=500, sweep={"replicates": 2}, out=tmp_path, workers=0, keep=0)
    assert "same people" in str(results.compare("training", "open_source", replicate=0))
    assert "same people" not in str(results.compare({"replicate": 0}, {"replicate": 1}, rule="training"))
