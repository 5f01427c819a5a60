"""Every reference case in STRATSIM_SHARED/cases, through the command line."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest

from stratsim.cli import main

EXPECTED = Path(os.environ.get("STRATSIM_SHARED", "absent"), "cases", "expected.toml")
CASES = tomllib.loads(EXPECTED.read_text())["case"] if EXPECTED.exists() else []


def cases(key):
    chosen = [case for case in CASES if key in case]
    ids = [" ".join([case["file"], *case.get("args", []), case.get("rule", "")]).strip() for case in chosen]
    return pytest.mark.parametrize("case", chosen, ids=ids)


@pytest.fixture
def command(case, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["orient"] if "edges" in case else ["run", "--keep", "0"]
    status = main(
        [*words, str(EXPECTED.parent / case["file"]), "--workers", "0", "--json", *case.get("args", [])]
    )
    return status, capsys.readouterr()


@cases("expect")
def test_summary(case, command):
    status, printed = command
    assert status == 0, printed.err
    (row,) = (row for row in json.loads(printed.out)["summary"] if row["rule"] == case["rule"])
    for column, wanted in case["expect"].items():
        assert row[column] == (
            wanted if isinstance(wanted, str) else pytest.approx(wanted[0], abs=wanted[1], rel=0)
        )


@cases("refusal")
def test_refusal(case, command):
    status, printed = command
    assert (status, printed.out) == (2, "")
    assert case["file"] in printed.err
    assert set(case["refusal"]) <= set(re.findall(r"\w+", printed.err.replace(case["file"], "")))


@cases("edges")
def test_orientation(case, command):
    status, printed = command
    assert status == 0, printed.err
    answer = json.loads(printed.out)
    ends = [(edge["status"], [edge["cause"], edge["effect"]]) for edge in answer["edges"]]
    found = [">".join(pair) if status == "oriented" else "-".join(sorted(pair)) for status, pair in ends]
    assert sorted(found) == sorted(case["edges"])
    assert answer["calls"] == case.get("calls", answer["calls"])
