"""Rows and tables as Parquet or CSV, streamed, so that size is no limit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from stratsim.errors import InputError
from stratsim.results.cases import select
from stratsim.results.output import replacing
from stratsim.results.rows import Names, Rows, as_names, chosen_columns
from stratsim.results.store import Location
from stratsim.results.where import Condition

FORMULA = "^([\t\r\n]|\\s*[-=+@\uff0d\uff1d\uff0b\uff20])"  # the last four are the full-width forms
PLAIN_NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?$"


def small_table(
    table: pa.Table, wanted: Mapping[str, Any], columns: Names, where: str | None
) -> Iterator[pa.Table]:
    rows = select(table.to_pylist(), wanted, table.column_names)
    table = pa.Table.from_pylist(rows, table.schema)
    if where is not None:
        table = table.filter(Condition(where, table.schema).mask(table))
    yield table.select(chosen_columns(columns, table.schema))


def agent_tables(
    cases: Sequence[Rows], keys: Sequence[str], columns: Names, where: str | None
) -> Iterator[pa.Table]:
    """The cases one below another, keys first. A column that only some cases have is null in the others."""
    if not cases:
        raise InputError("no case with agents' rows matches; to export a small table, name it with table=")
    stored = pa.unify_schemas([rows.schema for rows in cases], promote_options="permissive")
    names = chosen_columns([name for name in as_names(columns) if name not in keys], stored)
    labels = pa.table({key: [rows.case[key] for rows in cases] for key in keys if key not in stored.names})
    schema = pa.schema([*labels.schema, *map(stored.field, names)])
    for index, rows in enumerate(cases):
        for table in rows.tables([name for name in names if name in rows.schema.names] or "agent", where):
            for key in labels.column_names:
                table = table.append_column(key, pa.repeat(labels[key][index], len(table)))
            yield pa.concat_tables([schema.empty_table(), table], promote_options="permissive").select(
                schema.names
            )


def write(path: Location, tables: Iterator[pa.Table], overwrite: bool) -> Path:
    target = Path(path).expanduser()
    ending = next((ending for ending in WRITERS if target.name.lower().endswith(ending)), None)
    if ending is None:
        raise InputError(f"{target}: the name must end in {', '.join(WRITERS)}, which chooses the format")
    if target.exists() and not overwrite:
        raise InputError(f"{target} already exists; choose another name, or ask to overwrite it")
    first = next(tables)
    compression = "gzip" if ending.endswith(".gz") else None
    with replacing(target) as draft, pa.output_stream(str(draft), compression=compression) as sink:
        WRITERS[ending](sink, first, tables)
    return target


def _write_parquet(sink: pa.NativeFile, first: pa.Table, rest: Iterator[pa.Table]) -> None:
    # Looking for repeats among continuous values takes most of the time and saves no space.
    text = [field.name for field in first.schema if _is_text(field.type)]
    with parquet.ParquetWriter(sink, first.schema, compression="zstd", use_dictionary=text) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def _write_csv(sink: pa.NativeFile, first: pa.Table, rest: Iterator[pa.Table]) -> None:
    with csv.CSVWriter(sink, _as_cells(first.slice(0, 0)).schema) as writer:
        for table in chain([first], rest):
            writer.write_table(_as_cells(table))


WRITERS: dict[str, Callable[[pa.NativeFile, pa.Table, Iterator[pa.Table]], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".csv.gz": _write_csv,
}


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind))


def _as_cells(table: pa.Table) -> pa.Table:
    joined = [
        _joined(column) if pa.types.is_list(column.type) else column for column in table.combine_chunks()
    ]
    columns = [_inert(column) if _is_text(column.type) else column for column in joined]
    return pa.table(columns, names=_inert(pa.array(table.column_names)).to_pylist())


def _joined(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join(lists.cast(pa.list_(pa.string())), ", ")


def _inert(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    """An apostrophe in front of whatever a spreadsheet would run as a formula."""
    text = text.cast(pa.string())
    risky = pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, PLAIN_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
