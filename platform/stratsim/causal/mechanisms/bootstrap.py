"""The row weights of a multiplier bootstrap, shared by everything that is estimated from one table.

Draw b weighs row i by 1 + multipliers[b, i % GROUPS]. Because every mechanism and every mean over rows
sees the same weights, the draws carry the covariances between them. Grouping the rows keeps the cost
independent of the table's length, and leaves each variance unbiased.
"""

from functools import cache

import numpy as np

from stratsim.causal.tables.column import Floats, Rows, is_unbroken
from stratsim.engine.nodes import apply
from stratsim.engine.noise import Noise

DRAWS = 200
GROUPS = 2048
DRAW = apply("floor", Noise("(draw of the fit)", 0).node * DRAWS)
"""The number of a draw: a random one for each agent, until something is put in its place."""


@cache
def multipliers() -> Floats:
    """(DRAWS, GROUPS) normal variates; each group's have mean 0 and variance 1 exactly."""
    normals = np.random.default_rng(0).standard_normal((DRAWS, GROUPS))
    return np.asarray((normals - normals.mean(axis=0)) / normals.std(axis=0, ddof=1))


def group_sums(values: Floats, rows: Rows) -> Floats:
    """Values of shape (k, len(rows)), added up by the group of their ascending `rows`: (k, GROUPS)."""
    if rows[0] % GROUPS == 0 == len(rows) % GROUPS and is_unbroken(rows):
        return np.asarray(values.reshape(len(values), -1, GROUPS).sum(axis=1))
    groups = rows % GROUPS
    return np.array([np.bincount(groups, each, GROUPS) for each in values], dtype=np.float64)
