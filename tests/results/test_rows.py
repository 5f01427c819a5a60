import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from stratsim.errors import InputError
from tests.results.written import write_run


def test_outcomes_are_the_join_of_population_and_outcomes(school):
    results, rows = school
    for rule, expected in rows.items():
        assert_frame_equal(results.outcomes(rule), expected)


def test_the_frame_is_the_users_to_change(tmp_path):
    results, rows = write_run(tmp_path, agents=100)
    frame = results.outcomes("test")
    frame.loc[0, ["cost", "region", "moved"]] = [-1.0, "north", True]
    assert_frame_equal(results.outcomes("test"), rows["test"])


@pytest.mark.parametrize(
    "where",
    [
        "moved",
        "not moved and skill > 1",
        "region == 'north' or effect in ['gamed', 'harmed']",
        "`monthly pay` > 1e9 + 1",
        "-1 < skill < 0",
        "abs(skill) > 100",
    ],
)
def test_where_means_what_it_means_in_pandas(school, where):
    results, rows = school
    expected = rows["a/b: mixed"].query(where)[["cost", "region"]].reset_index(drop=True)
    found = results.outcomes("a/b: mixed", ["cost", "region"], where)
    assert_frame_equal(found, expected, check_categorical=len(found) > 0)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"rule": "tset"}, "did you mean 'test'"),
        ({}, "3 cases match.*rule= one of test, essay"),
        ({"rule": "test", "variant": "a"}, "unknown key 'variant'"),
        ({"rule": "test", "columns": ["skil"]}, "did you mean 'skill'"),
        ({"rule": "test", "where": "skil > 0"}, "did you mean 'skill'"),
        ({"rule": "test", "where": "region == 'nort'"}, "did you mean 'north'"),
        ({"rule": "test", "where": "skill"}, "not true or false"),
        ({"rule": "test", "where": "skill >"}, "write a condition"),
        ({"rule": "test", "where": "skill = 1"}, "write a condition"),
        ({"rule": "test", "where": "region > 1"}, "write a condition"),
    ],
)
def test_a_wrong_request_says_how_to_mend_it(school, request_, message):
    with pytest.raises(InputError, match=message):
        school[0].outcomes(**request_)


def test_only_the_files_that_hold_the_columns_are_read(tmp_path):
    results, rows = write_run(tmp_path)
    max((tmp_path / "population").iterdir()).unlink()
    assert_frame_equal(
        results.outcomes("test", ["cost"], "not accepted_after")[:1], rows["test"][["cost"]][:1] * 0
    )


def test_batches_have_the_size_asked_for_and_add_up(school):
    results, rows = school
    batches = list(results.batches("test", where="moved", size=700))
    assert {len(batch) for batch in batches[:-1]} == {700}
    assert_frame_equal(
        pd.concat(batches, ignore_index=True), rows["test"].query("moved").reset_index(drop=True)
    )


def test_a_partial_keep_is_pointed_out(tmp_path):
    results, _ = write_run(tmp_path, kept=1234)
    with pytest.warns(UserWarning, match="first 1,234 of 5,000 agents"):
        assert len(results.outcomes("test")) == 1234


def test_no_rows_names_the_flag(tmp_path):
    results, _ = write_run(tmp_path, kept=0)
    with pytest.warns(UserWarning, match="none of the 5,000 agents.*--keep"):
        assert results.outcomes("test").query("moved and cost > 0").empty
    with pytest.raises(InputError, match="--keep"):
        results.group_by("test")


def test_a_request_that_cannot_fit_is_refused_before_reading(tmp_path):
    results, _ = write_run(tmp_path)
    results.manifest["kept"] = results.case("test")["agents"] = 10**12
    with pytest.raises(InputError, match=r"1,000,000,000,000 rows of 14 columns need .* GB.*batches\(\)"):
        results.outcomes("test")
    assert len(results.outcomes("test", where="agent < 10")) == 10


@pytest.mark.parametrize("by", [["region"], ["moved"], ["owner", "effect", "region"], ["skill", "agent"]])
def test_group_by_agrees_with_pandas(school, by):
    results, rows = school
    columns, stats = ["improvement", "monthly pay"], ["mean", "sum", "std", "se", "min", "max"]
    found = results.group_by("a/b: mixed", by, columns, stats).set_index(by)
    groups = rows["a/b: mixed"].groupby(by, observed=True)
    expected = groups[columns].agg([stat.replace("se", "sem") for stat in stats])
    assert found["agents"].to_dict() == groups.size().to_dict()
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found.drop(columns="agents"), expected, rtol=1e-6)


def test_group_by_bins_leave_nobody_out(school):
    results, rows = school
    found = results.group_by("test", bins={"skill": [-1, 0.5]}, columns="moved")
    assert [str(span) for span in found["skill"]] == ["[-inf, -1.0)", "[-1.0, 0.5)", "[0.5, inf)"]
    assert list(found["moved_mean"]) == [0, 1, 0]
    assert found["agents"].sum() == len(rows["test"])


def test_group_by_nothing_is_the_summary(school):
    results, _ = school
    assert results.group_by("test")["improvement_mean"].item() == pytest.approx(
        results.case("test")["improvement"]
    )
    assert results.group_by("test", "region", where="skill > 99").empty


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"stats": "median"}, "unknown statistic"),
        ({"columns": "region"}, "name it in by="),
        ({"bins": {"skill": 5}}, "list of edges"),
    ],
)
def test_a_wrong_group_by_says_how_to_mend_it(school, request_, message):
    with pytest.raises(InputError, match=message):
        school[0].group_by("test", **request_)
