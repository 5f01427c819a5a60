"""A table made ready for fitting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stratsim.causal.tables.column import Mask, Table, row_count
from stratsim.causal.tables.gaps import drop_incomplete, impute
from stratsim.causal.tables.read import Request, read_table
from stratsim.causal.tables.screening import screen
from stratsim.causal.tables.sources import Layout


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete columns; `known` marks the real values of each one that was filled in.

    `fits` remembers the mechanisms fitted so far, since sweeps and variants ask for the same ones again.
    """

    columns: Table
    known: Mapping[str, Mask] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    fits: dict[Any, Any] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return row_count(self.columns)

    def real_rows(self, names: list[str]) -> Mask:
        """The rows in which none of these columns was filled in."""
        real = np.ones(self.rows, bool)
        for name in self.known.keys() & names:
            real &= self.known[name]
        return real


def load_dataset(
    source: Any, requests: Mapping[str, Request], layout: Layout, keep_incomplete: bool
) -> Dataset:
    table, notes = read_table(source, requests, layout)
    known = {
        name: column.known for name, column in table.items() if keep_incomplete and not column.known.all()
    }
    warnings = screen(table)
    table, gaps = impute(table) if keep_incomplete else drop_incomplete(table)
    return Dataset(table, known, (*gaps, *notes), tuple(warnings))
