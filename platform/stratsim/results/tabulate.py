"""Stored tables as cells of text, for the terminal, the notebook and the report alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from stratsim.results.cases import failed, grouped
from stratsim.results.wording import (
    BLANK,
    Row,
    interval,
    label_writer,
    missing,
    number,
    printable,
    share,
    signed,
)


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


def change_column(metric: str, heading: str, write: Callable[[float | None], str] = share) -> Column:
    """A metric before and after the response."""

    def cell(row: Row) -> str:
        before, after = row.get(f"{metric}_before"), row.get(f"{metric}_after", row.get(metric))
        return BLANK if missing(after) else f"{write(before)} -> {write(after)}"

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


def summary_grid(rows: Sequence[Row], keys: Iterable[str], most: int) -> Grid:
    """Failed cases come last, so that they cannot crowd out the results."""
    return tabulate(sorted(rows, key=failed), summary_columns(keys), most)


def group_columns(keys: Iterable[str], group: str) -> list[Column]:
    return [*map(text_column, keys), text_column("value", group), *summary_columns([])]


def doubt_grid(rows: Sequence[Row], most: int) -> Grid:
    columns = [
        *map(text_column, ("scenario", "variant", "rule", "verdict")),
        IMPROVEMENT[0],
        number_column("agents_se", "sd from agents"),
        number_column("fit_sd", "sd from fit"),
        number_column("guess_sd", "sd from guesses"),
        Column("95% of guesses", partial(interval, metric="guess")),
        number_column("same_verdict", write=share),
        number_column("best", write=share),
    ]
    return tabulate(rows, columns, most)


def overview_grid(rows: Sequence[Row], most: int) -> Grid:
    """Many cases, by rule: the range of I(f), and how many cases have each verdict."""
    keys = [key for key in ("scenario", "rule") if key in rows[0]]
    lines = []
    for cases in grouped(rows, keys):
        values = [case["improvement"] for case in cases if not failed(case)]
        ends = {"lowest I(f)": min(values, default=None), "highest I(f)": max(values, default=None)}
        lines.append({**{key: cases[0][key] for key in keys}, **ends, **Counter(map(_verdict, cases))})
    columns = [
        *map(text_column, keys),
        *(number_column(end, write=signed) for end in ("lowest I(f)", "highest I(f)")),
        *(
            number_column(name, write=lambda count: f"{count or 0:,}")
            for name in dict.fromkeys(map(_verdict, rows))
        ),
    ]
    return tabulate(lines, columns, most)


def measure_columns(keys: Iterable[str], manifest: Row) -> list[Column]:
    """The metrics beyond the headline, of which a run has those that apply to it."""
    return [
        *map(text_column, keys),
        change_column("label_accepted", f"{manifest['label']} among the accepted", label_writer(manifest)),
        change_column("accuracy", "accuracy"),
        change_column("payoff", "payoff", number),
        number_column("fell_short", "paid and fell short", lambda value: share(value or None)),
        number_column("burden"),
        number_column("no_recourse", write=share),
        number_column("regret"),
    ]


def stored_columns(rows: Sequence[Row]) -> Iterator[Column]:
    """The columns of any table, each written as its type suggests. The two ends of an interval make one."""
    for name in rows[0] if rows else ():
        value = next((row[name] for row in rows if not missing(row[name])), None)
        metric, _, end = name.rpartition("_")
        if end == "low" and f"{metric}_high" in rows[0]:
            yield Column("95% interval", partial(interval, metric=metric))
        elif name == "improvement":
            yield IMPROVEMENT[0]
        elif name != "toml" and not (end in ("high", "se") and f"{metric}_low" in rows[0]):
            yield _typed_column(name, value)


def _typed_column(name: str, value: object) -> Column:
    heading = name.replace("_", " ")
    if isinstance(value, bool):
        return Column(heading, lambda row: {True: "yes", False: "no"}.get(row[name], BLANK), is_text=True)
    if isinstance(value, int):
        return Column(heading, lambda row: BLANK if row[name] is None else f"{row[name]:,}")
    return number_column(name) if isinstance(value, float) else text_column(name, heading)
