"""Decision rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stratsim.engine.nodes import ONE, Node, Value, as_node, equal, symbol, where

if TYPE_CHECKING:
    from stratsim.strategy.problem import Solver


@dataclass(frozen=True, eq=False)
class Rule:
    """f = reward * [score >= threshold], or reward * score without a threshold.

    The threshold and the reward may read an agent's values from before the response. `text` is the score as
    a person would write or describe it; `in_full` is the whole expression of fitted trees. A rule may bring
    its own `solver`. A fitted regression has `weights` by term, and its loss and accuracy in `training`.
    """

    name: str
    score: Node
    threshold: Node | None = None
    reward: Node = ONE
    text: str = ""
    solver: "Solver | None" = None
    in_full: str = ""
    weights: Mapping[str, float] = field(default_factory=dict)
    training: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Fit:
    """How to train a score: "logistic", "linear", "trees" (so many, so deep) or an unfitted estimator.

    A regression minimises its mean loss plus penalty / 2 times the squared length of its weights.
    """

    kind: Any
    features: tuple[str, ...]
    trees: int = 100
    depth: int = 4
    penalty: float = 0.0
    log_odds: bool = False


@dataclass(frozen=True)
class Imported:
    """What is known of a score that comes from a user's model.

    `stated` says that the user named the outcome it favours. `opaque` is the part that kept it from being
    read as an expression, if any.
    """

    meaning: str
    stated: bool
    opaque: str | None


@dataclass(frozen=True, eq=False)
class Draft:
    """A rule as it is declared. Preparing it trains its score, or finds the threshold that accepts the share
    `accept`, where it asks for that. With `by`, each value of that variable has a threshold of its own, and
    `accept` may give a share for each."""

    name: str
    score: Node | Fit
    threshold: Node | None = None
    reward: Node = ONE
    text: str = ""
    accept: float | Mapping[float, float] | None = None
    by: str | None = None
    imported: Imported | None = None


def by_group(variable: str, values: Mapping[float, Value], otherwise: Value) -> Node:
    """The value that goes with the agent's group."""
    chosen = as_node(otherwise)
    for group, value in reversed(list(values.items())):
        chosen = where(equal(symbol(variable), group), value, chosen)
    return chosen
