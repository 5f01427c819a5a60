"""Everything that a run took for granted: the whole scenario, and the defaults that it left unsaid."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stratsim.results.cases import distinct, grouped, naming_keys, varying
from stratsim.results.report.blocks import Block, Points, Table
from stratsim.results.tabulate import Column, tabulate, text_column
from stratsim.results.wording import BLANK, Row, listed, printable

MOST_ROWS = 300
MOST_CAUSES = 20
LONGEST_CELL = 600

FORESIGHT = {
    "naive": "People judge an action by its direct effect on their score, and overlook its knock-on effects.",
    "causal": "People foresee everything that an action will lead to, knock-on effects included.",
}
INTERVENTION = {
    "set": "A variable that someone changes is held at its new value, whatever happens to its causes.",
    "shift": "A change is added to a variable, which goes on depending on its causes.",
}
DEPARTURES = {
    "max_actions": "nobody takes more than {} of the actions",
    "epsilon": "people settle for the cheapest action that brings {} of the best gain",
    "slack": "people settle for the cheapest action within {} of the best gain",
    "unresponsive": "a person does nothing at all with chance {}",
    "score_noise": "people misjudge their score, with a standard deviation of {}",
    "weight_noise": "people misjudge each weight, by a share with a standard deviation of {}",
}
SECTIONS = {
    "parameters": ("Parameters", ""),
    "cost": (
        "What actions cost",
        "For an amount t and a price w: linear is w|t|, quadratic is wt\u00b2/2, and fixed is w for any t "
        "but zero. The terms add up, and scale multiplies their sum. Costs are in the units of the reward.",
    ),
    "response": ("Settings of the response", ""),
    "data": ("The table", "Each row is a person, whose unexplained part is recovered from the row's values."),
    "uncertain": ("Uncertain parameters", ""),
    "variants": ("Rival models", "Each replaces part of the model above."),
    "sweep": ("What was swept", ""),
    "dynamics": ("How the rounds were played", ""),
    "design": ("What was searched for", ""),
    "rules": ("The rules as they were written", ""),
}


def assumptions(manifest: Row, rules: Sequence[Row]) -> Iterator[Block]:
    for suffix, each in scenarios(manifest).items():
        if manifest.get("kind") != "orient":
            yield Points(
                f"How people behave{suffix}", list(_behaviour(each, each["scenario"].get("response", {})))
            )
    if rules:
        yield _rules(rules, naming_keys(manifest))
    if manifest.get("settings"):
        yield _settings("Settings of the study", manifest["settings"])
    for suffix, each in scenarios(manifest).items():
        yield from _scenario(each, suffix)


def scenarios(manifest: Row) -> dict[str, Row]:
    """Each scenario's description, under the words that tell its headings from those of the others."""
    several = {f" in {name}": each for name, each in manifest.get("scenarios", {}).items()}
    return several or ({"": manifest} if manifest.get("scenario") else {})


def _scenario(described: Row, suffix: str) -> Iterator[Block]:
    scenario = described["scenario"]
    if scenario.get("variables") or described.get("graph"):
        yield _variables(described, f"The causal model{suffix}")
    if scenario.get("actions"):
        yield _actions(scenario["actions"], f"What people can do{suffix}")
    tables = {name: value for name, value in scenario.items() if isinstance(value, Mapping) and value}
    for name in dict.fromkeys([*SECTIONS, *tables]):
        if name in tables and name not in ("variables", "actions"):
            title, caption = SECTIONS.get(name, (name.capitalize(), ""))
            yield _settings(title + suffix, tables[name], caption, folded=name == "rules")
    told = {"label", "prefer", "hidden", "groups", "agents", "seed", "material", *tables}
    if rest := {name: value for name, value in scenario.items() if name not in told and value}:
        yield _settings(f"Other settings{suffix}", rest)


def _behaviour(manifest: Row, response: Row) -> Iterator[str]:
    departures = [
        words.format(_inline(response[key])) for key, words in DEPARTURES.items() if key in response
    ]
    yield (
        "Everyone knows the rule, and takes the action whose reward most exceeds its cost, or none"
        + (f", except that {'; '.join(departures)}." if departures else ".")
    )
    yield FORESIGHT[response.get("foresight", "naive")]
    yield INTERVENTION[response.get("intervention", "set")]
    yield "Whatever the model leaves to chance is the same for a person before and after responding."
    if manifest.get("label"):
        material = manifest.get("material")
        size = (
            f"A mean change within {printable(material)} of zero is too small to matter" if material else ""
        )
        better = manifest.get("prefer", "higher").capitalize()
        yield f"{better} {manifest['label']} is better. {size or 'A change of any size counts'}."


def _rules(published: Sequence[Row], keys: Sequence[str]) -> Table:
    """Rules that are the same in every case are listed once."""
    versions = grouped(published, ["rule", "score", "threshold", "reward", "solver"])
    if len(versions) == len(distinct(published, "rule")):
        rules, keys = [same[0] for same in versions], []
    else:
        rules, keys = (
            list(published),
            varying(published, (key for key in keys if key in published[0] and key != "rule")),
        )
    columns = [
        *map(text_column, ["rule", *keys]),
        _code_column("score"),
        Column("accepts from", lambda rule: _amount(rule.get("threshold"), "no threshold")),
        Column("reward", lambda rule: _amount(rule.get("reward"), BLANK)),
        Column("best response", _solver, is_text=True),
    ]
    caption = (
        "The reward is what acceptance is worth to a person; with no threshold, what a unit of score is."
    )
    return Table(
        "The rules", tabulate(rules, columns, MOST_ROWS), caption, "rules.arrow", len(rules) > 24, "score"
    )


def _amount(value: float | str | None, absent: str) -> str:
    return absent if value is None else printable(value if isinstance(value, str) else float(f"{value:.6g}"))


def _solver(rule: Row) -> str:
    return f"{'exact' if rule['exact'] else 'approximate'} ({rule['solver']})" if "exact" in rule else BLANK


def _variables(described: Row, title: str) -> Table:
    scenario, graph = described["scenario"], described.get("graph", {})
    roles = {"label": [scenario.get("label")], "hidden": scenario.get("hidden", [])}
    written, causes = scenario.get("variables", {}), defaultdict(list)
    for cause, effect in graph.get("edges", []):
        causes[effect].append(cause)
    rows = [
        {
            "variable": name,
            "role": listed(role for role in roles if name in roles[role]) or None,
            "caused by": listed(causes[name], MOST_CAUSES) or None,
            "fitted as": described.get("mechanisms", {}).get(name),
            "definition": "from the table" if written.get(name, {}) == {} else written[name],
        }
        for name in graph.get("nodes", written)
    ]
    columns = [*map(text_column, ["variable", "role", "caused by", "fitted as"]), _code_column("definition")]
    caption = "No other causes are assumed to exist, apart from chance that is each variable's own."
    return Table(title, tabulate(rows, columns, MOST_ROWS), caption, folded=len(rows) > 40, code="definition")


def _actions(actions: Row, title: str) -> Table:
    rows = [{"action": name, "terms": terms or "any amount"} for name, terms in actions.items()]
    caption = (
        "An action really changes what it moves, and changes what it reports only as the rule sees it. "
        "One that names neither moves the variable of its own name. People can do nothing else."
    )
    grid = tabulate(rows, [text_column("action"), _code_column("terms")], MOST_ROWS)
    return Table(title, grid, caption, folded=len(rows) > 40, code="terms")


def _settings(title: str, values: Row, caption: str = "", folded: bool = False) -> Table:
    rows = [{"setting": name, "value": value} for name, value in values.items()]
    grid = tabulate(rows, [text_column("setting"), _code_column("value")], MOST_ROWS)
    return Table(title, grid, caption, folded=folded, code="value")


def _code_column(name: str) -> Column:
    return Column(name, lambda row: _shortened(_inline(row.get(name))), is_text=True)


def _inline(value: Any, nested: bool = False) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{printable(key)} = {_inline(each, True)}" for key, each in value.items())
        return f"{{ {pairs} }}" if nested else pairs
    if isinstance(value, list):
        return f"[{', '.join(_inline(each, True) for each in value)}]"
    return printable(" ".join(value.split()) if isinstance(value, str) else value)


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}\u2026 (in full in manifest.json)"
