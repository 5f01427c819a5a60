"""The study of doubt, in a few plain sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from stratsim.results.wording import listed, number, share, signed
from stratsim.scenario.variants import BASE
from stratsim.simulation.summary import Row

MOST_RULES = 5
MOST_FLIPS = 2
_SOURCES = {
    "variants": "which variant is true",
    "fit": "the fit to the table",
    "agents": "the sample of agents",
}


def findings(tables: Mapping[str, Sequence[Row]]) -> list[str]:
    """Which rule is best and how often; then, for the leading rules, what their verdict hangs on."""
    by_rule = defaultdict(list)
    for row in tables["doubt"]:
        by_rule[row["rule"]].append(row)
    best = {rule: sum(row["best"] for row in rows) / len(rows) for rule, rows in by_rule.items()}
    ranked = sorted(best, key=lambda rule: -best[rule])
    shares = listed(f'"{rule}" in {share(best[rule])}' for rule in ranked if best[rule] >= 0.005)
    sentences = [f"Of all the cases tried, the highest I(f) belongs to {shares}."] if len(best) > 1 else []
    for rule in ranked[:MOST_RULES]:
        flips, influence = (
            [row for row in tables[name] if row["rule"] == rule] for name in ("flips", "influence")
        )
        sentences.append(
            " ".join([_verdicts(rule, by_rule[rule]), *_flips(flips), *_influence(influence[0])])
        )
    return sentences


def _verdicts(rule: str, rows: Sequence[Row]) -> str:
    worlds = defaultdict(list)
    for row in rows:
        worlds[row["verdict"]].append(row["variant"])
    if len(worlds) > 1:
        told = "; ".join(f"{verdict} in {listed(names)}" for verdict, names in worlds.items())
        return f'The verdict on "{rule}" depends on the variant ({told}).'
    first = rows[0]
    where = "in every variant" if len(rows) > 1 else f"as written (I(f) = {signed(first['improvement'])})"
    kept = [row["same_verdict"] for row in rows if row["same_verdict"] is not None]
    guesses = f", and for {share(sum(kept) / len(kept))} of the guesses" if kept else ""
    return f'The verdict on "{rule}" is {first["verdict"]} {where}{guesses}.'


def _flips(rows: Sequence[Row]) -> Iterator[str]:
    """The same flip in several variants is told once, where it is first met."""
    kinds: dict[tuple[str, str, str], Row] = {}
    for row in rows:
        if row["low"] is not None:
            kinds.setdefault((row["source"], row["before"], row["after"]), row)
    for (source, before, after), row in list(kinds.items())[:MOST_FLIPS]:
        world = "" if row["variant"] == BASE else f" in {row['variant']}"
        point = number((row["low"] + row["high"]) / 2, 2)
        yield f"As {source} rises past about {point}, {before} turns to {after}{world}."
    if len(kinds) > MOST_FLIPS:
        yield "The table of flips has more."


def _influence(row: Row) -> Iterator[str]:
    if row["sd"]:
        source = f"the guess at {row['source']}" if row["kind"] == "parameter" else _SOURCES[row["kind"]]
        yield f"What matters most is {source} ({share(row['share'])} of the variance)."
