"""From the shell: start-up with cold, warm and unwritable caches, and memory as a run grows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import Row


def start(folder, *flags, **environment):
    words = [sys.executable, "-m", "stratsim", "run", *flags, "--out", tempfile.mkdtemp(dir=folder)]
    return subprocess.Popen(words, env=os.environ | environment, stdout=subprocess.DEVNULL)


def finish(*children):
    """Seconds until all have ended, and the largest one's peak memory in MB."""
    began, ends = time.perf_counter(), [os.wait4(child.pid, 0) for child in children]
    assert not any(status for _, status, _ in ends)
    return time.perf_counter() - began, max(usage.ru_maxrss for _, _, usage in ends) / 1024


def measure(seed):
    with tempfile.TemporaryDirectory() as folder:

        def row(feature, size, *children):
            seconds, memory = finish(*children)
            return Row(feature, "shell", size, seconds, note=f"peak {memory:.0f} MB")

        def compiled():
            return sorted(Path(folder, "cache").rglob("*.nbc"))

        cache = {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        yield row("hiring, empty compile cache", "200,000 agents", start(folder, "hiring", **cache))
        first = compiled()
        yield row("hiring, warm", "200,000 agents", start(folder, "hiring", **cache))
        yield row("another scenario, warm", "100,000 agents", start(folder, "example_3_1", **cache))
        assert compiled() == first, "a new scenario compiled something"
        racing = [start(folder, "hiring", NUMBA_CACHE_DIR=f"{folder}/raced") for _ in range(6)]
        yield row("hiring, six processes fill one cache", "200,000 agents each", *racing)
        nowhere = {
            "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator",
            "HOME": "/proc",
            "XDG_CACHE_HOME": "/proc",
        }
        yield row("hiring, no writable cache or home", "200,000 agents", start(folder, "hiring", **nowhere))
        for agents in (10**8, 10**9):
            flags = "--agents", str(agents), "--seed", str(seed), "--keep", "0", "--workers", "0"
            yield row(
                "hiring, in one process", f"{agents:,} agents", start(folder, "hiring", *flags, **cache)
            )
