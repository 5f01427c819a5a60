"""Plots with one rung for each case, and its name at the left. They grow downwards, so any number fits."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from stratsim.errors import InputError
from stratsim.results.cases import grouped
from stratsim.results.plots.curves import column
from stratsim.results.plots.sheet import MARGIN, Sheet, percent
from stratsim.results.plots.style import (
    AMBER,
    BLUE,
    FAINT,
    GREY,
    INK,
    LINE,
    MUTED,
    RED,
    WASH,
    height,
    inches,
    mark,
    verdict_key,
    wrap,
)
from stratsim.results.tabulate import Column, change_column, number_column, tabulate, text_column
from stratsim.results.wording import Row, case_name, missing, share, signed

MOST_RUNGS = 400
INDENT, GAP = 0.12, 0.18

EFFECTS: dict[str, dict[str, Any]] = {
    "improved": {"facecolor": BLUE, "edgecolor": "white"},
    "gamed": {"facecolor": AMBER, "edgecolor": "white", "hatch": "////"},
    "harmed": {"facecolor": RED, "edgecolor": "white", "hatch": "xxx"},
}


class Ladder:
    """Writes the names. With `headings` keys, rungs that share them stand together under one bold line."""

    def __init__(
        self, sheet: Sheet, rows: Sequence[Row], headings: Sequence[str], keys: Sequence[str]
    ) -> None:
        if len(rows) > MOST_RUNGS:
            raise InputError(f"{len(rows):,} cases are too many to read; pick some, as in rule=['a', 'b']")
        self.sheet = sheet
        self.rows: list[Row] = []
        self.places: list[float] = []
        self.left = MARGIN
        self.tall = 0.0
        self._blocks: list[tuple[float, float]] = []
        sheet.y += 2 * LINE if len(rows) > 24 else LINE
        for block in grouped(rows, headings):
            if headings:
                self._heading(case_name(block[0], headings))
            start = self.tall
            for row in block:
                self._rung(
                    row, case_name(row, keys), INDENT if headings else 0, 0.2 if len(rows) < 9 else 0.08
                )
            self._blocks.append((start, self.tall))
        self.right = sheet.width - MARGIN

    def _heading(self, name: str) -> None:
        text = wrap(name, self.sheet.room, bold=True)
        self.tall += height(text) + 0.12
        self.sheet.text(MARGIN, self.sheet.y + self.tall - 0.03, text, weight="bold", va="bottom")

    def _rung(self, row: Row, name: str, indent: float, padding: float) -> None:
        text = wrap(name, (0.36 if self.sheet.is_narrow else 0.28) * self.sheet.room, most=4)
        step = height(text) + padding
        self.sheet.text(MARGIN + indent, self.sheet.y + self.tall + step / 2, text, va="center")
        self.left = max(self.left, MARGIN + indent + inches(text) + GAP)
        self.rows.append(row)
        self.places.append(self.tall + step / 2)
        self.tall += step

    def figures(self, columns: Sequence[Column]) -> None:
        """Columns of text at the right edge, which take their room from the axes."""
        grid = tabulate(self.rows, columns, MOST_RUNGS)
        for index, heading in reversed(list(enumerate(grid.header))):
            cells = [line[index].replace("->", "\u2192") for line in grid.rows]
            width = max(map(inches, {heading, *cells}))
            x, align = (self.right - width, "left") if index in grid.left else (self.right, "right")
            self.sheet.text(x, self.sheet.y - 0.02, heading, ha=align, va="bottom", color=MUTED)
            for place, cell in zip(self.places, cells, strict=True):
                self.sheet.text(x, self.sheet.y + place, cell, ha=align, va="center")
            self.right -= width + GAP

    def axes(self, *labels: str) -> list[Axes]:
        """Axes side by side, one for each label, with inches from the top as their vertical unit."""
        cell = (self.right - self.left + GAP) / len(labels)
        panels = [
            self.sheet.axes(self.left + n * cell, cell - GAP - 0.1, self.tall) for n in range(len(labels))
        ]
        texts = [wrap(label, cell - 0.1, most=4) for label in labels]
        for axes, text in zip(panels, texts, strict=True):
            axes.set(ylim=(self.tall, 0), yticks=[])
            axes.set_xlabel(text, color=MUTED)
            axes.tick_params(labeltop=len(self.rows) > 24)
            self._backdrop(axes)
        self.sheet.y += self.tall + 0.28 + max(map(height, texts))
        return panels

    def _backdrop(self, axes: Axes) -> None:
        """Guides for the eye, which stop at the headings, since long ones run across the axes."""
        across = axes.get_yaxis_transform()
        for start, end in self._blocks:
            axes.add_artist(Rectangle((0, start), 1, end - start, color=WASH, transform=across, zorder=0))
        axes.grid(axis="x", color="white", linewidth=1)
        axes.set_axisbelow(True)
        axes.hlines(self.places, 0, 1, transform=across, color=FAINT, linewidth=0.5, zorder=1)

    def zero(self, axes: Axes, material: float) -> None:
        for start, end in self._blocks:
            axes.plot([0, 0], [start, end], color=INK, linewidth=0.9, zorder=2, solid_capstyle="butt")
            if material:
                axes.fill_betweenx([start, end], -material, material, color=FAINT, linewidth=0, zorder=1)

    def estimates(self, axes: Axes, material: float = 0) -> None:
        """I(f) as the verdict's mark on its interval, with a pale stem from zero."""
        self.zero(axes, material)
        mean, low, high = (column(self.rows, f"improvement{end}") for end in ("", "_low", "_high"))
        colours = [mark(row.get("verdict"))["markeredgecolor"] for row in self.rows]
        axes.hlines(self.places, 0, mean, colors=colours, linewidth=7, alpha=0.16, zorder=2)
        axes.hlines(self.places, low, high, colors=colours, linewidth=1.6, zorder=3)
        axes.scatter(
            [*low, *high], self.places * 2, marker="|", s=26, c=colours * 2, linewidths=1.1, zorder=3
        )
        for row, place, value in zip(self.rows, self.places, mean, strict=True):
            axes.plot(value, place, **mark(row.get("verdict")))
        axes.margins(x=0.07)


def improvement_label(manifest: Row) -> str:
    direction = "fall" if manifest.get("prefer") == "lower" else "rise"
    known = "label" in manifest and "prefer" in manifest
    return f"I(f){f': mean {direction} in ' + manifest['label'] if known else ''}, with its 95% interval"


def split_keys(keys: Sequence[str]) -> tuple[list[str], list[str]]:
    """Rules head the blocks if anything else varies; otherwise they name the rungs."""
    rest = [key for key in keys if key != "rule"]
    return (["rule"], rest) if rest else ([], ["rule"])


def intervals(sheet: Sheet, rows: Sequence[Row], keys: Sequence[str], manifest: Row) -> None:
    material = manifest.get("material", 0)
    band = {"too small to matter": Patch(color=FAINT)} if material else {}
    sheet.key({**(verdict_key(rows) if sheet.is_narrow else {}), **band})
    ladder = Ladder(sheet, rows, *split_keys(keys))
    if not sheet.is_narrow:
        figure = number_column("improvement", "I(f)", signed)
        ladder.figures([figure, text_column("verdict"), change_column("accepted", "accepted")])
    ladder.estimates(ladder.axes(improvement_label(manifest))[0], material)


def edges(sheet: Sheet, rows: Sequence[Row]) -> None:
    found = [
        {**row, "edge": f"{row['cause']} \u2192 {row['effect']}"}
        for row in rows
        if not missing(row["improvement"])
    ]
    if not found:
        raise InputError("no edge has a measured effect to draw")
    ladder = Ladder(sheet, found, [], ["edge"])
    ladder.figures([number_column("improvement", "I(f)", signed)])
    ladder.estimates(ladder.axes("I(f) of the witness rule, with its interval")[0])


def movers(sheet: Sheet, rows: Sequence[Row], keys: Sequence[str]) -> None:
    sheet.key({effect: Patch(**paint) for effect, paint in EFFECTS.items()})
    ladder = Ladder(sheet, rows, *split_keys(keys))
    shown = ["moved"] if sheet.is_narrow else [*EFFECTS, "moved"]
    ladder.figures([number_column(name, write=share) for name in shown])
    (axes,) = ladder.axes("share of all people")
    start = [0.0] * len(rows)
    for effect, paint in EFFECTS.items():
        widths = [row[effect] for row in ladder.rows]
        axes.barh(ladder.places, widths, 0.17, left=start, linewidth=0.5, zorder=3, **paint)
        start = [left + width for left, width in zip(start, widths, strict=True)]
    axes.set_xlim(0, min(1, 1.05 * max(start)) or 1)
    axes.xaxis.set_major_formatter(percent)


def groups(sheet: Sheet, rows: Sequence[Row], keys: Sequence[str], manifest: Row) -> None:
    sheet.key(verdict_key(rows))
    named = [{**row, "member": f"{row['group']} = {row['value']}"} for row in rows]
    ladder = Ladder(sheet, named, keys or ["rule"], ["member"])
    if not sheet.is_narrow:
        ladder.figures([change_column("accepted", "accepted")])
    gains, costs = ladder.axes("I(f)" if sheet.is_narrow else "I(f), with its 95% interval", "mean cost")
    ladder.estimates(gains, manifest.get("material", 0))
    costs.barh(ladder.places, [row["cost"] for row in ladder.rows], 0.13, color=GREY, zorder=3)


def influence(sheet: Sheet, rows: Sequence[Row], headings: Sequence[str]) -> None:
    ladder = Ladder(sheet, rows, headings, ["source"])
    ladder.figures([number_column("share", "of all doubt", share)])
    (axes,) = ladder.axes("standard deviation of I(f) from this source alone")
    axes.barh(ladder.places, column(ladder.rows, "sd"), 0.13, color=BLUE, zorder=3)
    axes.set_xlim(left=0)
