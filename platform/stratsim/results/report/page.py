"""The report: the finding, then the evidence, then the assumptions and how to reproduce it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from stratsim.errors import InputError
from stratsim.results import findings
from stratsim.results.cases import naming_keys, varying
from stratsim.results.markup import render
from stratsim.results.output import replacing
from stratsim.results.report.assumptions import assumptions
from stratsim.results.report.blocks import Block, Points
from stratsim.results.report.evidence import evidence
from stratsim.results.report.reproduce import reproduction
from stratsim.results.store import Location
from stratsim.results.text import subtitle, warnings_of
from stratsim.results.wording import printable
from stratsim.version import __version__

if TYPE_CHECKING:
    from stratsim.results.results import Results

NAME = "report.html"
QUESTIONS = {
    "run": "Will people get better, or only look better?",
    "design": "Which rule should be published?",
    "orient": "What causes what?",
}
IMPROVEMENT = (
    "I(f) is the improvement that a rule f causes: how much better the label is when the rule is published "
    "than it would have been for the same people without it, averaged over everyone."
)
TERMS = [
    "The label is the outcome that matters. A rule cannot see it, and scores people by other things.",
    IMPROVEMENT,
    "Those who respond have moved. Each has improved, gamed the rule or been harmed, as the label (for a "
    "chance event, its chance) got better, stayed as it was or got worse.",
    "The verdict is improvement or harm when the whole 95% interval of I(f) lies on one side of zero, "
    "and beyond any margin that the scenario calls too small to matter. It is gaming when every mover "
    "gamed, or the interval lies within that margin. Otherwise it is inconclusive.",
]
ORIENT_TERMS = [
    "The links between variables were given; their directions were not. To test whether one variable causes "
    "another, the second is made the label, and rules that reward changing the first are tried on people.",
    IMPROVEMENT,
    "If a rule improves the label, its variable is a cause. If no rule does in either direction, the edge "
    "is undetermined, which does not show that there is no effect.",
]


def write_report(results: "Results", path: Location | None) -> str:
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is one HTML file, so its name must end in .html")
    page = report_page(results).encode(errors="backslashreplace")
    if path is None:
        results.stored.folder.write_bytes(NAME, page)
        scheme, mark, _ = results.location.partition("://")
        return (scheme + mark if mark else "") + results.stored.folder.path(NAME)
    with replacing(Path(path).expanduser()) as draft:
        draft.write_bytes(page)
    return str(path)


def report_page(results: "Results") -> str:
    manifest = results.manifest
    sections: dict[str, tuple[str, list[Block]]] = {
        "results": ("Results", list(evidence(results))),
        "assumptions": ("Assumptions", list(assumptions(manifest, results.rules))),
        "terms": ("How to read this", [Points("", ORIENT_TERMS if manifest["kind"] == "orient" else TERMS)]),
        "reproduce": ("To reproduce it", list(reproduction(manifest, results.location))),
    }
    return render(
        "report.html",
        name=printable(manifest.get("name", "Results")),
        question=QUESTIONS[manifest["kind"]],
        facts=subtitle(manifest),
        headline=results.headline or ["No case ran to its end, so there is no finding."],
        details=list(_details(results)),
        notes=warnings_of(results),
        sections=sections,
        version=__version__,
    )


def _details(results: "Results") -> Iterator[str]:
    manifest, summary = results.manifest, results.records("summary")
    yield from findings.details(manifest, summary)
    ranked = sorted(findings.without_controls(summary), key=lambda row: -row["improvement"])
    if varying(ranked, naming_keys(manifest)) == ["rule"] and 0 < ranked[1]["improvement_se"] < math.inf:
        yield str(results.compare(ranked[0]["rule"], ranked[1]["rule"]))
    yield from findings.group_exceptions(manifest, summary, results.records("by_group"))
