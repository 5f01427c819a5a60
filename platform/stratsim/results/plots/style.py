"""Colours, marks and type, shared by every plot."""

import textwrap
from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from stratsim.results.wording import Row, printable

INK, MUTED, FAINT, WASH = "#1b2430", "#566170", "#d5dae1", "#f3f5f8"
BLUE, AMBER, RED, GREY = "#1565b0", "#eda21d", "#701c1c", "#8b95a3"
TYPE_SIZE = 9.0
LINE = 0.16  # inches from one line of type to the next

SETTINGS: dict[Any, Any] = {
    "font.size": TYPE_SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "hatch.linewidth": 0.6,
}

VERDICT_MARKS: dict[str, dict[str, Any]] = {
    "improvement": {"marker": "o", "color": BLUE, "markeredgecolor": BLUE},
    "gaming": {"marker": "D", "color": AMBER, "markeredgecolor": INK},
    "harm": {"marker": "v", "color": RED, "markeredgecolor": RED},
    "inconclusive": {"marker": "s", "color": "white", "markeredgecolor": MUTED},
    "no response": {"marker": "x", "color": MUTED, "markeredgecolor": MUTED},
}
PLAIN_MARK = {"marker": "o", "color": INK, "markeredgecolor": INK}

SERIES: list[dict[str, Any]] = [
    {"color": BLUE, "linestyle": "-", "linewidth": 2.0, "zorder": 4},
    {"color": AMBER, "linestyle": "--", "linewidth": 1.8, "zorder": 5},
    {"color": INK, "linestyle": ":", "linewidth": 1.5, "zorder": 6},
    {"color": GREY, "linestyle": "-.", "linewidth": 1.5, "zorder": 3},
]

METRIC_NAMES = {
    "improvement": "I(f)",
    "correlation": "correlation of score and label after the response",
    "moved": "share who respond",
    "cost": "mean cost",
    "accepted_after": "share accepted",
    "accuracy_after": "accuracy after the response",
    "accuracy_before": "accuracy before the response",
}


def mark(verdict: str | None, size: float = 6.5) -> dict[str, Any]:
    """Keywords for `plot` that draw a verdict's own symbol and no line."""
    shape = VERDICT_MARKS.get(verdict or "", PLAIN_MARK)
    return {**shape, "markersize": size, "markeredgewidth": 0.8, "linestyle": "none", "zorder": 8}


def verdict_key(rows: Iterable[Row]) -> dict[str, Artist]:
    present = {row.get("verdict") for row in rows}
    return {verdict: Line2D([], [], **mark(verdict)) for verdict in VERDICT_MARKS if verdict in present}


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric) or printable(metric).replace("_", " ")


def inches(text: str, size: float = TYPE_SIZE, bold: bool = False) -> float:
    """The width of the longest line."""
    font = FontProperties(size=size, weight="bold" if bold else "normal")
    lines = text.splitlines() or [""]
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines) / 72


def wrap(text: str, width: float, most: int = 3, size: float = TYPE_SIZE, bold: bool = False) -> str:
    """Text broken to fit `width` inches. Past `most` lines the middle goes: names differ at the ends."""
    text = printable(text)
    letters = max(4, int(len(text) * width / max(inches(text, size, bold), 0.01)))
    while True:
        wrapped = "\n".join(_lines(text, letters, most))
        if letters <= 4 or inches(wrapped, size, bold) <= width:
            return wrapped
        letters -= 1


def _lines(text: str, letters: int, most: int) -> list[str]:
    # textwrap breaks after hyphens only; a private-use letter keeps real ones apart from underscores.
    disguised = text.replace("-", "\ue000").replace("_", "-")
    lines = [line.replace("-", "_").replace("\ue000", "-") for line in textwrap.wrap(disguised, letters)]
    if len(lines) <= most:
        return lines
    if most == 1:
        return [f"{text[: letters // 2]}\u2026{text[-((letters - 1) // 2) :]}"]
    return [*lines[: most - 1], f"\u2026{text[1 - letters :]}"]


def height(text: str) -> float:
    return LINE * (text.count("\n") + 1)
