"""Tables: reading, fitting, counterfactuals beside DoWhy-GCM, the interval, and ten million rows."""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import stratsim
from stratsim.causal.model import Move
from stratsim.causal.tables.read import Request, read_table
from stratsim.causal.tables.sources import Layout
from stratsim.engine.nodes import ONE, as_node
from stratsim.engine.program import Program
from stratsim.simulation.fit_doubt import fit_doubt
from tests.benchmarks.harness import Row, timed

COLUMNS = 20
HUGE = 10**7


def random_graph(rng):
    """Each variable has the one before it as a parent, and up to two earlier ones."""
    return {
        f"v{k}": sorted({f"v{j}" for j in (k - 1, *rng.integers(k, size=2))}) if k else []
        for k in range(COLUMNS)
    }


def draw_table(graph, rows, rng):
    columns = {}
    for name, parents in graph.items():
        columns[name] = rng.normal(size=rows) + sum(columns[parent] for parent in parents) / (
            len(parents) + 0.5
        )
    return columns


def spec(graph, data):
    return {
        "label": f"v{COLUMNS - 1}",
        "data": data,
        "variables": {name: {"parents": parents, "fit": "linear"} for name, parents in graph.items()},
        "actions": {"v1": {}},
        "cost": {"quadratic": {"v1": 1}},
        "rules": {"more": {"score": "v1"}},
    }


def reading(frame, folder):
    path, requests = folder / "table.csv", {name: Request(name) for name in frame}
    frame.to_csv(path, index=False)
    ours, (table, _) = timed(lambda: read_table(path, requests, Layout()))
    theirs, expected = timed(lambda: pd.read_csv(path))
    np.testing.assert_allclose([column.values for column in table.values()], expected.to_numpy().T)
    return Row("read CSV", "Python", f"{len(frame):,} x {COLUMNS}", ours, "pandas.read_csv", theirs)


def beside_dowhy(graph, frame):
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    edges = nx.DiGraph([(parent, name) for name, parents in graph.items() for parent in parents])
    peer = gcm.InvertibleStructuralCausalModel(edges)
    for name, parents in graph.items():
        additive = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        peer.set_causal_mechanism(name, additive if parents else gcm.EmpiricalDistribution())
    their_fit, _ = timed(lambda: gcm.fit(peer, frame))
    our_fit, scenario = timed(lambda: stratsim.build(spec(graph, frame)))
    model, size = scenario.model, f"{len(frame):,} x {COLUMNS}"

    after, bind = model.counterfactual({"v1": Move(as_node(1), ONE)}), model.population(0)
    theirs, expected = timed(
        lambda: gcm.counterfactual_samples(peer, {"v1": lambda v: v + 1}, observed_data=frame)
    )
    yield Row("fit linear mechanisms", "Python", size, our_fit, "DoWhy-GCM", their_fit, "ours adds 200 draws")
    for what, names in (("the label", [scenario.target.name]), ("every column", list(after))):
        building, program = timed(partial(Program, [bind(after[name]) for name in names]), repeats=1)
        ours, output = timed(partial(program.run, len(frame)), repeats=9)
        np.testing.assert_allclose(output.columns, expected[names].to_numpy().T, atol=1e-9)
        note = f"target 20x; assembling the program takes {1000 * building:.0f} ms, once"
        yield Row(f"linear counterfactuals, {what}", "Python", size, ours, "DoWhy-GCM", theirs, note)


def logistic_fit(frame, rng):
    x = frame[["v0", "v1", "v2", "v3"]]
    table = x.assign(y=rng.random(len(x)) < expit(x.sum(axis=1) / 3))
    variables = {name: {} for name in x} | {"y": {"parents": list(x)}}
    ours, scenario = timed(lambda: stratsim.build({"data": table, "variables": variables}))
    theirs, peer = timed(
        lambda: LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(x, table["y"])
    )
    theta = scenario.model.table.source.mechanisms["y"].regressions[0].theta
    np.testing.assert_allclose(theta[1:] / x.std(ddof=0), peer.coef_[0], rtol=1e-6)
    return Row(
        "fit a logistic mechanism",
        "Python",
        f"{len(x):,} x 4",
        ours,
        "scikit-learn",
        theirs,
        "ours adds 200 draws",
    )


def interval(frame, rng):
    chain = {"v0": [], "v1": ["v0"], "v2": ["v0", "v1"], f"v{COLUMNS - 1}": ["v1", "v2"]}
    scenario = stratsim.build(spec(chain, frame))
    values = frame[list(chain)].to_numpy()

    def refitted():
        rows = values[rng.integers(len(values), size=len(values))]
        first, second = (LinearRegression().fit(rows[:, k : k + 2], rows[:, k + 2]).coef_ for k in (0, 1))
        return second[0] + first[1] * second[1]

    ours, doubt = timed(lambda: fit_doubt(scenario, scenario.prepared("more")))
    theirs, draws = timed(lambda: [refitted() for _ in doubt.draws], repeats=1)
    np.testing.assert_allclose(doubt.draws.std(), np.std(draws), rtol=0.3)
    return Row(
        "interval with the fit", "Python", f"{len(frame):,} rows", ours, "200 bootstrap refits", theirs
    )


def huge_table(graph, rng, folder):
    path = folder / "huge.parquet"
    schema = pa.schema([(name, pa.float64()) for name in graph])
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for _ in range(10):
            writer.write_table(pa.table(draw_table(graph, HUGE // 10, rng)))
    job = (
        f"import stratsim; spec = {spec(graph, str(path))};"
        f"stratsim.run(spec, out={str(folder / 'run')!r}, keep=0, workers=0);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    start = time.perf_counter()
    peak = 1024 * int(subprocess.run([sys.executable, "-c", job], check=True, capture_output=True).stdout)
    note = f"peak memory {peak / 1e9:.2f} GB, {peak / (8 * HUGE * COLUMNS):.1f}x the table (target 4x)"
    return Row("read, fit and run", "Python", f"{HUGE:,} x {COLUMNS}", time.perf_counter() - start, note=note)


def measure(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for rows in (1000, 100_000):
            frame = pd.DataFrame(draw_table(graph, rows, rng))
            yield reading(frame, Path(folder))
            yield from beside_dowhy(graph, frame)
            yield logistic_fit(frame, rng)
            yield interval(frame, rng)
        yield huge_table(graph, rng, Path(folder))
