"""Burden, recourse and regret, and the examples in docs/responses.md."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim import InputError
from stratsim.study.audit import Auditor
from stratsim.study.settings import expand
from tests.cluster.servers import is_sealed_off

PAGE = (Path(__file__).parents[2] / "docs" / "responses.md").read_text()
SPEC = {
    "label": "Y",
    "agents": 5000,
    "groups": ["G"],
    "variables": {"G": "bernoulli(0.4)", "X": "normal(-G, 1)", "Y": "bernoulli(sigmoid(X))"},
    "actions": {"X": {"min": 0, "max": 2}},
    "cost": {"linear": {"X": "3 + G"}},
    "rules": {"r": {"score": "X", "threshold": 0.5}, "open": {"score": "X"}},
}


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / str(k) for k in range(9))
    return lambda **changes: stratsim.run(stratsim.build(SPEC | changes), out=next(folders), workers=0)


@pytest.mark.parametrize(
    ("changes", "qualified"),
    [
        ({}, "Y == 1"),
        ({"prefer": "lower"}, "Y == 0"),
        ({"audit": {"qualified": "X > -1"}}, "X > -1"),
        ({"response": {"unresponsive": 0.5, "score_noise": 1}}, "Y == 1"),
        ({"response": {"solver": "search"}, "audit": {"agents": "all"}}, "Y == 1"),
    ],
)
def test_burden_is_what_the_qualified_would_have_to_pay(run, changes, qualified):
    results = run(**changes)
    people = pd.concat(
        map(pd.read_feather, (Path(results.location) / "population").iterdir()), ignore_index=True
    )
    people["price"], people["stuck"] = (3 + people.G) * (0.5 - people.X).clip(lower=0), people.X < -1.5
    rows = [results.summary.iloc[0], *(row for _, row in results.by_group.query("rule == 'r'").iterrows())]
    for row, some in zip(rows, [people, people[people.G == 0], people[people.G == 1]], strict=True):
        assert row.audited == len(some)
        assert row.no_recourse_low < row.no_recourse == pytest.approx(some.stuck.mean())
        assert row.burden_high > row.burden == pytest.approx(some[~some.stuck].query(qualified).price.mean())
    assert np.isnan(results.summary.burden[1])


def test_a_large_run_is_audited_on_a_sample(run):
    sampled, none = (run(agents=150_000, **each).summary.iloc[0] for each in ({}, {"audit": {"agents": 0}}))
    assert sampled.audited == 2**14 and none.audited == 0
    assert sampled.no_recourse_low < 0.6 * 0.066807 + 0.4 * 0.308538 < sampled.no_recourse_high


def test_a_sorted_table_is_sampled_throughout(run):
    x = np.linspace(-3.5, 0.5, 4000)
    table = {"data": {"table": pd.DataFrame({"X": x, "G": 0.0, "Y": np.arange(4000) % 2})}, "agents": 4000}
    variables = {"X": {}, "G": {}, "Y": {"parents": ["X"], "fit": "logistic"}}
    row = run(**table, variables=variables, audit={"agents": 500}).summary.iloc[0]
    assert row.audited == 500 and row.no_recourse == pytest.approx(0.5, abs=0.07)


def test_regret_is_reported_only_where_the_solver_is_not_exact(run):
    summary = run(rules={"exact": {"score": "X"}, "wavy": {"score": "9*sin(3*X)"}}).summary
    assert summary.exact.tolist() == [True, False] and summary.regret_agents.tolist() == [0, 200]
    assert np.isnan(summary.regret[0]) and 0 <= summary.regret[1] < 0.01


def test_the_regret_of_idle_agents_is_the_best_gain(run):
    class Idle(stratsim.StrategicAgent):
        def best_response(self, rule):
            return {}

    summary = run(agent_class=Idle, cost={"quadratic": {"X": 1}}, agents=300).summary
    assert summary.regret[1] == pytest.approx(0.5)


def test_a_very_large_sweep_is_audited_only_on_request():
    spec = SPEC | {"parameters": {"p": 0}, "sweep": {"p": list(range(1001))}}
    for changes, audited in [({}, 0), ({"audit": {}}, 5000)]:
        scenario = expand({"s": stratsim.build(spec | changes)})[7].build()
        assert Auditor(scenario).burdens([scenario.prepared("r")])[0].row()["audited"] == audited


def test_a_mistake_in_audit_is_named(run):
    with pytest.raises(InputError, match=r"audit\.agnets.*agents"):
        run(audit={"agnets": 5})


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1])
    names = {"__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    return names


def test_the_documented_agent_never_misreports(example):
    row = example["results"].summary.iloc[0]
    assert row.solver == "custom" and row.borrow_for_a_day_amount == 0
    assert row.regret > 0 and row.fell_short > 0


@pytest.mark.ray
@pytest.mark.skipif(not is_sealed_off(), reason="needs a network namespace with nothing but loopback in it")
def test_the_documented_agent_gives_the_same_results_on_ray(example):
    remote = stratsim.run("card.toml", agents=5000, agent_class=example["Scrupulous"], workers=2)
    pd.testing.assert_frame_equal(remote.summary, example["results"].summary, check_exact=True)
    pd.testing.assert_frame_equal(
        remote.outcomes("card"), example["results"].outcomes("card"), check_exact=True
    )


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"close_card": 0.5}, "close_card is off its step"),
        ({"close_card": 3}, "leaves a range"),
        ({"save": 0.1, "borrow_for_a_day": 1, "insure": 1}, "max_actions|insure"),
        ({"save": np.nan}, "finite number"),
        ({"save": "1"}, "finite number"),
    ],
)
def test_own_agents_are_held_to_the_same_limits(example, answer, message):
    class Stubborn(stratsim.StrategicAgent):
        def best_response(self, rule):
            return answer

    with pytest.raises(InputError, match=f"Stubborn.best_response for agent .*({message})"):
        stratsim.run("card.toml", agents=50, agent_class=Stubborn, workers=0)
