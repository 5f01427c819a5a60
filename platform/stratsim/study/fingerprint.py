"""Recognising a changed scenario, so that a resumed run never mixes two."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from stratsim.cluster.sources import is_users
from stratsim.simulation.scenario import Scenario
from stratsim.study.settings import Setting
from stratsim.version import __version__


def fingerprint(scenarios: Mapping[str, Scenario], settings: Sequence[Setting], kept: int) -> dict[str, str]:
    """A digest of everything that decides the results, by what a message would call it."""
    prints = {"the version of stratsim": __version__}
    for name, scenario in scenarios.items():
        owner = f" of {name}" if len(scenarios) > 1 else ""
        spec = {**scenario.spec, "agents": scenario.agents, "seed": scenario.seed}
        prints |= {f"`{key}`{owner}": _digest(value) for key, value in spec.items()}
        prints |= {f"the file {path}{owner}": digest for path, digest in scenario.files.digests.items()}
    points = repr([(setting.parameters, setting.seed) for setting in settings])
    return prints | {"the sweep's points": _digest(points), "--keep": str(kept)}


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [what for what in {**before, **now} if before.get(what) != now.get(what)]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(_content(value, {})).encode()).hexdigest()[:32]


def _content(value: Any, seen: dict[int, tuple[int, object]]) -> Any:
    """A value as JSON that is the same in any process. An object that is met again is given by its number."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, PurePath | range | bytes):
        return str(value)
    if not isinstance(value, tuple | frozenset):
        if id(value) in seen:
            return {"again": seen[id(value)][0]}
        seen[id(value)] = len(seen), value
    inner = partial(_content, seen=seen)
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(inner(each)) for each in value)
    if isinstance(value, list | tuple | Mapping):
        return [inner(each) for each in (value.items() if isinstance(value, Mapping) else value)]
    return inner(_pieces(value))


def _pieces(value: Any) -> Any:
    """The user's own code by its instructions and the values that it reads; other things by their data."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, staticmethod | classmethod | property):
        return value.fget if isinstance(value, property) else value.__func__
    if isinstance(value, FunctionType | type):
        return _definition(value) if is_users(value.__module__) else value.__qualname__
    if is_users(type(value).__module__) and hasattr(value, "__dict__"):
        return type(value), vars(value)
    return getattr(value, "py_func", None) or _hash(value)


def _definition(value: FunctionType | type) -> Any:
    if isinstance(value, type):
        own = {name: each for name, each in vars(value).items() if callable(each) or name[:2] != "__"}
        return value.__bases__, own
    names = sorted(set(_names(value.__code__)))
    read = {name: value.__globals__[name] for name in names if name in value.__globals__}
    modules = [each for each in read.values() if isinstance(each, ModuleType) and is_users(each.__name__)]
    through = [vars(module)[name] for module in modules for name in names if name in vars(module)]
    enclosed = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
    return value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, read, through


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _hash(value: object) -> str:
    """Arrays, DataFrames and fitted models."""
    import joblib

    with suppress(Exception):  # what cannot be pickled, such as a lock, has only its type to go by
        return str(joblib.hash(value))
    return type(value).__qualname__
