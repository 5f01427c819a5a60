"""Points scorecards."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stratsim.engine.nodes import Node, call, symbol
from stratsim.strategy.trees.ensemble import Ensemble, Link, staircase


class Bands(NamedTuple):
    """points[i] for cuts[i - 1] <= value < cuts[i]."""

    cuts: Sequence[float]
    points: Sequence[float]


def scorecard(bands: Mapping[str, Bands], base: float) -> Node:
    """base + each variable's points. Decimal points add up as they do on paper: 0.1 + 0.7 reaches 0.8."""
    given = np.array([base, *(points for each in bands.values() for points in each.points)])
    unit = next(
        (10.0**k for k in range(7) if np.array_equal(np.round(given * 10.0**k) / 10.0**k, given)), None
    )

    def scaled(points: Sequence[float]) -> list[float]:
        return [float(round(each * unit)) if unit else each for each in points]

    trees = [staircase(k, each.cuts, scaled(each.points)) for k, each in enumerate(bands.values())]
    return call(Ensemble(trees, Link(scaled([base])[0], unit or 1.0)), [symbol(name) for name in bands])
