"""Rounds against closed forms and their own invariants."""

from itertools import count

import mesa
import numpy as np
import pytest
from scipy import stats

import stratsim
from stratsim.study.rounds.stability import stability

CHAIN = {
    "label": "Y",
    "agents": 4000,
    "variables": {"X": "normal(0, 1)", "Y": "X + normal(0, 1)", "Z": "Y + normal(0, 1)"},
    "actions": {"X": {}},
    "cost": {"quadratic": {"X": 2}},
    "rules": {"r": {"score": "X"}},
}
GATE = {"r": {"score": "X", "threshold": 1}}
LENDER = CHAIN | {
    "variables": {"X": "normal(0, 1)", "Y": "bernoulli(sigmoid(2*X))", "Z": "normal(2*Y, 1)"},
    "actions": {"X": {}, "Z": {}},
    "cost": {"quadratic": {"X": 4, "Z": 2}},
    "rules": {"r": {"fit": "logistic", "threshold": 0.6}},
}


@pytest.fixture
def play(tmp_path):
    folders = (tmp_path / str(k) for k in count())

    def play(scenario, flags=None, **dynamics):
        dynamics = {"rounds": 4, "controls": False} | dynamics
        return stratsim.run(
            scenario | {"dynamics": dynamics}, out=next(folders), **{"workers": 0} | (flags or {})
        )

    return play


def people(results, number, rule="r"):
    return results.outcomes(rule, round=number, control="retrained")


def test_controls_run_by_default(tmp_path):
    results = stratsim.run(LENDER | {"dynamics": {"rounds": 6}}, out=tmp_path / "r", keep=0, workers=0)
    rounds, summary = (
        results.table("rounds").groupby("control"),
        results.summary.groupby("control", sort=False),
    )
    assert results.keys == ["round", "control", "rule"]
    assert list(summary.groups) == ["retrained", "frozen rule", "nobody responds"]
    assert rounds.score.nunique().to_dict() == {"retrained": 6, "frozen rule": 1, "nobody responds": 6}
    assert summary.moved.max()["nobody responds"] == 0 < summary.moved.min()["frozen rule"]
    assert set(results.table("stability").state) == {"settled"} and "sampling noise" in " ".join(
        results.headline
    )
    gamed = rounds.weight_Z.last()
    assert gamed["retrained"] < gamed["nobody responds"]


def test_cohorts_are_new_people_or_the_same(play):
    fresh, same = play(CHAIN), play(CHAIN, cohort="same")
    assert abs(np.corrcoef(people(fresh, 1).X, people(fresh, 2).X)[0, 1]) < 0.05
    assert people(same, 1).X_after.equals(people(same, 4).X_after)


@pytest.mark.parametrize("intervention", ["set", "shift"])
def test_changes_add_up(play, intervention):
    scenario = CHAIN | {"response": {"intervention": intervention}}
    scenario |= {
        "actions": {"X": {}, "Z": {}, "fib": {"reports": {"X": 1}}},
        "rules": {"r": {"score": "X + Z"}},
    }
    results = play(scenario | {"cost": {"quadratic": {"X": 2, "Z": 4, "fib": 1}}}, persist=True)
    first, third, last = (people(results, number) for number in (1, 3, 4))
    for name, step in {"X": 0.5, "Y": 0.5, "Z": 0.25 if intervention == "set" else 0.75}.items():
        assert np.allclose(last[f"{name}_after"], first[name] + 4 * step)
        assert np.allclose(last[name], third[f"{name}_after"], rtol=0, atol=1e-14)
    assert last.X_noise.equals(first.X_noise) and results.table("stability").state[0] == "unsettled"


def test_those_who_crossed_stay_across(play):
    results = play(CHAIN | {"rules": GATE | {"s": {"score": "-X", "threshold": 1}}}, persist=True)
    for rule, rows in results.summary.groupby("rule"):
        assert rows.moved.iloc[0] > 0.3 and not rows.moved.iloc[1:].any()
        assert rule == "s" or rows.burden.iloc[1] < 0.7 * rows.burden.iloc[0]
        assert people(results, 2, rule).X.equals(people(results, 1, rule).X_after)


def test_changes_lapse_by_chance(play):
    moved = play(CHAIN | {"rules": GATE, "agents": 50_000}, {"keep": 0}, persist=0.7).summary.moved
    assert list(moved[1:] / moved[0]) == pytest.approx([0.3] * 3, abs=0.015)


def test_a_tables_rows_carry_their_changes(play):
    german = stratsim.load("german_credit")
    scenario = {
        **german.spec,
        "agents": 1000,
        "data": {"path": german.path.parent / german.spec["data"]["path"]},
    }
    results = play(scenario | {"rules": {"r": german.spec["rules"]["fitted"]}}, persist=True, rounds=2)
    first, second = people(results, 1), people(results, 2)
    assert first.moved.any() and second.repaid.equals(first.repaid_after)
    assert np.allclose(second.months, first.months_after, rtol=1e-13)
    assert second.months[~first.moved].equals(first.months[~first.moved])


def test_places_are_filled_exactly_and_the_threshold_moves(play):
    """Agents can reach 1 further, so the threshold rises by that much; those who got in then stay put."""
    results = play(CHAIN | {"rules": GATE}, places=800, persist=True, controls=["nobody responds"])
    thresholds = results.table("rounds").groupby("control").threshold.apply(list)
    assert set(results.summary.accepted_after) == {0.2}
    assert thresholds["retrained"][0] == pytest.approx(stats.norm.isf(0.2) + 1, abs=0.06)
    assert thresholds["retrained"][0] - thresholds["nobody responds"][0] == pytest.approx(1, abs=1e-5)
    assert not results.summary.query("round > 1").moved.any()


def test_a_lottery_fills_the_places_that_agents_tie_for(play):
    results = play(CHAIN | {"rules": {"r": {"score": "X > 1", "threshold": 1}}}, places=0.25)
    assert set(results.summary.accepted_after) == {0.25} and "lottery" in results.notes[-1]
    assert list(results.table("rounds").lottery) == pytest.approx([0.5] * 4, abs=0.04)


def test_only_the_accepted_are_learnt_from(play):
    results = play(LENDER, labels="accepted", memory=2)
    accepted = (4000 * results.summary.accepted_after).round()
    assert list(results.table("rounds").labelled) == [
        4000,
        4000 + accepted[0],
        *(accepted[:2] + accepted[1:3].values),
    ]


def test_a_rule_that_cannot_be_refitted_stays(play):
    results = play(
        LENDER | {"rules": {"r": {"fit": "logistic", "threshold": 1 - 1e-12, "reward": 0}}}, labels="accepted"
    )
    assert results.table("rounds").score.nunique() == 1 and "could not be refitted" in results.notes[-1]


def test_a_cycle_is_recognised(play):
    """Noisy gaming of Z grows with its weight, and the refitted weight falls as 1 / (1 + 300 w^2)."""
    variables = {"Y": "normal(0, 1)", "Z": "Y + normal(0, 0.01)", "skill": "normal(0, 1)"}
    scenario = CHAIN | {"variables": variables, "rules": {"r": {"fit": "linear", "features": ["Z"]}}}
    scenario |= {"actions": {"fib": {"reports": {"Z": "skill"}}}, "cost": {"quadratic": {"fib": 0.1}}}
    results = play(scenario, {"keep": 0}, cohort="same", rounds=16, controls=["nobody responds"])
    found = results.table("stability")
    assert (list(found.state), found.period[0]) == (["cycles", "settled"], 2)
    assert "responses keep it moving" in results.headline[-1]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ([5, 1, 0, 0, 0, 0], ("settled", 3, None)),
        ([9, 0, 1, 2, 0, 1, 2, 0, 1], ("cycles", 2, 3)),
        ([0.008 * k for k in range(20)], ("unsettled", None, None)),
        ([(-0.8) ** k for k in range(10)], ("unsettled", None, None)),
        ([0], ("unsettled", None, None)),
    ],
)
def test_stability(series, expected):
    assert stability(np.array(series, float)[:, None], 0.01)[:3] == expected


def test_rounds_are_mesa_steps(play):
    model = stratsim.RetrainingModel(
        stratsim.build(LENDER | {"agents": 300, "dynamics": {"persist": True}}), "r"
    )
    collector = mesa.DataCollector(agent_reporters={"improvement": "improvement", "moved": "moved"})
    moved = []
    for _ in range(3):
        model.step()
        collector.collect(model)
        moved.append(np.mean(model.agents.get("moved")))
    assert model.round == 3 and len(collector.get_agent_vars_dataframe()) == 900
    assert moved == list(play(LENDER | {"agents": 300}, persist=True, rounds=3).summary.moved)


def test_agents_of_a_users_class(play):
    class Steady(stratsim.StrategicAgent):
        def best_response(self, rule):
            return {"X": 1.0 if self.before["X"] < 1 else 0.0}

    results = play(CHAIN | {"agents": 200, "agent_class": Steady}, persist=True, controls=["nobody responds"])
    born = people(results, 1).X
    assert np.allclose(people(results, 4).X_after, born + np.clip(np.ceil(1 - born), 0, 4))
    assert not results.summary.query("control != 'retrained'").moved.any()


def test_rounds_can_be_swept(play):
    results = play(
        CHAIN | {"parameters": {"p": 0}, "sweep": {"p": [0, 1]}}, {"keep": 10}, cohort="same", persist="p"
    )
    means = results.table("rounds").groupby("p").label_mean.last()
    assert means[1] - means[0] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("dynamics", "message"),
    [
        ({"round": 3}, "dynamics.round: .*did you mean 'rounds'"),
        ({"rounds": 0}, "dynamics.rounds"),
        ({"cohort": "fresh", "persist": True}, 'only with cohort = "same"'),
        ({"places": 4000}, "below that of the agents"),
        ({"labels": "accepted"}, "needs a decision"),
        ({"controls": ["frozen"]}, "did you mean 'frozen rule'"),
    ],
)
def test_bad_settings(play, dynamics, message):
    with pytest.raises(stratsim.InputError, match=message):
        play(CHAIN, **dynamics)


def test_a_stopped_run_resumes(tmp_path):
    log, stop = tmp_path / "agents seen", tmp_path / "stop after"

    def copy(X):
        with log.open("a") as file:
            print(len(X), file=file)
        if stop.exists() and len(log.read_text().split()) == int(stop.read_text()):
            stop.unlink()
            raise KeyboardInterrupt
        return X

    def run(name, **flags):
        log.write_text("")
        scenario = CHAIN | {"agents": 1_100_000, "variables": CHAIN["variables"] | {"W": copy}}
        scenario["dynamics"] = {"rounds": 2, "persist": 0.5, "sample": 100}
        results = stratsim.run(scenario, out=tmp_path / name, keep=50, workers=0, **flags)
        return results, [int(size) for size in log.read_text().split()]

    whole, work = run("whole")
    stop.write_text(str(len(work) - 8))
    with pytest.raises(KeyboardInterrupt):
        run("stopped")
    resumed, rest = run("stopped", resume=True)
    assert resumed.summary.equals(whole.summary) and sum(rest) < sum(work) / 2
    with pytest.warns(UserWarning, match="only the first 50"):
        assert people(resumed, 2).equals(people(whole, 2))


@pytest.mark.ray
def test_shards_on_ray_give_the_same(play):
    scenario = CHAIN | {"agents": 1_200_000, "rules": GATE}
    here, there = (
        play(scenario, {"workers": n, "keep": 100}, persist=0.5, places=0.3, sample=5000) for n in (0, 2)
    )
    assert here.summary.equals(there.summary) and here.table("rounds").equals(there.table("rounds"))
    assert here.summary.accepted_after.between(0.27, 0.33).all()
