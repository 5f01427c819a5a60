"""A finished run, as its user sees it. pandas and matplotlib load only when something needs them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stratsim.errors import unknown
from stratsim.results import findings
from stratsim.results.cases import failed, select, select_one
from stratsim.results.store import Location, StoredRun
from stratsim.results.text import summary_text
from stratsim.results.wording import Row

if TYPE_CHECKING:
    from pandas import DataFrame

    from stratsim.results.compare import Comparison
    from stratsim.results.plots.plots import Plots
    from stratsim.results.rows import Names, Rows

Case = str | Mapping[str, Any] | None
"""A rule's name; or its keys, such as {"rule": "a", "variant": "b"}; or None where there is one rule."""


def read(location: Location) -> "Results":
    """Open a finished run in a folder or at an s3:// address."""
    from stratsim.results.orientation import Orientation

    stored = StoredRun.open(location)
    return (Orientation if stored.manifest.get("kind") == "orient" else Results)(stored)


class Results:
    """Summaries of everyone, and the stored rows of the agents that were kept.

    Where a run has more keys than the rule, keywords pick the case: `variant="lazy"`, `round=3`, or a swept
    parameter such as `price=200`.
    """

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.manifest = stored.manifest
        self.location = stored.location
        self._records: dict[str, list[Row]] = {}

    def __repr__(self) -> str:
        return summary_text(self)

    def _repr_html_(self) -> str:
        from stratsim.results.markup import notebook_html

        return notebook_html(self)

    @property
    def keys(self) -> list[str]:
        """The columns that pick a case: the keys in use, then the swept parameters."""
        return [*self.manifest.get("keys", ["rule"]), *self.manifest.get("parameters", [])]

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the figures."""
        return list(self.manifest.get("notes", []))

    @property
    def headline(self) -> list[str]:
        """The finding, in plain sentences."""
        return findings.headline(self.manifest, self.records("summary"))

    @property
    def rules(self) -> list[Row]:
        """Each rule as it was published: its score, features, threshold, reward and solver."""
        return self.records("rules") or list(self.manifest.get("rules", []))

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return [name.removesuffix(".arrow") for name in self.manifest["files"] if "/" not in name]

    def table(self, name: str) -> "DataFrame":
        """Any of the run's small tables."""
        if not self.stored.has(name):
            raise unknown("table", name, self.tables)
        return self.stored.table(name).to_pandas()

    def records(self, name: str) -> list[Row]:
        """The same table as a list of dicts, which is empty if the run has no such table."""
        if name not in self._records:
            self._records[name] = self.stored.table(name).to_pylist() if self.stored.has(name) else []
        return self._records[name]

    @cached_property
    def summary(self) -> "DataFrame":
        """One row per case."""
        return self.table("summary")

    @cached_property
    def by_group(self) -> "DataFrame":
        """One row per case and value of each variable in `groups`; no rows if the scenario has none."""
        if self.stored.has("by_group"):
            return self.table("by_group")
        return self.summary.iloc[:0].assign(group="", value="")

    @property
    def plot(self) -> "Plots":
        """`results.plot.intervals()` and the other figures."""
        from stratsim.results.plots.plots import Plots

        return Plots(self)

    def case(self, rule: Case = None, **keys: Any) -> Row:
        """The summary of one case."""
        return select_one(self.records("summary"), _wanted(rule, keys), self.keys)

    def outcomes(
        self, rule: Case = None, columns: "Names" = None, where: str | None = None, **keys: Any
    ) -> "DataFrame":
        """One row per stored agent: who it is and what happened. `where` reads as in `DataFrame.query`."""
        from stratsim.results.rows import no_rows

        case = self.case(rule, **keys)
        if self.manifest.get("kept"):
            return self._rows(case).frame(columns, where)
        warnings.warn(
            f"none of the {case['agents']:,} agents were stored (see --keep); the summaries cover everyone",
            stacklevel=2,
        )
        return no_rows(columns)

    def batches(
        self,
        rule: Case = None,
        columns: "Names" = None,
        where: str | None = None,
        size: int = 1_000_000,
        **keys: Any,
    ) -> Iterator["DataFrame"]:
        """The rows of `outcomes`, `size` at a time, for runs that do not fit in memory."""
        return self._rows(self.case(rule, **keys)).frames(columns, where, size)

    def group_by(
        self,
        rule: Case = None,
        by: "Names" = None,
        columns: "Names" = ("improvement", "moved", "cost"),
        stats: "Names" = "mean",
        where: str | None = None,
        bins: Mapping[str, Sequence[float]] | None = None,
        **keys: Any,
    ) -> "DataFrame":
        """Statistics of the stored rows by group, in bounded memory: mean, sum, std, se, min or max.

        `bins` groups a continuous column by intervals between the given edges.
        """
        from stratsim.results.group_by import group_by

        return group_by(self._rows(self.case(rule, **keys)), by, columns, stats, where, bins or {})

    def compare(self, a: Case, b: Case, **keys: Any) -> "Comparison":
        """I(a) - I(b) on the same agents, with its 95% interval. It needs no stored rows."""
        from stratsim.results.compare import compare

        return compare(self.stored, *(self.case(_wanted(each, keys)) for each in (a, b)))

    def export(
        self,
        path: Location,
        rule: Case = None,
        columns: "Names" = None,
        where: str | None = None,
        table: str | None = None,
        overwrite: bool = False,
        **keys: Any,
    ) -> Path:
        """Write the rows of every matching case, or a `table` such as "summary", as Parquet or CSV."""
        from stratsim.results import export

        wanted = _wanted(rule, keys)
        if table is not None:
            if table not in self.tables:
                raise unknown("table", table, self.tables)
            tables = export.small_table(self.stored.table(table), wanted, columns, where)
        else:
            cases = [case for case in select(self.records("summary"), wanted, self.keys) if not failed(case)]
            tables = export.agent_tables([self._rows(case) for case in cases], self.keys, columns, where)
        return export.write(path, tables, overwrite)

    def report(self, path: Location | None = None) -> str:
        """Write one self-contained HTML page, by default report.html in the run's folder, and say where."""
        from stratsim.results.report.page import write_report

        return write_report(self, path)

    def _rows(self, case: Row) -> "Rows":
        from stratsim.results.rows import Rows

        rows = Rows(self.stored, case)
        if rows.count < case["agents"]:
            warnings.warn(
                f"only the first {rows.count:,} of {case['agents']:,} agents were stored (see --keep); "
                "the summaries cover everyone",
                stacklevel=3,
            )
        return rows


def _wanted(rule: Case, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {**keys, **(rule if isinstance(rule, Mapping) else {} if rule is None else {"rule": rule})}
