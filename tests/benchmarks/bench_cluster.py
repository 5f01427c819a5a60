"""Scale: workers, agents, rules, sweep points and stored rows, and what the driver spends on a shard."""

import pickle
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa

import stratsim
from stratsim.cluster.pool import open_pool
from stratsim.study import evaluate
from tests.benchmarks.harness import Row, timed

RUN = "import pickle, sys, stratsim; stratsim.run(**pickle.load(sys.stdin.buffer))"


def scenario(rng, rules):
    """Skill causes the label and a signal follows it; each rule weighs the two differently."""
    weights = rng.uniform(0.2, 1, (rules, 3)).round(3)
    return {
        "label": "Y",
        "seed": int(rng.integers(10**6)),
        "parameters": {"price": 2},
        "variables": {"X": "normal(0, 1)", "Y": "X + normal(0, 1)", "Z": "Y + normal(0, 1)"},
        "actions": {"X": {}, "Z": {}},
        "cost": {"quadratic": {"X": "price", "Z": 1}},
        "rules": {
            f"r{k}": {"score": f"{a}*X + {b}*Z", "threshold": bar}
            for k, (a, b, bar) in enumerate(weights.tolist())
        },
    }


class Watched(NamedTuple):
    seconds: float
    driver_bytes: int
    worker_bytes: int
    summary: object
    files: int

    @property
    def memory(self):
        workers = f", {self.worker_bytes / 1e6:.0f} MB a worker" if self.worker_bytes else ""
        return f"{self.driver_bytes / 1e6:.0f} MB in the driver{workers}"


def watched(spec, **options):
    """A run in a process of its own, start-up included, with the peak resident memory of each process."""
    peaks = {}
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", RUN], stdin=subprocess.PIPE) as child:
            pickle.dump({"scenario": spec, "out": out, "keep": 0, "progress": False, **options}, child.stdin)
            child.stdin.close()
            while child.poll() is None:
                _note_memory(child.pid, peaks)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.25)
        seconds, results = time.perf_counter() - started, stratsim.read(out)
        driver = peaks.pop(child.pid)
        return Watched(
            seconds, driver, max(peaks.values(), default=0), results.summary, len(results.manifest["files"])
        )


def _note_memory(pid, peaks):
    with suppress(psutil.Error):
        driver = psutil.Process(pid)
        for process in [driver, *(p for p in driver.children(True) if p.name().startswith("ray::Worker"))]:
            peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)


def in_process(spec, **options):
    with tempfile.TemporaryDirectory() as out:
        return stratsim.run(spec, out=out, workers=0, progress=False, **{"keep": 0, **options}).summary


def two_workers(rng, power=10):
    """One rule, which keeps one worker busy for a minute or more."""
    spec, agents, size = scenario(rng, 1), 10**power, f"10^{power} agents, 1 rule"
    one, two = (watched(spec, agents=agents, workers=workers) for workers in (1, 2))
    assert one.summary.equals(two.summary)
    limit = _machines_limit(spec, agents // 25)
    note = f"{two.memory}; two unrelated processes reach {limit:.2f}x on this machine"
    yield Row("Two workers", "Python", size, two.seconds, "one worker", one.seconds, note)


def _machines_limit(spec, agents):
    """Two cores may be two threads of one, which no scheduler can make twice as fast."""
    alone = partial(watched, spec, agents=agents, workers=0)
    with ThreadPoolExecutor(2) as threads:
        together = [threads.submit(alone) for _ in range(2)]
    return 2 * alone().seconds / max(each.result().seconds for each in together)


def tenfold(rng):
    """Ten times the work, beside ten runs of the smaller size, with start-up taken off both."""
    few, prices = scenario(rng, 1), lambda count: {"price": np.linspace(1, 3, count).tolist()}
    start = watched(few, agents=10, workers=0).seconds
    for what, small, large in [
        ("10^9 agents", (few, {"agents": 10**8}), (few, {"agents": 10**9})),
        ("320 rules", *((scenario(rng, rules), {"agents": 4 * 10**6}) for rules in (32, 320))),
        (
            "10,000 points",
            *((few, {"agents": 1000, "keep": 100, "sweep": prices(n)}) for n in (1000, 10_000)),
        ),
    ]:
        workers = int("points" in what)  # the driver of a sweep holds its summary; a worker holds nothing
        idle = watched(few, agents=10, workers=1).seconds if workers else start
        tenth, whole = (watched(spec, workers=workers, **options) for spec, options in (small, large))
        note = f"{whole.memory}; a tenth: {tenth.memory}" + (f"; {whole.files} files" if workers else "")
        yield Row(
            "Ten times the work",
            "Python",
            what,
            whole.seconds - idle,
            "a tenth, x 10",
            10 * (tenth.seconds - idle),
            note,
        )


def sweep_with_numpy(spec, prices, agents):
    """I(f) by point and rule: a rejected agent closes its gap the cheapest way, if that costs under 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=agents)
    z = x + rng.normal(size=agents) + rng.normal(size=agents)
    for price in prices:
        for rule in spec["rules"].values():
            a, b = (float(term.split("*")[0]) for term in rule["score"].split(" + "))
            gap, ease = np.maximum(rule["threshold"] - a * x - b * z, 0), a * a / price + b * b
            yield np.where(gap * gap / (2 * ease) < 1, gap * a / price / ease, 0).mean()


def sweeps(rng):
    spec = scenario(rng, 3)
    for points, agents in [(300, 10_000), (30, 1_000_000)]:
        prices = np.linspace(1, 3, points).tolist()
        seconds, ours = timed(partial(in_process, spec, agents=agents, sweep={"price": prices}), 1)
        theirs, means = timed(lambda p=prices, n=agents: list(sweep_with_numpy(spec, p, n)), 1)
        assert (abs(ours.improvement - means) < 7 * ours.improvement_se).all()
        size, baseline = f"{points} points x {agents:,} agents", "NumPy, I(f) only"
        yield Row("Sweep", "Python", size, seconds, baseline, theirs, "each point compiles its own program")


def stored_rows(rng):
    spec, agents, ours, theirs = scenario(rng, 3), 3 * 10**6, [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as copy:
            seconds, results = timed(
                partial(stratsim.run, spec, agents=agents, keep="all", workers=0, out=out), 1
            )
            tables = [_in_memory(path) for path in Path(out).glob("*/**/*.arrow")]
            ours.append(seconds)
            theirs.append(timed(partial(_write_all, tables, Path(copy)), 1)[0])
            size = sum(path.stat().st_size for path in Path(copy).iterdir())
            assert size == sum(size for name, size in results.manifest["files"].items() if "/" in name)
    what = f"{agents:,} agents, 3 rules, {size / 1e9:.1f} GB"
    yield Row(
        "Simulate and store all rows",
        "Python",
        what,
        np.median(ours),
        "pyarrow, writing only",
        np.median(theirs),
    )


def _in_memory(path):
    with pa.OSFile(str(path)) as source:
        return pa.ipc.open_file(source).read_all()


def _write_all(tables, folder):
    for number, table in enumerate(tables):
        with pa.ipc.new_file(folder / f"{number}.arrow", table.schema) as writer:
            writer.write_table(table)


def driver_cost(rng):
    """Processor time in all the driver's threads for real shards, each made as short as it can be."""
    settings, shards = (evaluate.SHARD_SECONDS, evaluate.SECONDS_PER_CORE), 1000
    evaluate.SHARD_SECONDS = evaluate.SECONDS_PER_CORE = 0
    with open_pool(2):
        for rules in (3, 32):
            spec, spent = scenario(rng, rules), []
            for count in (2, 100, 100 + shards):
                with tempfile.TemporaryDirectory() as out:
                    job = partial(stratsim.run, spec, agents=count * 2**16, keep=0, out=out, progress=False)
                    spent.append(timed(job, 1, time.process_time)[0])
            each, length = (spent[2] - spent[1]) / shards, settings[1] * 10_000
            note = (
                f"projection: feeds {length / each:,.0f} cores with the {length:.0f} s shards used on 10,000"
            )
            yield Row("Driver time for a shard", "Python", f"{rules} rules", each, note=note)
    evaluate.SHARD_SECONDS, evaluate.SECONDS_PER_CORE = settings


def measure(seed):
    rng = np.random.default_rng(seed)
    in_process(scenario(rng, 1), agents=10)
    for topic in (stored_rows, sweeps, driver_cost, tenfold, two_workers):
        yield from topic(rng)
