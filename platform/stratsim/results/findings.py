"""What a run found, in plain sentences that claim no more than its verdicts do."""

from collections import Counter
from collections.abc import Sequence

from stratsim.results.cases import distinct, failed, grouped, naming_keys, varying
from stratsim.results.wording import Row, case_name, counted, interval, listed, missing, number, share, signed

MOST_DETAILS = 6

# What is said of one rule and of several, by verdict, in the order in which verdicts are told.
PHRASES = {
    "improvement": ("brings real improvement", "bring real improvement"),
    "gaming": ("is gamed", "are gamed"),
    "harm": ("does harm", "do harm"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "no response": ("draws no response", "draw no response"),
    "mixed": ("has no single verdict", "have no single verdict"),
}


def headline(manifest: Row, summary: Sequence[Row]) -> list[str]:
    """The finding in a sentence or a few: the study's own if it stored any, else each rule's verdict."""
    return list(manifest.get("findings") or _verdicts(manifest, summary))


def _verdicts(manifest: Row, summary: Sequence[Row]) -> list[str]:
    rules = _by_rule(manifest, summary)
    names: dict[str, list[str]] = {verdict: [] for verdict in PHRASES}
    for name, rows in rules.items():
        verdicts = distinct(rows, "verdict")
        names[verdicts[0] if len(verdicts) == 1 else "mixed"].append(name)
    clauses = [
        f"{listed(some, 4)} {PHRASES[verdict][len(some) > 1]}" for verdict, some in names.items() if some
    ]
    if not clauses:
        return []
    across = _conditions(manifest, next(iter(rules.values())))
    opening = f"Across {across}" if across else "If published"
    return [f"{opening}, {'; '.join(clauses)}."]


def details(manifest: Row, summary: Sequence[Row]) -> list[str]:
    """A short paragraph on each rule, best first; of many rules, on the best and the worst."""
    rules = sorted(
        _by_rule(manifest, summary).items(), key=lambda rule: -min(row["improvement"] for row in rule[1])
    )
    if len(rules) > MOST_DETAILS:
        rules = [*rules[:2], rules[-1]]
    return [
        _one_case(name, rows[0], manifest) if len(rows) == 1 else _many_cases(name, rows, manifest)
        for name, rows in rules
    ]


def without_controls(summary: Sequence[Row]) -> list[Row]:
    """The cases that ran, less the controls that run beside rounds. The real process comes first."""
    return [row for row in summary if not failed(row) and row.get("control") == summary[0].get("control")]


def _by_rule(manifest: Row, summary: Sequence[Row]) -> dict[str, list[Row]]:
    keys = [key for key in ("rule", "scenario") if key in manifest.get("keys", ["rule"])]
    return {
        "{} in {}".format(*(rows[0][key] for key in keys)) if len(keys) > 1 else rows[0]["rule"]: rows
        for rows in grouped(without_controls(summary), keys)
    }


def _conditions(manifest: Row, rows: Sequence[Row]) -> str:
    """Such as '3 variants and 20 sweep points'."""
    nouns = {"point": "sweep point", "variant": "variant", "replicate": "seed", "round": "round"}
    keys = varying(rows, (key for key in manifest.get("keys", []) if key in nouns))
    return listed(counted(len(distinct(rows, key)), nouns[key]) for key in keys)


def _one_case(name: str, row: Row, manifest: Row) -> str:
    if row["verdict"] == "no response":
        return f"Under {name}, nobody finds it worth the cost to respond."
    return " ".join(filter(None, [_movers(name, row), _label(row, manifest), _acceptance(row)]))


def _movers(name: str, row: Row) -> str:
    fates = {"improved": "really improve", "gamed": "only look better", "harmed": "end up worse"}
    parts = {fate: row[effect] / row["moved"] for effect, fate in fates.items() if row[effect]}
    if len(parts) == 1:
        return f"Under {name}, {share(row['moved'])} of people respond, and all of them {next(iter(parts))}."
    split = listed(f"{share(part)} {fate}" for fate, part in parts.items())
    return f"Under {name}, {share(row['moved'])} of people respond; of those, {split}."


def _label(row: Row, manifest: Row) -> str:
    label, change = manifest["label"], row["improvement"]
    if change == row["improvement_low"] == row["improvement_high"] == 0:
        return f"There is no change at all in {label}."
    if row["verdict"] in ("improvement", "harm"):
        verb = "rises" if (change > 0) == (manifest.get("prefer") != "lower") else "falls"
        return f"Over everyone, mean {label} {verb} by {number(abs(change))} (I(f) is {interval(row)})."
    if row["verdict"] == "gaming":
        return f"No material change in {label} follows (I(f) is {interval(row)})."
    return f"The evidence does not settle whether {label} gets materially better (I(f) is {interval(row)})."


def _acceptance(row: Row) -> str:
    if missing(row["accepted_after"]):
        return ""
    sentence = (
        f"The share accepted goes from {share(row['accepted_before'])} to {share(row['accepted_after'])}"
    )
    short = f"; {share(row['fell_short'])} pay and still fall short" if row.get("fell_short") else ""
    return f"{sentence}{short}."


def _many_cases(name: str, rows: Sequence[Row], manifest: Row) -> str:
    keys = varying(rows, naming_keys(manifest))
    ranked = sorted(rows, key=lambda row: row["improvement"])
    ends = (rows[0], rows[-1]) if keys == ["round"] else (ranked[0], ranked[-1])
    first, last = (f"{signed(row['improvement'])} ({case_name(row, keys)})" for row in ends)
    flat = ranked[0]["improvement"] == ranked[-1]["improvement"]
    span = f"is always {signed(rows[0]['improvement'])}" if flat else f"runs from {first} to {last}"
    tally = Counter(row["verdict"] for row in rows).most_common()
    verdicts = listed(f"{verdict} in {count:,}" for verdict, count in tally)
    told = f"{tally[0][0]} in all" if len(tally) == 1 else f"{verdicts} of the"
    return f"Under {name}, I(f) {span}. The verdict is {told} {len(rows):,} cases."
