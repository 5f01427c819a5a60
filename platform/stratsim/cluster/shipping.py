"""Pickling for nodes that have the installed packages but none of the user's files.

Functions and classes from the user's own modules travel by value, with the globals that they use, so a node
runs what the driver would have run. Everything else travels by name.
"""

import io
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

from ray import cloudpickle


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        """A Numba function pickles itself by value, and would compile again instead of reading its cache."""
        if type(value).__name__ == "CPUDispatcher":
            module, name = value.__module__, getattr(value, "__qualname__", "")
            is_named = getattr(sys.modules.get(module), name, None) is value
            if is_named and module != "__main__" and not _is_users(module.partition(".")[0]):
                return pkgutil.resolve_name, (f"{module}:{name}",)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    sink = io.BytesIO()
    _Pickler(sink, protocol=5).dump(value)
    return sink.getvalue()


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


def _users_modules() -> list[ModuleType]:
    loaded = {name: module for name, module in list(sys.modules.items()) if isinstance(module, ModuleType)}
    own = {name: module for name, module in loaded.items() if _is_users(name.partition(".")[0])}
    compiled = {
        name.partition(".")[0]
        for name, module in own.items()
        if (vars(module).get("__file__") or "").endswith(tuple(EXTENSION_SUFFIXES))
    }
    return [
        module
        for name, module in own.items()
        if name.partition(".")[0] not in compiled and module.__name__ == name
    ]


def _is_users(package: str) -> bool:
    """Whether a top-level module or package lies outside every folder of installed packages."""
    if package in ("stratsim", "__main__") or package in sys.stdlib_module_names:
        return False
    attributes = getattr(sys.modules.get(package), "__dict__", {})
    place = next(iter(attributes.get("__path__") or ()), None) or attributes.get("__file__")
    return isinstance(place, str) and not _holds_installed_packages(place)


@cache
def _holds_installed_packages(place: str) -> bool:
    folder = Path(place).parent
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.parts) or any(folder.glob("*.dist-info"))
