"""Feeding units of work to Ray actors that may come and go.

Replies arrive on a queue, so the driver's work for each unit does not grow with the number of actors. An
actor gets units only once it has loaded the job, so none wait on an actor that the cluster has no room for.
"""

import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from stratsim.cluster.pool import Crash, Result, Unit
from stratsim.cluster.shipping import Shelf, pack, users_code_by_value
from stratsim.cluster.worker import Failure, Worker
from stratsim.errors import RunError
from stratsim.version import __version__

ATTEMPTS = 3
_CENSUS_SECONDS = 1.0
_PATIENCE_SECONDS = 30.0
_log = logging.getLogger(__name__)


class RayPool:
    """Actors of one core each, kept from one map to the next. With no fixed number, one for every core."""

    def __init__(self, workers: int | None, environment: dict[str, str]) -> None:
        self._workers = workers
        self._environment = environment
        self._actor_class = ray.remote(num_cpus=1, enable_task_events=False)(Worker)
        self.handles: set[Any] = set()
        self.shelf = Shelf()
        self.cores = 1
        self.recount()

    def map(
        self,
        job: Callable[[Unit], Result],
        units: Iterable[Unit],
        on_crash: Callable[[Unit, Crash], Result] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        with users_code_by_value():
            yield from _Dispatch(self, job, units, on_crash).results()

    def recount(self) -> None:
        # At least one, because a waiting actor is what tells an autoscaler to add a node.
        self.cores = self._workers or max(1, int(ray.cluster_resources().get("CPU", 0)))

    def hire(self) -> Any:
        handle = self._actor_class.remote(__version__, self._environment)
        self.handles.add(handle)
        return handle

    def dismiss(self, handle: Any) -> None:
        self.handles.discard(handle)
        ray.kill(handle)

    def close(self) -> None:
        for handle in list(self.handles):
            self.dismiss(handle)


@dataclass
class _Task:
    index: int
    unit: Any
    deaths: int = 0


@dataclass(eq=False)
class _Actor:
    handle: Any
    tasks: dict[int, _Task] = field(default_factory=dict)  # by index, oldest first


class _Dispatch:
    """One map: which units wait, and which actor has which."""

    def __init__(
        self,
        pool: RayPool,
        job: object,
        units: Iterable[Any],
        on_crash: Callable[[Any, Crash], Any] | None,
    ) -> None:
        self._pool = pool
        pool.recount()
        self._job = ray.put(pool.shelf.pack(job))  # fetched once by each node
        self._on_crash = on_crash
        self._unread = (_Task(index, unit) for index, unit in enumerate(units))
        self._waiting: deque[_Task] = deque()
        self._actors: set[_Actor] = set()
        self._free: tuple[dict[_Actor, None], ...] = ({}, {})  # loaded actors with no task, and with one
        self._running = 0
        self._replies: SimpleQueue[tuple[_Actor, _Task | None, Future[Any]]] = SimpleQueue()
        self._counted = time.monotonic()
        self._starved_since: float | None = self._counted
        self._stillborn = 0

    def results(self) -> Iterator[tuple[int, Any]]:
        for handle in self._pool.handles:
            self._enlist(handle)
        try:
            while self._advance():
                try:
                    actor, task, reply = self._replies.get(timeout=_CENSUS_SECONDS)
                except Empty:
                    continue
                if actor in self._actors:
                    yield from self._settle(actor, task, reply)
        finally:
            for actor in self._actors:
                if actor.tasks:
                    self._pool.dismiss(actor.handle)

    def _advance(self) -> bool:
        """Hire actors and hand out units; whether any work is left."""
        self._take_census()
        self._read_ahead()
        for _ in range(min(self._pool.cores, self._running + len(self._waiting)) - len(self._actors)):
            self._enlist(self._pool.hire())
        idle, busy = self._free
        # A second unit hides the round trip, but near the end it is better kept for whoever is free first.
        while free := (self._waiting and idle) or (len(self._waiting) > len(self._actors) and busy):
            self._assign(next(iter(free)), self._waiting.popleft())
            self._read_ahead()
        return bool(self._running or self._waiting)

    def _read_ahead(self) -> None:
        wanted = max(self._pool.cores, len(self._actors)) + 1
        self._waiting.extend(islice(self._unread, max(0, wanted - len(self._waiting))))

    def _take_census(self) -> None:
        now = time.monotonic()
        if now - self._counted < _CENSUS_SECONDS:
            return
        self._pool.recount()
        self._counted = now
        if self._running:
            self._starved_since = now
        elif self._starved_since is not None and now - self._starved_since > _PATIENCE_SECONDS:
            _log.warning("waiting for a free core on the Ray cluster; `ray status` shows what holds them")
            self._starved_since = None

    def _enlist(self, handle: Any) -> None:
        actor = _Actor(handle)
        self._actors.add(actor)
        self._await(actor, None, handle.load.remote(self._job))

    def _assign(self, actor: _Actor, task: _Task) -> None:
        reference = actor.handle.run.remote(pack(task.unit))
        actor.tasks[task.index] = task
        self._running += 1
        self._file(actor)
        self._await(actor, task, reference)

    def _await(self, actor: _Actor, task: _Task | None, reference: Any) -> None:
        replies = self._replies
        reference.future().add_done_callback(lambda reply: replies.put((actor, task, reply)))

    def _file(self, actor: _Actor) -> None:
        for load, actors in enumerate(self._free):
            if load == len(actor.tasks) and actor in self._actors:
                actors[actor] = None
            else:
                actors.pop(actor, None)

    def _settle(self, actor: _Actor, task: _Task | None, reply: Future[Any]) -> Iterator[tuple[int, Any]]:
        try:
            answer = reply.result()
        except RayError as error:
            yield from self._bury(actor, error)
            return
        if isinstance(answer, Failure):
            raise answer.exception()
        self._stillborn = 0
        if task is not None:
            del actor.tasks[task.index]
            self._running -= 1
        self._file(actor)
        if task is not None:
            yield task.index, pickle.loads(answer)

    def _bury(self, actor: _Actor, error: RayError) -> Iterator[tuple[int, Any]]:
        """Put a lost actor's units back. Only the one that it was running can be to blame."""
        self._actors.remove(actor)
        self._file(actor)
        self._pool.dismiss(actor.handle)
        self._running -= len(actor.tasks)
        tasks = list(actor.tasks.values())
        self._waiting.extendleft(reversed(tasks))
        if not tasks:
            self._stillborn += 1
            if _cannot_start(error) or self._stillborn >= ATTEMPTS * self._pool.cores:
                raise RunError(f"workers cannot start; every node needs stratsim {__version__}.\n{error}")
            return
        tasks[0].deaths += 1
        if tasks[0].deaths < ATTEMPTS:
            _log.warning("a worker was lost; its work goes to another")
        else:
            yield self._give_up(self._waiting.popleft(), error)

    def _give_up(self, task: _Task, error: RayError) -> tuple[int, Any]:
        failure = Crash(
            f"{ATTEMPTS} workers in a row died on the same unit of work, so it probably crashes Python or "
            f"runs out of memory. Ray's account of the last one:\n{error}"
        )
        if self._on_crash is None:
            raise failure
        return task.index, self._on_crash(task.unit, failure)


def _cannot_start(error: RayError) -> bool:
    return isinstance(error, RayTaskError) or bool(getattr(error, "actor_init_failed", False))
