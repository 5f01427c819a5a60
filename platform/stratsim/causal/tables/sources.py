"""Get the cells of the wanted columns out of a file or a data frame, as Arrow arrays."""

import glob
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stratsim.causal.tables.column import Mask, spell
from stratsim.errors import InputError, unknown

Heading = str | int
Cells = Iterator[tuple[Heading, pa.Array]]

ARROW_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".arrow": "ipc", ".feather": "ipc", ".ipc": "ipc"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
HEADER_WITHIN = 50
BATCH_ROWS = 1 << 16
# With comments allowed, a line that starts with #DIV/0! would vanish.
READ_CSV = """from read_csv($path, encoding = $encoding, header = false, all_varchar = true, comment = '',
    quote = '"', escape = '"', nullstr = chr(31), null_padding = true, strict_mode = false, parallel = false,
    hive_partitioning = false"""


@dataclass(frozen=True)
class Layout:
    """What a text file or a workbook may not say about itself. `columns` names a file with no header."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    columns: tuple[str, ...] = ()


def read_cells(source: Any, wanted: Sequence[Heading], layout: Layout) -> Cells:
    """Successive pieces of each wanted column. A heading is a name, or a position counted from 1."""
    if not isinstance(source, Path):
        return _frame_cells(source, wanted)
    if not source.exists():
        raise InputError("no such file; paths are relative to the scenario file")
    suffix = source.suffix.lower()
    if suffix in ARROW_FORMATS:
        return _arrow_cells(source, ARROW_FORMATS[suffix], wanted)
    grid = _sheet_grid(source, layout) if suffix in WORKBOOKS else _text_grid(source, layout)
    return _grid_cells(grid, wanted, layout)


def _frame_cells(frame: Any, wanted: Sequence[Heading]) -> Cells:
    if hasattr(frame, "iloc"):
        for heading, place in _places(wanted, [str(name) for name in frame.columns]).items():
            series = frame.iloc[:, place]
            yield heading, pa.array(series.astype("string") if series.dtype == object else series)
        return
    try:
        table = pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"expected a path, a DataFrame or an Arrow table ({error})") from None
    for heading, place in _places(wanted, table.column_names).items():
        yield from ((heading, piece) for piece in _pieces(table.column(place)))


def _arrow_cells(path: Path, kind: str, wanted: Sequence[Heading]) -> Cells:
    import pyarrow.dataset

    try:
        dataset = pyarrow.dataset.dataset(path, format=kind)
        names = dataset.schema.names
        for heading, place in _places(wanted, names).items():
            column = dataset.to_table(columns=[names[place]]).column(0)
            yield from ((heading, piece) for piece in _pieces(column))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot be read as {kind}: {error}") from None


def _pieces(column: pa.ChunkedArray) -> list[pa.Array]:
    return list(column.chunks or [column.combine_chunks()])


def _text_grid(path: Path, layout: Layout) -> Iterator[list[pa.Array]]:
    """Every line as text cells, a batch at a time. An empty cell is ""; one that a line lacks is null."""
    import duckdb

    given = {"path": glob.escape(str(path.resolve())), "encoding": layout.encoding}
    given |= {"separator": layout.separator} if layout.separator else {}
    query = READ_CSV + ", delim = $separator" * ("separator" in given)
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("set enable_progress_bar = false")
            width = len(database.execute(f"describe {query})", given).fetchall())
            # A spare column catches a line's surplus cell, which would otherwise be dropped unseen.
            names = [f"cell {place}" for place in range(width + 1)]
            lines = database.sql(f"{query}, names = $names)", params={**given, "names": names})
            yield from (batch.columns for batch in lines.to_arrow_reader(BATCH_ROWS))
    except (duckdb.Error, OSError) as error:
        cause = " ".join(str(error).split("Possible")[0].split("The search space")[0].split())
        raise InputError(
            f"cannot be read as CSV: {cause[:400]} (save it as CSV UTF-8, or set separator, "
            'or encoding = "latin-1" or "utf-16", in [data])'
        ) from None


def _sheet_grid(path: Path, layout: Layout) -> Iterator[list[pa.Array]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = book.sheet_names
            if layout.sheet is not None and layout.sheet not in sheets:
                raise unknown("sheet", layout.sheet, sheets)
            rows = book.get_sheet_by_name(layout.sheet or sheets[0], load_merged_cells=False).to_python()
    except (CalamineError, OSError) as error:
        raise InputError(f"cannot be read as a workbook: {error}") from None
    if rows:
        yield [pa.array([spell(cell) for cell in column]) for column in zip(*rows, strict=True)]


def _grid_cells(grid: Iterator[list[pa.Array]], wanted: Sequence[Heading], layout: Layout) -> Cells:
    """The cells under the header, which is the first row that names the wanted columns."""
    first = next(grid, None)
    if first is None or not len(first[0]):
        raise InputError("the table is empty")
    start, names = _header(first, wanted, layout)
    places = _places(wanted, names)
    width = max((place for place, name in enumerate(names, 1) if name), default=0)
    for columns in chain([[column[start:] for column in first]], grid):
        filled = _whole_rows(columns, width)
        _require_closed_quotes(columns, width)
        for heading, place in places.items():
            yield heading, columns[place] if filled.all() else columns[place].filter(filled)


def _header(columns: list[pa.Array], wanted: Sequence[Heading], layout: Layout) -> tuple[int, list[str]]:
    """The number of the first row of data, and the columns' names."""
    top = list(zip(*(column[:HEADER_WITHIN].to_pylist() for column in columns), strict=True))
    if layout.columns or not layout.header:
        width = max(sum(cell is not None for cell in row) for row in top)
        names = list(layout.columns) or [str(place + 1) for place in range(width)]
        if len(names) > width:
            raise InputError(f"columns lists {len(names)} names, but {_shape(top[0])}")
        return 0, names
    if any(isinstance(heading, int) for heading in wanted):
        raise InputError("a column is given by its number; name it, or set header = false in [data]")
    rows = [[(cell or "").strip() for cell in row] for row in top]
    sought = {_plain(str(heading)) for heading in wanted}
    found = [len(sought.intersection(map(_plain, row))) for row in rows]
    if not any(found) and len(sought) > 1:
        raise InputError(
            f"no row near the top names the columns {', '.join(map(repr, wanted[:5]))}; "
            f"{_shape(top[0])}. With no header, list the names as columns = [...] in [data]; "
            "in a workbook, choose the sheet with sheet = NAME"
        )
    best = found.index(max(found))
    return best + 1, rows[best]


def _shape(row: Sequence[str | None]) -> str:
    width = sum(cell is not None for cell in row)
    start = " | ".join(cell for cell in row if cell)[:120]
    return (
        f'the table starts {start!r} and splits into {width} (if wrongly, set separator, such as " " or ";")'
    )


def _whole_rows(columns: list[pa.Array], width: int) -> Mask:
    """Which rows hold anything. A row with too few or too many cells may have its values shifted."""
    used = np.zeros(len(columns[0]), bool)
    for column in columns:
        used = used if used.all() else used | _holds_text(column)
    short = used & columns[width - 1].is_null().to_numpy(zero_copy_only=False)
    ragged = np.logical_or.reduce([short, *map(_holds_text, columns[width:])])
    if ragged.any():
        cells = [column[int(ragged.argmax())].as_py() for column in columns]
        row = [cell for cell in cells if cell is not None]
        raise InputError(
            f"the row {' | '.join(row)[:160]!r} has {len(row)} cells, but {width} columns have names; "
            "mend or remove it, quote cells that hold the separator, or set separator in [data]"
        )
    return used


def _require_closed_quotes(columns: list[pa.Array], width: int) -> None:
    """Two stray quotes make one cell of the lines between them, with a row's separators for each line."""
    for cells in columns if width > 3 else ():  # in a narrower table, an address could look the same
        if (text := cells.buffers()[2]) and b"\n" in text.to_pybytes():
            for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
                if cell.count("\n") * (width - 1) in map(cell.count, ",;\t|"):
                    raise InputError(f"the cell {cell[:80]!r} runs over whole rows; close its opening quote")


def _holds_text(cells: pa.Array) -> Mask:
    holds = pc.and_(pc.greater(pc.binary_length(cells), 0), pc.invert(pc.ascii_is_space(cells)))
    return np.asarray(holds.fill_null(False))


def _places(wanted: Sequence[Heading], names: Sequence[str]) -> dict[Heading, int]:
    """Matching is loose, so a slip of case in a graph file would make two variables of one column."""
    headings: dict[int, Heading] = {}
    for heading in wanted:
        other = headings.setdefault(_place(heading, names), heading)
        if other != heading:
            raise InputError(f"{other!r} and {heading!r} both name one column; spell it one way throughout")
    return {heading: place for place, heading in headings.items()}


def _place(heading: Heading, names: Sequence[str]) -> int:
    if isinstance(heading, int):
        if not 1 <= heading <= len(names):
            raise InputError(
                f"there is no column {heading}: the table has {len(names)}, counted from 1 "
                '(if it has more, set separator, such as " ", in [data])'
            )
        return heading - 1
    exact = [place for place, name in enumerate(names) if name == heading]
    places = exact or [place for place, name in enumerate(names) if _plain(name) == _plain(heading)]
    if not places:
        raise unknown("column", heading, filter(None, names))
    if len(places) > 1:
        raise InputError(f"{len(places)} columns are named {heading!r}; rename all but one")
    return places[0]


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
