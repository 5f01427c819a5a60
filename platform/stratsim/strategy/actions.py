"""What agents can do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from stratsim.causal.model import Move
from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Node,
    apply,
    clip,
    equal,
    nonzero,
    symbol,
    total,
    where,
)

STEP_TOLERANCE = 1e-9
"""The share of a step by which a multiple of it may miss a bound and still count: 3 * 0.1 is not 0.3."""


@dataclass(frozen=True, eq=False)
class Action:
    """An amount t changes each variable in `moves` by t times its coefficient, and what the rule sees of
    each in `reports`. The amount is 0, or lies between `low` and `high` and is a multiple of `step` (if that
    is not 0). The variables in `sets` are among those it moves: it puts them at a value, and holds them there
    under either intervention."""

    name: str
    moves: Mapping[str, Node] = field(default_factory=dict)
    reports: Mapping[str, Node] = field(default_factory=dict)
    low: Node = -INFINITY
    high: Node = INFINITY
    step: float = 0.0
    sets: tuple[str, ...] = ()

    @classmethod
    def setting(cls, name: str, values: Mapping[str, Node], available: Node = ONE) -> "Action":
        """The choice, an amount of 0 or 1, to give variables these values."""
        moves = {variable: value - symbol(variable) for variable, value in values.items()}
        differs = nonzero(total(abs(move) for move in moves.values()))
        return cls(name, moves, low=ZERO, high=where(available, differs, 0), step=1.0, sets=tuple(values))

    @property
    def first_step(self) -> Node:
        """The least multiple of the step that the bounds allow."""
        return -apply("floor", STEP_TOLERANCE - self.low / self.step)

    @property
    def last_step(self) -> Node:
        return apply("floor", self.high / self.step + STEP_TOLERANCE)

    def at_step(self, multiple: Node) -> tuple[Node, Node]:
        """The amount at a multiple of the step, and whether it is allowed."""
        allowed = where(multiple, (self.first_step <= multiple) * (multiple <= self.last_step), 1)
        value = multiple * self.step
        if self.step % 2.0**-20 == 0 and all(bound.is_constant for bound in (self.low, self.high)):
            return value, allowed
        return where(multiple, clip(value, self.low, self.high), 0), allowed

    def allows(self, value: Node) -> Node:
        """Whether an amount is within the bounds and on a step."""
        if not self.step:
            return where(value, (self.low <= value) * (value <= self.high), 1)
        nearest, allowed = self.at_step(apply("round", value / self.step))
        close = abs(value - nearest) <= 2 * STEP_TOLERANCE * self.step
        return where(value, where(equal(nearest, 0), 0, allowed * close), 1)


def moves(
    actions: Sequence[Action], amounts: Mapping[str, Node], taken: Mapping[str, Node]
) -> dict[str, Move]:
    """The real change to each variable; `taken` says where each amount is not zero."""
    found, pinned = {}, {variable for action in actions for variable in action.sets}
    for variable, parts in coefficients((action.name, action.moves) for action in actions).items():
        parts = {name: factor for name, factor in parts.items() if factor * amounts[name] is not ZERO}
        size = total(factor * amounts[name] for name, factor in parts.items())
        plain = [taken[name] for name, factor in parts.items() if factor.is_constant]
        made = plain[0] if len(plain) == len(parts) == 1 else nonzero(size)
        found[variable] = Move(size, made, variable in pinned)
    return found


def as_seen(
    actions: Iterable[Action], amounts: Mapping[str, Node], values: Mapping[str, Node]
) -> dict[Node, Node]:
    """What a rule sees in place of each symbol that differs: its new value, if any, plus what is reported."""
    seen = {symbol(name): value for name, value in values.items()}
    for variable, parts in coefficients((action.name, action.reports) for action in actions).items():
        reported = total(factor * amounts[name] for name, factor in parts.items())
        seen[symbol(variable)] = values.get(variable, symbol(variable)) + reported
    return seen


def coefficients(effects: Iterable[tuple[str, Mapping[str, Node]]]) -> dict[str, dict[str, Node]]:
    """For each variable, the coefficient of each action on it."""
    parts: dict[str, dict[str, Node]] = {}
    for name, factors in effects:
        for variable, factor in factors.items():
            parts.setdefault(variable, {})[name] = factor
    return parts
