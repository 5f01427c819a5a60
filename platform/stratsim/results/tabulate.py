"""Stored tables as cells of text, for the terminal, the notebook and the report alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from stratsim.results.cases import failed
from stratsim.results.wording import BLANK, Row, interval, missing, number, printable, share, signed


@dataclass(frozen=True)
class Column:
    heading: str
    cell: Callable[[Row], str]
    is_text: bool = False


@dataclass(frozen=True)
class Grid:
    """A table ready to print. `left` numbers the columns of text; `omitted` counts rows left out."""

    header: list[str]
    rows: list[list[str]]
    left: set[int]
    omitted: int


def tabulate(rows: Sequence[Row], columns: Iterable[Column], most: int) -> Grid:
    """The first `most` rows, without the columns that are blank in all of them."""
    cells = [(column, [column.cell(row) for row in rows[:most]]) for column in columns]
    cells = [(column, texts) for column, texts in cells if set(texts) != {BLANK}]
    return Grid(
        header=[printable(column.heading) for column, _ in cells],
        rows=[list(line) for line in zip(*(texts for _, texts in cells), strict=True)],
        left={index for index, (column, _) in enumerate(cells) if column.is_text},
        omitted=max(0, len(rows) - most),
    )


def text_column(name: str, heading: str | None = None) -> Column:
    return Column(heading or name, lambda row: printable(row.get(name)), is_text=True)


def number_column(
    name: str, heading: str | None = None, write: Callable[[float | None], str] = number
) -> Column:
    return Column(heading or name.replace("_", " "), lambda row: write(row.get(name)))


def change_column(metric: str, heading: str) -> Column:
    """A share before and after the response."""

    def cell(row: Row) -> str:
        before, after = row.get(f"{metric}_before"), row.get(f"{metric}_after")
        return BLANK if missing(after) else f"{share(before)} -> {share(after)}"

    return Column(heading, cell)


def _verdict(row: Row) -> str:
    return "failed" if failed(row) else printable(row.get("verdict"))


IMPROVEMENT = [number_column("improvement", "I(f)", signed), Column("95% interval", interval)]


def summary_columns(keys: Iterable[str]) -> list[Column]:
    return [
        *map(text_column, keys),
        Column("verdict", _verdict, is_text=True),
        *IMPROVEMENT,
        *(number_column(name, write=share) for name in ("moved", "improved", "gamed", "harmed")),
        number_column("cost"),
        change_column("accepted", "accepted"),
    ]


def group_columns(keys: Iterable[str], group: str) -> list[Column]:
    return [*map(text_column, keys), text_column("value", group), *summary_columns([])]
