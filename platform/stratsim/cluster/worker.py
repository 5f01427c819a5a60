"""The actor that runs units, and the way its exceptions travel back."""

import os
import pickle
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from traceback import TracebackException
from typing import Any, Self

from stratsim.cluster.shipping import Parcel, dumps
from stratsim.errors import RunError
from stratsim.version import __version__


class WorkerTraceback(Exception):
    """The cause of an exception that was raised again on the driver: where it happened on the worker."""


@dataclass(frozen=True)
class Failure:
    """An exception on its way to the driver. Source lines are looked up there, where the user's files are."""

    host: str
    trace: TracebackException
    pickled: bytes

    @classmethod
    def of(cls, error: BaseException) -> Self:
        pickled = b""
        with suppress(Exception):  # an exception may hold anything, such as an open file
            pickled = dumps(error)
        return cls(
            socket.gethostname(), TracebackException.from_exception(error, lookup_lines=False), pickled
        )

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError("".join(self.trace.format_exception_only()).strip())
        with suppress(Exception):
            error = pickle.loads(self.pickled)
        error.__cause__ = WorkerTraceback(f"on {self.host}\n{''.join(self.trace.format())}")
        return error


class Worker:
    """Holds one job at a time. Replies are bytes, so that results come back as ordinary, writable objects."""

    def __init__(self, version: str, environment: Mapping[str, str]) -> None:
        if version != __version__:
            raise RunError(f"{socket.gethostname()} has stratsim {__version__}, but the driver has {version}")
        os.environ.update(environment)
        self._job: Callable[[Any], Any]
        self._loaded: Parcel | None = None

    def load(self, job: Parcel) -> bytes | Failure:
        return _reply(lambda: self._load(job))

    def _load(self, job: Parcel) -> None:
        """The same job again is kept, with whatever it has compiled."""
        if job != self._loaded:
            self._job, self._loaded = job.open(), job

    def run(self, unit: Parcel) -> bytes | Failure:
        return _reply(lambda: self._job(unit.open()))


def _reply(compute: Callable[[], object]) -> bytes | Failure:
    try:
        return dumps(compute())
    except (Exception, SystemExit) as error:
        return Failure.of(error)
