"""Reading tables as people have them."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from stratsim.causal.tables.column import Column
from stratsim.causal.tables.dataset import load_dataset
from stratsim.causal.tables.read import Request, read_table
from stratsim.causal.tables.screening import screen
from stratsim.causal.tables.sources import Layout
from stratsim.errors import InputError

FRAME = pd.DataFrame(
    {
        "age": [23, 96, 41, 35],
        "Income (net)": [1200.5, None, 980.25, 3100.0],
        "town": ["Köln", "New York, NY", "Köln", "Oslo"],
        "repaid": ["yes", "no", "no", "yes"],
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
REQUESTS = {name: Request(name, label=name == "repaid") for name in FRAME}


def saved(tmp_path, text, name="t.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def assert_clean(source, **layout):
    table, _ = read_table(source, REQUESTS, Layout(**layout))
    expected = [FRAME["age"], FRAME["Income (net)"], [0, 1, 0, 2], [1, 0, 0, 1]]
    np.testing.assert_array_equal([column.values for column in table.values()], expected)
    assert table["town"].levels == ("Köln", "New York, NY", "Oslo")


def column(cells, layout=None, **request):
    table, notes = read_table(pa.table({"x": cells}), {"x": Request("x", **request)}, layout or Layout())
    return table["x"], notes


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "decimal commas": EUROPEAN,
    "empty rows": "\n".join([HEADER, LINES[0], "", ",,,", "  ", *LINES[1:], ",,,", ""]),
    "title": "Applicants\n\n" + CLEAN,
    "padded title": "Applicants;;;\n;;;\n" + EUROPEAN,
    "index column": FRAME.to_csv(),
    "loose header": CLEAN.replace(HEADER, " AGE ,income  (net),Town,Repaid"),
    "NA": CLEAN.replace("96,,", "96,NA,"),
    "split accent": CLEAN.replace("ö", "o\u0308", 1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_csv_reads_as_the_clean_one(tmp_path, form):
    assert_clean(saved(tmp_path, SAVED[form]))


def test_other_containers(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.to_feather(tmp_path / "t.arrow")
    FRAME.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1, index=False)
    for source in [FRAME, FRAME.convert_dtypes(), FRAME.astype({"town": "category"}), pa.table(FRAME)]:
        assert_clean(source)
    for name in ("t.parquet", "t.arrow", "t.xlsx"):
        assert_clean(tmp_path / name)
    assert_clean(saved(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz"))
    assert_clean(saved(tmp_path, CLEAN, "t[1].csv"))
    assert_clean(saved(tmp_path, "\n".join(LINES)), columns=tuple(FRAME))
    assert_clean(saved(tmp_path, CLEAN.encode("latin-1")), encoding="latin-1")
    assert_clean(saved(tmp_path, CLEAN.encode("utf-16")), encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the table is empty"),
        (HEADER, "no rows"),
        ("\n".join(LINES), "With no header"),
        (CLEAN.replace("age", "ages"), "did you mean 'ages'"),
        (CLEAN.replace("town", "age"), "2 columns are named 'age'"),
        (CLEAN.replace('"', ""), "has 5 cells, but 4 columns"),
        (CLEAN + "50,Oslo,no", "has 3 cells"),
        (CLEAN + "#DIV/0!,1,Oslo,no", "also '#DIV/0!'"),
        (CLEAN + "inf,1,Oslo,no", "row 5 is infinite"),
        (EUROPEAN + "1.034;1;Oslo;no", "cannot both have a decimal mark"),
        (CLEAN.encode("latin-1"), "latin-1"),
        (CLEAN.replace("yes", "approved"), "positive = "),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(tmp_path, text), REQUESTS, Layout())


def test_a_surplus_cell_far_down_the_file_is_noticed(tmp_path):
    text = "\n".join([HEADER, *LINES * 20_000, "1,2,5,Oslo,no"])
    with pytest.raises(InputError, match="has 5 cells"):
        read_table(saved(tmp_path, text), REQUESTS, Layout())


def test_grouped_digits_are_read_only_when_told_how():
    with pytest.raises(InputError, match="decimals or thousands"):
        column(["1,234", "17"])
    assert column(["1,234", "17"], Layout(decimal=","))[0].values.tolist() == [1.234, 17]
    assert column(["1,234.5", "17"], Layout(thousands=","))[0].values.tolist() == [1234.5, 17]
    assert column(["1.234,5", "2.000"], Layout(decimal=",", thousands="."))[0].values.tolist() == [
        1234.5,
        2000,
    ]
    with pytest.raises(InputError, match=r"1\.5"):
        column(["1.234", "1.5"], Layout(decimal=",", thousands="."))


@pytest.mark.parametrize(
    "cells",
    [[0, 1], [1, 2], ["-1", "+1"], [False, True], ["bad", "Good"], ["<=50K", ">50K"], ["FALSE", "TRUE"]],
)
def test_a_label_becomes_zero_and_one(cells):
    assert column(cells, label=True)[0].values.tolist() == [0, 1]


def test_positive_and_order_say_what_values_mean():
    assert column([1, 2, 2], label=True, positive=(1.0,))[0].values.tolist() == [1, 0, 0]
    assert column(["a", "b", "c"], positive=("a", "c"))[0].levels == ("b", "a or c")
    assert column(["mid", "low", "high"], order=("low", "mid", "high"))[0].values.tolist() == [1, 0, 2]
    assert column([10, 2, 3], category=True)[0].levels == ("2", "3", "10")
    assert column(pd.Categorical(["b", "a"], ["b", "c", "a"], ordered=True))[0].values.tolist() == [0, 2]
    with pytest.raises(InputError, match="holds 'mid'"):
        column(["mid", "low"], order=("low", "high"))


def test_doubtful_categories_are_pointed_out():
    _, notes = column(["usa", "USA", "?", "NA", "Oslo"])
    assert [note.split(" kept")[0] for note in notes] == ["x: 'USA' and 'usa' are", "x: '?' is", "x: 'NA' is"]


def test_a_code_is_missing_only_in_its_own_column():
    frame = pd.DataFrame({"age": [96, 30, 40, 50], "late": [0, 96, 1, 200]})
    requests = {"age": Request("age"), "late": Request("late", missing=(96.0,), valid=(0, 100))}
    dropped, kept = (load_dataset(frame, requests, Layout(), keep) for keep in (False, True))
    assert dropped.columns["age"].values.tolist() == [96, 40]
    assert dropped.notes[0].startswith("2 of 4 rows lack a value and are left out (late: 2)")
    assert kept.rows == 4
    assert set(kept.columns["late"].values) == {0, 1}
    assert frame["late"].tolist() == [0, 96, 1, 200]


def test_codes_and_outliers_are_found_and_ordinary_columns_are_not():
    rng = np.random.default_rng(0)
    plain = {
        "age": rng.integers(18, 100, 5000),
        "late": rng.poisson(0.4, 5000),
        "income": rng.lognormal(8, 0.5, 5000),
        "change": rng.integers(-1, 9, 5000),
    }
    assert screen({name: Column(values.astype(float)) for name, values in plain.items()}) == []
    plain["late"][:20], plain["income"][0], plain["age"][:9] = [96, 98] * 10, 3e6, -1
    age, late, income = screen({name: Column(values.astype(float)) for name, values in plain.items()})
    assert "missing = [-1]" in age
    assert "in 20 rows" in late
    assert "missing = [96, 98]" in late
    assert "as far out as 3e+06" in income


PUBLIC = {
    "german.data": (1000, 21, " "),
    "german_karimi.csv": (1000, 0, ","),
    "SouthGermanCredit.asc": (1000, 0, " "),
    "adult.data": (32561, 15, ","),
    "adult.tsv": (32561, 0, "\t"),
    "mpg.csv": (398, 0, ","),
    "give_me_some_credit.csv.gz": (150_000, 0, ","),
}
"""Rows; columns, if there is no header; and the separator, of which only a space has to be stated."""


@pytest.mark.parametrize("name", PUBLIC)
def test_public_tables_load_as_pandas_reads_them(shared: Path, name):
    rows, unnamed, separator = PUBLIC[name]
    path, names = shared / "data/tables" / name, tuple(map(str, range(unnamed)))
    expected = pd.read_csv(path, sep=separator, names=names or None)
    requests = {each: Request(each) for each in expected if not each.startswith("Unnamed")}
    table, _ = read_table(path, requests, Layout(" " if separator == " " else None, columns=names))
    assert len(expected) == rows
    for heading, read in table.items():
        if read.levels:
            assert [read.levels[int(code)] for code in read.values] == expected[heading].str.strip().tolist()
        else:
            np.testing.assert_allclose(read.values, expected[heading], rtol=1e-12)


@pytest.mark.parametrize(("code", "kind"), [(-99.9, np.float32), (1e-5, np.float64)])
def test_a_fractional_code_marks_a_gap(code, kind):
    cells = pa.table({"x": np.array([1, code, 2], kind)})
    table, _ = read_table(cells, {"x": Request("x", missing=(code,))}, Layout())
    assert table["x"].known.tolist() == [True, False, True]


@pytest.mark.parametrize("odd", [["not stated"] * 200, ["\u2212" + str(k) for k in range(200)]])
def test_numbers_do_not_become_categories_when_odd_cells_outnumber_them(odd):
    with pytest.raises(InputError, match="holds numbers, but also"):
        column([*odd, *map(str, range(100))])


def test_rows_between_stray_quotes_are_not_lost(tmp_path):
    lines = [HEADER, *[LINES[0]] * 60]
    broken = "\n".join([*lines, *[LINES[0].replace("K", '"K')] * 2, *lines[1:]])
    with pytest.raises(InputError, match="runs over whole rows"):
        read_table(saved(tmp_path, broken), REQUESTS, Layout())
