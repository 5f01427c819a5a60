"""The bundled scenarios, and the notes that explain a surprising run."""

import pytest

import stratsim
from stratsim.cli import main
from stratsim.scenario.bundled import bundled
from tests.simulation.play import CHAIN


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", bundled())
def test_a_copied_example_runs(name, capsys):
    assert main(["examples", name]) == 0
    assert main(["run", f"{name}.toml", "--agents", "2000", "--workers", "0", "--keep", "0"]) == 0
    assert "I(f)" in capsys.readouterr().out


def test_copying_never_replaces_an_edited_file(tmp_path):
    (tmp_path / "hiring.toml").write_text("mine")
    assert main(["examples", "hiring"]) == 2
    assert (tmp_path / "hiring.toml").read_text() == "mine"


def test_in_hiring_one_rule_is_gamed_and_one_improves():
    summary = stratsim.run("hiring", keep=0, workers=0).summary
    assert dict(zip(summary.rule, summary.verdict, strict=True)) == {
        "open_source": "gaming",
        "training": "improvement",
    }


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"cost": {"quadratic": {"X": 1e15, "Z": 1e15}}}, "against a reward of 1"),
        ({"actions": {"X": {"max": 0}, "Z": {"max": 0}}}, "bounds"),
        ({"actions": {}, "cost": {}}, "no action changes"),
        ({"cost": {"linear": {"X": 1, "Z": 1}}}, "A tie decides the verdict"),
    ],
)
def test_notes_explain(change, said):
    assert said in " ".join(stratsim.run(CHAIN | change, keep=0, workers=0).notes)
