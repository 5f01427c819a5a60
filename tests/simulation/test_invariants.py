"""What must hold of any population and any response."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import stratsim
from tests.simulation.play import CHAIN, play

NAMES = list("ABCDEF")
LINKS = {"{}": lambda x: x, "tanh({})": np.tanh, "max({}, 0)": lambda x: np.maximum(x, 0)}


def random_case(seed):
    """A scenario, and its equations as {variable: [(weight, function, parent)]}."""
    rng = np.random.default_rng(seed)
    equations = {
        name: [(round(rng.normal(), 2), rng.choice(list(LINKS)), p) for p in NAMES[:k] if rng.random() < 0.6]
        for k, name in enumerate(NAMES)
    }
    label, *features = rng.permutation(NAMES).tolist()
    movable = features[:3]
    bounds = [{}, {"min": 0}, {"min": -0.5, "max": "abs(A)"}]
    return equations, {
        "label": label,
        "agents": 1500,
        "seed": seed,
        "prefer": ["higher", "lower"][seed % 2],
        "variables": {
            name: " + ".join([*(f"{w}*{link.format(p)}" for w, link, p in terms), "normal(0, 1)"])
            for name, terms in reversed(equations.items())
        },
        "actions": {name: bounds[rng.integers(3)] for name in movable}
        | {"lie": {"reports": {features[0]: 2}}},
        "cost": {
            "quadratic": {name: rng.uniform(0.5, 3) for name in [*movable, "lie"]},
            "linear": {name: rng.uniform(0, 0.5) for name in movable if rng.random() < 0.3},
        },
        "response": {"intervention": str(rng.choice(["set", "shift"]))},
        "rules": {
            "r": {"score": " + ".join(f"{rng.normal():.2f}*{name}" for name in rng.permutation(features)[:4])}
            | ({"threshold": 0.3} if rng.random() < 0.7 else {})
        },
    }


@given(st.integers(0, 10**6))
def test_counterfactuals_follow_the_equations_with_the_same_noise(seed):
    equations, spec = random_case(seed)
    rows = play(spec).rows
    after, reached = {}, {}
    for name, terms in equations.items():
        move = rows.get(f"{name}_amount", 0 * rows.agent)
        value = sum(w * LINKS[link](after[p]) for w, link, p in terms) + rows[f"{name}_noise"]
        held = (move != 0) & (spec["response"]["intervention"] == "set")
        after[name] = np.where(held, rows[name], value) + move
        reached[name] = np.any([move != 0, *(reached[p] for _, _, p in terms)], axis=0)
        np.testing.assert_allclose(rows[f"{name}_after"], after[name], atol=1e-11)
        assert (rows[f"{name}_after"] == rows[name])[~reached[name]].all()
    sign = 1 if spec["prefer"] == "higher" else -1
    np.testing.assert_allclose(
        rows.improvement, sign * (after[spec["label"]] - rows[spec["label"]]), atol=1e-11
    )


@given(st.integers(0, 10**6))
def test_the_summary_is_the_mean_of_the_rows(seed):
    _, spec = random_case(seed)
    played = play(
        spec, variables=spec["variables"] | {"G": "binomial(2, 0.3)", "H": "A > 0"}, groups=["G", "H"]
    )
    rows = played.rows
    parts = [
        (played.summary, rows),
        *((row, rows[rows[row["group"]] == int(row["value"])]) for row in played.groups),
    ]
    assert len(parts) == 6
    for row, some in parts:
        expected = {name: some[name].mean() for name in ("improvement", "moved", "cost", "lie_amount")}
        expected |= {name: (some.effect == name).mean() for name in ("improved", "gamed", "harmed")}
        expected |= {"agents": len(some), "improvement_se": some.improvement.sem()}
        if "threshold" in spec["rules"]["r"]:
            expected |= {name: some[name].mean() for name in ("accepted_before", "accepted_after")}
            expected["fell_short"] = (some.moved & ~some.accepted_after).mean()
            expected["label_accepted_after"] = some[spec["label"] + "_after"][some.accepted_after].mean()
        got = {name: np.nan if row[name] is None else row[name] for name in expected}
        assert got == pytest.approx(expected, abs=1e-8, nan_ok=True)
        assert row["improved"] + row["gamed"] + row["harmed"] == pytest.approx(row["moved"])


def test_an_agent_is_the_same_whatever_else_changes():
    base = play().rows
    more = play(agents=70_000, variables={"W": "gamma(2, 1)", **CHAIN["variables"]}).rows
    pd.testing.assert_frame_equal(more[base.columns][: len(base)], base, check_exact=True)
    other = play(rules={"s": {"score": "Z"}}).rows
    pd.testing.assert_frame_equal(other[["X", "Y", "Z"]], base[["X", "Y", "Z"]], check_exact=True)


def test_a_rule_does_not_depend_on_its_neighbours_or_on_recording():
    rules = {f"r{k}": {"score": f"X + {k}*Z", "threshold": 1} for k in range(70)}
    together = play(rules=rules).model.statistics["r69"]
    alone = stratsim.StrategicModel(stratsim.build(CHAIN | {"rules": rules}))
    alone.publish("r69")
    alone.step()
    np.testing.assert_array_equal(alone.statistics["r69"].sums, together.sums)


def test_paths_that_cancel_are_gaming():
    variables = {"X": "normal(0, 1)", "Z": "0.3*X + normal(0, 1)", "Y": "Z - 0.1*X - 0.2*X + normal(0, 1)"}
    summary = play(variables=variables, rules={"r": {"score": "X"}}).summary
    assert (summary["verdict"], summary["improvement"], summary["gamed"]) == ("gaming", 0, 1)


def test_a_saturated_chance_still_counts_as_improved():
    summary = play(variables=CHAIN["variables"] | {"Y": "bernoulli(sigmoid(X + 50))"}).summary
    assert summary["improved"] == summary["moved"] > 0
    assert (summary["verdict"], summary["improvement"]) == ("inconclusive", 0)
    assert summary["improvement_low"] < 0 < summary["improvement_high"]


@pytest.mark.parametrize(
    ("material", "verdict"), [(0, "improvement"), (0.5, "gaming"), (0.08, "inconclusive")]
)
def test_material_decides_the_verdict(material, verdict):
    assert play(material=material).summary["verdict"] == verdict


def test_the_interval_covers_the_closed_form():
    """The score is N(0, 6); those within sqrt(3) of 1 close the gap, a third of it through X."""
    truth = stats.norm(0, 6**0.5).expect(lambda s: (1 - s) / 3, lb=1 - 3**0.5, ub=1)
    summaries = [play(seed=seed, agents=400).summary for seed in range(300)]
    assert (
        0.92
        <= np.mean([row["improvement_low"] <= truth <= row["improvement_high"] for row in summaries])
        <= 0.98
    )


@pytest.mark.parametrize("prefer", ["higher", "lower"])
def test_accuracy_and_payoff(prefer):
    variables = CHAIN["variables"] | {"Y": "bernoulli(sigmoid(X))"}
    played = play(variables=variables, prefer=prefer, payoff="accepted * (3*Y - 2)")
    rows, good = played.rows, int(prefer == "higher")
    expected = {
        "accuracy_before": (rows.accepted_before == (good == rows.Y)).mean(),
        "accuracy_after": (rows.accepted_after == (rows.Y_after == good)).mean(),
        "payoff_before": (rows.accepted_before * (3 * rows.Y - 2)).mean(),
        "payoff": (rows.accepted_after * (3 * rows.Y_after - 2)).mean(),
    }
    assert {name: played.summary[name] for name in expected} == pytest.approx(expected)


def test_variables_named_like_result_columns_keep_their_values():
    variables = CHAIN["variables"] | {"cost": "7", "accepted": "8", "X_after": "9"}
    rows = play(variables=variables).rows
    assert rows[["cost_", "accepted_after_", "X_after"]].iloc[0].tolist() == [7, 8, 9]
    assert (rows.X_after_ == rows.X + rows.X_amount).all()


def test_a_long_chain_of_variables():
    chain = {"V0": "normal(0, 1)", **{f"V{k}": f"V{k - 1} + normal(0, 0.1)" for k in range(1, 1500)}}
    spec = {"actions": {"V0": {}}, "cost": {"quadratic": {"V0": 2}}, "rules": {"r": {"score": "V0"}}}
    assert play(spec, variables=chain, label="V1499", agents=10).summary["improvement"] == pytest.approx(0.5)


@pytest.mark.parametrize("label", ["3*M - 0.3*X", "bernoulli(sigmoid(3*M - 0.3*X))"])
@pytest.mark.parametrize("noise", ["0", "normal(0, 1)"])
def test_terms_that_dwarf_their_sum_still_cancel(label, noise):
    variables = {"X": "normal(0, 1e6)", "M": f"0.1*X + {noise}", "Y": label, "Z": "normal(0, 1)"}
    summary = play(variables=variables, rules={"r": {"score": "X"}}).summary
    assert (summary["verdict"], summary["gamed"]) == ("gaming", 1)


def test_played_scenarios_are_not_kept_alive():
    def played():
        def effect(X):
            return 2 * X

        play(variables=CHAIN["variables"] | {"Y": effect}, agents=10)
        return weakref.ref(effect)

    first, *_ = [played() for _ in range(20)]
    gc.collect()
    assert first() is None
