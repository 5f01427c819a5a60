"""The settings of a study, such as [design] or [dynamics], whose numbers may read the parameters."""

from collections.abc import Collection, Mapping
from typing import Any

from stratsim.errors import InputError
from stratsim.scenario.fields import Section, whole
from stratsim.simulation.scenario import Scenario


class Options(Section):
    """One table of a built scenario, with any keys `replaced`."""

    def __init__(
        self, scenario: Scenario, name: str, keys: Collection[str], replaced: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__({**Section(scenario.spec).section(name).values, **(replaced or {})}, name, keys)
        self.scope = scenario.scope

    def within(self, key: str, default: float, low: float, high: float) -> float:
        value = self.number(key, self.scope, default)
        if not low <= value <= high:
            raise InputError(f"{self.key(key)} must lie between {low:g} and {high:g}, not {value:g}")
        return value

    def count(self, key: str, default: int, most: int) -> int:
        value = self.number(key, self.scope, default)
        with self.at(key):
            return whole(value, 1, most)

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if not isinstance(value, bool):
            raise InputError(f"{self.key(key)} must be true or false, without quotes, not {value!r:.80}")
        return value
