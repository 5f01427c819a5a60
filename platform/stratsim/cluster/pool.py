"""Where units of work run: in this process, or on Ray actors."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from operator import length_hint
from typing import Protocol, TypeVar

from stratsim.cluster.machine import is_connected, usable_cores
from stratsim.errors import InputError, RunError

Unit = TypeVar("Unit")
Result = TypeVar("Result")

START_SECONDS = 6.0
"""About what it costs to start an embedded Ray, load a job into its actors and shut it down."""
LEAST_UNIT_SECONDS = 0.02
_COMPILE_SECONDS = 20.0


class Crash(RunError):
    """A unit of work killed every worker that tried it."""


class Pool(Protocol):
    cores: int

    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, Crash], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """(position in `units`, job(unit)) for every unit, in any order. `units` is read lazily.

        `job` must be pure, because a unit whose worker dies runs again. An exception in it is raised here,
        with its own traceback, and is not retried. A Crash is raised too, unless `on_crash` gives a result
        in its place. A pool runs one map at a time.
        """


class LocalPool:
    """Runs every unit in this process, in order."""

    cores = 1

    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, Crash], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(job(unit) for unit in units)


class ThriftyPool:
    """Starts in this process, and moves to an embedded Ray once the work in sight would repay starting it.

    The work in sight is the latest unit's time for each unit left, so `units` should know its length.
    """

    def __init__(self, stack: ExitStack, workers: int) -> None:
        self.cores = 1
        self._stack, self._workers = stack, workers
        self._ray: Pool | None = None
        self._spent = 0.0

    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, Crash], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        rest, done = iter(units), 0
        for unit in () if self._ray else rest:
            started = time.perf_counter()
            result = job(unit)
            # A job's first unit may have spent most of its time compiling.
            seconds = max(time.perf_counter() - started - (0 if done else _COMPILE_SECONDS), 0)
            yield done, result
            done, self._spent = done + 1, self._spent + seconds
            if self._repays(seconds, length_hint(rest)) and self._move(job):
                break
        if self._ray:
            yield from ((done + index, result) for index, result in self._ray.map(job, rest, on_crash))

    def _repays(self, seconds: float, left: int) -> bool:
        """After many maps that were each too short, as many more are to be expected."""
        ahead = seconds * left + (self._spent if seconds * left > 0.1 else 0)
        saved = ahead * (1 - 1 / max(min(self._workers, left), 1))
        return seconds > LEAST_UNIT_SECONDS and saved > START_SECONDS

    def _move(self, job: object) -> bool:
        from stratsim.cluster.shipping import pack, users_code_by_value

        try:
            with users_code_by_value():
                pack(job, put=len)  # only to see that it can be sent
            self._ray = self._stack.enter_context(_ray_pool(self._workers, None))
        except (InputError, RunError) as error:
            logging.getLogger(__name__).warning("Carrying on with one core: %s", error)
            self._workers = 1
        self.cores = self._workers
        return self._ray is not None


def cluster_address(workers: int | None, address: str | None) -> str | None:
    """The cluster to join, if any: `address`, or else RAY_ADDRESS, which zero workers override."""
    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int) or workers < 0):
        raise InputError(f"--workers must be a whole number, 0 or more, not {workers!r}")
    if workers == 0 and address:
        raise InputError("--workers 0 stays in this process, so it cannot go with --address; drop one")
    address = None if workers == 0 else address or os.environ.get("RAY_ADDRESS")
    if address and address != "local":
        return address
    if (workers or 0) > (most := 4 * max(os.cpu_count() or 1, 2)) and not is_connected():
        raise InputError(
            f"--workers {workers} is too many for this machine; use {most} or fewer, or --address"
        )
    return None


@contextmanager
def open_pool(workers: int | None, address: str | None = None) -> Iterator[Pool]:
    """A pool of `workers` actors. With None: every core of a cluster, or whatever is fastest here."""
    address = cluster_address(workers, address)
    with ExitStack() as stack:
        if workers is None and not address and not is_connected():
            yield ThriftyPool(stack, usable_cores())
        elif workers == 0:
            yield LocalPool()
        else:
            yield stack.enter_context(_ray_pool(workers, address))


@contextmanager
def _ray_pool(workers: int | None, address: str | None) -> Iterator[Pool]:
    from stratsim.cluster.scheduler import RayPool
    from stratsim.cluster.session import ray_session

    with ray_session(address, workers or 1) as environment, closing(RayPool(workers, environment)) as pool:
        yield pool
