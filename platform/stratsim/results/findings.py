"""What a run found, in plain sentences that claim no more than its verdicts do."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from stratsim.results.cases import (
    about,
    distinct,
    failed,
    grouped,
    latest,
    naming_keys,
    real_process,
    varying,
)
from stratsim.results.wording import (
    Row,
    case_name,
    counted,
    label_writer,
    listed,
    missing,
    number,
    printable,
    share,
    signed,
    span,
)

MOST_NAMED = 3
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
    """Each rule's verdict in one sentence, for a run; then whatever the study itself concluded."""
    verdicts = _verdicts(manifest, summary) if manifest.get("kind", "run") == "run" else []
    return [*verdicts, *manifest.get("findings", [])]


def _verdicts(manifest: Row, summary: Sequence[Row]) -> list[str]:
    rules = _by_rule(manifest, summary)
    names: dict[str, list[str]] = {verdict: [] for verdict in PHRASES}
    for name, rows in rules.items():
        verdicts = distinct(rows, "verdict")
        names[verdicts[0] if len(verdicts) == 1 else "mixed"].append(name)
    clauses = [_clause(verdict, some) for verdict, some in names.items() if some]
    if not clauses:
        return []
    conditions = {_conditions(manifest, rows) for rows in rules.values()}
    across = conditions.pop() if len(conditions) == 1 else "the cases that ran"
    opening = f"Across {across}" if across else "If published"
    return [f"{opening}, {'; '.join(clauses)}."]


def _clause(verdict: str, names: Sequence[str]) -> str:
    subject = listed(names) if len(names) <= MOST_NAMED else counted(len(names), "rule")
    return f"{subject} {PHRASES[verdict][len(names) > 1]}"


def details(manifest: Row, summary: Sequence[Row]) -> list[str]:
    """A short paragraph on each rule, best first; of many rules, on the best and the worst."""
    rules = sorted(
        _by_rule(manifest, summary).items(), key=lambda rule: -fmean(row["improvement"] for row in rule[1])
    )
    opening = []
    if len(rules) > MOST_DETAILS:
        opening = [f"Of the {len(rules):,} rules, these are the two with the highest I(f), and the lowest."]
        rules = [*rules[:2], rules[-1]]
    return opening + [_rule(name, rows, about(manifest, rows)) for name, rows in rules]


def _rule(name: str, rows: Sequence[Row], manifest: Row) -> str:
    """Variants and rounds have findings of their own, so of those only the main case is told here."""
    keys = naming_keys(manifest)
    ends = latest(rows, keys)
    main = [row for row in ends if row.get("variant") == ends[0].get("variant")]
    if len(main) > 1:
        return _many_cases(name, ends, manifest)
    setting = case_name(main[0], varying(rows, keys))
    return _one_case(f"{name} ({setting})" if setting else name, main[0], manifest)


def without_controls(summary: Sequence[Row]) -> list[Row]:
    """The cases that ran, less the controls that run beside rounds. The real process comes first."""
    ran = [row for row in summary if not failed(row)]
    return real_process(ran) if ran and "control" in ran[0] else ran


def _by_rule(manifest: Row, summary: Sequence[Row]) -> dict[str, list[Row]]:
    keys = [key for key in ("rule", "scenario") if key in manifest.get("keys", ["rule"])]
    return {
        " in ".join(f'"{printable(rows[0][key])}"' for key in keys): rows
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
    sentences = [
        _movers(name, row),
        _label(row, manifest),
        _acceptance(row),
        _intake(row, manifest),
        _payoff(row),
    ]
    return " ".join(filter(None, sentences))


def _movers(name: str, row: Row) -> str:
    fates = {"improved": "really improve", "gamed": "only look better", "harmed": "end up worse"}
    parts = {fate: row[effect] / row["moved"] for effect, fate in fates.items() if row[effect]}
    if len(parts) == 1:
        return f"Under {name}, {share(row['moved'])} of people respond, and all of them {next(iter(parts))}."
    split = listed(f"{share(part)} {fate}" for fate, part in parts.items())
    return f"Under {name}, {share(row['moved'])} of people respond; of those, {split}."


def _label(row: Row, manifest: Row) -> str:
    change, low, high = (row[f"improvement{end}"] for end in ("", "_low", "_high"))
    label = _mean_label(manifest)
    if change == low == high == 0:
        return f"There is no change at all in {label}."
    scale, unit = (100, " percentage points") if manifest.get("binary_label") else (1, "")
    if row["verdict"] in ("improvement", "harm"):
        verb = "rises" if (change > 0) == (manifest.get("prefer") != "lower") else "falls"
        sizes = span(scale * min(abs(low), abs(high)), scale * max(abs(low), abs(high)), number)
        return f"Over everyone, {label} {verb} by {number(scale * abs(change))}{unit} (95% interval {sizes})."
    claim = "There is no" if row["verdict"] == "gaming" else "The evidence neither shows nor rules out a"
    gain = f"{span(scale * low, scale * high)}{unit}"
    return f"{claim} material change in {label} (95% interval of the gain {gain})."


def _acceptance(row: Row) -> str:
    if missing(row["accepted_after"]):
        return ""
    sentence = (
        f"The share accepted goes from {share(row['accepted_before'])} to {share(row['accepted_after'])}"
    )
    short = f"; {share(row['fell_short'])} pay and still fall short" if row.get("fell_short") else ""
    return f"{sentence}{short}."


def _intake(row: Row, manifest: Row) -> str:
    ends = row.get("label_accepted_before"), row.get("label_accepted_after")
    if any(map(missing, ends)):
        return ""
    before, after = map(label_writer(manifest), ends)
    change = f"stays at {after}" if before == after else f"goes from {before} to {after}"
    return f"Among those accepted, {_mean_label(manifest)} {change}."


def _payoff(row: Row) -> str:
    if missing(row.get("payoff")):
        return ""
    return f"The payoff per person goes from {number(row['payoff_before'])} to {number(row['payoff'])}."


def _mean_label(manifest: Row) -> str:
    return ("the rate of " if manifest.get("binary_label") else "mean ") + printable(manifest["label"])


def group_exceptions(manifest: Row, summary: Sequence[Row], by_group: Sequence[Row]) -> list[str]:
    """The groups whose verdict is clear, and is not the one that the same case has over everyone."""
    keys = naming_keys(manifest)
    overall = {case_name(row, keys): row["verdict"] for row in latest(without_controls(summary), keys)}
    exceptions = [
        f"{row['verdict']} where {row['group']} is {row['value']} ({case_name(row, keys)})"
        for row in sorted(by_group, key=lambda row: (row["verdict"] != "harm", row["verdict"] != "gaming"))
        if row["verdict"] not in ("inconclusive", overall.get(case_name(row, keys), row["verdict"]))
    ]
    return (
        [f"Not every group shares the overall verdict: it is {listed(exceptions, MOST_NAMED)}."]
        if exceptions
        else []
    )


def _many_cases(name: str, rows: Sequence[Row], manifest: Row) -> str:
    keys = varying(rows, naming_keys(manifest))
    ranked = sorted(rows, key=lambda row: row["improvement"])
    first, last = (
        f"{signed(row['improvement'])} ({case_name(row, keys)})" for row in (ranked[0], ranked[-1])
    )
    flat = ranked[0]["improvement"] == ranked[-1]["improvement"]
    course = f"is always {signed(rows[0]['improvement'])}" if flat else f"runs from {first} to {last}"
    tally = Counter(row["verdict"] for row in rows).most_common()
    verdicts = listed(f"{verdict} in {count:,}" for verdict, count in tally)
    told = f"{tally[0][0]} in all" if len(tally) == 1 else f"{verdicts} of the"
    return f"Under {name}, I(f) {course}. The verdict is {told} {len(rows):,} cases."
