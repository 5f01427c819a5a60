"""Opening a run, reading and grouping its rows, exporting them, and the report.

The 10^8 stored rows hold five narrow columns (3.5 GB on disk), cut into files as a run cuts them.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

import stratsim
from stratsim.results.store import RunWriter
from tests.benchmarks.harness import Row, timed

FILE_ROWS = 2**16
REGIONS = ["north", "east", "south", "west", "centre"]

GROUP_BY = """
import sys, stratsim
stratsim.read(sys.argv[1]).group_by("a", ["region", "moved"], ["improvement", "cost"])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
OPEN = """
import sys, time, pandas, pyarrow.pandas_compat
from stratsim import read
start = time.perf_counter()
read(sys.argv[1]).summary
print(time.perf_counter() - start)
"""


def scenario(seed):
    price = float(np.random.default_rng(seed).uniform(1, 3))
    return stratsim.build(
        {
            "label": "Y",
            "seed": seed,
            "groups": ["G"],
            "variables": {
                "G": "bernoulli(0.3)",
                "X": "normal(G, 1)",
                "Y": "normal(X, 1)",
                "Z": "normal(Y, 1)",
            },
            "actions": {"X": {}, "Z": {}},
            "cost": {"quadratic": {"X": price, "Z": 1}},
            "rules": {"a": {"score": "X + Z", "threshold": 1}, "b": {"score": "Z", "threshold": 0}},
        }
    )


def write_narrow_run(out, agents, seed):
    """Every file holds its own window on one pool of random values."""
    random, pool = np.random.default_rng(seed), 4 * FILE_ROWS
    region = pa.DictionaryArray.from_arrays(random.integers(len(REGIONS), size=pool, dtype=np.int8), REGIONS)
    values = {
        "moved": random.random(pool) < 0.3,
        "cost": random.random(pool),
        "improvement": random.normal(size=pool),
    }
    sides = {("population",): pa.table({"region": region}), ("outcomes", ("rule", "a")): pa.table(values)}
    parts = []
    with RunWriter.create(out, {"keys": ["rule"], "kept": agents}) as writer:
        for first in range(0, agents, FILE_ROWS):
            ids, start = np.arange(first, min(first + FILE_ROWS, agents)), random.integers(pool - FILE_ROWS)
            for folder, table in sides.items():
                rows = table.slice(start, len(ids)).append_column("agent", pa.array(ids))
                parts.append(writer.parts.write(folder, first, rows))
        writer.write_table("summary", pa.table({"rule": ["a"], "agents": [agents]}))
        writer.finish(parts)


def scan_by_hand(out):
    """Two dataset scans side by side, a partial group-by on each batch, and one more over the partials."""
    people = ds.dataset(out / "population", format="ipc").to_batches(columns=["region"])
    rows = ds.dataset(out / "outcomes/rule=a", format="ipc").to_batches(
        columns=["moved", "improvement", "cost"]
    )
    sums = [("improvement", "sum"), ("cost", "sum"), ([], "count_all")]
    partials = [
        pa.table(batch.append_column("region", who["region"])).group_by(["region", "moved"]).aggregate(sums)
        for who, batch in zip(people, rows, strict=True)
    ]
    total = pa.concat_tables(partials).to_pandas().groupby(["region", "moved"], observed=True).sum()
    return total[["improvement_sum", "cost_sum"]].div(total["count_all"], axis=0).to_numpy()


def in_new_process(code, out):
    return float(subprocess.run([sys.executable, "-c", code, out], capture_output=True, check=True).stdout)


def grouping(out, agents, seed):
    write_narrow_run(out, agents, seed)
    results = stratsim.read(out)
    ours, found = timed(lambda: results.group_by("a", ["region", "moved"], ["improvement", "cost"]))
    theirs, expected = timed(lambda: scan_by_hand(out))
    np.testing.assert_allclose(found[["improvement_mean", "cost_mean"]], expected, rtol=1e-9, atol=1e-12)
    peak = f"peak {in_new_process(GROUP_BY, out) / 1024:,.0f} MB" if sys.platform == "linux" else ""
    yield Row("group-by", "Python", f"{agents:,} rows", ours, "pyarrow.dataset by hand", theirs, peak)
    files = len(results.manifest["files"])
    yield Row(
        "open the summary", "Python", f"{files:,} files", in_new_process(OPEN, out), note="target 0.1 s"
    )


def join_by_hand(out):
    people = pd.concat(map(pd.read_feather, sorted(out.glob("population/*.arrow"))))
    rows = pd.concat(map(pd.read_feather, sorted(out.glob("outcomes/rule=a/*.arrow"))))
    return people.merge(rows, on="agent")


def reading(out, agents, seed):
    results, size = (
        stratsim.run(scenario(seed), out=out, agents=agents, keep="all", workers=0),
        f"{agents:,} rows",
    )
    ours, found = timed(lambda: results.outcomes("a"))
    theirs, expected = timed(lambda: join_by_hand(out))
    pd.testing.assert_frame_equal(found, expected)
    yield Row("all outcomes", "Python", size, ours, "pandas read_feather and merge", theirs)

    ours, found = timed(lambda: results.outcomes("a", ["X", "cost"], "moved and Z > 0"))
    theirs, expected = timed(lambda: join_by_hand(out).query("moved and Z > 0")[["X", "cost"]])
    np.testing.assert_array_equal(found, expected)
    yield Row("some outcomes", "Python", size, ours, "pandas read_feather, merge and query", theirs)

    for name, write, read in [
        ("parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        ("csv", pd.DataFrame.to_csv, pd.read_csv),
    ]:
        mine, other = out / f"ours.{name}", out / f"theirs.{name}"
        ours, _ = timed(partial(results.export, mine, "a", overwrite=True), repeats=1)
        theirs, _ = timed(lambda write=write, other=other: write(join_by_hand(out), other), repeats=1)
        np.testing.assert_allclose(read(mine)["cost"], read(other)["cost"])
        yield Row(f"export {name}", "Python", size, ours, "pandas", theirs)


def reporting(out, agents, seed):
    stratsim.run(scenario(seed), out=out, agents=agents, keep=min(agents, 10**6), workers=0)
    command = [sys.executable, "-m", "stratsim", "report", out]
    seconds, _ = timed(lambda: subprocess.run(command, capture_output=True, check=True), repeats=1)
    note = f"{(out / 'report.html').stat().st_size / 1e6:.2f} MB; targets 10 s and 2 MB"
    yield Row("report", "command line", f"{agents:,} agents", seconds, note=note)


def measure(seed):
    jobs = [(grouping, 10**5), (grouping, 10**8), (reading, 10**4), (reading, 3 * 10**5), (reporting, 10**8)]
    for job, agents in jobs:
        with tempfile.TemporaryDirectory() as folder:
            yield from job(Path(folder), agents, seed)
