"""Decision rules."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stratsim.engine.nodes import ONE, Node

if TYPE_CHECKING:
    from stratsim.strategy.problem import Solver


@dataclass(frozen=True, eq=False)
class Rule:
    """f = reward * [score >= threshold], or reward * score without a threshold.

    `text` is the score as a person would write it. A rule may bring its own `solver`.
    """

    name: str
    score: Node
    threshold: Node | None = None
    reward: Node = ONE
    text: str = ""
    solver: "Solver | None" = None


@dataclass(frozen=True, eq=False)
class Draft:
    """A rule as it is declared. Preparing it fits its score to `features`, or finds the threshold that
    accepts the share `accept`, where it asks for that."""

    name: str
    score: Node | None = None
    threshold: Node | None = None
    reward: Node = ONE
    text: str = ""
    accept: float | None = None
    fit: str | None = None
    features: tuple[str, ...] = ()
