"""What agents can do, what it costs them, and how they choose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from stratsim.causal.model import Intervention, Model, Move
from stratsim.engine.nodes import INFINITY, ZERO, Node, clip, maximum, minimum, symbol
from stratsim.strategy.actions import Action, as_seen
from stratsim.strategy.costs import Cost

Range = tuple[Node, Node]


@dataclass(frozen=True, eq=False)
class Behaviour:
    """An agent takes at most `cap` actions, and keeps each variable in `ranges` between its two ends.

    It settles for the cheapest action that gains `epsilon` times the best gain, less `slack`. With the
    chance `unresponsive` it does nothing at all. It misjudges its score by a normal error with the standard
    deviation `score_noise`, and how much a change in each feature counts by a share whose standard deviation
    is `weight_noise`. With `always_search`, the general search answers even where an exact solver exists.
    """

    actions: tuple[Action, ...]
    cost: Cost
    intervention: Intervention = "set"
    foresight: Literal["naive", "causal"] = "naive"
    cap: int | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    epsilon: float = 1.0
    slack: Node = ZERO
    unresponsive: Node = ZERO
    score_noise: Node = ZERO
    weight_noise: Node = ZERO
    always_search: bool = False
    effort: int = 1

    @property
    def within(self) -> dict[str, Range]:
        """The ranges, stretched for an agent who starts outside one: it may stay, but go no further out."""
        return {
            name: (
                low if low is -INFINITY else minimum(low, symbol(name)),
                high if high is INFINITY else maximum(high, symbol(name)),
            )
            for name, (low, high) in self.ranges.items()
        }

    def play(
        self, model: Model, made: Mapping[str, Move], amounts: Mapping[str, Node], when: Node
    ) -> tuple[dict[str, Node], dict[Node, Node]]:
        """The variables after some moves, and what a rule sees. Knock-on effects stop at a range's end."""
        within = self.within
        after = model.counterfactual(made, self.intervention, when, within)
        seen = as_seen(self.actions, amounts, after)
        for name in within.keys() & {name for action in self.actions for name in action.reports}:
            seen[symbol(name)] = clip(seen[symbol(name)], *within[name])
        return after, seen
