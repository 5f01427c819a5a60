"""Statistics that add up over shards, and the groups that they are kept by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.errors import InputError

MAX_GROUP_VALUES = 1000

Cell = tuple[int, float]
"""The position of a variable in `groups`, and one of its values."""
EVERYONE: Cell = (-1, 0.0)


@dataclass(frozen=True)
class Statistics:
    """One rule over some agents.

    sums[cell, name] is a total and a total of squares, of shape (cells, names, 2); the first name is
    "agents" and the first cell EVERYONE. `batches`, of shape (2, 256), has the agents and their total
    improvement in fixed batches, which are the same under every rule.
    """

    names: tuple[str, ...]
    cells: tuple[Cell, ...]
    sums: Floats
    batches: Floats

    def __add__(self, other: "Statistics") -> "Statistics":
        cells = self.cells if self.cells == other.cells else tuple(sorted({*self.cells, *other.cells}))
        return Statistics(
            self.names, cells, self._over(cells) + other._over(cells), self.batches + other.batches
        )

    def _over(self, cells: tuple[Cell, ...]) -> Floats:
        """The sums, with zeros for cells that these agents did not fill."""
        if cells == self.cells:
            return self.sums
        position = {cell: k for k, cell in enumerate(cells)}
        sums = np.zeros((len(cells), *self.sums.shape[1:]))
        sums[[position[cell] for cell in self.cells]] = self.sums
        return sums


class Partition:
    """A block's agents, sorted by their combination of group values, which have shape (groups, agents)."""

    def __init__(self, names: Sequence[str], values: Floats) -> None:
        from pandas import factorize

        self._levels = [factorize(column, sort=True, use_na_sentinel=False) for column in values]
        for name, (_, levels) in zip(names, self._levels, strict=True):
            if len(levels) > MAX_GROUP_VALUES:
                raise InputError(
                    f"groups: {name} takes more than {MAX_GROUP_VALUES:,} values; "
                    f'group by a coarser variable, such as band = "floor({name} / 10)"'
                )
        joint = self._levels[0][0]
        for codes, levels in self._levels[1:]:
            joint = factorize(joint * len(levels) + codes, sort=True)[0]
        order = np.argsort(joint.astype(np.min_scalar_type(joint.max())), kind="stable")
        self.rows: tuple[Integers, Integers] = (order, np.cumsum(np.bincount(joint)))

    def margins(self, sums: Floats) -> tuple[tuple[Cell, ...], Floats]:
        """From sums by combination to sums over everyone and by each group's value."""
        order, ends = self.rows
        cells, parts = [EVERYONE], [sums.sum(axis=0, keepdims=True)]
        for group, (codes, levels) in enumerate(self._levels):
            cells += [(group, level + 0.0) for level in levels.tolist()]
            parts.append(np.zeros((len(levels), *sums.shape[1:])))
            np.add.at(parts[-1], codes[order[ends - 1]], sums)
        return tuple(cells), np.concatenate(parts)
