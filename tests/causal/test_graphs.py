"""Graph files: every edge is read, and whatever cannot be is named."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import stratsim
from stratsim.causal.graphs.networks import read_network
from stratsim.causal.graphs.read import read_graph, read_parents
from stratsim.errors import InputError
from stratsim.results.orientation import dot_text

FORK = {"a": [], "b": ["a"], "c": ["a", "b"]}
BIF = """network n { property author = x; }
variable a { type discrete [ 2 ] { no, yes }; } // a comment
variable b { type discrete [ 2 ] { <5, 5+ }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b | a ) { %s }
"""


def written(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.csv", "source,target\na,b\na,c\nb,c\n"),
        ("g.csv", "\ufeffMy graph\r\n\r\nEffect;Cause\r\nb;a\r\n;\r\nc;a\r\nc;b"),
        ("g.csv", '"","from","to"\n"1","a","b"\n"2","a","c"\n"3","b","c"\n'),
        ("g.csv", "source,target,weight\na,b,1\na,c,2\nb,c,3\n"),
        ("g.txt", "a b\na  c\nb c\n"),
        ("g.csv", ",a,b,c\nc,0,0,0\na,0,1,0.5\nb,0,0,1\n"),
        ("g.csv", "node,a,b,c\na,,1,1\nb,,,1\nc,,,\n"),
        ("g.tsv", "a\tb\tc\n0\t1\t1\n0\t0\t1\n0\t0\t0\n"),
        ("g.csv", "a,b,c\na,0,1,1\nb,0,0,1\nc,0,0,0\n"),
        ("g.dot", 'digraph { node [shape=box]; "a":n -> b:s -> c; subgraph x { subgraph y { a -> c } } }'),
        ("g.dot", "digraph { a -> { b -> c } }"),
        ("g.gv", "digraph { a -> {b c}; edge [dir=back]; c -> b }"),
        ("g.txt", 'dag { bb="0,0,1,1" a [exposure,pos="1,2"] c <- b <- "a"; a->c }'),
        ("g.txt", "dag { a -> { b -> c } }"),
    ],
)
def test_every_spelling_gives_the_same_dag(tmp_path, name, text):
    parents = read_parents(written(tmp_path, name, text), known=FORK)
    assert {node: sorted(causes) for node, causes in parents.items()} == FORK


def test_objects_and_markup(tmp_path):
    graph = nx.DiGraph([("a", "b"), ("a", "c"), ("b", "c")])
    nx.write_gml(graph, tmp_path / "g.gml")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    frames = [nx.to_pandas_adjacency(graph), pd.DataFrame(list(graph.edges), columns=["from", "to"])]
    for source in [graph, list(graph.edges), tmp_path / "g.gml", tmp_path / "g.graphml", *frames]:
        assert read_parents(source) == FORK


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("g.csv", "from,to\na,b\nb,c\nc,a\n", "cycle, a -> b -> c -> a"),
        ("g.csv", "from,to\na,bb\n", "unknown node 'bb'; did you mean 'b'"),
        ("g.csv", "from,to\na,b\nc\n", "line 3"),
        ("g.csv", "from,to\na,b\na,b,c\n", "line 3"),
        ("g.csv", "a,c\nfrom,to\na,b\n", "above the header"),
        ("g.csv", ",a,b,c\na,0,1,1\nb,0,0,1\n", "one row and one column"),
        ("g.csv", ",a,b,c\na,0,1,x\nb,0,0,1\nc,0,0,0\n", "'x' is not a number"),
        ("g.csv", ",a,b\na,0,1\nb,1,0\n", "undirected edge a -- b"),
        ("g.csv", "", "no edges"),
        ("g.dot", "digraph { a -> b [dir=both] }", "bidirected edge a <-> b"),
        ("g.dot", "digraph { a -> b } b -> c", "not valid DOT"),
        ("g.txt", "dag { a <-> c }", "bidirected edge a <-> c"),
        ("g.txt", "dag { a -> b", "closing brace"),
        ("g.gml", "graph [", "not valid GML"),
        ("g.bif", BIF % "(no) 0.5, 0.5;", r"row \(yes\)"),
        ("g.bif", BIF % "(no) 0.5, 0.5; (yes) 0.5, 0.4;", "add up to 1"),
        ("g.json", '{"arcs": [["a", "b"]], "cpds": {"a": {"coefficients": {}, "variance": 1}}}', "a -> b"),
    ],
)
def test_faults_are_named(tmp_path, name, text, said):
    with pytest.raises(InputError, match=f"{name}.*{said}"):
        read_parents(written(tmp_path, name, text), known=FORK)


def test_a_skeleton_hides_direction_and_order():
    assert read_graph([("c", "b"), ("b", "a"), ("a", "b")]).skeleton() == [("a", "b"), ("b", "c")]


def test_odd_names_survive_dot(tmp_path):
    odd = 'say "x": p44/42'
    text = dot_text([odd], [{"cause": odd, "effect": "node", "status": "undetermined"}])
    assert read_graph(written(tmp_path, "g.dot", text)).links == ((odd, "--", "node"),)


def test_bif_rows_tables_and_defaults_agree(tmp_path):
    spellings = [
        "(yes) 0.3, 0.7; (no) 0.9, 0.1;",
        "table 0.9 0.3 0.1 0.7;",
        "(no) 0.9, 0.1; default 0.3, 0.7;",
    ]
    networks = [read_network(written(tmp_path, "n.bif", BIF % rows)) for rows in spellings]
    assert networks[0] == networks[1] == networks[2]
    assert networks[0].states["b"] == ["<5", "5+"]


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("graphs/connected.dot", 16),
        ("graphs/cyto_full_target.csv", 18),
        ("graphs/M-bias.txt", 3),
        ("graphs/Shrier_2008.txt", 19),
        ("networks/alarm.bif", 46),
        ("networks/ecoli70.json", 70),
        ("networks/magic-niab.json", 66),
    ],
)
def test_published_graphs_keep_every_edge(shared, name, edges):
    assert len(read_graph(shared / "data" / name).skeleton()) == edges


def test_a_large_table_is_drawn_from_correctly(tmp_path):
    """b is a + 1 or a + 2, modulo 40."""
    states = ", ".join(map(str, range(40)))
    rows = "".join(f"({a}) {' '.join(map(str, np.roll([0, 0.25, 0.75] + [0] * 37, a)))};" for a in range(40))
    text = "".join(f"variable {name} {{ type discrete [40] {{ {states} }}; }}" for name in "ab")
    text += f"probability (a) {{ table {'0.025 ' * 40}; }} probability (b | a) {{ {rows} }}"
    drawn = stratsim.seal(written(tmp_path, "n.bif", text)).sample(["a", "b"], range(20_000))
    steps = (drawn["b"] - drawn["a"]) % 40
    assert set(steps) == {1, 2} and np.mean(steps == 1) == pytest.approx(0.25, abs=0.015)


def test_a_first_edge_that_looks_like_a_header_is_not_lost(tmp_path):
    known = ["parent", "child", "school"]
    with pytest.raises(InputError, match="could be a header or the edge parent -> child"):
        read_graph(written(tmp_path, "g.csv", "parent,child\nschool,child\n"), known)
    headed = written(tmp_path, "g.csv", "src,dst\nparent,child\nschool,child\n")
    assert read_parents(headed, known)["child"] == ["parent", "school"]


@pytest.mark.parametrize("holder", [pd.DataFrame, np.array])
def test_pairs_without_column_names(holder):
    assert read_parents(holder([("a", "b"), ("b", "c")])) == {"a": [], "b": ["a"], "c": ["b"]}
