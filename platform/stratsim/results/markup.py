"""HTML from the templates, in which everything is escaped."""

from typing import TYPE_CHECKING, Any

import jinja2

from stratsim.results.cases import naming_keys
from stratsim.results.tabulate import stored_columns, summary_grid, tabulate
from stratsim.results.text import MOST_ROWS, subtitle, warnings_of

if TYPE_CHECKING:
    from stratsim.results.results import Results

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("stratsim.results"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(values)


def notebook_html(results: "Results") -> str:
    if edges := results.records("edges"):
        grid = tabulate(edges, stored_columns(edges), MOST_ROWS)
    else:
        grid = summary_grid(results.records("summary"), naming_keys(results.manifest), MOST_ROWS)
    return render(
        "notebook.html",
        subtitle=f"{results.manifest.get('name', 'results')}: {subtitle(results.manifest)}",
        headline=results.headline,
        grid=grid,
        notes=warnings_of(results),
        location=results.location,
    )
