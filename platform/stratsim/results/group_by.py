"""Statistics by group over any number of stored rows.

Each file gives one row of partial statistics per group, and these merge exactly:
n = sum n_i, total = sum total_i, squares = sum (squares_i + n_i (mean_i - mean)^2).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stratsim.errors import InputError, unknown
from stratsim.results.rows import Names, Rows, as_names

MOST_GROUPS = 1_000_000
TRUTHS = pa.array([False, True])
Floats = NDArray[np.float64]


class Coded(NamedTuple):
    """The column values[codes]."""

    codes: NDArray[np.integer[Any]]
    values: pa.Array

    def take(self, rows: NDArray[np.intp]) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def decoded(self) -> pa.Array:
        return self.values.take(self.codes)


@dataclass(frozen=True)
class Partial:
    """keys: one array per grouping column; count: (groups,); the rest: (columns, groups)."""

    keys: list[Coded]
    count: Floats
    total: Floats
    squares: Floats
    low: Floats
    high: Floats

    def std(self) -> Floats:
        return np.sqrt(self.squares / np.where(self.count > 1, self.count - 1, np.nan))


STATISTICS: dict[str, Callable[[Partial], Floats]] = {
    "mean": lambda partial: partial.total / partial.count,
    "sum": lambda partial: partial.total,
    "std": Partial.std,
    "se": lambda partial: partial.std() / np.sqrt(partial.count),
    "min": lambda partial: partial.low,
    "max": lambda partial: partial.high,
}


@dataclass(frozen=True)
class Request:
    by: list[str]
    columns: list[str]
    stats: list[str]
    edges: dict[str, Floats]


def group_by(
    rows: Rows,
    by: Names,
    columns: Names,
    stats: Names,
    where: str | None,
    bins: Mapping[str, Sequence[float]],
) -> pd.DataFrame:
    """One row per group that has agents: the groups, `agents`, and COLUMN_STAT for each column and stat."""
    edges = {name: _edges(name, values) for name, values in bins.items()}
    request = Request(as_names([*as_names(by), *bins]), as_names(columns), as_names(stats), edges)
    tables = rows.tables(request.by + request.columns or "agent", where)
    _check(request, rows.schema)
    return _frame(_scan(tables, request), request)


def _edges(name: str, values: Sequence[float]) -> Floats:
    """The user's edges, and the two infinities, so that no agent falls outside."""
    edges = np.asarray(values, dtype=float)
    if edges.ndim != 1 or not len(edges) or np.isnan(edges).any() or not (np.diff(edges) > 0).all():
        raise InputError(f"bins: {name}: give a list of edges in rising order, such as [0, 10, 50]")
    return np.unique([-np.inf, *edges, np.inf])


def _check(request: Request, schema: pa.Schema) -> None:
    for stat in request.stats:
        if stat not in STATISTICS:
            raise unknown("statistic", stat, STATISTICS)
    for name in [*request.columns, *request.edges]:
        if pa.types.is_dictionary(schema.field(name).type):
            raise InputError(f"{name} holds categories, not numbers; name it in by= instead")


def _scan(tables: Iterator[pa.Table], request: Request) -> Partial:
    """A file is let go as soon as it is summed, so its pages do not stay in this process."""
    partials, held = [], 0
    for table in tables:
        partials.append(_partial(table, request))
        held += len(partials[-1].count)
        if held > MOST_GROUPS:
            partials, held = [_merge(partials, request)], 0
    return _merge(partials, request)


def _partial(table: pa.Table, request: Request) -> Partial:
    group, keys = _groups([_key(table, name, request) for name in request.by], len(table))
    size = len(keys[0].codes) if keys else 1
    count = np.bincount(group, minlength=size).astype(float)
    total, squares, low, high = np.zeros((4, len(request.columns), size))
    for index, name in enumerate(request.columns):
        values = _floats(table[name])
        np.add.at(total[index], group, values)
        if {"std", "se"} & set(request.stats):
            deviation = values - (total[index] / np.maximum(count, 1))[group]
            np.add.at(squares[index], group, deviation * deviation)
        if {"min", "max"} & set(request.stats):
            low[index], high[index] = _extremes(group, values, values, size)
    return Partial(keys, count, total, squares, low, high)


def _floats(column: pa.ChunkedArray) -> Floats:
    """Nulls become NaN."""
    floats: Floats = np.asarray(column.to_numpy(), dtype=float)
    return floats


def _key(table: pa.Table, name: str, request: Request) -> Coded:
    column = table[name]
    if name not in request.edges:
        return _encode(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
    inner = request.edges[name][1:-1]
    return Coded(np.searchsorted(inner, _floats(column), side="right"), pa.array(range(len(inner) + 1)))


def _encode(column: pa.Array) -> Coded:
    if pa.types.is_dictionary(column.type):
        every = pa.array(np.arange(len(column.dictionary)), column.type.index_type)
        values = pa.DictionaryArray.from_arrays(
            every, column.dictionary, ordered=column.type.ordered, safe=False
        )
        return Coded(column.indices.to_numpy(), values)
    if pa.types.is_boolean(column.type) and not column.null_count:
        bits = np.unpackbits(np.frombuffer(column.buffers()[1] or b"", np.uint8), bitorder="little")
        return Coded(bits[column.offset : column.offset + len(column)], TRUTHS)
    if pa.types.is_floating(column.type):
        column = pc.add(column, 0.0)  # -0.0 would hash apart from 0.0
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return Coded(encoded.indices.to_numpy(), encoded.dictionary)


def _groups(columns: list[Coded], count: int) -> tuple[NDArray[np.intp], list[Coded]]:
    """Each row's group, and each column's value in each group. Some groups may have no rows."""
    if not columns:
        return np.zeros(count, np.intp), []
    codes, values = columns[-1]
    if len(columns) == 1:
        return codes.astype(np.intp), [Coded(np.arange(len(values)), values)]
    group, keys = _groups(columns[:-1], count)
    group *= len(values)
    group += codes
    pairs = len(keys[0].codes) * len(values)
    group, used = pd.factorize(group) if pairs > count else (group, np.arange(pairs))
    return group, [*(key.take(used // len(values)) for key in keys), Coded(used % len(values), values)]


def _extremes(group: NDArray[np.intp], lows: Floats, highs: Floats, size: int) -> tuple[Floats, Floats]:
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    with np.errstate(invalid="ignore"):  # a column of nulls has no extremes
        np.minimum.at(low, group, lows)
        np.maximum.at(high, group, highs)
    return low, high


def _concatenate(parts: Sequence[Coded]) -> Coded:
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts[:-1], strict=True)])
    return _encode(pa.concat_arrays([part.values for part in parts])).take(codes)


def _merge(partials: list[Partial], request: Request) -> Partial:
    filled = np.flatnonzero(np.concatenate([partial.count for partial in partials]))
    counts, totals, spreads, lows, highs = (
        np.concatenate([getattr(partial, field) for partial in partials], axis=-1)[..., filled]
        for field in ("count", "total", "squares", "low", "high")
    )
    columns = zip(*(partial.keys for partial in partials), strict=True)
    sparse, keys = _groups([_concatenate(parts).take(filled) for parts in columns], len(filled))
    group, used = pd.factorize(sparse)
    if len(used) > MOST_GROUPS:
        raise InputError(
            f"by={request.by} makes more than {MOST_GROUPS:,} groups; "
            'give a continuous column its edges, as in bins={"income": [0, 10, 50]}'
        )
    count = np.bincount(group, counts).astype(float)
    total, squares, low, high = np.zeros((4, len(totals), len(used)))
    for index, part in enumerate(totals):
        total[index] = np.bincount(group, part)
        between = counts * (part / counts - (total[index] / count)[group]) ** 2
        squares[index] = np.bincount(group, spreads[index] + between)
        low[index], high[index] = _extremes(group, lows[index], highs[index], len(used))
    return Partial([key.take(used) for key in keys], count, total, squares, low, high)


def _frame(merged: Partial, request: Request) -> pd.DataFrame:
    frame = pd.DataFrame(
        {name: key.decoded().to_pandas() for name, key in zip(request.by, merged.keys, strict=True)}
    )
    for name, edges in request.edges.items():
        intervals = pd.IntervalIndex.from_breaks(edges, closed="left")
        frame[name] = pd.Categorical.from_codes(frame[name], intervals, ordered=True)
    frame["agents"] = merged.count.astype(np.int64)
    for index, name in enumerate(request.columns):
        for stat in request.stats:
            frame[f"{name}_{stat}"] = STATISTICS[stat](merged)[index]
    return frame.sort_values(request.by, ignore_index=True)
