"""Where units of work run: in this process, or on Ray actors."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from stratsim.errors import InputError, RunError

Unit = TypeVar("Unit")
Result = TypeVar("Result")


class Pool(Protocol):
    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, RunError], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """(position in `units`, job(unit)) for every unit, in any order. `units` is read lazily.

        `job` must be pure, because a unit whose worker dies runs again. An exception in it is raised here,
        with its own traceback, and is not retried. A unit that kills every worker that tries it raises a
        RunError, unless `on_crash` gives a result in its place. A pool runs one map at a time.
        """


class LocalPool:
    """Runs every unit in this process, in order."""

    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, RunError], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(job(unit) for unit in units)


def cluster_address(workers: int | None, address: str | None) -> str | None:
    """The cluster to join, if any: `address`, or else RAY_ADDRESS, which zero workers override."""
    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int) or workers < 0):
        raise InputError(f"--workers must be a whole number, 0 or more, not {workers!r}")
    if workers == 0 and address:
        raise InputError("--workers 0 stays in this process, so it cannot go with --address; drop one")
    address = None if workers == 0 else address or os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_pool(workers: int | None, address: str | None = None) -> Iterator[Pool]:
    """A pool of `workers` actors; with None, one for each core of this machine or of the cluster."""
    address = cluster_address(workers, address)
    if workers == 0:
        yield LocalPool()
        return
    from stratsim.cluster.scheduler import RayPool
    from stratsim.cluster.session import ray_session

    with (
        ray_session(address, workers or usable_cores()) as environment,
        closing(RayPool(workers, environment)) as pool,
    ):
        yield pool
