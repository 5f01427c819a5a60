"""What this machine offers."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

WORKER_BYTES = 2**30


def usable_cores() -> int:
    """The cores that this process may use and has the memory for, within a container's limits too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, psutil.virtual_memory().available // WORKER_BYTES - 1]
    with suppress(OSError, ValueError):  # no container, or a limit of "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) // WORKER_BYTES - 1)
    return max(min(limits), 1)


def is_connected() -> bool:
    """Whether the calling program has started or joined Ray itself."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())
