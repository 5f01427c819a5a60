"""What agents can do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stratsim.causal.model import Move
from stratsim.engine.nodes import INFINITY, ZERO, Node, nonzero, symbol, total


@dataclass(frozen=True, eq=False)
class Action:
    """An amount t changes each variable in `moves` by t times its coefficient, and what the rule sees of
    each in `reports`. The amount is 0, or lies between `low` and `high`."""

    name: str
    moves: Mapping[str, Node] = field(default_factory=dict)
    reports: Mapping[str, Node] = field(default_factory=dict)
    low: Node = -INFINITY
    high: Node = INFINITY


def moves(
    actions: Iterable[Action], amounts: Mapping[str, Node], taken: Mapping[str, Node]
) -> dict[str, Move]:
    """The real change to each variable; `taken` says where each amount is not zero."""
    found = {}
    for variable, parts in _parts((action.name, action.moves) for action in actions).items():
        parts = {name: factor for name, factor in parts.items() if factor * amounts[name] is not ZERO}
        size = total(factor * amounts[name] for name, factor in parts.items())
        plain = [taken[name] for name, factor in parts.items() if factor.is_constant]
        found[variable] = Move(size, plain[0] if len(plain) == len(parts) == 1 else nonzero(size))
    return found


def as_seen(
    actions: Iterable[Action], amounts: Mapping[str, Node], values: Mapping[str, Node]
) -> dict[Node, Node]:
    """What a rule sees in place of each symbol that differs: its new value, if any, plus what is reported."""
    seen = {symbol(name): value for name, value in values.items()}
    for variable, parts in _parts((action.name, action.reports) for action in actions).items():
        reported = total(factor * amounts[name] for name, factor in parts.items())
        seen[symbol(variable)] = values.get(variable, symbol(variable)) + reported
    return seen


def _parts(effects: Iterable[tuple[str, Mapping[str, Node]]]) -> dict[str, dict[str, Node]]:
    """For each variable, the coefficient of each action on it."""
    parts: dict[str, dict[str, Node]] = {}
    for name, coefficients in effects:
        for variable, coefficient in coefficients.items():
            parts.setdefault(variable, {})[name] = coefficient
    return parts
