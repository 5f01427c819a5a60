import csv

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from stratsim.errors import InputError, RunError
from tests.results.written import write_run


def test_parquet_holds_every_rule_with_its_types(school, tmp_path):
    results, rows = school
    found = pd.read_parquet(results.export(tmp_path / "all.parquet"))
    for rule, expected in rows.items():
        assert_frame_equal(found[found["rule"] == rule].drop(columns="rule").reset_index(drop=True), expected)


@pytest.mark.parametrize("name", ["some.csv", "some.csv.gz"])
def test_csv_keeps_every_digit(school, tmp_path, name):
    results, rows = school
    path = results.export(tmp_path / name, "test", ["skill", "moved"], "region == 'east'")
    expected = rows["test"].query("region == 'east'")
    assert list(pd.read_csv(path, engine="pyarrow")["skill"]) == list(expected["skill"])


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    regions = ["=1+1", " @SUM(A1)", "-2+3", "\t=x", "-1", "<=50K", 'a "b",\nc']
    results, _ = write_run(tmp_path / "run", rules=["+cmd|x"], regions=regions)
    for table, column in ((None, "region"), ("by_group", "value")):
        with results.export(tmp_path / f"{table}.csv", table=table).open(newline="") as file:
            cells = list(csv.DictReader(file))
        assert {row["rule"] for row in cells} == {"'+cmd|x"}
        assert {row[column] for row in cells} == {f"'{name}" for name in regions[:4]} | set(regions[4:])


def test_a_file_is_replaced_only_when_asked_and_only_whole(tmp_path):
    results, _ = write_run(tmp_path / "run")
    path = results.export(tmp_path / "out" / "a.csv", "essay", table="statistics")
    with pytest.raises(InputError, match="already exists"):
        results.export(path, table="summary")
    max((tmp_path / "run" / "population").iterdir()).unlink()
    with pytest.raises(RunError, match="is missing"):
        results.export(path, overwrite=True)
    assert list(pd.read_csv(path)["rule"]) == ["essay"]
    assert list(path.parent.iterdir()) == [path]


def test_a_wrong_destination_is_explained(school, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.parquet"):
        school[0].export(tmp_path / "a.xlsx")
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="could not write"):
        school[0].export(tmp_path / "file" / "a.csv")
