"""How numbers and names are written, the same way in the terminal, the plots and the report."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
"""One row of a stored table."""

BLANK = "-"


def missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits, with an exponent only where digits would be hard to count."""
    if value is None or missing(value):
        return BLANK
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def signed(value: float | None, digits: int = 3) -> str:
    return ("+" if value and value > 0 else "") + number(value, digits)


def share(value: float | None) -> str:
    """A percentage that reads 0% or 100% only when that is exactly so."""
    if value is None or missing(value):
        return BLANK
    if value in (0, 1):
        return f"{value:.0%}"
    if 0 < value < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"


def label_writer(manifest: Row) -> Callable[[float | None], str]:
    """The mean of a 0/1 label is a share."""
    return share if manifest.get("binary_label") else number


def interval(row: Row, metric: str = "improvement") -> str:
    low, high = row.get(f"{metric}_low"), row.get(f"{metric}_high")
    return BLANK if low is None or high is None or missing(low) else span(low, high)


def span(low: float, high: float, write: Callable[[float, int], str] = signed) -> str:
    """'low to high', with enough digits (six at most) to tell the two ends apart."""
    digits = next((count for count in range(3, 7) if number(low, count) != number(high, count)), 3)
    return f"{write(low, digits)} to {write(high, digits)}"


def printable(value: object) -> str:
    """A name or a setting on one line, with control characters spelt out so that they control nothing."""
    if missing(value):
        return BLANK
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(names: Iterable[object], most: int = 6) -> str:
    """'a, b and c'; past `most` names, the rest are counted."""
    words = [printable(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def case_name(row: Row, keys: Sequence[str]) -> str:
    """Such as 'scorecard, price 200, round 3': names stand alone, numbers follow their key."""
    return ", ".join(
        printable(row[key]) if isinstance(row[key], str) else f"{printable(key)} {printable(row[key])}"
        for key in keys
        if not missing(row[key])
    )
