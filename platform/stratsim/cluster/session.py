"""Joining a Ray cluster, or starting a private one that is sealed off and leaves nothing behind."""

import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants, worker
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from stratsim.cluster import janitor
from stratsim.errors import InputError, RunError

_LONGEST_TEMP_FOLDER = 16  # Ray adds about 90 characters, and a socket's path may have 103


@contextmanager
def ray_session(address: str | None, cores: int) -> Iterator[dict[str, str]]:
    """Be connected to Ray, and give the environment variables that actors should set for themselves.

    A connection that the calling program made is used as it is, and left open.
    """
    if ray.is_initialized():
        yield {}
        return
    environment = {} if address else {"HOME": str(Path.home())}
    # Ray prints its news, such as of a lost worker, on standard output, which belongs to --json.
    with _setting(worker, "_worker_logs_enabled", False), _joined(address) if address else _embedded(cores):
        yield environment


def _init(address: str, **options: Any) -> None:
    # Under `uv run`, Ray would upload the working folder, earlier runs and all.
    with _setting(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except Exception as error:  # Ray raises plain Exception too
            what = "start Ray" if address == "local" else f"join the Ray cluster at {address}"
            raise RunError(f"could not {what}: {error}") from None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if address != "auto":
        _knock(address)
    try:
        _init(address)
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Fail in seconds on an address where nothing listens; Ray itself would keep trying for minutes."""
    if "://" in address:
        raise InputError(
            f"--address (or RAY_ADDRESS) is {address}, but must be the head's HOST:PORT, such as head:6379. "
            "From outside the cluster, submit the command: ray job submit --working-dir . -- stratsim run ..."
        )
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f"--address (or RAY_ADDRESS) is {address!r}; give HOST:PORT, such as head:6379, or auto"
        )
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise RunError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


@contextmanager
def _embedded(cores: int) -> Iterator[None]:
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER or os.name == "nt" else "/tmp"
    scratch = tempfile.mkdtemp(prefix="ray-", dir=parent)
    with ExitStack() as stack:
        note_processes = stack.enter_context(_janitor(scratch))
        stack.enter_context(_setting(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(_own_token())
        stack.callback(ray.shutdown)
        stack.callback(note_processes)
        with _environment(_sealed(Path(scratch))):
            _init(
                "local",
                num_cpus=cores,
                num_gpus=0,
                resources={"TPU": 0},
                include_dashboard=False,
                _temp_dir=scratch,
            )
        note_processes()
        yield


def _sealed(scratch: Path) -> dict[str, str]:
    """The environment in which Ray's processes listen on loopback only and ask nobody anything.

    A head node asks cloud metadata services where it runs unless it finds ~/ray_bootstrap_config.yaml, so
    its processes get a home folder of their own.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    source_root = str(Path(__file__).parents[2])
    return {
        "HOME": str(scratch),
        "USERPROFILE": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), source_root])),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


@contextmanager
def _own_token() -> Iterator[None]:
    """A token for this instance alone keeps out the machine's other users. Ray remembers the last it read."""
    forget = AuthenticationTokenLoader.instance().reset_cache
    with _environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}):
        forget()
        try:
            yield
        finally:
            forget()


@contextmanager
def _janitor(scratch: str) -> Iterator[Callable[[], None]]:
    """Gives a function that tells the janitor of Ray's processes so far."""
    command = [sys.executable, "-P", janitor.__file__, scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:

        def tell(lines: Iterable[object]) -> None:
            assert process.stdin
            with suppress(OSError):
                os.write(process.stdin.fileno(), "".join(f"{line}\n" for line in lines).encode())

        try:
            yield lambda: tell(pid for pid in _processes_using(scratch) if pid != process.pid)
        finally:
            tell([""])


def _processes_using(scratch: str) -> Iterator[int]:
    """This process's children that were started for the Ray in `scratch`, and their descendants."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(scratch in word for word in child.cmdline()):
                yield from (process.pid for process in [child, *child.children(recursive=True)])


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)


@contextmanager
def _setting(module: ModuleType, name: str, value: bool) -> Iterator[None]:
    """Change what Ray settled when it was imported, which may be long ago."""
    earlier = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, earlier)
