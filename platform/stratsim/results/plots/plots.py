"""The plots of one run: which rows each one draws, and what it is called."""

import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import matplotlib
from matplotlib.figure import Figure

from stratsim.errors import InputError, unknown
from stratsim.results.cases import (
    about,
    distinct,
    failed,
    is_grid,
    latest,
    naming_keys,
    select,
    swept_keys,
    varying,
)
from stratsim.results.plots import curves, frontier, graph, ladder, scores
from stratsim.results.plots.scores import Scores
from stratsim.results.plots.sheet import WIDE, Sheet
from stratsim.results.plots.style import SETTINGS, metric_name
from stratsim.results.rows import Rows
from stratsim.results.wording import Row, case_name, counted, listed, missing, printable

if TYPE_CHECKING:
    from stratsim.results.results import Results

SCORED_AGENTS = 200_000
ROUND_METRICS = ("improvement", "accepted_after", "accuracy_after", "threshold")
Arguments = ParamSpec("Arguments")


def _plot(
    draw: Callable[Concatenate["Plots", Arguments], Sheet],
) -> Callable[Concatenate["Plots", Arguments], Figure]:
    @wraps(draw)
    def drawn(self: "Plots", /, *args: Arguments.args, **keywords: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # measuring would repeat what saving says
            return draw(self, *args, **keywords).finish()

    return drawn


class Plots:
    """Each method returns a matplotlib figure. Keywords pick cases: `rule=["a", "b"]`, `variant="x"`."""

    def __init__(self, results: "Results", width: float = WIDE, titled: bool = True) -> None:
        self._results = results
        self._manifest = results.manifest
        self._keys = naming_keys(results.manifest)
        self._width = width
        self._titled = titled

    def __call__(self, width: float = WIDE, titled: bool = True) -> "Plots":
        """The same plots at another width in inches, or without their titles."""
        if width < 3:
            raise InputError(f"a plot needs a width of at least 3 inches, not {width}")
        return Plots(self._results, width, titled)

    @_plot
    def intervals(self, /, **keys: Any) -> Sheet:
        """I(f) with its interval around zero, by rule and variant; or by edge, for an orientation."""
        if self._manifest.get("kind") == "orient":
            sheet = self._sheet("How far each experiment moved its effect")
            ladder.edges(sheet, self._results.records("edges"))
            return sheet
        rows = self._snapshot("summary", keys)
        sheet = self._sheet("Do people get better, or only look better?", rows)
        ladder.intervals(sheet, rows, varying(rows, self._keys), about(self._manifest, rows))
        return sheet

    @_plot
    def movers(self, /, **keys: Any) -> Sheet:
        """Those who respond, split into improved, gamed and harmed."""
        rows = self._snapshot("summary", keys)
        sheet = self._sheet("Who responds, and what comes of it", rows)
        ladder.movers(sheet, rows, varying(rows, self._keys))
        return sheet

    @_plot
    def groups(self, /, group: str | Sequence[str] | None = None, **keys: Any) -> Sheet:
        """Improvement and cost for each value of the scenario's `groups`."""
        if not self._results.records("by_group"):
            raise InputError('this run has no groups; add groups = ["NAME"] to the scenario')
        rows = select(self._snapshot("by_group", keys), {"group": group}, ["group"])
        sheet = self._sheet(f"Who gains and who pays, by {listed(distinct(rows, 'group'))}", rows)
        ladder.groups(sheet, rows, varying(rows, self._keys), about(self._manifest, rows))
        return sheet

    @_plot
    def scores(self, /, **keys: Any) -> Sheet:
        """The distribution of scores before and after the response, from the first stored agents."""
        rows = self._snapshot("summary", keys)
        sheet = self._sheet("Scores before and after the response", rows)
        cases = [self._scores(row, varying(rows, self._keys) or ["rule"]) for row in rows]
        if len(cases[0].before) < rows[0]["agents"]:
            sheet.remark(f"From the first {counted(len(cases[0].before), 'agent')}.")
        scores.scores(sheet, cases)
        return sheet

    @_plot
    def graph(self, /, **keys: Any) -> Sheet:
        """The causal graph with the label, what the rules read and what people moved; or oriented edges."""
        if self._manifest.get("kind") == "orient":
            sheet = self._sheet("The graph that the experiments found")
            graph.oriented_graph(sheet, self._results.records("edges"))
            return sheet
        cases = self._rows("summary", keys)
        if len(about(self._manifest, cases).keys() & {"graph", "label", "actions"}) < 3:
            raise InputError(
                f"the scenarios differ; pick one with scenario= {listed(distinct(cases, 'scenario'))}"
            )
        sheet = self._sheet("What the rules read, and what people change", cases)
        graph.scenario_graph(sheet, about(self._manifest, cases), cases)
        return sheet

    @_plot
    def sweep(self, /, parameter: str | None = None, metric: str = "improvement", **keys: Any) -> Sheet:
        """A metric along one parameter; by default, over the grid of both if exactly two were swept."""
        rows = self._snapshot("summary", keys)
        swept = swept_keys(rows, self._keys)
        rows = [row for row in rows if not any(missing(row[key]) for key in swept)]
        if not swept:
            raise InputError("no parameter varies among these cases; add a [sweep] to the scenario")
        if parameter is not None and parameter not in swept:
            raise unknown("swept parameter", parameter, swept)
        self._require_metrics(rows, [metric])
        panel_keys = [key for key in varying(rows, self._keys) if key not in swept] or ["rule"]
        if parameter is None and is_grid(rows, swept):
            sheet = self._sheet(f"How {metric_name(metric)} depends on {listed(swept)}", rows)
            curves.grid(sheet, rows, panel_keys, swept, metric)
            return sheet
        parameter = parameter or swept[0]
        sheet = self._sheet(f"How {metric_name(metric)} depends on {parameter}", rows)
        curves.sweep(
            sheet, rows, panel_keys, parameter, metric, about(self._manifest, rows).get("material", 0)
        )
        return sheet

    @_plot
    def rounds(self, /, metrics: str | Sequence[str] | None = None, **keys: Any) -> Sheet:
        """Metrics round by round, beside the controls."""
        if "round" not in self._keys:
            raise InputError("this run has no rounds; add [dynamics] to the scenario")
        rows = self._rows("summary", keys)
        known = [name for name in ROUND_METRICS if _changes(rows, name) or name == ROUND_METRICS[0]]
        names = [metrics] if isinstance(metrics, str) else list(metrics or known)
        self._require_metrics(rows, names)
        panel_keys = [key for key in varying(rows, self._keys) if key not in ("round", "control")]
        sheet = self._sheet("Round after round, beside the controls")
        curves.rounds(sheet, rows, panel_keys or ["rule"], names)
        return sheet

    @_plot
    def frontier(self) -> Sheet:
        """Improvement against accuracy, for the rules that a design run confirmed."""
        if not (rows := self._results.records("frontier")):
            raise InputError("this run has no frontier; stratsim design makes one")
        sheet = self._sheet("Improvement against accuracy")
        frontier.frontier(sheet, rows, self._manifest)
        return sheet

    @_plot
    def influence(self, /, **keys: Any) -> Sheet:
        """How far I(f) moves with each guessed parameter, the variants, the fit and the agents."""
        if not (rows := self._results.records("influence")):
            raise InputError("this run weighs no doubts; add [uncertain] or [variants] to the scenario")
        headings = [key for key in ("scenario", "rule") if key in rows[0]]
        sheet = self._sheet("Which doubt matters most")
        ladder.influence(sheet, select(rows, keys, headings), headings)
        return sheet

    def _sheet(self, title: str, rows: Sequence[Row] = ()) -> Sheet:
        """Keys that all the rows share are said once, under the title."""
        sheet = Sheet(self._width, self._titled)
        sheet.title(title)
        if rows:
            shared = [key for key in self._keys if key != "rule" and key not in varying(rows, self._keys)]
            sheet.remark(
                ", ".join(f"{key}: {printable(rows[0][key])}" for key in shared if not missing(rows[0][key]))
            )
        return sheet

    def _rows(self, table: str, keys: dict[str, Any]) -> list[Row]:
        """The chosen cases, each with the features, threshold and so on of the rule published in it."""
        rows = select(self._results.records(table), keys, self._results.keys)
        if all(map(failed, rows)):
            raise InputError(f"the run in {self._results.location} has no results to draw for this plot")
        for rules in (self._results.records("rounds"), self._results.rules):
            shared = [key for key in self._manifest["keys"] if rules and key in rules[0]]
            published = {tuple(map(rule.get, shared)): rule for rule in rules}
            rows = [{**published.get(tuple(map(row.get, shared)), {}), **row} for row in rows]
        return [row for row in rows if not failed(row)]

    def _snapshot(self, table: str, keys: dict[str, Any]) -> list[Row]:
        """Of a run with rounds, the last round of the real process, unless others are asked for."""
        unsaid = [key for key in self._keys if key != "round" or key not in keys]
        return latest(self._rows(table, keys), unsaid, controls="control" in keys)

    def _scores(self, case: Row, keys: Sequence[str]) -> Scores:
        table = Rows(self._results.stored, case).head(["score_before", "score_after"], SCORED_AGENTS)
        before, after = (column.to_numpy() for column in table.columns)
        return Scores(case_name(case, keys), before, after, _threshold(case))

    @staticmethod
    def _require_metrics(rows: Sequence[Row], names: Sequence[str]) -> None:
        known = [name for name in rows[0] if any(isinstance(row[name], float) for row in rows)]
        for name in names:
            if name not in known:
                raise unknown("metric", name, known)


def _changes(rows: Sequence[Row], metric: str) -> bool:
    """Whether a metric is a number that is not the same throughout."""
    return len({row[metric] for row in rows if isinstance(row.get(metric), float)}) > 1


def _threshold(case: Row) -> float | None:
    """None also where it is an expression, and so differs from agent to agent."""
    try:
        return float(case["threshold"])
    except (KeyError, TypeError, ValueError):
        return None
