"""Sweeps, several scenarios, and how many rows are kept."""

import json

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest

import stratsim
from stratsim import InputError
from stratsim.cli import main
from stratsim.study import budget
from stratsim.study.budget import Budget
from stratsim.study.settings import expand
from stratsim.study.tidy import as_table
from tests.cluster.faults import assert_same

TEXT = """
label = "Y"
agents = 200
[parameters]
price = 2
slope = 1
[variables]
X = "normal(0, 1)"
Y = "slope*X + normal(0, 1)"
[actions]
X = {}
[cost]
quadratic = { X = "price" }
[rules]
linear = { score = "X" }
bar = { score = "X", threshold = 1 }
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.toml").write_text(TEXT)
    return tmp_path / "plain.toml"


def run(scenario, **options):
    return stratsim.run(scenario, workers=0, **options)


@pytest.mark.parametrize("count", [2, 40])
def test_each_point_has_its_closed_form_and_equals_a_run_of_its_own(path, count):
    results = run(path, sweep={"price": [1, 4], "slope": {"from": 1, "to": 3, "count": count}})
    summary = results.summary
    assert list(summary.columns[:4]) == ["point", "price", "slope", "rule"]
    linear = summary[summary.rule == "linear"]
    assert list(linear.price) == [1] * count + [4] * count
    np.testing.assert_allclose(linear.improvement, linear.slope / linear.price)
    alone = run(path, set={"price": 4, "slope": 3})
    assert summary.tail(2)[alone.summary.columns].reset_index(drop=True).equals(alone.summary)
    assert results.outcomes("bar", price=4, slope=3).equals(alone.outcomes("bar"))


def test_points_share_their_agents_and_replicates_do_not(path):
    results = run(path, sweep={"price": [1, 4], "replicates": 2}, seed=7)
    assert sorted(set(results.summary.seed)) == [7, 8]
    first, paired, other = (
        results.outcomes("bar", price=price, replicate=replicate).X
        for price, replicate in [(1, 0), (4, 0), (1, 1)]
    )
    assert first.equals(paired)
    assert not np.isin(first, other).any()


def test_many_points_share_files_that_plain_arrow_reads(path):
    results = run(path, sweep={"price": range(1, 321)}, agents=10, out="run")
    assert len(results.manifest["files"]) < 3 * 320 / 4
    rows = ds.dataset("run/outcomes", format="ipc", partitioning="hive").to_table().to_pandas()
    assert (rows.groupby(["point", "rule"]).size() == 10).sum() == 2 * 320
    np.testing.assert_allclose(rows.query("rule == 'linear'").eval("X_amount * (point + 1)"), 1)


@pytest.mark.parametrize("prices", [[-1, 2], [-1, *range(1, 20)]])
def test_a_failed_point_is_recorded_and_the_rest_finish(path, capsys, prices):
    path.write_text(f"{TEXT}[sweep]\nprice = {prices}")
    assert main(["run", str(path), "--json", "--workers", "0"]) == 1
    summary = pd.DataFrame(json.loads(capsys.readouterr().out)["summary"])
    assert list(summary.error.notna()) == list(summary.improvement.isna()) == list(summary.price < 0)
    assert "cost.quadratic.X" in summary.error[0]


def test_an_interrupted_sweep_resumes_after_its_finished_packs(path):
    stop = path.with_name("stop")

    def equation(X, slope):
        with stop.with_name("seen").open("a") as log:
            log.write(f"{slope[0]}\n")
        if slope[0] == 50 and stop.exists():
            raise KeyboardInterrupt
        return slope * X

    spec = {**stratsim.load(path).spec, "variables": {"X": "normal(0, 1)", "Y": equation}}
    run(spec, sweep={"slope": range(70)}, out="whole")
    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        run(spec, sweep={"slope": range(70)}, out="stopped")
    stop.unlink()
    stop.with_name("seen").unlink()
    run(spec, sweep={"slope": range(70)}, out="stopped", resume=True)
    assert set(np.loadtxt("seen")) - {0, 1} == set(range(50, 70))
    assert_same("stopped", "whole")


def test_several_scenarios_give_one_summary(path):
    other = path.with_name("a=b c.toml")
    other.write_text(TEXT.replace("slope", "gain") + "[sweep]\nprice = [1, 4]")
    results = run([path, other, path], set={"gain": 3})
    linear = results.summary.query("rule == 'linear'")
    assert list(linear.scenario) == ["plain", "a=b c", "a=b c", "plain-2"]
    assert list(linear.price) == [2, 1, 4, 2]
    np.testing.assert_allclose(linear.improvement, [0.5, 3, 0.75, 0.5])
    assert len(results.outcomes("bar", scenario="a=b c", price=4)) == 200
    with pytest.raises(InputError, match="did you mean 'gain'"):
        run([path, other], set={"gian": 3})


def test_listed_points_log_spacing_and_pinning(path):
    points = [{"slope": 2}, {"slope": 5}]
    sweep = {"points": points, "price": {"from": 1, "to": 100, "count": 3, "spacing": "log"}, "seed": [4, 9]}
    rows = run(path, sweep=sweep, keep=0).summary.query("rule == 'bar'")
    assert rows[["slope", "price", "seed"]].to_numpy().tolist() == [
        [slope, price, seed] for slope in (2, 5) for price in (1, 10, 100) for seed in (4, 9)
    ]
    pinned = run(path, sweep=sweep, set={"price": 8}, seed=1).summary.query("rule == 'linear'")
    np.testing.assert_allclose(pinned.improvement, [2 / 8, 5 / 8])


def test_a_parameter_named_like_a_column_keeps_both(path):
    path.write_text(TEXT.replace("price", "cost"))
    linear = run(path, sweep={"cost": [1, 4]}).summary.query("rule == 'linear'")
    np.testing.assert_allclose(linear.cost, 0.5 / linear.cost_)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"prise": [1]}, "sweep.prise.*did you mean 'price'"),
        ({"price": 3}, "sweep.price: must be a list"),
        ({"price": []}, "sweep.price: must list"),
        ({"price": ["1"]}, "sweep.price: '1' is not a number"),
        ({"price": [float("nan")]}, "not a number"),
        ({"price": [10**400]}, "not a number"),
        ({"price": {"from": 1, "to": 2}}, "count is missing"),
        ({"price": {"from": 0, "to": 2, "count": 3, "spacing": "log"}}, "above 0"),
        ({"price": range(10**12)}, "must list from 1 to"),
        ({"price": range(1, 1001), "slope": range(1000)}, "1,000,000 points"),
        ({"seed": [1, 1]}, "seed twice"),
        ({"seed": [0.5]}, "sweep.seed: must be a whole number"),
        ({"seed": [1], "replicates": 2}, "keep one"),
        ({"points": [{"price": 1}], "price": [2]}, "one place"),
        ({"price": [-1, -2]}, "cost.quadratic.X"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(path, sweep, message):
    with pytest.raises(InputError, match=rf"plain\.toml: .*{message}"):
        run(path, sweep=sweep)
    assert not path.with_name("runs").exists()


def test_by_default_rows_fill_the_allowance_and_the_run_says_so(path, monkeypatch):
    monkeypatch.setattr(budget, "DEFAULT_BYTES", 4e6)
    results = run(path, agents=100_000, sweep={"price": [1, 2]})
    stored, kept = sum(results.manifest["files"].values()), results.manifest["kept"]
    estimate = Budget(expand({"plain": stratsim.vary(stratsim.load(path), agents=100_000)})).disk_bytes(kept)
    assert stored == pytest.approx(4e6, rel=0.1)
    assert stored == pytest.approx(2 * estimate, rel=0.1)
    assert f"first {kept:,} of 100,000" in " ".join(results.notes)
    assert results.summary.equals(run(path, agents=100_000, sweep={"price": [1, 2]}, keep=0).summary)


@pytest.mark.parametrize("keep", [-1, 1.5, "some", True])
def test_a_bad_keep_is_refused(path, keep):
    with pytest.raises(InputError, match="keep"):
        run(path, keep=keep)


def test_a_column_of_arrays_may_have_gaps():
    rows = [{"draws": np.array([1.0, 2.0])}, {}, {"draws": np.array([3.0])}]
    assert as_table(rows)["draws"].to_pylist() == [[1, 2], None, [3]]
