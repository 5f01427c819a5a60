"""A metric along a swept parameter, over a grid of two, or round by round."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, NullFormatter
from numpy.typing import NDArray

from stratsim.results.cases import distinct, grouped
from stratsim.results.plots.sheet import MARGIN, Sheet, percent, share_limits, tick, zero_line
from stratsim.results.plots.style import BLUE, INK, MUTED, SERIES, mark, metric_name, verdict_key, wrap
from stratsim.results.wording import Row, case_name, printable

SHARES = ("moved", "improved", "gamed", "harmed", "accepted_before", "accepted_after", "accuracy_after")
BORDER: dict[str, Any] = {"color": "black", "linewidth": 1.5}
MOST_MARKS = 40
MOST_DRAWN = 400  # points of one curve; past this a curve is as smooth as a screen can show


def column(rows: Sequence[Row], name: str) -> NDArray[np.float64]:
    """Missing values are NaN, which leaves a gap."""
    return np.array([row.get(name) for row in rows], dtype=float)


def sweep(
    sheet: Sheet, rows: Sequence[Row], panel_keys: Sequence[str], parameter: str, metric: str, material: float
) -> None:
    """Where several cases share a value of the parameter, the line is their mean and the band their range."""
    blocks = grouped(rows, panel_keys)
    pooled = any(len(block) > len(distinct(block, parameter)) for block in blocks)
    marked = not pooled and len(distinct(rows, parameter)) <= MOST_MARKS
    band = "range over the other settings" if pooled else "95% interval"
    sheet.key(
        {
            ("mean " if pooled else "") + metric_name(metric): Line2D([], [], color=BLUE),
            **({band: Patch(color=BLUE, alpha=0.18, lw=0)} if pooled or f"{metric}_low" in rows[0] else {}),
            **(verdict_key(rows) if marked else {}),
        }
    )
    panels = sheet.panels([case_name(block[0], panel_keys) for block in blocks], parameter)
    for axes, block in zip(panels, blocks, strict=True):
        points = grouped(sorted(block, key=lambda row: row[parameter]), [parameter])
        _curve(axes, points, parameter, metric, marked)
        if metric == "improvement":
            zero_line(axes, material)
    share_limits(panels)


def _curve(axes: Axes, points: list[list[Row]], parameter: str, metric: str, marked: bool) -> None:
    x = column([point[0] for point in points], parameter)
    mean, low, high = np.array([_spread(point, metric) for point in points]).T
    axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0, rasterized=len(x) > MOST_DRAWN)
    axes.plot(x, mean, color=BLUE, linewidth=1.5, zorder=3, rasterized=len(x) > MOST_DRAWN)
    if marked:
        for place, value, point in zip(x, mean, points, strict=True):
            axes.plot(place, value, **mark(point[0]["verdict"], 5))
    if _is_geometric(x):
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=tick, minor_formatter=NullFormatter())
    elif np.all(x == np.round(x)):
        _whole_ticks(axes)


def _spread(point: list[Row], metric: str) -> tuple[float, float, float]:
    if len(point) == 1:
        return column(point, metric)[0], column(point, f"{metric}_low")[0], column(point, f"{metric}_high")[0]
    values = column(point, metric)
    return values.mean(), values.min(), values.max()


def _is_geometric(x: NDArray[np.float64]) -> bool:
    """Whether the values are more evenly spread on a logarithmic axis, and span enough to need one."""
    return bool(x[0] > 0 and x[-1] >= 50 * x[0] and np.median(x) < (x[0] + x[-1]) / 4)


def _whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def grid(
    sheet: Sheet, rows: Sequence[Row], panel_keys: Sequence[str], pair: Sequence[str], metric: str
) -> None:
    """One cell for each pair of values. The colours run from dark to light, so they read in grey too."""
    xs, ys = (sorted(distinct(rows, name)) for name in pair)
    marked = max(len(xs), len(ys)) <= 10
    sheet.key(verdict_key(rows) if marked else {"where the verdict changes": Line2D([], [], **BORDER)})
    blocks = grouped(rows, panel_keys)
    # On a fine grid, a few extreme cells would leave all the others one colour.
    low, high = np.nanquantile(column(rows, metric), [0, 1] if marked else [0.02, 0.98]).tolist()
    scale = Normalize(low, high)
    panels = sheet.panels([case_name(block[0], panel_keys) for block in blocks], pair[0], tall=1.7)
    for axes, block in zip(panels, blocks, strict=True):
        across, up = (
            np.searchsorted(ticks, column(block, name)) for ticks, name in zip((xs, ys), pair, strict=True)
        )
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[up, across] = column(block, metric)
        image = axes.imshow(cells, "cividis", scale, aspect="auto", origin="lower", interpolation="none")
        _label_cells(axes, xs, ys, pair[1])
        if not marked:
            _borders(axes, {(x, y): row["verdict"] for row, x, y in zip(block, across, up, strict=True)})
        for row, x, y in zip(block if marked else [], across, up, strict=False):
            axes.plot(
                x, y, **mark(row["verdict"], 6), path_effects=[withStroke(linewidth=2.5, foreground="white")]
            )
    bar = sheet.axes(MARGIN + 0.55, min(3.0, sheet.room - 0.75), 0.12)
    sheet.figure.colorbar(
        image,
        cax=bar,
        orientation="horizontal",
        format="%.3g",
        extend="neither" if marked else "both",
        ticks=MaxNLocator(4),
    )
    bar.set_xlabel(metric_name(metric), color=MUTED)
    sheet.y += 0.55


def _borders(axes: Axes, verdicts: dict[tuple[int, int], str]) -> None:
    """A line along each side that two cells with different verdicts share."""
    sides = [
        [(x + dx - 0.5, y + dy - 0.5), (x + 0.5, y + 0.5)]
        for (x, y), verdict in verdicts.items()
        for dx, dy in ((1, 0), (0, 1))
        if verdicts.get((x + dx, y + dy), verdict) != verdict
    ]
    axes.add_collection(LineCollection(sides, rasterized=True, **BORDER), autolim=False)


def _label_cells(axes: Axes, xs: list[float], ys: list[float], y_name: str) -> None:
    axes.grid(False)
    axes.set_ylabel(wrap(y_name, 1.7, most=1), color=MUTED, labelpad=1)
    for axis, values in ((axes.xaxis, xs), (axes.yaxis, ys)):
        places = np.linspace(0, len(values) - 1, min(len(values), 5)).round().astype(int)
        axis.set_ticks(places, [tick(float(f"{values[place]:.3g}")) for place in places])


def rounds(sheet: Sheet, rows: Sequence[Row], panel_keys: Sequence[str], metrics: Sequence[str]) -> None:
    """A row of panels for each rule, one for each metric; the controls are the broken lines."""
    styles = {
        control: SERIES[index % len(SERIES)]
        for index, control in enumerate(dict.fromkeys(row.get("control") for row in rows))
    }
    key: dict[str, Artist] = {
        printable(name): Line2D([], [], **style) for name, style in styles.items() if name
    }
    sheet.key(key)
    for block in grouped(rows, panel_keys):
        sheet.heading(case_name(block[0], panel_keys))
        panels = sheet.panels(list(map(metric_name, metrics)), "round", tall=1.25, bold=False)
        for axes, metric in zip(panels, metrics, strict=True):
            for series in grouped(block, ["control"] if key else []):
                _history(axes, series, metric, styles[series[0].get("control")])
            if metric == "improvement":
                axes.axhline(0, color=INK, linewidth=0.6, zorder=2)
            if metric in SHARES:
                axes.yaxis.set_major_formatter(percent)
            _whole_ticks(axes)


def _history(axes: Axes, series: list[Row], metric: str, style: dict[str, Any]) -> None:
    x, low, high = (column(series, name) for name in ("round", f"{metric}_low", f"{metric}_high"))
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.plot(x, column(series, metric), marker="o" if len(series) == 1 else "", **style)
