"""Whether a process has settled or cycles, from its state in each round."""

from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats

_CYCLE_SLACK = 0.05
"""How far, relative to its swing, a cycle may be from repeating itself exactly."""


class Stability(NamedTuple):
    """`state` holds from round `since` on. `swing` is the greatest distance between later rounds."""

    state: str
    since: int | None
    period: int | None
    swing: float
    tolerance: float


def stability(states: Floats, tolerance: float) -> Stability:
    """`states` has shape (rounds, features). A verdict must hold for the last quarter, and two at least."""
    rounds, tail = len(states), max(len(states) // 4, 2)
    swing = _diameter(states[-max(rounds // 2, 2) :])
    calm = _lasting(_distances(states, states[-tail:].mean(axis=0)) <= tolerance)
    if calm >= tail and _diameter(states[-tail:]) <= 1.5 * tolerance:
        return Stability("settled", rounds - calm + 1, None, _diameter(states[-calm:]), tolerance)
    for period in range(2, rounds // 2 + 1):
        reach = _diameter(states[-period:])
        repeats = _lasting(
            _distances(states[period:], states[:-period]) <= max(tolerance, _CYCLE_SLACK * reach)
        )
        if repeats >= max(period, tail) and reach > 2 * tolerance:
            return Stability("cycles", rounds - repeats - period + 1, period, reach, tolerance)
    return Stability("unsettled", None, None, swing, tolerance)


def _distances(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.norm(first - second, axis=-1))


def _diameter(states: Floats) -> float:
    centred = states - states[-1]
    products = centred @ centred.T
    return float(np.sqrt((np.diag(products)[:, None] + np.diag(products) - 2 * products).max().clip(0)))


def _lasting(holds: np.ndarray) -> int:
    """For how many of the last entries it holds."""
    return int(np.append(holds[::-1], False).argmin())
