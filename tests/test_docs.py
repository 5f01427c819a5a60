"""The README and the page on scenarios do what they say, and no page links to nothing."""

import re
import tomllib

import pytest

import stratsim
from stratsim.cli import main
from tests.results.test_docs import DOCS, assert_shown, blocks


@pytest.mark.parametrize("page", ["../README.md", "scenarios.md"])
def test_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _, language, code in blocks(page):
        if language == "python":
            exec(code, {})
            assert "rule" in capsys.readouterr().out
        elif language == "toml":
            assert stratsim.run(tomllib.loads(code), agents=5000, workers=0).summary.moved.all()
        elif language == "text":
            assert main(["run", "hiring"]) == 0
            assert_shown(code, capsys.readouterr().out)


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    assert not [
        link for link in re.findall(r"\]\(([\w./-]+)[)#]", prose) if not (page.parent / link).exists()
    ]
