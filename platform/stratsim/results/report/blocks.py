"""The pieces that a report is made of. They hold plain text; the template alone writes markup."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure

from stratsim.results.plots.plots import Plots
from stratsim.results.plots.sheet import NARROW, WIDE
from stratsim.results.report.svg import svg_address
from stratsim.results.tabulate import Grid


@dataclass(frozen=True)
class Table:
    """`source` is where the rows that are left out can be found; a `folded` table opens on a click.

    The column headed `code` is set in a fixed-width font.
    """

    title: str
    grid: Grid
    caption: str = ""
    source: str = "manifest.json"
    folded: bool = False
    code: str = ""
    kind = "table"


@dataclass(frozen=True)
class Image:
    address: str
    width: int
    height: int


@dataclass(frozen=True)
class Picture:
    """Drawn twice, since type that suits a desk is too small to read when a phone shrinks it."""

    title: str
    caption: str
    wide: Image
    narrow: Image
    kind = "picture"


@dataclass(frozen=True)
class Listing:
    title: str
    text: str
    caption: str = ""
    folded: bool = False
    kind = "listing"


@dataclass(frozen=True)
class Points:
    title: str
    sentences: list[str]
    kind = "points"


Block = Table | Picture | Listing | Points


def picture(plots: Plots, draw: Callable[[Plots], Figure], caption: str) -> Picture:
    wide, narrow = (draw(plots(width, titled=False)) for width in (WIDE, NARROW))
    return Picture(str(wide.get_label()), caption, _image(wide), _image(narrow))


def _image(figure: Figure) -> Image:
    width, height = (round(96 * side) for side in figure.get_size_inches())
    return Image(svg_address(figure), width, height)
