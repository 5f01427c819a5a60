"""The tables and plots of a run, a sweep, rounds, a design or an orientation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from stratsim.results.cases import (
    about,
    distinct,
    failed,
    grouped,
    is_grid,
    latest,
    naming_keys,
    swept_keys,
    varying,
)
from stratsim.results.plots.plots import Plots
from stratsim.results.report.blocks import Block, Listing, Picture, Points, Table, picture
from stratsim.results.report.further import further
from stratsim.results.tabulate import (
    doubt_grid,
    group_columns,
    measure_columns,
    overview_grid,
    stored_columns,
    summary_grid,
    tabulate,
)
from stratsim.results.wording import Row, counted, missing

if TYPE_CHECKING:
    from stratsim.results.results import Results

MOST_ROWS = 200
MOST_RUNGS = 150
MOST_PANELS = 12
MOST_PARAMETERS = 4
MOST_SCENARIOS = 4
MOST_GROUPS = 6
MOST_UNFOLDED = 24
MEASURES = {
    "burden": "Burden is the mean price of the cheapest way in, among the qualified who have one.",
    "no recourse": "No recourse is the share who cannot be accepted at any price.",
    "regret": "Regret is how much more a deeper search finds that people could have gained.",
}


def evidence(results: "Results") -> Iterator[Block]:
    if results.manifest.get("kind") == "orient":
        yield from _orientation(results)
        return
    yield from _summary(results)
    ran = [row for row in results.records("summary") if not failed(row)]
    scenarios = grouped(ran, ["scenario"] if "scenario" in results.keys else [])
    for rows in scenarios[:MOST_SCENARIOS]:
        yield from _Scenario(results, rows).plots()
    if rest := scenarios[MOST_SCENARIOS:]:
        yield Points("", [f"results.plot draws the other {counted(len(rest), 'scenario')}."])
    yield from _doubt(results)
    yield from further(results, "stability", "rounds", "constraints", "frontier")


def _orientation(results: "Results") -> Iterator[Block]:
    edges = results.records("edges")
    if edges:
        caption = "An arrow means that a rule which moved its cause was confirmed to change its effect."
        yield picture(results.plot, Plots.graph, caption)
    if 0 < sum(not missing(edge["improvement"]) for edge in edges) <= MOST_UNFOLDED:
        caption = "Each is in the units of its own effect, so lengths do not compare from edge to edge."
        yield picture(results.plot, Plots.intervals, caption)
    caption = (
        "The rule is the witness: publishing it changed the effect by I(f), on fresh agents. "
        "Undetermined edges come first, each in no particular direction."
    )
    ordered = sorted(edges, key=lambda edge: edge["status"] == "oriented")
    yield Table(
        "Every edge", tabulate(ordered, stored_columns(edges), MOST_ROWS), caption, "edges.arrow", code="rule"
    )


def _summary(results: "Results") -> Iterator[Block]:
    keys, rows = naming_keys(results.manifest), results.records("summary")
    caption = "Shares and cost are averages over everyone, whether they responded or not."
    is_long = len(rows) > MOST_UNFOLDED and not {"point", "replicate", "variant"}.isdisjoint(results.keys)
    if "round" in keys:
        ends = latest(rows, keys, controls=True)
        yield Table("The last round", summary_grid(ends, keys, MOST_ROWS), caption, "summary.arrow")
    elif is_long:
        counts = "The columns at the right count the cases with each verdict."
        yield Table("", overview_grid(rows, MOST_ROWS), counts, "summary.arrow")
    title = "Every round" if "round" in keys else "Every case" if len(keys) > 1 else ""
    folded = "round" in keys or is_long
    yield Table(title, summary_grid(rows, keys, MOST_ROWS), caption, "summary.arrow", folded)
    if results.manifest.get("toml"):
        yield Listing("The designed rule", results.manifest["toml"], "Paste it into the scenario file.")
    if results.records("frontier"):
        caption = "Along the frontier, no rule that was tried is both more accurate and more improving."
        yield picture(results.plot, Plots.frontier, caption)


def _doubt(results: "Results") -> Iterator[Block]:
    if rows := results.records("doubt"):
        caption = (
            "Each sd is the standard deviation of I(f) from one source. Same verdict is the share of guesses "
            "that keep the verdict, and best is how often the rule has the highest I(f)."
        )
        yield Table(
            "How sure the verdicts are",
            doubt_grid(rows, MOST_ROWS),
            caption,
            "doubt.arrow",
            len(rows) > MOST_UNFOLDED,
        )
    if 0 < len(results.records("influence")) <= MOST_RUNGS:
        yield picture(results.plot, Plots.influence, "The longest bar is the doubt most worth settling.")
    yield from further(results, "flips", "influence")


class _Scenario:
    """The plots of one scenario's rows. Where there are too many to draw, a caption says what is left out."""

    def __init__(self, results: "Results", rows: Sequence[Row]) -> None:
        self.results = results
        self.manifest = about(results.manifest, rows)
        self.keys = naming_keys(results.manifest)
        self.cases = latest(rows, self.keys)
        self.swept = swept_keys(self.cases, self.keys)
        self.own = {"scenario": rows[0]["scenario"]} if "scenario" in self.keys else {}
        self.main = {"variant": rows[0]["variant"]} if "variant" in self.keys else {}
        self.has_rounds = "round" in self.keys and len(distinct(rows, "round")) > 1

    def plots(self) -> Iterator[Block]:
        if self.has_rounds:
            yield from self._rounds()
        if self.swept:
            yield from self._sweep()
        if len(self.cases) <= MOST_PANELS or not self.swept:
            yield from self._cases()
        yield from self._groups()
        if self.manifest.get("graph"):
            yield self._graph()
        yield from self._measures()

    def _of_main(self, rows: Sequence[Row]) -> list[Row]:
        """The rows of the scenario as it is written, without its rival variants."""
        return [row for row in rows if self.main.items() <= row.items()]

    def _picture(self, draw: Callable[..., Figure], caption: str, **keys: Any) -> Picture:
        return picture(self.results.plot, partial(draw, **self.own, **keys), caption)

    def _first_rules(
        self, draw: Callable[..., Figure], caption: str, rows: Sequence[Row], most: int, **keys: Any
    ) -> Iterator[Block]:
        """A plot of as many rules as have `most` rows between them."""
        rules = distinct(rows, "rule")
        shown = rules[: most * len(rules) // len(rows)]
        if not shown:
            yield Points("", [f"Too many cases to draw here; see results.plot.{draw.__name__}()."])
            return
        rest = f" The first {len(shown)} of {len(rules)} rules are drawn; results.plot draws any of them."
        yield self._picture(draw, caption + (rest if shown != rules else ""), rule=shown, **keys)

    def _rounds(self) -> Iterator[Block]:
        caption = (
            "The solid line is the process itself. Each control leaves out one part of it, so a swing "
            "that a control shares is not caused by the part that it leaves out. Bands are 95% intervals."
        )
        return self._first_rules(Plots.rounds, caption, self.cases, MOST_PANELS // 2)

    def _sweep(self) -> Iterator[Block]:
        panels = [
            rows[0] for rows in grouped(self.cases, [key for key in self.keys if key not in self.swept])
        ]
        paired = "The same people are used at every setting, so settings compare fairly."
        for parameter in [None] * is_grid(self.cases, self.swept) + [*self.swept[:MOST_PARAMETERS]]:
            caption = "Each replicate draws other people." if parameter == "replicate" else paired
            yield from self._first_rules(Plots.sweep, caption, panels, MOST_PANELS, parameter=parameter)

    def _cases(self) -> Iterator[Block]:
        caption = (
            "Right of zero, people really get better. A rule that sits on zero while more are accepted "
            "only makes them look better. With many agents, an interval can be narrower than its mark."
        )
        yield from self._first_rules(Plots.intervals, caption, self.cases, MOST_RUNGS)
        caption = "Each person who responds is sorted by what the response did to the label."
        yield from self._first_rules(Plots.movers, caption, self.cases, MOST_RUNGS)
        caption = "Those near a threshold pay just enough to cross it, which leaves a gap and a pile-up."
        if all(missing(row["accepted_after"]) for row in self.cases):
            caption = "With no threshold, people buy score for as long as it is worth more than it costs."
        if self.manifest.get("kept"):
            yield from self._first_rules(
                Plots.scores, caption, self._of_main(self.cases), MOST_PANELS, **self.main
            )
        elif self.manifest.get("kind") == "run":
            yield Points("", ["No agents' rows were stored (--keep 0), so scores are not drawn."])

    def _groups(self) -> Iterator[Block]:
        own = [row for row in self.results.records("by_group") if self.own.items() <= row.items()]
        caption = "Cost is what a person spends on responding, averaged over the whole group."
        for number, members in enumerate(grouped(latest(own, self.keys), ["group"])):
            group = members[0]["group"]
            if not self.swept and number < MOST_GROUPS and self._of_main(members):
                yield from self._first_rules(
                    Plots.groups, caption, self._of_main(members), MOST_RUNGS // 2, group=group, **self.main
                )
            grid = tabulate(members, group_columns(self.keys, group), MOST_ROWS)
            yield Table(f"The figures by {group}", grid, source="by_group.arrow", folded=True)

    def _graph(self) -> Picture:
        caption = "A change improves the label only if arrows lead from it to the label. They are assumed"
        rivals = "; this is the main model, which the variants alter." if "variant" in self.keys else "."
        return self._picture(Plots.graph, caption + rivals)

    def _measures(self) -> Iterator[Block]:
        keys = varying(self.cases, self.keys) or ["rule"]
        grid = tabulate(self.cases, measure_columns(keys, self.manifest), MOST_ROWS)
        if len(grid.header) > len(keys):
            caption = "An arrow leads from before the response to after it. summary.arrow has the intervals."
            caption += "".join(f" {words}" for heading, words in MEASURES.items() if heading in grid.header)
            title = "What it means for those who decide and those who apply"
            yield Table(title, grid, caption, "summary.arrow", folded=len(self.cases) > MOST_UNFOLDED)
