"""The tables that only some studies store, each with what it means."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from stratsim.results.report.blocks import Table
from stratsim.results.tabulate import stored_columns, tabulate

if TYPE_CHECKING:
    from stratsim.results.results import Results

MOST_ROWS = 200


class Meaning(NamedTuple):
    title: str
    caption: str = ""
    folded: bool = False


MEANINGS = {
    "stability": Meaning(
        "Whether the rule settles",
        "Swing is how far the published rule still moves from round to round, in standard deviations.",
    ),
    "rounds": Meaning("The rule published in each round", folded=True),
    "flips": Meaning(
        "Where a verdict flips",
        "The verdict changes under a rival variant, or as a parameter passes from low to high.",
    ),
    "influence": Meaning("The sources of doubt, in figures", folded=True),
    "constraints": Meaning("Constraints, checked on fresh agents"),
    "frontier": Meaning("The rules on and near the frontier", folded=True),
}


def further(results: "Results", *names: str) -> Iterator[Table]:
    for name in names:
        if rows := results.records(name):
            title, caption, folded = MEANINGS[name]
            grid = tabulate(rows, stored_columns(rows), MOST_ROWS)
            yield Table(title, grid, caption, f"{name}.arrow", folded or len(rows) > 40, code="score")
