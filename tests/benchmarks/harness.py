"""What every benchmark module uses: a row of the results, and a stopwatch."""

import time
from typing import NamedTuple


class Row(NamedTuple):
    """One feature through one interface, beside its baseline. With none, it is a plain figure."""

    feature: str
    interface: str
    size: str
    ours_seconds: float
    baseline_name: str = ""
    baseline_seconds: float | None = None
    note: str = ""

    @property
    def ratio(self):
        """How many times faster than the baseline."""
        return self.baseline_seconds / self.ours_seconds if self.baseline_seconds else None


def timed(job, repeats=3, clock=time.perf_counter):
    """The median time of `job()`, and its last result. Warm caches up before calling this."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = job()
        times.append(clock() - start)
    return sorted(times)[repeats // 2], result
