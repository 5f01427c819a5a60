"""The stored rows of one case: population and outcomes side by side, one file at a time.

Both are stored in the order of agent ids, so joining them is lining them up. Local files are memory-mapped,
and a column that is not asked for is never touched.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stratsim.errors import InputError, RunError, unknown
from stratsim.results.memory import free_memory, in_units
from stratsim.results.store import StoredRun
from stratsim.results.where import Condition
from stratsim.results.wording import Row

Names = str | Sequence[str] | None
SIDES = ("population", "outcomes")
_IN_EVERY_RUN = {
    "agent": "int64",
    "moved": "bool",
    "cost": "float64",
    "improvement": "float64",
    "accepted_before": "bool",
    "accepted_after": "bool",
}


def as_names(names: Names) -> list[str]:
    return list(dict.fromkeys([names] if isinstance(names, str) else () if names is None else names))


def chosen_columns(columns: Names, schema: pa.Schema) -> list[str]:
    """The columns asked for, all of which must exist; by default, every one."""
    for name in as_names(columns):
        if name not in schema.names:
            raise unknown("column", name, schema.names)
    return as_names(columns) or list(schema.names)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Booleans with nulls, as `accepted_after` is without a threshold, stay booleans."""
    frame = table.to_pandas()
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_boolean(field.type) and column.null_count:
            frame[field.name] = frame[field.name].astype("boolean")
        elif pa.types.is_dictionary(field.type):
            frame[field.name] = frame[
                field.name
            ].array.copy()  # its codes may be a read-only view of the file
    return frame


def no_rows(columns: Names) -> pd.DataFrame:
    """The answer of a run that stored nobody: the columns asked for, or those that every run has."""
    names = as_names(columns) or _IN_EVERY_RUN
    return pd.DataFrame({name: pd.Series(dtype=_IN_EVERY_RUN.get(name, "float64")) for name in names})


class Rows:
    def __init__(self, stored: StoredRun, case: Row) -> None:
        self.stored = stored
        self.case = case
        self.count: int = min(stored.manifest.get("kept", 0), case["agents"])
        if not self.count:
            raise InputError(
                f"the run in {stored.location} stored no agents' rows; run it with --keep N or --keep all"
            )
        self._keys = stored.manifest.get("keys", ["rule"])

    @cached_property
    def _schemas(self) -> dict[str, pa.Schema]:
        return {side: next(self._side(side, None)).schema for side in SIDES}

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema({field.name: field.type for side in SIDES for field in self._schemas[side]})

    def tables(self, columns: Names, where: str | None = None) -> Iterator[pa.Table]:
        """The matching rows, in order: at least one table, though it may be empty."""
        names = chosen_columns(columns, self.schema)
        if where is None:
            return self._joined(names)
        condition = Condition(where, self.schema)
        joined = self._joined(as_names(names + condition.columns))
        return (table.select(names).filter(condition.mask(table)) for table in joined)

    def frame(self, columns: Names, where: str | None) -> pd.DataFrame:
        names = chosen_columns(columns, self.schema)
        self._require_room(names, where)
        return to_frame(pa.concat_tables(self.tables(names, where)))

    def frames(self, columns: Names, where: str | None, size: int) -> Iterator[pd.DataFrame]:
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}")
        stream = _Stream(self.tables(columns, where))
        tables = iter(lambda: stream.take(int(size)), None)
        return map(to_frame, tables)

    def head(self, columns: Names, count: int) -> pa.Table:
        return _Stream(self.tables(columns)).take(count)

    def _require_room(self, names: list[str], where: str | None) -> None:
        """A frame is built beside the Arrow columns that it comes from, so it needs twice its own size."""
        row_bytes = 2 * sum(max(1, self.schema.field(name).type.bit_width // 8) for name in names)
        count, free = self.count, free_memory()
        if where is not None and count * row_bytes > free:
            count = sum(len(table) for table in self.tables("agent", where))
        if count * row_bytes > free:
            raise InputError(
                f"{count:,} rows of {len(names)} columns need {in_units(count * row_bytes)} of memory, and "
                f"{in_units(free)} is free; ask for less with columns= or where=, or use batches(), "
                "group_by() or export(), which work at any size"
            )

    def _joined(self, names: list[str]) -> Iterator[pa.Table]:
        own = [name for name in names if name in self._schemas["outcomes"].names]
        others = [name for name in names if name not in own]
        if not others:
            yield from (table.select(names) for table in self._side("outcomes", own))
            return
        population = _Stream(self._side("population", ["agent", *others]))
        for outcomes in self._side("outcomes", as_names(["agent", *own])):
            people = population.take(len(outcomes))
            if people is None or _span(people) != _span(outcomes):
                raise RunError(
                    f"the run in {self.stored.location} is damaged: its files hold different agents"
                )
            yield pa.table({name: (outcomes if name in own else people)[name] for name in names})

    def _side(self, side: str, columns: list[str] | None) -> Iterator[pa.Table]:
        """A key is a level of the file's path or, where a file packs many cases, a column of it."""
        found = False
        for name in self._files(side):
            table = self.stored.read(name, None if columns is None else [*columns, *self._keys])
            packed = [key for key in self._keys if key in table.column_names]
            matches = [pc.equal(table[key], self.case[key]) for key in packed]
            table = table.drop_columns(packed) if columns is None else table.select(columns)
            if matches:
                table = table.filter(reduce(pc.and_, matches))
            if len(table):
                found = True
                yield table
        if not found:
            raise InputError(f"the run in {self.stored.location} stored no {side} rows for this case")

    def _files(self, side: str) -> list[str]:
        """The files of the deepest folder that this case lies in, by first agent."""
        folders: dict[str, list[str]] = {}
        for name in self.stored.names([side]):
            folders.setdefault(name.rpartition("/")[0], []).append(name)
        deepest = max(filter(self._lies_in, folders), key=lambda folder: folder.count("/"), default="")
        return sorted(folders.get(deepest, []), key=lambda name: name.rpartition("-")[2])

    def _lies_in(self, folder: str) -> bool:
        levels = (level.partition("=") for level in folder.split("/")[1:])
        return all(str(self.case.get(key)) == unquote(value) for key, _, value in levels)


def _span(table: pa.Table) -> tuple[int, int, int]:
    return len(table), table["agent"][0].as_py(), table["agent"][-1].as_py()


class _Stream:
    """Tables, handed on in pieces of any length without copying."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables = iter(tables)
        self._rest: list[pa.Table] = []

    def take(self, count: int) -> pa.Table | None:
        """The next `count` rows, or as many as are left; None when there are none."""
        pieces = []
        for table in filter(len, chain(self._rest, self._tables)):
            pieces.append(table.slice(0, count))
            self._rest = [table.slice(count)] if len(table) > count else []
            count -= len(pieces[-1])
            if not count:
                break
        return pa.concat_tables(pieces) if pieces else None
