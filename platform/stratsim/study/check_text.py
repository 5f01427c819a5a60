"""What `stratsim check` prints."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from stratsim.results.memory import in_units
from stratsim.results.text import PROSE_WIDTH, text_table
from stratsim.results.wording import counted, listed, number, printable
from stratsim.simulation.summary import Row
from stratsim.study.check import Checkup

MOST_ROWS = 25


def checkup_text(checkup: Checkup) -> str:
    sizes = [counted(checkup.variables, "variable"), counted(checkup.actions, "action")]
    sizes += [counted(len(checkup.rules), "rule"), counted(checkup.agents, "agent")]
    table = f", from a table of {counted(checkup.rows, 'row')}" if checkup.rows else ""
    blocks = [
        _prose(f"{checkup.name} is valid: {', '.join(sizes)}{table}."),
        _table("", [_rule(row) for row in checkup.rules]),
        *_table_blocks(checkup),
        "\n".join(_prose(f"Warning: {warning}") for warning in checkup.warnings),
        _estimate(checkup),
    ]
    return "\n\n".join(filter(None, blocks))


def _rule(row: Row) -> dict[str, str]:
    return {
        "rule": row["rule"],
        "solver": row["solver"] + ("" if row["exact"] else " (not exact)"),
        "actions reach": listed(row["reached"]) or "-",
        "only by knock-on": listed(row["knock_on"]) or "-",
        "no action reaches": listed(row["unreached"]) or "-",
    }


def _table_blocks(checkup: Checkup) -> Iterator[str]:
    def variant(row: Row) -> dict[str, str]:
        return {"variant": row["variant"]} if len(checkup.independences_tested) > 1 else {}

    fits = [
        variant(row)
        | {"variable": row["variable"], "mechanism": row["mechanism"], "rows": f"{row['rows']:,}"}
        | {"explained": _percent(row["explained"]), "if flexible": _percent(row["flexible"])}
        for row in checkup.mechanisms
    ]
    yield _table("Share of each variable's deviance that its mechanism explains on held-out rows:", fits)
    if tested := sum(checkup.independences_tested.values()):
        found = [
            variant(row)
            | {"variable": row["variable"], "goes with": row["other"], "given": listed(row["given"], 4)}
            | {"correlation": f"{row['correlation']:.2f}"}
            for row in checkup.contradictions
        ]
        title = f"The graph implies {counted(tested, 'independence')}; the table contradicts {len(found)}"
        yield _table(f"{title}, so an edge or a common cause is missing:", found) or f"{title}."


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _table(title: str, rows: Sequence[Mapping[str, str]]) -> str:
    if not rows:
        return ""
    header, cells = list(rows[0]), [list(map(printable, row.values())) for row in rows[:MOST_ROWS]]
    left = {
        k for k, name in enumerate(header) if name not in ("rows", "explained", "if flexible", "correlation")
    }
    more = f"... and {len(rows) - MOST_ROWS:,} more; --json lists them all." * (len(rows) > MOST_ROWS)
    return "\n".join(filter(None, [_prose(title), text_table(header, cells, left), more]))


def _estimate(checkup: Checkup) -> str:
    if checkup.seconds is None:
        return ""
    settings = f" of {checkup.settings:,} settings" * (checkup.settings > 1)
    kept = "every agent" if checkup.kept >= checkup.agents else f"the first {checkup.kept:,} agents"
    return _prose(
        f"A run{settings} takes about {_duration(checkup.seconds)} on one core, and "
        f"{in_units(checkup.disk_bytes)} of disk with the rows of {kept}."
    )


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{number(seconds / length, 2)} {unit}"
    return counted(max(round(seconds), 1), "second")


def _prose(text: str) -> str:
    return textwrap.fill(printable(text), PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)
