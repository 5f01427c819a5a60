"""Learning h from a lottery: which value helps whom.

Agents are sorted into the cells of a grid over their values before the response, and each cell takes its best
arm. Grids compete by how well the arms chosen on one half of the agents do on the other half.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.incentives.targets import STAY, Columns, Grid, Lottery, Schedule, bins, observed_quantiles

FINE = np.r_[0.002, 0.02, np.arange(1, 16) / 16, 0.98, 0.998]
QUARTILES, HALVES = np.array([0.25, 0.5, 0.75]), np.array([0.5])
# (how many variables, where each is cut, how many distinct values keep a bin each)
SHAPES = ((1, QUARTILES, 8), (1, FINE, 24), (2, QUARTILES, 6), (3, HALVES, 4), (4, HALVES, 2))
AGENTS_PER_ARM_AND_CELL = 6
MOST_GRIDS, MOST_WORK = 400, 20_000_000
CUT_SAMPLE = 65_536
CAUTION = 0.5
"""An arm is judged by its mean less this many standard errors."""


@dataclass(frozen=True)
class Tally:
    """Counts, sums and sums of squares of the response, of shape (2 halves, cells, arms); STAY is last."""

    lottery: Lottery
    grid: Grid
    counts: Floats
    sums: Floats
    squares: Floats

    def moments(self, halves: slice = slice(None)) -> tuple[Floats, Floats]:
        """Each arm's mean and its variance, by cell. NaN if the arm is too thin or ever gave no label."""
        counts, sums, squares = (part[halves].sum(axis=0) for part in (self.counts, self.sums, self.squares))
        counts = np.where((counts >= 2) & np.isfinite(self.squares.sum(axis=0)), counts, np.nan)
        means = sums / counts
        return means, np.maximum(squares / counts - means**2, 0) / (counts - 1)

    def best_arms(self, halves: slice = slice(None)) -> Integers:
        means, variances = self.moments(halves)
        merit = np.nan_to_num(means - CAUTION * np.sqrt(variances), nan=-np.inf)
        stay = len(self.lottery.levels)
        arms = stay - merit[:, ::-1].argmax(axis=1)  # a tie goes to STAY
        if self.squares[..., stay].any():  # a trial, where even those who stay show a response
            gains = np.nan_to_num(means[np.arange(len(arms)), arms] - means[:, stay])
            arms[_diluting(gains, self.counts.sum(axis=(0, 2)))] = stay
        return np.asarray(arms)

    def schedule(self) -> Schedule:
        levels = (*self.lottery.levels, STAY)
        return Schedule(self.grid, tuple(levels[arm] for arm in self.best_arms()))

    def merit(self) -> float:
        """The cross-validated gain over STAY, in standard errors."""
        weights, cells = self.counts.sum(axis=(0, 2)), np.arange(self.grid.size)
        gain = variance = 0.0
        for half in (0, 1):
            arms = self.best_arms(slice(half, half + 1))
            means, variances = self.moments(slice(1 - half, 2 - half))
            moving = weights * (arms < len(self.lottery.levels))
            gain += np.nansum(moving * (means[cells, arms] - means[:, -1]))
            variance += np.nansum(moving**2 * (variances[cells, arms] + variances[:, -1]))
        return gain / math.sqrt(variance) if variance else math.inf if gain > 0 else 0.0


def _diluting(gains: Floats, sizes: Floats) -> Integers:
    """The cells whose agents would bring a confirmation more noise than gain, and hide a rare effect."""
    order = np.argsort(-gains, kind="stable")
    power = np.cumsum((sizes * gains)[order]) / np.sqrt(np.cumsum(sizes[order]) + 1)
    return order[power.argmax() + 1 :]


class Draw:
    """The outcome of one lottery: a response for each agent, which is better when higher."""

    def __init__(self, lottery: Lottery, agents: range, response: Floats) -> None:
        self.lottery, self.response, self._squares = lottery, response, response * response
        self._arms = lottery.arms(np.arange(agents.start, agents.stop))
        self._later = np.arange(len(agents)) >= len(agents) // 2

    def tally(self, grid: Grid, cells: Integers | int = 0) -> Tally:
        shape = (2, grid.size, len(self.lottery.levels) + 1)
        index = (self._later * grid.size + cells) * shape[2] + self._arms
        totals = (
            np.bincount(index, terms, math.prod(shape)) for terms in (None, self.response, self._squares)
        )
        return Tally(self.lottery, grid, *(total.reshape(shape).astype(float) for total in totals))

    def best_tally(self, before: Columns) -> Tally:
        """The grid that does best; one that reads features must beat what the luckiest of them would show."""
        plain, tallies = self.tally(Grid()), list(self._tallies(before))
        merits = [tally.merit() for tally in tallies]
        if not tallies or max(merits) - math.sqrt(2 * math.log(len(tallies) + 1)) <= plain.merit():
            return plain
        return tallies[int(np.argmax(merits))]

    def _tallies(self, before: Columns) -> Iterator[Tally]:
        count = len(self.response)
        most_cells = count / (AGENTS_PER_ARM_AND_CELL * (len(self.lottery.levels) + 1))
        grids = (grid for grid in _grids(before) if grid.size <= most_cells)
        binned = cache(lambda name, points: bins(before[name], points).astype(np.uint8))
        for grid in islice(dict.fromkeys(grids), max(2 * len(before), min(MOST_GRIDS, MOST_WORK // count))):
            parts = tuple(binned(*cut) for cut in grid.cuts)
            yield self.tally(grid, np.ravel_multi_index(parts, [len(points) + 1 for _, points in grid.cuts]))


def _grids(before: Columns) -> Iterator[Grid]:
    for width, shares, most in SHAPES:
        cuts = [(name, _cut_points(values[:CUT_SAMPLE], shares, most)) for name, values in before.items()]
        yield from map(Grid, islice(combinations([cut for cut in cuts if cut[1]], width), MOST_GRIDS))


def _cut_points(values: Floats, shares: Floats, most: int) -> tuple[float, ...]:
    points = observed_quantiles(values, shares, most)
    return tuple(points[points < values.max()].tolist())
