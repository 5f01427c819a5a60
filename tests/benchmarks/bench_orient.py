"""Orienting graphs, beside causal-learn's PC, DirectLiNGAM and NumPy. Needs STRATSIM_SHARED for the networks.

PC and DirectLiNGAM only observe, while stratsim experiments. On linear-Gaussian networks no method that only
observes can orient every edge, so their rows compare what each kind of evidence yields, not equal answers.
"""

import os
import tempfile
import warnings
from functools import partial
from importlib import import_module
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

import stratsim
from stratsim.engine.algebra import slopes
from stratsim.engine.nodes import symbol
from tests.benchmarks.harness import Row, timed
from tests.incentives.worlds import LABEL_CHILD, N, edges_of, oriented, random_linear_model

OBSERVED, AGENTS = 100_000, 2048


def ours(scenario, workers=0, **flags):
    with tempfile.TemporaryDirectory() as folder:
        return set(stratsim.orient(scenario, out=Path(folder, "run"), workers=workers, **flags).graph().edges)


def pc(data, pairs, test):
    """PC's second half on the true skeleton: colliders by the largest p-value, then Meek's rules."""
    from causallearn.graph.GraphClass import CausalGraph
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils import Meek, UCSepset

    names = list(data)
    graph = CausalGraph(len(names))
    graph.set_ind_test(CIT(data.to_numpy(), test))
    for i, j in combinations(range(len(names)), 2):
        if (names[i], names[j]) not in pairs:
            graph.G.remove_edge(graph.G.get_edge(graph.G.nodes[i], graph.G.nodes[j]))
    marks = Meek.meek(UCSepset.maxp(graph, priority=2)).G.graph
    return {(names[i], names[j]) for i, j in np.argwhere((marks == -1) & (marks.T == 1))}


def direct_lingam(data, pairs):
    """The skeleton, oriented by DirectLiNGAM's causal order."""
    from lingam import DirectLiNGAM

    order = [data.columns[k] for k in DirectLiNGAM().fit(data).causal_order_]
    return {tuple(sorted(pair, key=order.index)) for pair in pairs}


def score(found, truth):
    return (
        f"{len(found & truth)} right, {len(found - truth)} reversed, {len(truth) - len(found)} undetermined"
    )


def network(file, seed):
    scenario = stratsim.vary(
        stratsim.load(Path(os.environ["STRATSIM_SHARED"], "data/networks", file)), seed=seed
    )
    world, truth = stratsim.seal(scenario), set(scenario.model.edges)
    data = pd.DataFrame(world.sample(world.variables, range(OBSERVED)))
    pairs, discrete = {tuple(sorted(edge)) for edge in truth}, file.endswith(".bif")
    by_pc = (
        "causal-learn PC",
        OBSERVED,
        *timed(partial(pc, data, pairs, "chisq" if discrete else "fisherz"), 1),
    )
    runs = [({}, by_pc), ({"evidence": "trial", "budget": 400_000}, by_pc)]
    if discrete:  # DirectLiNGAM is for continuous variables
        runs.append(({"oracle": "cost"}, by_pc))
    else:
        by_lingam = timed(partial(direct_lingam, data[:AGENTS], pairs), 1)
        runs.append(({"oracle": "cost"}, ("lingam DirectLiNGAM", AGENTS, *by_lingam)))
    for flags, (peer, rows, peer_seconds, guessed) in runs:
        seconds, found = timed(partial(ours, scenario, **flags), 1)
        assert found <= truth if discrete or "evidence" in flags else found == truth
        note = f"experimenting: {score(found, truth)}; only observing {rows:,}: {score(guessed, truth)}"
        interface = ", ".join(["orient", *(f"{key}={value}" for key, value in flags.items())])
        yield Row(
            f"orient {scenario.name}", interface, f"{len(truth)} edges", seconds, peer, peer_seconds, note
        )


def networks(seed):
    with warnings.catch_warnings(action="ignore"):
        for peer in ("causallearn.utils.cit", "lingam"):
            import_module(peer)
    for file in ("ecoli70.json", "magic-niab.json", "alarm.bif"):
        yield from network(file, seed)


def by_hand(model, seed):
    """Reads the coefficients, shifts one end of each edge and recomputes: no sealed world, search or test."""
    graph, rng = nx.DiGraph(model.edges), np.random.default_rng(seed)
    rank = {name: k for k, name in enumerate(model.order)}
    weights = {
        name: {leaf.value: w.value for leaf, w in slopes(v.equation, set(map(symbol, v.parents))).items()}
        for name, v in model.variables.items()
    }

    def causes(cause, effect):
        before, after = {}, {}
        for name in sorted({effect} | nx.ancestors(graph, effect), key=rank.get):
            noise = rng.standard_normal(AGENTS)
            before[name], after[name] = (
                noise + sum(w * x[p] for p, w in weights[name].items()) for x in (before, after)
            )
            after[name] += name == cause
        return (after[effect] != before[effect]).any()

    return {(a, b) if causes(a, b) else (b, a) for a, b in map(sorted, model.edges)}


def random_graphs(seed):
    for variables, workers in [(100, 0), (1000, 2)]:
        equations, truth = random_linear_model(variables, 2 * variables, seed)
        spec = {"variables": equations, "seed": seed}
        seconds, found = timed(partial(ours, spec, workers), 1)
        baseline, shifted = timed(partial(by_hand, stratsim.build(spec).model, seed), 1)
        assert found == truth == shifted
        note = f"{1000 * seconds / len(truth):.1f} ms an edge" + "; target 60 s, Ray's start included" * bool(
            workers
        )
        size = f"{variables:,} variables, {len(truth):,} edges"
        yield Row(
            "orient a random graph",
            f"orient, workers={workers}",
            size,
            seconds,
            "NumPy that reads the equations",
            baseline,
            note,
        )


def error_rate(seed):
    variables = {"B": N, "A": f"0.1*B + {N}", "C": f"B * {N}"}
    trial = {"evidence": "trial", "budget": 100_000}
    seconds, runs = timed(
        lambda: [oriented(edges_of(variables, seed=seed + k, **trial)) for k in range(200)], 1
    )
    false, weak = sum(bool(run - {("B", "A")}) for run in runs), sum(("B", "A") in run for run in runs)
    note = f"{false} runs with a false finding at alpha 0.001; a slope of 0.1 found in {weak}"
    yield Row("error rate of trials", "orient, evidence=trial", "200 seeds", seconds, note=note)


def individuals(seed):
    def weighted_by_hand():
        rng = np.random.default_rng(seed)
        x, z = people.X.values[:, None], people.Z.values[:, None]
        h, u = rng.standard_normal((len(x), 1000)), rng.random((len(x), 1000))
        y, later = u < expit(x + h), u < expit(x + 1 + h)
        return np.average(later & ~y, weights=np.exp(-((x - h) ** 2 + (z - 2 * y) ** 2) / 2), axis=1)

    people = pd.DataFrame(stratsim.seal(LABEL_CHILD, seed).sample(["X", "Z"], range(2000)))
    seconds, found = timed(lambda: stratsim.individual_improvement(LABEL_CHILD, "plain", people), 1)
    baseline, expected = timed(weighted_by_hand, 1)
    assert np.abs(found.improvement - expected).mean() < 0.03
    yield Row(
        "I(f; x)",
        "individual_improvement",
        "2,000 people x 1,000 draws",
        seconds,
        "NumPy with hand-derived likelihoods",
        baseline,
    )


def measure(seed):
    ours({"variables": {"A": N, "B": f"A + {N}"}})
    for part in (networks, random_graphs, error_rate, individuals):
        yield from part(seed)
