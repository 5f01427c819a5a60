"""Whatever is wrong with a scenario, the user gets a message that names it."""

import copy
import random
import re

import pytest

import stratsim
from stratsim import InputError
from stratsim.cli import main
from stratsim.scenario.bundled import bundled
from tests.simulation.play import CHAIN, play


def variables(**equations):
    return {"variables": CHAIN["variables"] | equations}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"lable": "Y"}, "lable: unknown key 'lable'; did you mean 'label'"),
        ({"label": None}, "label is missing"),
        ({"agents": 0.5}, "agents: must be a whole number"),
        ({"hidden": ["X"]}, "rules.r.score: .* X, which is hidden"),
        ({"groups": ["X"]}, "groups: X takes more than 1,000 values"),
        ({"actions": {"X": {"min": 2, "max": 1}, "Z": {}}}, "actions.X: min"),
        ({"cost": {"linear": {"x": 1}}}, "cost.linear.x: .* did you mean 'X'"),
        ({"cost": {"quadratic": {"X": "Z", "Z": 1}}}, "cost.quadratic.X is not valid .*Z = -"),
        ({"cost": {"matrix": [[1, 2], [2, 1]]}}, "cost.matrix: is not positive semidefinite"),
        ({"rules": {"r": {"score": "X", "accept": 40}}}, "rules.r.accept"),
        ({"rules": {"r": {"score": "X", "threshold": "9**9**9 - 9**9**9"}}}, "rules.r.threshold"),
        (variables(Y="log(X)"), r"variables.Y: Y is not finite .* \(X = -"),
        (variables(Y="bernoulli(X)"), "variables.Y: Y is not finite"),
        (variables(W="9**9**9"), "variables.W: W is not finite"),
        (variables(X="uniform(0, 1)", W="sqrt(1 - X)"), "rules.r: W after the response is not finite"),
        (variables(X="Z"), "cycle, . -> . -> . -> ."),
        ({"variables": {f"V{k}": 0 for k in range(10_001)}}, "limit is 10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_key(change, said):
    with pytest.raises(InputError, match=said):
        play(**change)


JUNK = [
    -1,
    0,
    1e308,
    10**400,
    float("nan"),
    float("inf"),
    True,
    "",
    "X",
    "1/0",
    "`",
    "Y +",
    [],
    [1],
    ["X"],
    [[]],
    {},
]
JUNK += [
    {"X": {}},
    {"": 1},
    "normal(0)",
    "min()",
    "X\0",
    "lambda: 1",
    "(" * 300 + ")" * 300,
    "9**9**9",
    "f(*X)",
]


def places(table):
    for key, value in table.items():
        yield table, key
        if isinstance(value, dict):
            yield from places(value)


def test_any_value_in_any_place_runs_or_is_refused():
    rng, refused = random.Random(0), 0
    full = CHAIN | {
        "agents": 50,
        "groups": [],
        "hidden": [],
        "material": 0,
        "seed": 1,
        "parameters": {"p": 1},
    }
    full |= {"actions": {"X": {"min": 0, "max": "p"}, "Z": {"moves": {"Z": 1}, "reports": {"X": 1}}}}
    full |= {"cost": CHAIN["cost"] | {"linear": {"X": 0.1}, "scale": 1}, "payoff": "Y", "prefer": "lower"}
    for _ in range(500):
        spec = copy.deepcopy(full)
        table, key = rng.choice(list(places(spec)))
        table[key] = rng.choice(JUNK)
        try:
            summary = play(
                spec | {"agents": min(spec["agents"], 50) if type(spec["agents"]) is int else "?"}
            ).summary
            assert 0 <= summary["moved"] <= 1
        except InputError:
            refused += 1
        except IndexError:  # no rule is left to play
            assert spec["rules"] == {}
    assert 250 < refused < 500


def test_mangled_files_load_or_are_refused(tmp_path):
    rng, refused = random.Random(0), 0
    original = bundled()["hiring"].read_bytes()
    original = re.sub(rb"#.*", b"", original)
    for _ in range(600):
        text = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 3)] = rng.choice(
                [b"", *(bytes([c]) for c in b"()[]{}\"'`,.*=\n\xff0e-")]
            )
        (tmp_path / "s.toml").write_bytes(text)
        try:
            stratsim.load(tmp_path / "s.toml")
        except InputError as error:
            refused += "s.toml" in str(error)
    assert refused > 300


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text(bundled()["hiring"].read_text(), encoding="utf-8-sig", newline="\r\n")
    assert stratsim.load(path).spec == stratsim.load("hiring").spec


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "hirng"], "'hiring'"),
        (["run", "hiring", "--set", "jb=1"], "'job'"),
        (["examples", "x"], "hiring"),
    ],
)
def test_the_command_exits_with_2_and_leaves_nothing(words, said, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    assert said in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_parameter_that_reads_a_later_one_is_told_the_order():
    with pytest.raises(stratsim.InputError, match=r"parameters\.a: .*those above it"):
        stratsim.build({"parameters": {"a": "b", "b": 1}, "variables": {"X": "a"}})
