"""The tables and plots of a run, a sweep or rounds."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from stratsim.results.cases import distinct, failed, grouped, latest, naming_keys, varying
from stratsim.results.plots.plots import Plots
from stratsim.results.report.blocks import Block, Listing, Points, Table, picture
from stratsim.results.report.further import further
from stratsim.results.tabulate import group_columns, measure_columns, summary_columns, tabulate
from stratsim.results.wording import Row

if TYPE_CHECKING:
    from stratsim.results.results import Results

MOST_ROWS = 200
MOST_RUNGS = 160
MOST_PANELS = 12
MOST_PARAMETERS = 4


class Evidence:
    def __init__(self, results: "Results") -> None:
        self.results = results
        self.manifest = results.manifest
        self.keys = naming_keys(results.manifest)
        self.summary = results.records("summary")
        self.ran = [row for row in self.summary if not failed(row)]
        self.cases = latest(self.ran, self.keys)
        self.swept = varying(
            self.cases,
            [key for key in (*self.manifest.get("parameters", []), "replicate") if key in self.keys],
        )
        self.picture = partial(picture, results.plot)

    def blocks(self) -> Iterator[Block]:
        yield from self._summary()
        if not self.ran:
            return
        yield from self._rounds()
        yield from self._sweep()
        yield from self._design()
        if len(self.cases) <= (MOST_PANELS if self.swept else MOST_RUNGS):
            yield from self._cases()
        yield from self._groups()
        yield from self._graph()
        yield from self._measures()

    def _summary(self) -> Iterator[Block]:
        columns = summary_columns(self.keys)
        caption = "Shares and cost are averages over everyone, whether they responded or not."
        if "round" in self.keys:
            ends = latest(self.ran, self.keys, controls=True)
            yield Table("The last round", tabulate(ends, columns, MOST_ROWS), caption, "summary.arrow")
        title = "Every round" if "round" in self.keys else "Every case" if len(self.keys) > 1 else ""
        folded = "round" in self.keys or (bool(title) and len(self.summary) > 24)
        yield Table(title, tabulate(self.summary, columns, MOST_ROWS), caption, "summary.arrow", folded)

    def _first_rules(self, rows: Sequence[Row], most: int) -> tuple[list[str], str]:
        """As many rules as have `most` rows between them, and a sentence on those that are left out."""
        rules = distinct(rows, "rule")
        shown = rules[: most * len(rules) // len(rows)]
        left_out = f" The first {len(shown)} of {len(rules)} rules are drawn; results.plot draws any of them."
        return shown, left_out if shown != rules else ""

    def _rounds(self) -> Iterator[Block]:
        rules, rest = self._first_rules(self.cases, MOST_PANELS // 2)
        if "round" in self.keys and rules:
            caption = (
                "The solid line is the process itself. Each control leaves out one part of it, so a swing "
                "that a control shares is not caused by the part that it leaves out. Bands are 95% intervals."
            )
            yield self.picture(lambda plots: plots.rounds(rule=rules), caption + rest)
        yield from further(self.results, "stability", "rounds")

    def _sweep(self) -> Iterator[Block]:
        panels = [
            rows[0] for rows in grouped(self.cases, [key for key in self.keys if key not in self.swept])
        ]
        rules, rest = self._first_rules(panels, MOST_PANELS)
        if not self.swept or not rules:
            return
        caption = "The same people are used at every setting, so differences between settings are not noise."
        if len(self.swept) == 2 and "replicate" not in self.swept:
            yield self.picture(partial(Plots.sweep, rule=rules), caption + rest)
        for parameter in self.swept[:MOST_PARAMETERS]:
            said = "Each replicate draws other people." if parameter == "replicate" else caption
            yield self.picture(partial(Plots.sweep, parameter=parameter, rule=rules), said + rest)

    def _design(self) -> Iterator[Block]:
        if self.manifest.get("toml"):
            yield Listing("The designed rule", self.manifest["toml"], "Paste it into the scenario file.")
        if self.results.records("frontier"):
            caption = "Along the frontier, no rule that was tried is both more accurate and more improving."
            yield self.picture(Plots.frontier, caption)
        yield from further(self.results, "constraints", "frontier")

    def _cases(self) -> Iterator[Block]:
        yield self.picture(
            Plots.intervals,
            "Right of zero, people really get better. A rule that sits on zero while more are accepted "
            "only makes them look better. With many agents, an interval can be narrower than its mark.",
        )
        yield self.picture(
            Plots.movers, "Each person who responds is sorted by what the response did to the label."
        )
        rules, rest = self._first_rules(self.cases, MOST_PANELS)
        if not self.manifest.get("kept"):
            yield Points("", ["No agents' rows were stored (--keep 0), so scores are not drawn."])
        elif rules:
            caption = "Those near a threshold pay just enough to cross it, which leaves a gap and a pile-up."
            if all(row["accepted_after"] is None for row in self.cases):
                caption = "With no threshold, people buy score for as long as it is worth more than it costs."
            yield self.picture(partial(Plots.scores, rule=rules), caption + rest)

    def _groups(self) -> Iterator[Block]:
        rows = latest([row for row in self.results.records("by_group") if not failed(row)], self.keys)
        for group in distinct(rows, "group"):
            members = [row for row in rows if row["group"] == group]
            rules, rest = self._first_rules(members, MOST_RUNGS // 2)
            if rules and not self.swept:
                caption = "Cost is what a person spends on responding, averaged over the whole group."
                yield self.picture(partial(Plots.groups, group=group, rule=rules), caption + rest)
            grid = tabulate(members, group_columns(self.keys, group), MOST_ROWS)
            yield Table(f"The figures by {group}", grid, source="by_group.arrow", folded=True)

    def _graph(self) -> Iterator[Block]:
        if self.manifest.get("graph") and "scenario" not in self.keys:
            caption = (
                "A change improves the label only if arrows lead from it to the label. The arrows are assumed"
            )
            rivals = "; this is the main model, which the variants alter." if "variant" in self.keys else "."
            yield self.picture(Plots.graph, caption + rivals)

    def _measures(self) -> Iterator[Block]:
        grid = tabulate(self.cases, measure_columns(self.keys, self.manifest), MOST_ROWS)
        if len(grid.header) > len(self.keys):
            caption = "An arrow leads from before the response to after it. summary.arrow has the intervals."
            title = "What it means for the decision-maker"
            yield Table(title, grid, caption, "summary.arrow", folded=len(self.cases) > 24)
