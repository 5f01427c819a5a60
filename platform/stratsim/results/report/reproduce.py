"""What it takes to get the same figures again."""

from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

from stratsim.results.report.assumptions import scenarios
from stratsim.results.report.blocks import Block, Listing, Table
from stratsim.results.tabulate import tabulate, text_column
from stratsim.results.wording import Row

LONGEST_SCENARIO = 300_000


def reproduction(manifest: Row, location: str) -> Iterator[Block]:
    yield Table(
        "",
        tabulate(list(_facts(manifest, location)), map(text_column, ["item", "value"]), 100),
        "The same scenario, seed and versions give the same figures, however many workers share the work.",
    )
    for suffix, each in scenarios(manifest).items():
        yield _scenario_file(
            each["scenario"], manifest, f"The scenario{suffix.replace(' in', '', 1)}, as a file"
        )


def _facts(manifest: Row, location: str) -> Iterator[Row]:
    described = [manifest, *scenarios(manifest).values()]
    sources = {path: digest for each in described for path, digest in each.get("sources", {}).items()}
    facts = {
        "command": manifest.get("command"),
        "seed": manifest.get("seed"),
        "agents": f"{manifest['agents']:,}" if manifest.get("agents") else None,
        "results": location,
        **{f"SHA-256 of {path}": digest for path, digest in sources.items()},
        "versions": ", ".join(f"{name} {number}" for name, number in manifest.get("versions", {}).items()),
    }
    return ({"item": item, "value": value} for item, value in facts.items() if value not in (None, ""))


def _scenario_file(scenario: Row, manifest: Row, title: str) -> Listing:
    text = tomli_w.dumps(_as_toml(scenario))
    if len(text) > LONGEST_SCENARIO:
        return Listing(title, "It is too long to print here; manifest.json holds it.", folded=True)
    caption = (
        "Parts of it are Python objects, which are named here but not stored: keep the script that made them."
        if "<Python " in text
        else f"Save it as scenario.toml{', where the original was,' if 'data' in scenario else ''} "
        f"and give it to stratsim {manifest.get('kind', 'run')}."
    )
    return Listing(title, text, caption, folded=True)


def _as_toml(value: Any) -> Any:
    """TOML has infinities, which JSON keeps as text, and no null."""
    if isinstance(value, Mapping):
        return {key: _as_toml(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_as_toml(each) for each in value if each is not None]
    return float(value) if value in ("inf", "-inf") else value
