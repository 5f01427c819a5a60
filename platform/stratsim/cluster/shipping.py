"""Pickling for nodes that have the installed packages but none of the user's files.

Functions and classes from the user's own modules travel by value, with the globals that they use, so a node
runs what the driver would have run. Everything else travels by name.
"""

import io
import pickle
import pkgutil
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray import cloudpickle

from stratsim.cluster.sources import Sources, is_users, users_place
from stratsim.errors import InputError

SHARED_BYTES = 2**23
_JOBS_REMEMBERED = 8


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(
        self, sink: io.BytesIO, stays_inside: Callable[[pickle.PickleBuffer], bool] | None = None
    ) -> None:
        super().__init__(sink, protocol=5, buffer_callback=stays_inside)
        self.sources = Sources()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and is_users(value.__module__):
            self.sources.add_imports(value.__code__)
        elif _is_installed_kernel(value):
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def _is_installed_kernel(value: Any) -> bool:
    """A Numba function pickles itself by value, and would compile again instead of reading its cache."""
    return (
        type(value).__name__ == "CPUDispatcher"
        and not is_users(value.__module__)
        and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value
    )


@dataclass(frozen=True)
class Parcel:
    """A pickled value. Ray keeps one copy of its large arrays on each node, which all actors there read."""

    data: bytes
    arrays: list[Any]  # references into Ray's object store
    sources: Sources

    def open(self) -> Any:
        self.sources.install()
        return pickle.loads(self.data, buffers=ray.get(self.arrays) if self.arrays else None)


class Shelf:
    """The large arrays of recent jobs, so that a table that many jobs use goes to each node once.

    An array is known by its address, which stays its own while it is held here. Pure jobs do not change it.
    """

    def __init__(self) -> None:
        self._recent: deque[dict[tuple[int, int], tuple[object, Any]]] = deque(maxlen=_JOBS_REMEMBERED)

    def pack(self, job: object) -> Parcel:
        known = {key: held for earlier in self._recent for key, held in earlier.items()}
        used = {}

        def put(array: NDArray[np.uint8]) -> Any:
            key = array.ctypes.data, array.nbytes
            used[key] = known[key] = known.get(key) or (array, ray.put(array))
            return used[key][1]

        parcel = pack(job, put)
        self._recent.append(used)
        return parcel


def pack(value: object, put: Callable[[NDArray[np.uint8]], Any] = ray.put) -> Parcel:
    sink, arrays = io.BytesIO(), []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= SHARED_BYTES:
            return True
        arrays.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    pickler = _Pickler(sink, stays_inside)
    try:
        pickler.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"something that your Python code uses cannot be sent to workers ({error}); "
            "create it inside the function that needs it, or run with workers=0"
        ) from error
    return Parcel(sink.getvalue(), list(map(put, arrays)), pickler.sources)


def dumps(value: object) -> bytes:
    """For the way back to the driver, which has everything."""
    sink = io.BytesIO()
    _Pickler(sink).dump(value)
    return sink.getvalue()


@contextmanager
def users_code_by_value() -> Iterator[None]:
    """While this lasts, `pack` sends the user's modules by value."""
    registered = cloudpickle.cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _users_modules() if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> list[ModuleType]:
    """Those loaded, except packages with compiled parts, which cannot travel."""
    packages: dict[str, list[ModuleType]] = {}
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name:
            packages.setdefault(name.partition(".")[0], []).append(module)
    return [
        module
        for package, modules in packages.items()
        if users_place(package) and not any(map(_is_compiled, modules))
        for module in modules
    ]


def _is_compiled(module: ModuleType) -> bool:
    return (vars(module).get("__file__") or "").endswith(tuple(EXTENSION_SUFFIXES))
