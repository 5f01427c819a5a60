"""Keeps what was read for [data] with the scenario, so that rebuilding it needs neither time nor the files."""

from collections.abc import Callable, Hashable, Mapping
from os import PathLike
from typing import Any, TypeVar

Loaded = TypeVar("Loaded")


class HeldData(dict[str, Any]):
    """The keys of [data], with the tables and graphs that have been `loaded` for them.

    It travels to other machines without the user's own data frame, which would double what is sent.
    """

    def __init__(self, keys: Mapping[str, Any], loaded: dict[Hashable, Any] | None = None) -> None:
        super().__init__(keys)
        self.loaded = {} if loaded is None else loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldData, (self | {"table": "(a data frame)"} if "table" in self else dict(self), self.loaded)

    def changed(self, keys: Mapping[str, Any]) -> "HeldData":
        """With some keys replaced, sharing what has been loaded unless the table is another."""
        if {"path", "table"}.isdisjoint(keys):
            return HeldData(self | dict(keys), self.loaded)
        return HeldData({key: value for key, value in self.items() if key not in ("path", "table")} | dict(keys))

    def once(self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        if key not in self.loaded:
            self.loaded[key] = load()
        found: Loaded = self.loaded[key]
        return found


def hold_data(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """The scenario's keys with [data] held. `data` may also be just a path or a data frame."""
    data = spec.get("data") if isinstance(spec, Mapping) else None
    if data is None or isinstance(data, HeldData):
        return spec
    keys = dict(data) if isinstance(data, Mapping) else {"path": data}
    if not isinstance(keys.get("path", ""), str | PathLike):
        keys["table"] = keys.pop("path")
    return {**spec, "data": HeldData(keys)}
