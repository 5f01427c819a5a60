"""Checked access to the values in a scenario's tables. Errors name the key, as in `cost.linear.X`."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from stratsim.engine.algebra import names
from stratsim.engine.nodes import NAN, Node, as_node, call
from stratsim.engine.noise import Noise
from stratsim.engine.parser import Scope, parse
from stratsim.errors import InputError, located, unknown


class Section:
    """A table of a scenario. With `keys`, any other key is an error; so is holding more than `limit`."""

    def __init__(
        self, values: object, path: str = "", keys: Collection[str] | None = None, limit: int = 0
    ) -> None:
        self.path = path
        if not isinstance(values, Mapping):
            raise InputError(f"{path or 'a scenario'} must be a table of keys and values, not {values!r:.80}")
        self.values: Mapping[str, Any] = values
        if limit and len(values) > limit:
            raise InputError(f"{path} has {len(values):,} entries; the limit is {limit:,}")
        for key in values:
            if not isinstance(key, str) or not key.strip():
                raise InputError(f"{path}: {key!r} cannot be a name; use text that is not blank")
            if keys is not None and key not in keys:
                with self.at(key):
                    raise unknown("key", key, keys)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def key(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def at(self, key: str) -> AbstractContextManager[None]:
        return located(self.key(key))

    def get(self, key: str, default: Any = None) -> Any:
        return self.values[key] if key in self else default

    def section(self, key: str, keys: Collection[str] | None = None, limit: int = 0) -> "Section":
        return Section(self.get(key, {}), self.key(key), keys, limit)

    def choice(
        self, key: str, choices: Collection[str], default: str | None = None, kind: str = "value"
    ) -> Any:
        value = self.get(key, default)
        if value is not None and not (isinstance(value, str) and value in choices):
            with self.at(key):
                raise unknown(kind, value, choices)
        return value

    def names(self, key: str, known: Collection[str], kind: str = "variable") -> tuple[str, ...]:
        """A list of known names, without repeats; a single name needs no brackets."""
        value = self.get(key, ())
        listed = [value] if isinstance(value, str) or not isinstance(value, Collection) else list(value)
        with self.at(key):
            for name in listed:
                if not isinstance(name, str) or name not in known:
                    raise unknown(kind, name, known)
        return tuple(dict.fromkeys(listed))

    def whole(self, key: str, default: int, low: int = 0, high: int = 2**63 - 1) -> int:
        with self.at(key):
            return whole(self.get(key, default), low, high)

    def expression(self, key: str, scope: Scope, default: float = math.nan) -> Node:
        """A number, the text of an expression, or a vectorised Python function."""
        with self.at(key):
            return expression(self.values[key], scope) if key in self else as_node(default)

    def number(self, key: str, scope: Scope, default: float = math.nan) -> float:
        """An expression that is the same for every agent."""
        node = self.expression(key, scope, default)
        if not node.is_constant:
            read = ", ".join(names(node)) or "a function"
            raise InputError(f"{self.key(key)} must be one number for everyone, so it cannot read {read}")
        return float(node.value)


def whole(value: object, low: int = 0, high: int = 2**63 - 1) -> int:
    """An integer, which may be written as 1e6."""
    integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not integral or not low <= int(value) <= high:  # type: ignore[call-overload]
        raise InputError(f"must be a whole number from {low:,} to {high:,}, not {value!r:.80}")
    return int(value)  # type: ignore[call-overload,no-any-return]


def expression(value: object, scope: Scope) -> Node:
    if isinstance(value, Real | np.bool_):
        node = as_node(float(Decimal(value) if isinstance(value, int) else value))  # too large is infinite
    elif isinstance(value, str):
        node = parse(value, scope)
    elif callable(value):
        node = function(value, scope)
    else:
        raise InputError(f"must be a number or an expression in quotes, not {value!r:.80}")
    if node is NAN:
        raise InputError(f"{value!r:.80} is not a number")
    return node


def function(vectorised: Callable[..., Any], scope: Scope) -> Node:
    """A call whose arguments are named after variables and parameters.

    An equation may also take `noise`, a standard normal term, and `uniform`, a uniform one.
    """
    known = dict(scope.names)
    if scope.variable is not None:
        own = {"noise": Noise(scope.variable, 0, "normal").node, "uniform": Noise(scope.variable, 1).node}
        known = own | known
    parameters = inspect.signature(vectorised).parameters.values()
    wanted = [p.name for p in parameters if p.name in known or p.default is p.empty]
    for name in wanted:
        if name not in known:
            with located("a function's arguments are named after what it reads"):
                raise unknown("name", name, known)
    if not wanted:
        raise InputError("a function must take at least one variable, by name")
    return call(_ByName(vectorised, wanted), [known[name] for name in wanted])


class _ByName:
    def __init__(self, vectorised: Callable[..., Any], arguments: list[str]) -> None:
        self._vectorised, self._arguments = vectorised, arguments
        self.__name__ = getattr(vectorised, "__name__", type(vectorised).__name__)

    def __call__(self, *columns: Any) -> Any:
        return self._vectorised(**dict(zip(self._arguments, columns, strict=True)))
