"""The trade between improvement and accuracy, with the designed rule and the current one on it."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from stratsim.results.plots.curves import column
from stratsim.results.plots.sheet import MARGIN, Sheet, zero_line
from stratsim.results.plots.style import AMBER, BLUE, FAINT, GREY, INK, MUTED, height, metric_name, wrap
from stratsim.results.wording import Row

ROLES: dict[str, dict[str, Any]] = {
    "designed": {"marker": "*", "markersize": 16, "color": BLUE},
    "current": {"marker": "s", "markersize": 8, "color": AMBER},
    "threshold moved": {"marker": "^", "markersize": 8, "color": "white"},
}
FRONTIER: dict[str, Any] = {"color": BLUE, "linewidth": 1.3, "marker": "o", "markersize": 4, "zorder": 3}
OTHERS: dict[str, Any] = {"color": GREY, "linestyle": "none", "marker": ".", "zorder": 3}
BARRED: dict[str, Any] = {"color": INK, "linestyle": "none", "marker": "x", "markersize": 6, "zorder": 6}


def frontier(sheet: Sheet, rows: Sequence[Row], manifest: Row) -> None:
    special = {"linestyle": "none", "markeredgecolor": INK, "markeredgewidth": 0.8, "zorder": 5}
    series = {
        **{role: ([row for row in rows if row["role"] == role], special | ROLES[role]) for role in ROLES},
        "frontier": ([row for row in rows if row["on_frontier"]], FRONTIER),
        "beaten on both": ([r for r in rows if r["role"] not in ROLES and not r["on_frontier"]], OTHERS),
        "breaks a constraint": ([row for row in rows if not row["feasible"]], BARRED),
    }
    key: dict[str, Artist] = {name: Line2D([], [], **style) for name, (some, style) in series.items() if some}
    sheet.key(key)
    sheet.y += 0.05
    tall = 2.6 if sheet.is_narrow else 3.2
    axes = sheet.axes(MARGIN + 0.7, sheet.room - 0.85, tall)
    low, high = column(rows, "improvement_low"), column(rows, "improvement_high")
    axes.vlines(column(rows, "accuracy"), low, high, color=MUTED, linewidth=0.9, zorder=2)
    for some, style in series.values():
        axes.plot(column(some, "accuracy"), column(some, "improvement"), **style)
    zero_line(axes, manifest.get("material", 0))
    axes.grid(color=FAINT, linewidth=0.5)
    axes.set_axisbelow(True)
    axes.margins(0.07)
    label = wrap(metric_name(manifest["accuracy"]), sheet.room - 0.85)
    axes.set_xlabel(label, color=MUTED)
    axes.set_ylabel("I(f), with its 95% interval", color=MUTED)
    sheet.y += tall + 0.3 + height(label)
