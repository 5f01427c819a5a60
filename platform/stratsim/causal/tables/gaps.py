"""Rows that lack a value: leave them out, or fill them in. Either way the user is told."""

from dataclasses import replace

import numpy as np

from stratsim.causal.tables.column import Column, Floats, Rows, Table, some_rows
from stratsim.errors import InputError

DONORS = 10
FITTING_ROWS = 100_000
MOST_LEVELS = 50


def drop_incomplete(table: Table) -> tuple[Table, list[str]]:
    """Empties `table` as it goes, so that a large one is never held twice."""
    complete = np.logical_and.reduce([column.known for column in table.values()])
    if complete.all():
        return table, []
    if not complete.any():
        raise InputError(f'every row lacks a value ({_gaps(table)}); set incomplete = "impute" in [data]')
    note = (
        f"{np.count_nonzero(~complete):,} of {len(complete):,} rows lack a value and are left out "
        f'({_gaps(table)}); incomplete = "impute" in [data] keeps them.'
    )
    return {name: table.pop(name).take(complete) for name in list(table)}, [note]


def impute(table: Table) -> tuple[Table, list[str]]:
    """Fill each gap with the value of a similar row, so that a column keeps its type and its spread."""
    if not _gaps(table):
        return table, []
    rng = np.random.default_rng(0)
    filled = {
        name: column
        if column.known.all()
        else _filled(column, [c for c in table.values() if c is not column], rng)
        for name, column in table.items()
    }
    note = (
        f"Gaps are filled from similar rows ({_gaps(table)}); each mechanism is fitted only on rows "
        "where its own values are known."
    )
    return filled, [note]


def _gaps(table: Table) -> str:
    counts = {name: np.count_nonzero(~column.known) for name, column in table.items()}
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)


def _filled(column: Column, others: list[Column], rng: np.random.Generator) -> Column:
    """Predictive mean matching on ranks; an unordered category is drawn by its predicted shares."""
    known, gaps = np.flatnonzero(column.known), np.flatnonzero(~column.known)
    known = known[some_rows(len(known), FITTING_ROWS)]
    design = _predictors(others, known)
    weights = np.linalg.lstsq(design, _encoded(column, known), rcond=1e-8)[0]
    values = column.values.copy()
    for rows in np.array_split(gaps, 1 + len(gaps) // FITTING_ROWS):
        predicted = _predictors(others, rows) @ weights
        if _by_indicators(column):
            shares = np.cumsum(np.maximum(predicted, 0), axis=1)
            values[rows] = np.argmax(shares > rng.random((len(rows), 1)) * shares[:, -1:], axis=1)
        else:
            values[rows] = column.values[known[_near(design @ weights[:, 0], predicted[:, 0], rng)]]
    return replace(column, values=values)


def _near(donors: Floats, wanted: Floats, rng: np.random.Generator) -> Rows:
    """For each wanted score, a random one of the donors whose scores are nearest."""
    order = np.argsort(donors, kind="stable")
    low = np.searchsorted(donors[order], wanted - 1e-9) - DONORS // 2
    high = np.searchsorted(donors[order], wanted + 1e-9) + DONORS // 2
    return order[rng.integers(np.maximum(low, 0), np.minimum(high, len(donors)))]


def _by_indicators(column: Column) -> bool:
    return column.unordered and len(column.levels) <= MOST_LEVELS


def _predictors(columns: list[Column], rows: Rows) -> Floats:
    return np.column_stack([np.ones(len(rows)), *(_encoded(column, rows) for column in columns)])


def _encoded(column: Column, rows: Rows) -> Floats:
    """(rows, k): indicators of a category, or a number's rank in 0..1, which outliers cannot bend."""
    values = column.values[rows]
    if _by_indicators(column):
        return np.equal.outer(values, np.arange(len(column.levels))).astype(float)
    return np.where(np.isnan(values), 0.5, column.ranks(values))[:, None]
