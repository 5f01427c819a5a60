"""The result of a design, as its user sees it."""

from typing import TYPE_CHECKING, Any

from stratsim.results.results import Results
from stratsim.results.text import summary_text, text_table
from stratsim.results.wording import interval, number, printable, share, signed

if TYPE_CHECKING:
    from pandas import DataFrame

_ACCURACY = {"accuracy_after": "accuracy", "correlation": "correlation of score and label"}


class Design(Results):
    """`summary` sets the designed rule beside the current one. Every figure is from fresh agents."""

    def __repr__(self) -> str:
        paste = "\n".join(map(printable, self.toml.splitlines()))
        blocks = [summary_text(self), self._frontier_text(), paste and f"# For the scenario file:\n{paste}"]
        return "\n\n".join(filter(None, blocks))

    @property
    def found(self) -> bool:
        """False stands for Fail."""
        return bool(self.manifest["found"])

    @property
    def improvement(self) -> float:
        """I(f) of the designed rule, or after a Fail of the best that was tried; the lowest over variants."""
        return float(self.manifest["improvement"])

    @property
    def rule(self) -> dict[str, Any] | None:
        """The rule's keys, as they would stand under [rules.NAME]; None after a Fail."""
        return self.manifest["designed"] and dict(self.manifest["designed"])

    @property
    def values(self) -> dict[str, float]:
        """What the search chose: the weight of each feature that the rule reads, or each free parameter."""
        return dict(self.manifest["values"])

    @property
    def toml(self) -> str:
        return str(self.manifest["toml"])

    @property
    def frontier(self) -> "DataFrame":
        """Improvement against accuracy after the response, with the TOML of each rule."""
        return self.table("frontier")

    def _frontier_text(self) -> str:
        rows = [row for row in self.records("frontier") if row["on_frontier"]]
        if len(rows) < 2:
            return ""
        measure = self.manifest["accuracy"]
        accuracy = share if measure == "accuracy_after" else number
        cells = [
            [
                r["rule"],
                signed(r["improvement"]),
                interval(r),
                accuracy(r["accuracy"]),
                share(r["accepted_after"]),
            ]
            for r in rows
        ]
        table = text_table(["rule", "I(f)", "95% interval", _ACCURACY[measure], "accepted"], cells)
        return f"The frontier after the response (frontier.arrow has each rule as TOML):\n{table}"
