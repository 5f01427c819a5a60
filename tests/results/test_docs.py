"""The tutorial and the page on results, run block by block in an empty folder."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from stratsim.cli import main
from tests.results.browsing import PHONE, visit

DOCS = Path(__file__).parents[2] / "docs"
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")


def follow(page, capsys):
    """Saves each toml block, runs sh and python, and holds a text block against the last output."""
    names, printed = {}, ""
    for lead, language, code in blocks(page):
        if language == "toml":
            with Path(re.search("`(.+)`", lead)[1]).open("a", encoding="utf-8") as file:
                file.write(code + "\n")
        elif language == "sh":
            printed = "".join(shell(line, capsys) for line in code.splitlines())
        elif language == "python":
            exec(code, names)
        else:
            assert_shown(code, printed)
    return names


def blocks(page):
    """Each fenced block, with the line of prose before it."""
    pieces = (DOCS / page).read_text(encoding="utf-8").split("```")
    return [
        (prose.strip().rpartition("\n")[2], *code.split("\n", 1))
        for prose, code in zip(pieces[::2], pieces[1::2], strict=False)
    ]


def shell(line, capsys):
    program, *arguments = shlex.split(line)
    if program != "stratsim":
        return subprocess.run([program, *arguments], capture_output=True, check=True, text=True).stdout
    assert main(arguments + ["--workers", "0"] * (arguments[0] == "run")) == 0
    return capsys.readouterr().out


def assert_shown(excerpt, printed):
    """Each paragraph was printed, word for word, with its figures to within 2%."""
    text = " ".join(re.sub("--+", "", printed).split())
    for paragraph in re.sub("--+", "", excerpt).split("\n\n"):
        words = NUMBER.split(" ".join(paragraph.split()))
        found = re.search(f"({NUMBER.pattern})".join(map(re.escape, words)), text)
        assert found, f"{paragraph}\nis not in\n{printed}"
        shown, real = (
            [float(x.replace(",", "")) for x in each] for each in (NUMBER.findall(paragraph), found.groups())
        )
        assert shown == pytest.approx(real, rel=0.02), printed


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial_ends_in_a_report(capsys, browser):
    names = follow("tutorial.md", capsys)
    assert (names["movers"]["months_after"] <= 15).all()
    page = visit(browser, "runs/doubted/report.html", PHONE)
    assert not page.faults
    assert {"Which doubt matters most", "Rival models", "The table"} <= set(page.headings)


def test_the_recipes_agree_with_the_stored_summary(capsys):
    names = follow("results.md", capsys)
    expected = pytest.approx(list(names["results"].by_group.query("rule == 'training'")["cost"]))
    assert list(names["with_pandas"]) == expected
    assert list(names["with_polars"].sort("carer")["cost"]) == expected
    assert list(names["with_duckdb"].sort_values("carer")["cost"]) == expected
