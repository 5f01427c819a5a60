"""Results as plain text for a terminal. Nothing here needs pandas."""

import textwrap
import unicodedata
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

from stratsim.results.cases import failed, grouped, latest, milestones, naming_keys
from stratsim.results.tabulate import Grid, doubt_grid, group_columns, summary_grid, tabulate
from stratsim.results.wording import Row, case_name, counted, printable

if TYPE_CHECKING:
    from stratsim.results.results import Results

MOST_ROWS = 60
MOST_ERRORS = 5
PROSE_WIDTH = 100


def summary_text(results: "Results") -> str:
    """What `stratsim run` prints: the table, the table by group, the finding, the notes and the folder."""
    keys = naming_keys(results.manifest)
    rows = milestones(results.records("summary"), keys)
    is_abridged = len(rows) < len(results.records("summary"))
    doubt = results.records("doubt")
    blocks = [
        f"{printable(results.manifest.get('name', 'results'))}: {subtitle(results.manifest)}",
        grid_text(summary_grid(rows, keys, MOST_ROWS), "summary") if rows else "",
        "The first two rounds and the last are shown; summary.arrow has them all." * is_abridged,
        *_group_tables(results, keys),
        f"Doubt:\n{grid_text(doubt_grid(doubt, MOST_ROWS), 'doubt')}" if doubt else "",
        "\n".join(_paragraph(finding) for finding in results.headline),
        "\n".join(_paragraph(f"Note: {note}") for note in warnings_of(results)),
        f"Stored in {printable(results.location)}",
    ]
    return "\n\n".join(filter(None, blocks))


def subtitle(manifest: Row) -> str:
    """The size of the run and what I(f) measures, on one line."""
    facts = [counted(manifest["agents"], "agent")] if manifest.get("agents") else []
    if facts and manifest.get("table_rows"):
        facts[0] += f" from a table of {counted(manifest['table_rows'], 'row')}"
    facts += [counted(len(manifest["nodes"]), "variable")] if "nodes" in manifest else []
    facts += [f"seed {manifest['seed']}"] if "seed" in manifest else []
    line = f"{', '.join(facts) or counted(len(manifest.get('scenarios', [])), 'scenario')}."
    if manifest.get("label"):
        direction = "fall" if manifest.get("prefer") == "lower" else "rise"
        line += f" Improvement, I(f), is the mean {direction} in {printable(manifest['label'])}."
    return line


def warnings_of(results: "Results") -> list[str]:
    """The run's notes, and a sentence for each of the first reasons why cases failed."""
    keys = naming_keys(results.manifest)
    reasons = grouped(filter(failed, results.records("summary")), ["error"])
    lines = [_failure(cases, keys) for cases in reasons[:MOST_ERRORS]]
    if len(reasons) > MOST_ERRORS:
        lines.append(f"{sum(map(len, reasons)):,} cases failed in all; the summary's error column says why.")
    return [*results.notes, *lines]


def _failure(cases: Sequence[Row], keys: Sequence[str]) -> str:
    others = f" and {counted(len(cases) - 1, 'other case')}" if len(cases) > 1 else ""
    return f"The case {case_name(cases[0], keys)}{others} failed: {cases[0]['error']}"


def _group_tables(results: "Results", keys: Sequence[str]) -> Iterator[str]:
    """These would bury the summary of a sweep or of rival variants, so there they are only named."""
    for members in grouped(latest(results.records("by_group"), keys), ["group"]):
        group = members[0]["group"]
        if {"point", "replicate", "variant"}.isdisjoint(results.keys):
            grid = tabulate(members, group_columns(keys, group), MOST_ROWS)
            yield f"By {printable(group)}:\n{grid_text(grid, 'by_group')}"
        else:
            yield f"The figures by {printable(group)} are in by_group.arrow."


def _paragraph(sentence: str) -> str:
    line = printable(" ".join(sentence.split()))
    return textwrap.fill(line, PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)


def grid_text(grid: Grid, table: str) -> str:
    rest = f"\n... and {counted(grid.omitted, 'more row')} in {table}.arrow" if grid.omitted else ""
    return text_table(grid.header, grid.rows, grid.left) + rest


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Cells in aligned columns under a ruled header: those numbered in `left` flush left, the rest right."""
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(_pad(cell, widths[index], index in left) for index, cell in enumerate(line)).rstrip()
        for line in lines
    )


def _pad(cell: str, width: int, left: bool) -> str:
    padding = " " * (width - _width(cell))
    return cell + padding if left else padding + cell


def _width(cell: str) -> int:
    """Terminal cells taken: two for an East Asian wide character, none for a combining mark."""
    return sum(
        2 if unicodedata.east_asian_width(letter) in "WF" else not unicodedata.combining(letter)
        for letter in cell
    )
