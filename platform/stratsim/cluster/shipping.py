"""Pickling for nodes that have the installed packages but none of the user's files.

Functions and classes from the user's own modules travel by value, with the globals that they use, so a node
runs what the driver would have run. Everything else travels by name.
"""

import io
import pickle
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any

from ray import cloudpickle

from stratsim.cluster.sources import Sources, users_place


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def __init__(self, sink: io.BytesIO) -> None:
        super().__init__(sink, protocol=5)
        self.sources = Sources()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and _is_users(value.__module__):
            self.sources.add_imports(value.__code__)
        elif _is_installed_kernel(value):
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


def _is_installed_kernel(value: Any) -> bool:
    """A Numba function pickles itself by value, and would compile again instead of reading its cache."""
    return (
        type(value).__name__ == "CPUDispatcher"
        and not _is_users(value.__module__)
        and getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value
    )


def dumps(value: object) -> bytes:
    sink = io.BytesIO()
    pickler = _Pickler(sink)
    pickler.dump(value)
    pickle.dump(pickler.sources if pickler.sources.paths else None, sink)
    return sink.getvalue()


def loads_on_worker(data: bytes) -> Any:
    source = io.BytesIO(data)
    value = pickle.load(source)
    if sources := pickle.load(source):
        sources.install()
    return value


@contextmanager
def users_code_by_value() -> Iterator[None]:
    """While this lasts, `dumps` packs the user's modules by value."""
    registered = cloudpickle.cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _users_modules() if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_users(module: str | None) -> bool:
    return module in (None, "__main__") or users_place(str(module).partition(".")[0]) is not None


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
