"""Where amounts put the rows, and how far inside a bound an agent aims."""

import numpy as np

from stratsim.engine.program import Floats
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.state import (
    CENTRE,
    HIGH,
    LOW,
    START,
    VALUE,
    Agent,
    Levers,
)

_CLEARANCE, _LEAST_CLEARANCE = 1e-10, 1e-9
_BLUR = 2e-6  # some float32 roundings, of a logarithm too
# How far inside its bounds a row is aimed: not at all, on the sides it has yet to reach, on all sides.
ON_THE_EDGE, WHERE_NEEDED, EVERYWHERE = range(3)


@lean
def aim_past(edge: float, row: Floats) -> float:
    """A value just above `edge` that stays above it after round-off, and after a cast to float32."""
    single = np.float32(edge)
    if single < edge:
        single = np.nextafter(single, np.float32(np.inf))
    blur = 0.0 if np.isnan(row[CENTRE]) else _BLUR * (abs(edge) + row[CENTRE])
    return float(max(np.float64(single), edge + max(clearance(edge, row), blur)))


@lean
def clearance(edge: float, row: Floats) -> float:
    return float(max(_CLEARANCE * (abs(edge) + abs(row[START])), _LEAST_CLEARANCE))


@lean
def place(levers: Levers, agent: Agent, actions: Floats, rows: Floats, lever: int) -> bool:
    """Recompute the lever's rows from its amounts; True if all are within their bounds."""
    inside = True
    for row in levers.rows[levers.first_row[lever] : levers.first_row[lever + 1]]:
        value = agent.rows[row, START]
        for effect in range(levers.first_effect[row], levers.first_effect[row + 1]):
            value += agent.effects[effect] * actions[levers.cause[effect], VALUE]
        rows[row, VALUE] = value
        inside &= rows[row, LOW] <= value <= rows[row, HIGH]
    return inside
