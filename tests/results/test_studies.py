"""Rows, comparisons, plots and reports of real sweeps, rounds, variants, designs and orientations."""

import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim.cli import main
from stratsim.errors import InputError
from stratsim.results.plots.sheet import NARROW, WIDE
from tests.results.browsing import DESKTOP, PHONE, visit
from tests.results.legibility import faults

BASE = {
    "label": "Y",
    "agents": 3000,
    "groups": ["G"],
    "parameters": {"price": 2, "lift": 1},
    "variables": {"G": "bernoulli(0.4)", "X": "normal(G, 1)", "Y": "normal(lift*X, 1)", "Z": "normal(Y, 1)"},
    "actions": {"X": {}, "Z": {}},
    "cost": {"quadratic": {"X": "price", "Z": 1}},
    "rules": {"cause": {"score": "X", "threshold": 1}, "sign": {"score": "Z"}},
}
STUDIES = {
    "sweep": {"sweep": {"price": [-1, 0.1, 1, 10, 100], "replicates": 2}},
    "grid": {"sweep": {"price": [1, 2, 3], "lift": [-1, 0, 1]}},
    "variants": {"variants": {"useless": {"variables": {"Y": "normal(0, 1)"}}}},
    "rounds": {
        "rules": {"cause": {"fit": "linear", "features": ["X", "Z"], "accept": 0.3}},
        "dynamics": {"rounds": 4},
    },
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    made = {}

    def make(name):
        options = {"out": tmp_path_factory.mktemp(name), "workers": 0}
        if name == "design":
            design = {"design": {"family": "threshold", "features": ["X", "Z"]}}
            return stratsim.design(stratsim.build(BASE | design), **options)
        if name == "orient":
            return stratsim.orient(
                stratsim.build({"variables": BASE["variables"] | {"Z": "0*Y"}, "parameters": {"lift": 1}}),
                **options,
            )
        if name == "several":
            other = (
                BASE | {"label": "Z", "prefer": "lower", "rules": {"cause": {"score": "X"}}} | STUDIES["grid"]
            )
            return stratsim.run([stratsim.build(BASE, "one"), stratsim.build(other, "two")], **options)
        return stratsim.run(stratsim.build(BASE | STUDIES[name]), **options)

    return lambda name: (
        made[name] if name in made else made.setdefault(name, stratsim.read(make(name).location))
    )


@pytest.mark.parametrize("name", [*STUDIES, "several"])
def test_the_rows_of_every_case_give_its_summary(study, name):
    results = study(name)
    for case in results.records("summary"):
        if not case.get("error"):
            rows = results.outcomes({key: case[key] for key in results.manifest["keys"]})
            label, sign = ("Z", -1) if case.get("scenario") == "two" else ("Y", 1)
            assert list(rows["agent"].diff()[1:].unique()) == [1]
            assert sign * (rows[f"{label}_after"] - rows[label]).mean() == pytest.approx(case["improvement"])


def test_a_failed_point_is_named_and_left_out_of_an_export(study, tmp_path):
    results = study("sweep")
    with pytest.raises(InputError, match="this case failed"):
        results.outcomes("cause", price=-1, replicate=0)
    flags = ["--case", "replicate=1", "--columns", "cost", "accepted_after"]
    assert main(["export", results.location, str(tmp_path / "a.parquet"), *flags]) == 0
    found = pd.read_parquet(tmp_path / "a.parquet").groupby(["price", "rule"])["cost"].mean()
    expected = results.summary.query("replicate == 1 and price > 0").set_index(["price", "rule"])["cost"]
    pd.testing.assert_series_equal(found, expected)


def test_acceptance_without_a_threshold_is_a_missing_boolean(study):
    accepted = study("variants").outcomes("sign", variant="base")["accepted_after"]
    assert accepted.dtype == "boolean"
    assert accepted.isna().all()


def test_any_two_cases_compare(study):
    found = study("variants").compare({"variant": "base"}, {"variant": "useless"}, rule="cause")
    assert (found.better, found.difference) == (
        "base",
        study("variants").case("cause", variant="base")["improvement"],
    )


def test_the_paired_interval_covers_the_truth_as_often_as_it_says(tmp_path):
    """A linear score moves X by reward / price, so I(f) = reward * E[1 / price] = reward / 2."""
    rules = {"a": {"score": "X", "reward": 3}, "b": {"score": "X", "reward": 2}}
    variables = BASE["variables"] | {"ease": "uniform(0.1, 0.9)"}
    spec = BASE | {
        "variables": variables,
        "cost": {"quadratic": {"X": "1 / ease", "Z": 1}},
        "rules": rules,
        "groups": [],
    }
    results = stratsim.run(
        stratsim.build(spec), sweep={"replicates": 200}, agents=1000, keep=0, out=tmp_path, workers=0
    )
    found = [results.compare("a", "b", replicate=k) for k in range(200)]
    assert 0.91 <= np.mean([each.difference_low < 0.5 < each.difference_high for each in found]) <= 0.99
    assert found[0].difference_se == pytest.approx(
        results.case("a", replicate=0)["improvement_se"] / 3, rel=0.2
    )


def test_on_a_table_a_comparison_with_no_change_keeps_the_doubt_of_the_fit(tmp_path):
    results = stratsim.run("german_credit", agents=50_000, keep=0, out=tmp_path, workers=0)
    against_zero = results.compare("short_loans", "steady_job")
    assert against_zero.difference_se == pytest.approx(
        results.case("short_loans")["improvement_se"], rel=0.01
    )


@pytest.mark.parametrize("width", [WIDE, NARROW])
@pytest.mark.parametrize(
    ("name", "plot"),
    [
        ("sweep", "sweep"),
        ("grid", "sweep"),
        ("variants", "intervals"),
        ("variants", "influence"),
        ("rounds", "rounds"),
        ("design", "frontier"),
        ("orient", "graph"),
    ],
)
def test_each_study_has_a_legible_plot(study, name, plot, width):
    assert not faults(getattr(study(name).plot(width), plot)())


def test_rounds_are_drawn_beside_their_controls(study):
    results = study("rounds")
    drawn = [list(line.get_ydata()) for line in results.plot.rounds("accepted_after").axes[0].lines]
    assert drawn == [
        list(rows) for _, rows in results.summary.groupby("control", sort=False)["accepted_after"]
    ]


@pytest.mark.parametrize(
    ("name", "width", "heading", "words"),
    [
        (
            "sweep",
            PHONE,
            "How I(f) depends on price",
            "The case price -1, replicate 0, cause and 3 other cases failed",
        ),
        ("grid", DESKTOP, "How I(f) depends on price and lift", '"cause" has no single verdict'),
        ("rounds", PHONE, "Round after round, beside the controls", "nobody responds"),
        ("several", DESKTOP, "The causal model in two", '"sign" in "one" is gamed'),
        ("design", PHONE, "Improvement against accuracy", "[rules.designed]"),
        ("orient", PHONE, "The graph that the experiments found", "undetermined"),
    ],
)
def test_each_study_has_a_report(study, browser, name, width, heading, words):
    page = visit(browser, study(name).report(), width)
    assert not page.faults
    assert heading in page.headings
    assert words in page.text
