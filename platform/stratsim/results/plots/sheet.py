"""A figure laid out from the top down, in inches, so that type keeps its size however much is drawn."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import BboxTransformTo, ScaledTranslation

from stratsim.errors import InputError
from stratsim.results.plots.style import FAINT, INK, LINE, MUTED, TYPE_SIZE, height, inches, wrap

WIDE, NARROW = 8.0, 3.7
MARGIN = 0.1
MOST_PANELS = 120


class Chart(Figure):
    """A figure that shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


class Sheet:
    """`y` is the distance from the top edge to where the next thing goes."""

    def __init__(self, width: float = WIDE, titled: bool = True) -> None:
        self.width = width
        self.room = width - 2 * MARGIN
        self.is_narrow = width < 6
        self.y = MARGIN
        self.figure = Chart(figsize=(width, 1), dpi=130, facecolor="white")
        self.figure.set_layout_engine("none")
        self._titled = titled
        top_left = ScaledTranslation(0, 1, BboxTransformTo(self.figure.bbox))
        self._from_top = self.figure.dpi_scale_trans + top_left
        self._boxes: list[tuple[Axes, float, float, float, float]] = []

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(x, -y, text, **{"va": "top", "transform": self._from_top, **style})

    def title(self, text: str) -> None:
        self.figure.set_label(text)
        if self._titled:
            wrapped = wrap(text, self.room, size=12, bold=True)
            self.text(MARGIN, self.y, wrapped, size=12, weight="bold")
            self.y += 1.3 * height(wrapped) + 0.08

    def heading(self, text: str) -> None:
        wrapped = wrap(text, self.room, bold=True)
        self.text(MARGIN, self.y + 0.05, wrapped, weight="bold")
        self.y += height(wrapped) + 0.08

    def remark(self, text: str) -> None:
        if text:
            wrapped = wrap(text, self.room, most=6)
            self.text(MARGIN, self.y, wrapped, color=MUTED)
            self.y += height(wrapped) + 0.06

    def key(self, entries: Mapping[str, Artist]) -> None:
        if not entries:
            return
        labels = [wrap(label, self.room - 0.5, most=1) for label in entries]
        widths = [inches(label) + 0.42 for label in labels]
        columns = len(labels) if sum(widths) <= self.room else max(1, int(self.room / max(widths)))
        self.figure.legend(
            list(entries.values()), labels, ncols=columns, loc="upper left", frameon=False,
            bbox_to_anchor=(MARGIN, -self.y), bbox_transform=self._from_top,
            borderpad=0, borderaxespad=0, columnspacing=1.0, handletextpad=0.5,
        )  # fmt: skip
        self.y += 0.2 * math.ceil(len(labels) / columns) + 0.08

    def axes(self, left: float, width: float, tall: float) -> Axes:
        """Axes whose top is at `y`; the caller moves `y` on."""
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor="none")
        self._boxes.append((axes, left, self.y, width, tall))
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.spines["bottom"].set_color(MUTED)
        axes.tick_params(colors=MUTED, labelsize=TYPE_SIZE - 1, length=3)
        axes.tick_params(axis="y", length=0)
        for axis, count in ((axes.xaxis, max(2, round(width / 0.55))), (axes.yaxis, 4)):
            axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(tick))
        return axes

    def panels(
        self, names: Sequence[str], x_label: str, tall: float = 1.5, across: int = 3, bold: bool = True
    ) -> list[Axes]:
        """A small plot under each name, in rows."""
        if len(names) > MOST_PANELS:
            raise InputError(f"{len(names):,} panels are too many to read; pick some, as in rule=['a', 'b']")
        across = 1 if self.is_narrow else 2 if len(names) == 4 else min(across, len(names))
        cell, panels = self.room / across, []
        for start in range(0, len(names), across):
            titles = [wrap(name, cell - 0.15, bold=bold) for name in names[start : start + across]]
            self.y += max(map(height, titles)) + 0.12
            for column, title in enumerate(titles):
                left = MARGIN + column * cell
                self.text(left, self.y - 0.1, title, weight="bold" if bold else "normal", va="bottom")
                panels.append(self._panel(left + 0.55, cell - 0.75, tall, x_label))
            self.y += tall + 0.36 + LINE
        return panels

    def _panel(self, left: float, width: float, tall: float, x_label: str) -> Axes:
        axes = self.axes(left, width, tall)
        axes.grid(axis="y", color=FAINT, linewidth=0.5)
        axes.set_axisbelow(True)
        axes.set_xlabel(wrap(x_label, width, most=1), color=MUTED, labelpad=2)
        return axes

    def finish(self) -> Figure:
        total = self.y + MARGIN
        self.figure.set_size_inches(self.width, total)
        for axes, left, top, width, tall in self._boxes:
            axes.set_position((left / self.width, 1 - (top + tall) / total, width / self.width, tall / total))
        return self.figure


def tick(value: float, _position: object = None) -> str:
    """Short enough for a margin: 12k, 3M, 0.05."""
    scale, suffix = next((s for s in ((1e9, "G"), (1e6, "M")) if abs(value) >= s[0]), (1, ""))
    if 1e4 <= abs(value) < 1e6:
        scale, suffix = 1e3, "k"
    return f"{round(value / scale, 14) + 0.0:.6g}{suffix}".replace("-", "\u2212")


def percent(value: float, _position: object = None) -> str:
    return f"{100 * value:.4g}%"


def zero_line(axes: Axes, material: float = 0) -> None:
    """Zero, and the band around it in which a change is too small to matter."""
    axes.axhline(0, color=INK, linewidth=0.9, zorder=2)
    if material:
        axes.axhspan(-material, material, color=FAINT, linewidth=0, zorder=1)


def share_limits(panels: Sequence[Axes]) -> None:
    """One vertical scale, so that panels compare by eye."""
    for axes in panels[1:]:
        axes.sharey(panels[0])
    panels[0].autoscale(axis="y")
