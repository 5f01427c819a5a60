"""The Mesa agent: a view of one row of its model's columns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import mesa

from stratsim.simulation.scenario import AnyRule

if TYPE_CHECKING:
    from stratsim.simulation.model import StrategicModel


class StrategicAgent(mesa.Agent):  # type: ignore[misc]
    """One person. `unique_id` is the `agent` column of stored results.

    Override `best_response` to model other behaviour; such agents are then stepped one by one.
    """

    model: "StrategicModel"

    def __init__(self, model: "StrategicModel", row: int) -> None:
        super().__init__(model)
        self.row = row
        self.unique_id = model.ids[row]

    @property
    def noise(self) -> dict[str, float]:
        """The exogenous noise, kept for life, by column name: X_noise, X_noise2 and so on."""
        return self.model.view("noise", self.row)

    @property
    def before(self) -> dict[str, float]:
        """Every variable before any response."""
        return self.model.view("before", self.row)

    @property
    def features(self) -> dict[str, float]:
        """Every variable but the label, as it is now."""
        values = self.model.view("now", self.row)
        del values[self.model.setting.target.name]
        return values

    @property
    def label(self) -> float:
        return self.model.view("now", self.row)[self.model.setting.target.name]

    @property
    def amounts(self) -> dict[str, float]:
        """How much of each action the agent took in the last step."""
        return self.model.view("amounts", self.row)

    @property
    def moved(self) -> bool:
        return any(self.amounts.values())

    @property
    def cost(self) -> float:
        return self.model.view("outcome", self.row)["cost"]

    @property
    def improvement(self) -> float:
        return self.model.view("outcome", self.row)["improvement"]

    @property
    def accepted(self) -> bool | None:
        """The published rule's decision on the agent as it is now; None for a rule with no threshold."""
        decision = self.model.view("outcome", self.row)["accepted"]
        return None if decision != decision else bool(decision)

    def best_response(self, rule: AnyRule) -> Mapping[str, float]:
        """The amount of each action that the agent would take, starting from `before`."""
        return self.model.best_response(rule, self.row)
