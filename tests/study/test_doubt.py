"""Variants and uncertain parameters, on a model that can be solved by hand."""

import numpy as np
import pandas as pd
import pytest

import stratsim

# Whoever is shown `real` raises X by 1/price, so I = effect/price. `steady` gives 0.4 whatever is true.
SPEC = {
    "label": "Y",
    "agents": 2000,
    "parameters": {"effect": 1, "price": 1, "idle": 5},
    "variables": {"X": "normal(0, 1)", "Z": "normal(0, 1)", "Y": "effect*X + 0.4*Z + normal(0, 1)"},
    "actions": {"X": {}, "Z": {}},
    "cost": {"quadratic": {"X": "price", "Z": 1}},
    "rules": {"real": {"score": "X"}, "steady": {"score": "Z"}},
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(spec=SPEC, set=None, **changes):
    return stratsim.run(spec | changes, workers=0, keep=0, set=set)


def test_variants_replace_equations_and_show_where_the_verdict_flips():
    rivals = {"proxy": {"Y": "0.4*Z + normal(0, 1)"}, "backfire": {"parameters": {"effect": -1}}}
    results = run(variants=rivals)
    real = results.summary.query("rule == 'real'").set_index("variant")
    assert real.improvement.to_dict() == pytest.approx({"base": 1, "proxy": 0, "backfire": -1})
    flips = results.table("flips")
    assert flips[["variant", "rule", "after"]].to_numpy().tolist() == [
        ["proxy", "real", "gaming"],
        ["backfire", "real", "harm"],
    ]
    assert results.table("doubt").query("rule == 'real'").best.tolist() == [1, 0, 0]
    top = results.records("influence")[0]
    assert (top["source"], top["sd"]) == ("variants", pytest.approx(np.sqrt(2 / 3)))


def test_guesses_give_the_odds_the_flip_and_what_matters_most():
    results = run(uncertain={"effect": "uniform(-0.5, 1.5)", "idle": "normal(5, 1)"})
    real = results.table("doubt").set_index("rule").loc["real"]
    assert real.best == pytest.approx(1.1 / 2, abs=0.026)
    assert real.same_verdict == pytest.approx(0.75, abs=0.026)
    assert real.guess_sd == pytest.approx(2 / np.sqrt(12), rel=0.02)
    (flip,) = results.records("flips")
    assert (flip["source"], flip["before"], flip["after"]) == ("effect", "harm", "improvement")
    assert flip["low"] < 0 < flip["high"] < flip["low"] + 0.04
    influence = results.table("influence").query("rule == 'real'").set_index("source")
    assert influence.share.to_dict() == pytest.approx({"effect": 1, "idle": 0, "agents": 0}, abs=1e-9)
    guesses = results.table("guesses").query("rule == 'real'")
    np.testing.assert_allclose(guesses.improvement, guesses.effect)
    assert "What matters most is the guess at effect" in " ".join(results.headline)
    assert results.summary.improvement_se.max() < 1e-9, "guesses stay out of the interval"


def test_a_parameter_that_is_only_guessed_stands_at_its_median_and_one_that_is_set_is_not_guessed():
    spec = SPEC | {"parameters": {"effect": 1}, "uncertain": {"price": "lognormal(log(2), 0.3)", "draws": 4}}
    assert run(spec).summary.improvement[0] == pytest.approx(0.5, rel=0.01)
    pinned = run(spec, set={"price": 4})
    assert pinned.summary.improvement[0] == pytest.approx(0.25)
    assert "findings" not in pinned.manifest or not pinned.manifest["findings"]


def test_variants_and_a_sweep_make_a_grid():
    results = run(variants={"weak": {"parameters": {"effect": 0.5}}}, sweep={"price": [1, 2]})
    real = results.summary.query("rule == 'real'")
    assert sorted(real.improvement) == pytest.approx([0.25, 0.5, 0.5, 1])
    assert results.table("doubt").query("rule == 'real'").improvement.tolist() == pytest.approx([1, 0.5])


def test_a_rival_graph_is_shown_the_rule_that_was_fitted_to_the_base():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    spec = {
        "label": "Y",
        "data": pd.DataFrame({"X": x, "Y": x + rng.normal(size=500)}),
        "variables": {"X": {}, "Y": {"parents": ["X"]}},
        "actions": {"X": {}},
        "cost": {"quadratic": {"X": 1}},
        "rules": {"fitted": {"fit": "linear"}},
        "variants": {"reversed": {"graph": [("Y", "X")]}, "null": {"Y": {"effects": {"X": 0}}}},
    }
    results = run(spec)
    assert results.summary.verdict.tolist() == ["improvement", "gaming", "gaming"]
    assert results.table("rules").score.nunique() == 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"variants": {"a": {"y": "X"}}}, "variants.a.y: .*did you mean 'Y'"),
        ({"variants": {"a": {"Y": "W"}}}, "variants.a: variables.Y: unknown name 'W'"),
        ({"variants": {"a": {"parameters": {"prize": 1}}}}, "did you mean 'price'"),
        ({"variants": {"a": {"graph": "g.dot"}}}, "needs a table"),
        ({"variants": {"base": {"Y": "X"}}}, "choose another"),
        ({"uncertain": {"price": 3}}, "uncertain.price must be a distribution"),
        ({"uncertain": {"prize": "uniform(1, 2)"}}, "uncertain.prize: .*did you mean 'price'"),
        ({"uncertain": {"price": "normal(1, 1)"}}, "gives price values such as -1.2"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(change, said, tmp_path):
    with pytest.raises(stratsim.InputError, match=said):
        run(**change)
    assert not list(tmp_path.iterdir())


def test_guesses_are_not_tried_on_the_top_of_a_sorted_table():
    x = np.linspace(3, -3, 250_000)
    results = run(
        agents=len(x),
        data=pd.DataFrame({"X": x}),
        variables={"X": {}, "Z": "0", "Y": "effect*X"},
        rules={"bar": {"score": "X", "threshold": 0}},
        uncertain={"effect": "uniform(0.999, 1.001)", "draws": 4},
    )
    assert results.table("guesses")["improvement"].mean() == pytest.approx(1 / 6, rel=0.05)


def test_variants_that_keep_different_rows_are_pointed_out():
    x = np.arange(50.0)
    results = run(
        data=pd.DataFrame({"X": x, "Z": np.where(x < 10, np.nan, x)}),
        variables={"X": {}, "Z": "0", "Y": "X + Z"},
        variants={"measured": {"Z": {}}},
    )
    assert any("different rows (base: 50, measured: 40)" in note for note in results.notes)
