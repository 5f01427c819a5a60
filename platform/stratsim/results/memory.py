"""How much memory a request may take."""

from contextlib import suppress
from pathlib import Path

import psutil

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Bytes available on the machine, or under the container's limit if that leaves fewer."""
    free = [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or a limit of "max"
            free.append(int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return max(0, int(min(free)))


def in_units(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
