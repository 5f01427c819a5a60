"""An outcome-monotonic cost for one action (Definition 5.2), and the oracle of Proposition 5.1."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.incentives.indicator import free_actions
from stratsim.incentives.lab import Finding, Instance, Settings, open_lab
from stratsim.incentives.target_search import find_target
from stratsim.incentives.targets import Columns, Grid
from stratsim.incentives.world import World


@dataclass(frozen=True)
class CurveCost:
    """c(a; x) = max(0, g(x_i + a) - g(x_i)), where g(v) is the mean label when x_i is set to v.

    `curves` has g at the `levels` for each cell of the grid, up to a constant: shape (cells, levels), NaN
    where unknown. `finding` is the evidence that g is not flat.
    """

    variable: str
    grid: Grid
    levels: Floats
    curves: Floats
    finding: Finding

    def __call__(self, amounts: ArrayLike, features: Columns) -> Floats:
        before = np.asarray(features[self.variable], dtype=float)
        after, cells, gain = before + amounts, self.grid.cells(features, len(before)), np.zeros(len(before))
        for cell, curve in enumerate(self.curves):
            rows, known = cells == cell, np.isfinite(curve)
            if known.any():
                new, old = (np.interp(x[rows], self.levels[known], curve[known]) for x in (after, before))
                gain[rows] = new - old
        return np.maximum(gain, 0)

    @property
    def vanishes(self) -> bool:
        """Whether c(a; x) = 0 for every action and agent."""
        return not any(np.diff(curve[np.isfinite(curve)]).any() for curve in self.curves)


def curve_cost(world: World, instance: Instance, settings: Settings) -> CurveCost:
    """Learn g by lottery. Noise alone would never give a cost of exactly 0, so g counts as flat unless
    sending agents to their costliest value is confirmed to improve the label."""
    free = free_actions(instance.behaviour)
    if len(free) != 1:
        raise InputError(f"a curve cost is for one free action, not {len(free)}")
    ((variable, action),) = free.items()
    finding, tally = find_target(open_lab(world, instance, settings), variable, action.name)
    if tally is None:
        return CurveCost(variable, Grid(), np.zeros(1), np.zeros((1, 1)), finding)
    return CurveCost(
        variable, tally.grid, np.array(tally.lottery.levels), tally.moments()[0][:, :-1], finding
    )


def solve_by_cost(world: World, instance: Instance, settings: Settings) -> Finding:
    """Proposition 5.1: the variable causes the label exactly if the cost is not identically 0."""
    cost = curve_cost(world, instance, settings)
    if cost.vanishes:
        reason = f"the cost is 0 everywhere ({cost.finding.reason or 'the curve is flat'})"
        return replace(cost.finding, rule=None, estimate=None, reason=reason)
    return cost.finding
