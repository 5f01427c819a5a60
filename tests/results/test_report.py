import html
import json
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import stratsim
from stratsim.cli import main
from tests.results.browsing import DESKTOP, PHONE, visit
from tests.results.written import write_run

LOAN = """
label = "repaid"
agents = 4000
hidden = ["diligence"]
groups = ["region"]
payoff = "accepted * (1.2*repaid - 1)"
[parameters]
price = 200
[variables]
region = "bernoulli(0.3)"
diligence = "normal(0, 1)"
savings = "5 + diligence - region + normal(0, 2)"
income = "exp(normal(3 + 0.2*diligence, 0.4))"
repaid = "bernoulli(sigmoid(0.4*savings + diligence - 1))"
[actions]
savings = { min = 0, max = "0.2*income" }
overstate = { reports = { income = 10 }, min = 0, max = inf }
[cost]
quadratic = { savings = "price", overstate = 400 }
[rules]
scorecard = { score = "savings + 0.1*income", threshold = 7, reward = 1000 }
income_only = { score = "income", threshold = 25, reward = 1000 }
"""


@pytest.fixture(scope="module")
def loan(tmp_path_factory):
    scenario = stratsim.build(tomllib.loads(LOAN))
    return stratsim.run(scenario, out=tmp_path_factory.mktemp("loan"), seed=5, set={"price": 150}, workers=0)


@pytest.fixture(scope="module")
def report(loan):
    assert main(["report", loan.location]) == 0
    return Path(loan.location, "report.html")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_report_opens_offline_with_the_finding_first(browser, report, width):
    page = visit(browser, report, width)
    assert not page.faults
    assert page.plots == 5
    assert page.text.index('"scorecard" brings real improvement; "income_only" is gamed') < 300
    order = [page.headings.index(name) for name in ("Finding", "Results", "Assumptions", "To reproduce it")]
    assert order == sorted(order)


def test_every_assumption_is_stated(browser, report):
    text = visit(browser, report, DESKTOP).text
    stated = text[text.index("How people behave") : text.index("The scenario, as a file")]
    for words in [*tomllib.loads(LOAN)["variables"].values(), "0.2*income", "150", "knock-on", "1.2*repaid"]:
        assert words in stated


def test_the_scenario_in_the_report_gives_the_same_figures(loan, report, tmp_path):
    (listing,) = re.findall("<pre>(.*?)</pre>", report.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "scenario.toml").write_text(html.unescape(listing), encoding="utf-8")
    again = stratsim.run(tmp_path / "scenario.toml", out=tmp_path / "again", workers=0)
    assert_frame_equal(again.summary, loan.summary)


def test_names_stay_text(browser, tmp_path):
    names = ["<script>alert(1)</script>", '"><b>{{ 7*7 }}</b>', "</svg>&amp; $x_{$ 日本語", "W" * 90]
    scenario = {"variables": {name: name for name in names}, "cost": {names[0]: {names[1]: 1}}}
    graph = {"nodes": names, "edges": [names[:2], names[1:3]], "hidden": []}
    extra = {"name": names[0], "label": names[2], "notes": names, "scenario": scenario, "graph": graph}
    results, _ = write_run(tmp_path, rules=names, regions=names[:2], agents=300, actions={}, **extra)
    (tmp_path / "notebook.html").write_text("<meta charset=utf-8>" + results._repr_html_(), encoding="utf-8")
    for path, width in ((results.report(), PHONE), (tmp_path / "notebook.html", DESKTOP)):
        page = visit(browser, path, width)
        assert not page.faults
        assert not page.tags & {"script", "b", "svg"}
        assert all(name in page.text for name in names)


def test_a_report_without_rows_says_what_it_lacks(tmp_path):
    results, _ = write_run(tmp_path / "run", kept=0, agents=300)
    assert "--keep 0" in Path(results.report(tmp_path / "a.html")).read_text(encoding="utf-8")


def test_compare_and_export_from_the_command_line(loan, tmp_path, capsys):
    assert main(["compare", loan.location, "scorecard", "income_only", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["difference"] == loan.case("scorecard")["improvement"]
    flags = ["--rule", "scorecard", "--columns", "income", "cost", "--where", "moved"]
    assert main(["export", loan.location, str(tmp_path / "a.csv"), *flags]) == 0
    assert len(pd.read_csv(tmp_path / "a.csv")) == round(4000 * loan.case("scorecard")["moved"])


def test_bad_requests_exit_with_a_message(loan, tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert main(["report", loan.location, "--out", str(Path(loan.location, "manifest.json"))]) == 2
    assert main(["compare", loan.location, "scorecard", "income"]) == 2
    messages = capsys.readouterr().err
    assert all(words in messages for words in ("holds no run", "end in .html", "did you mean 'income_only'"))
