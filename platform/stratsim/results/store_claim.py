"""One writer to a folder at a time.

The writer leaves a marker file with a random name. A worker that sees the marker sees the right folder, and
one left over from an earlier attempt does not see it. On a disk, a lock that dies with its process keeps
other writers out. An object store has no locks: there the marker is a lease that its owner keeps renewing.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stratsim.errors import InputError, RunError
from stratsim.results.store_folder import Folder

PREFIX = "_writer"
LOCK = f"{PREFIX}.lock"
LEASE_SECONDS = 30.0


@contextmanager
def claim(folder: Folder) -> Iterator[str]:
    """Hold the folder, and give the marker's name."""
    marker = f"{PREFIX}-{secrets.token_hex(8)}"
    with (_locked if folder.is_local else _leased)(folder, marker):
        for stale in _rivals(folder, marker):
            folder.remove(stale)
        yield marker


def _rivals(folder: Folder, marker: str) -> list[str]:
    return [name for name in folder.entries() if name.startswith(f"{PREFIX}-") and name != marker]


def _busy(folder: Folder) -> InputError:
    return InputError(f"another run is writing to {folder.location}; choose another --out")


@contextmanager
def _marked(folder: Folder, marker: str) -> Iterator[None]:
    _sign(folder, marker)
    try:
        yield
    finally:
        with suppress(OSError):  # an unreachable store must not hide the error that ended the run
            folder.remove(marker)


def _sign(folder: Folder, marker: str) -> None:
    folder.write_json(marker, {"host": socket.gethostname(), "process": os.getpid(), "renewed": time.time()})


@contextmanager
def _locked(folder: Folder, marker: str) -> Iterator[None]:
    Path(folder.root).mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder.path(LOCK), thread_local=False).acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    with held, _marked(folder, marker):
        yield


@contextmanager
def _leased(folder: Folder, marker: str) -> Iterator[None]:
    """Sign first and look second: of two writers that start together, at least one sees the other."""
    with _marked(folder, marker), _renewed(folder, marker):
        if any(_is_alive(folder, rival) for rival in _rivals(folder, marker)):
            raise _busy(folder)
        yield


@contextmanager
def _renewed(folder: Folder, marker: str) -> Iterator[None]:
    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 10):
            with suppress(OSError, RunError):  # the next renewal may get through
                if not folder.has(marker):
                    return
                _sign(folder, marker)

    done, renewal = threading.Event(), threading.Thread(target=renew, daemon=True)
    renewal.start()
    try:
        yield
    finally:
        done.set()
        renewal.join()


def _is_alive(folder: Folder, marker: str) -> bool:
    """Watch a marker until it is renewed, or its lease has run out."""
    with suppress(FileNotFoundError):
        signed = folder.read_json(marker)["renewed"]
        expiry = min(signed, time.time()) + LEASE_SECONDS
        while time.time() < expiry:
            time.sleep(LEASE_SECONDS / 30)
            if folder.read_json(marker)["renewed"] != signed:
                return True
    return False
