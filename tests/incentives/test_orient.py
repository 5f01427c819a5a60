"""stratsim orient: the sealed world, the stored result, the command, and Ray."""

import itertools
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim.causal.graphs.read import read_graph
from stratsim.cli import main
from stratsim.incentives.good_incentives import solve
from stratsim.incentives.lab import Finding, Settings
from stratsim.incentives.reduction import Reduction
from tests.incentives.worlds import Classroom, N, edges_of, oriented, random_linear_model

MIXED = {"X": N, "A": f"X + {N}", "Y": f"X * {N}"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def true_edges(found, scenario):
    return set(found.graph().edges) == set(stratsim.load(scenario).model.edges)


@pytest.mark.parametrize("oracle", ["incentives", "cost"])
@pytest.mark.parametrize("network", ["ecoli70.json", "magic-niab.json", "asia.bif", "alarm.bif"])
def test_published_networks(shared, network, oracle):
    path = shared / "data" / "networks" / network
    assert true_edges(stratsim.orient(path, oracle=oracle, workers=0), path)


def test_networks_have_their_published_distribution(shared):
    asia = stratsim.seal(shared / "data/networks/asia.bif").sample(["dysp", "xray"], range(400_000))
    assert [np.mean(values == 0) for values in asia.values()] == pytest.approx([0.436, 0.110], abs=0.003)
    ecoli = stratsim.seal(shared / "data/networks/ecoli70.json").sample(["yjbO", "fixC"], range(200_000))
    residual = ecoli["yjbO"] + 0.0706 * ecoli["fixC"]
    assert [residual.mean(), residual.var()] == pytest.approx([1.591, 1.8512], abs=0.02)


@pytest.mark.parametrize("oracle", ["incentives", "cost"])
def test_assume_makes_one_call_an_edge(oracle):
    variables, edges = random_linear_model(12, 20, seed=1)
    found = stratsim.orient({"variables": variables}, oracle=oracle, assume=True, workers=0)
    assert (set(found.graph().edges), found.calls) == (edges, 20)


def test_order_and_arrows_give_nothing_away():
    pairs = [("X", "A"), ("Y", "X")]
    runs = [
        stratsim.orient({"variables": dict(order)}, skeleton, workers=0).edges
        for order, skeleton in [
            (MIXED.items(), None),
            (reversed(MIXED.items()), pairs),
            (MIXED.items(), nx.DiGraph(pairs).reverse()),
        ]
    ]
    assert runs[0].equals(runs[1]) and runs[0].equals(runs[2])


def test_an_edge_does_not_depend_on_what_its_world_met_before():
    variables, edges = random_linear_model(12, 24, seed=3)
    scenario, pairs = stratsim.build({"variables": variables}), sorted(map(sorted, edges))
    alone = [Reduction.of(stratsim.seal(scenario), pairs, solve, Settings())(k) for k in range(len(pairs))]
    assert alone == edges_of(variables)


def test_a_world_shows_only_its_two_abilities():
    world = stratsim.seal({"variables": MIXED})
    assert [name for name in dir(world) if not name.startswith("_")] == ["publish", "sample", "variables"]
    assert world.variables == ("A", "X", "Y")


def test_an_edge_computes_only_what_it_needs():
    def elsewhere(W):
        sizes.append(len(W))
        return W

    sizes = []
    scenario = {"variables": MIXED | {"W": N, "V": elsewhere}}
    stratsim.orient(scenario, [("A", "X"), ("X", "Y")], workers=0)
    assert sum(sizes) <= 1024  # one pilot of the whole model, for the scale of round-off


def test_a_trial_in_a_users_world_meets_each_agent_once():
    world = Classroom()
    found = stratsim.orient(world, [("study", "grade")], evidence="trial", budget=100_000, workers=0)
    assert list(found.graph().edges) == [("study", "grade")]
    met = sorted(world.met, key=lambda agents: agents.start)
    assert all(first.stop <= second.start for first, second in itertools.pairwise(met))


def test_a_users_oracle_gets_its_share_of_alpha():
    asked = []

    def never(world, instance, settings):
        asked.append((instance.label, instance.features, settings.alpha))
        return Finding(reason="no")

    found = stratsim.orient({"variables": MIXED}, oracle=never, workers=0)
    assert set(found.edges["status"]) == {"undetermined"}
    assert [call[:2] for call in asked[:2]] == [("X", ("A", "Y")), ("A", ("X",))]
    assert sum(call[2] for call in asked) == pytest.approx(0.001)


def test_the_result_in_every_form(tmp_path):
    found = stratsim.orient({"variables": MIXED}, out="run", workers=0)
    stored = pd.read_feather("run/edges.arrow")
    assert stored[["cause", "effect", "status", "calls"]].values.tolist() == [
        ["X", "A", "oriented", 2],
        ["X", "Y", "undetermined", 2],
    ]
    row = stored.iloc[0]
    assert row.improvement_low < row.improvement < row.improvement_high
    assert abs(row.improvement - float(row.rule.removeprefix("X == "))) < 4 * row.improvement_se
    assert stratsim.read("run").edges.equals(stored)
    assert found.graph().graph["undetermined"] == [("X", "Y")]
    assert (tmp_path / "run/graph.dot").read_text() == found.dot()
    assert read_graph("run/graph.dot").links == (("X", "->", "A"), ("X", "--", "Y"))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.toml").write_text("[variables]\n" + "".join(f'{k} = "{v}"\n' for k, v in MIXED.items()))
    return ["orient", "m.toml", "--workers", "0"]


def test_the_command_names_cycles_and_bidirected_edges(model, tmp_path, capsys):
    (tmp_path / "s.txt").write_text("dag { A -> X -> Y -> A  A <-> Y }")
    assert main([*model, "--skeleton", "s.txt", "--json", "--picture", "g.svg"]) == 0
    printed = capsys.readouterr()
    assert [edge["status"] for edge in json.loads(printed.out)["edges"]].count("oriented") == 1
    assert "A -> X -> Y -> A" in printed.err and "A <-> Y" in printed.err
    assert "<svg" in (tmp_path / "g.svg").read_text()
    assert main(model) == 0
    assert "X -> A" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--skeleton", "s.csv"], "s.csv: unknown node 'y'; did you mean 'Y'"),
        (["--skeleton", "none.csv"], "none.csv: cannot read"),
        (["--agents", "5"], "agents must be at least 100"),
        (["--agents", "1000", "--budget", "2000"], "budget must be at least"),
        (["--alpha", "0"], "alpha"),
    ],
)
def test_bad_input(model, tmp_path, capsys, flags, said):
    (tmp_path / "s.csv").write_text("from,to\nX,y\n")
    assert main([*model, *flags]) == 2
    assert said in capsys.readouterr().err


def test_a_value_that_is_not_finite_stops_the_run_and_leaves_nothing(tmp_path):
    for variables in ({"X": N, "Y": "log(X)"}, {"Z": N, "Y": "log(Z)"}):
        with pytest.raises(stratsim.InputError, match=r"variables\.Y is not always finite"):
            stratsim.orient({"variables": variables}, out="run", workers=0)
    assert not list(tmp_path.glob("run/*.json"))


def test_a_model_fitted_to_a_table_says_that_it_proves_nothing():
    found = stratsim.orient("german_credit", workers=0, budget=200_000)
    assert set(found.graph().edges) <= set(stratsim.load("german_credit").model.edges)
    assert found.graph().edges and "cannot test it" in found.notes[-1]


@pytest.mark.ray
def test_ray_gives_the_same_edges():
    variables, edges = random_linear_model(10, 14, seed=2)
    cases = {"S": "2*bernoulli(0.5) - 1", "F": f"S*X + {N}", "M": f"0.3*X + {N}", "C": f"M - 0.3*X + {N}"}
    scenario = {"variables": variables | MIXED | cases}
    here, there = (stratsim.orient(scenario, workers=workers, budget=10**6) for workers in (0, 2))
    assert here.edges.equals(there.edges)
    assert set(there.graph().edges) == edges | {("X", "A"), ("S", "F"), ("X", "F"), ("X", "M"), ("M", "C")}


@pytest.mark.parametrize(("sd", "noise"), [(1, "0"), (1e5, N)])
def test_round_off_from_large_terms_orients_nothing(sd, noise):
    variables = {"X": f"normal(0, {sd})", "M": f"0.1*X + {noise}", "Y": f"3*M - 0.3*X + {noise}"}
    assert oriented(edges_of(variables)) == {("X", "M"), ("M", "Y")}


def test_an_edge_with_a_coefficient_of_zero_stays_in_the_skeleton():
    model = {"parameters": {"b": 0}, "variables": {"X": N, "Y": f"b*X + {N}", "normal": N}}
    edges = stratsim.orient(model, workers=0).edges
    assert edges[["cause", "effect", "status"]].values.tolist() == [["X", "Y", "undetermined"]]
    assert stratsim.check_assumption(model).holds.tolist() == [False]


def test_odd_names():
    variables = {"é x": N, "é x (before)": f"`é x` + {N}", 'a"b': f"`é x (before)` + {N}"}
    assert true_edges(stratsim.orient({"variables": variables}, workers=0), {"variables": variables})


@pytest.mark.parametrize(("cause", "effect"), [("bernoulli(0.001)", "-2*X"), (N, "-3*(X > 3)")])
def test_a_trial_finds_an_effect_that_helps_only_a_few(cause, effect):
    assert oriented(edges_of({"X": cause, "Y": f"{effect} + {N}"}, evidence="trial")) == {("X", "Y")}


def test_a_label_with_many_causes():
    causes = {f"a{k}": N for k in range(21)}
    assert oriented(edges_of(causes | {"y": " + ".join(causes)})) == {(name, "y") for name in causes}
