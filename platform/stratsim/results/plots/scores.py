"""Scores before and after the response, with the pile-up at the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from stratsim.results.plots.sheet import Sheet, percent
from stratsim.results.plots.style import BLUE, FAINT, INK, TYPE_SIZE
from stratsim.results.wording import share

BINS = 40
TALLEST = 2.2  # a bin this many times higher than the highest before the response is cut off, and labelled


@dataclass(frozen=True)
class Scores:
    name: str
    before: NDArray[np.float64]
    after: NDArray[np.float64]
    threshold: float | None


def scores(sheet: Sheet, cases: Sequence[Scores]) -> None:
    line = {"threshold": Line2D([], [], color=INK, linestyle="--", linewidth=0.9)}
    sheet.key(
        {
            "before": Patch(color=FAINT),
            "after": Line2D([], [], color=BLUE, linewidth=1.6),
            **(line if any(case.threshold is not None for case in cases) else {}),
        }
    )
    for axes, case in zip(sheet.panels([case.name for case in cases], "score"), cases, strict=True):
        _histograms(axes, case)


def bin_edges(case: Scores) -> NDArray[np.float64]:
    """Even bins over all but the outermost 0.2% at each end. One starts exactly at the threshold."""
    low, high = np.quantile(np.concatenate([case.before, case.after]), [0.002, 0.998])
    anchor = low if case.threshold is None else case.threshold
    low, high = min(low, anchor), max(high, anchor)
    step = (high - low) / BINS or max(abs(anchor), 1.0) / BINS
    steps = np.arange(np.floor((low - anchor) / step), np.floor((high - anchor) / step) + 2)
    edges: NDArray[np.float64] = anchor + step * steps
    return edges


def _histograms(axes: Axes, case: Scores) -> None:
    edges = bin_edges(case)
    before, after = (np.histogram(values, edges)[0] / len(values) for values in (case.before, case.after))
    top = 1.08 * max(before.max(), min(after.max(), TALLEST * before.max())) or 1
    axes.stairs(before, edges, fill=True, color=FAINT)
    axes.stairs(after, edges, color=BLUE, linewidth=1.4, zorder=3)
    axes.set_ylim(0, top)
    axes.yaxis.set_major_formatter(percent)
    if case.threshold is not None:
        axes.axvline(case.threshold, color=INK, linestyle="--", linewidth=0.9, zorder=4)
    peak = int(after.argmax())
    at_threshold = edges[peak] == case.threshold
    if after[peak] > top or (at_threshold and after[peak] > 1.3 * before[peak]):
        rightwards = peak < len(after) / 2
        place = "just past\nthe threshold" if at_threshold else "here"
        axes.annotate(
            f"{share(after[peak])} {place}", (edges[peak + rightwards], top), (5 if rightwards else -5, -2),
            textcoords="offset points", ha="left" if rightwards else "right", va="top",
            color=BLUE, size=TYPE_SIZE - 1,
        )  # fmt: skip
