"""What a design found, as sentences, as tables and as TOML."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomli_w

from stratsim.results.wording import counted, interval, listed, missing, number, share, signed
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row
from stratsim.study.describe import plain
from stratsim.study.design.brief import Goal
from stratsim.study.design.confirm import Entry
from stratsim.study.design.frontier import undominated
from stratsim.study.design.judge import Trial

_NAMES = {"improvement": "I(f)", "payoff": "a payoff of", "accuracy_after": "an accuracy of"}
_FALLING_SHORT = 0.25


def toml(entry: Entry, name: str | None = None) -> str:
    """What to put in the scenario file."""
    parameters = {"parameters": dict(entry.candidate.parameters)} if entry.candidate.parameters else {}
    return tomli_w.dumps(parameters | {"rules": {name or entry.name: plain(entry.candidate.table)}})


def success(roles: Mapping[str, Entry], goal: Goal) -> Iterator[str]:
    designed, worst = roles["designed"], " in the worst variant" if goal.variants else ""
    row = designed.worst(goal.metric)
    people = counted(row["agents"], "agent")
    yield (
        f"The best rule found has {_figure(designed, goal.metric)} ({interval(row, goal.metric)}){worst}, "
        f"on {people} that the search never saw."
        + ("" if missing(row["accepted_after"]) else f" It accepts {share(row['accepted_after'])}.")
        + (
            ""
            if goal.metric == "improvement"
            else f" Its I(f) is {signed(row['improvement'])} ({row['verdict']})."
        )
    )
    if row["fell_short"] > _FALLING_SHORT * row["moved"]:
        yield (
            f"Mind that {share(row['fell_short'] / row['moved'])} of those who respond pay and are still "
            "rejected, as they do not foresee what else their moves change. To rule that out, add "
            "constraints.fell_short = { max = 0.001 } to [design]."
        )
    yield from comparison(roles, goal)


def comparison(roles: Mapping[str, Entry], goal: Goal) -> Iterator[str]:
    current, moved = roles.get("current"), roles.get("threshold moved")
    if current is None or missing(current.figure(goal.metric).value):
        return
    sentence = (
        f"The current rule, {current.name}, has {_figure(current, goal.metric)}{_breaks(current, goal)}"
    )
    if moved and moved.is_feasible(goal):
        level = number(moved.candidate.table["threshold"], 4)
        sentence += f"; with only its threshold moved, to {level}, it has {_figure(moved, goal.metric)}"
        if moved.figure(goal.metric) > roles["designed"].figure(goal.metric):
            sentence += ", which is better than any rule found in the family"
    elif moved:
        sentence += "; moving its threshold does not meet the constraints"
    yield f"{sentence}."


def failure(scenario: Scenario, roles: Mapping[str, Entry], goal: Goal, trials: Sequence[Trial]) -> str:
    tried, label = roles["designed"], scenario.target.name
    closest = f"the best of {len(trials):,} rules tried"
    moved = [name for action in scenario.behaviour.actions for name in action.moves]
    if not tried.is_feasible(goal):
        return f"Fail: no rule was found that meets the constraints; {closest}{_breaks(tried, goal, '')}."
    if goal.metric != "improvement":
        return f"Fail: no rule clearly beats the current one; {closest} has {_figure(tried, goal.metric)}."
    if not goal.variants and label not in scenario.model.descendants(moved):
        return f"Fail: no rule can improve {label}, because no action moves any of its causes."
    if not any(trial.moved for trial in trials):
        return (
            f"Fail: nobody responds to any of {len(trials):,} rules tried. Check that actions reach the "
            "features, and set reward under [design] to what acceptance is worth, in the units of the costs."
        )
    bar = f" by more than {scenario.material:g}" if scenario.material else ""
    bar += " in every variant" if goal.variants else ""
    return (
        f"Fail: no rule was confirmed to improve {label}{bar}; on fresh agents, {closest} has "
        f"{_figure(tried, 'improvement')} ({interval(tried.worst('improvement'))})."
    )


def _figure(entry: Entry, metric: str) -> str:
    value = entry.figure(metric).value
    written = {"improvement": f"= {signed(value, 4)}", "payoff": number(value, 4)}.get(metric, share(value))
    return f"{_NAMES[metric]} {written}"


def _breaks(entry: Entry, goal: Goal, link: str = " but") -> str:
    broken = [f'"{limit}"' for limit in goal.limits if not entry.keeps(limit)]
    return f"{link} breaks {listed(broken)}" if broken else ""


def frontier_rows(entries: Sequence[Entry], goal: Goal, accuracy: str, name: str) -> list[Row]:
    """Every rule that has the measure of accuracy, from the least accurate up."""
    rows = [_frontier_row(e, goal, accuracy, name) for e in entries if not missing(e.figure(accuracy).value)]
    rows.sort(key=lambda row: row["accuracy"])
    allowed = [row for row in rows if row["feasible"]]
    for k in undominated([(row["accuracy"], row["improvement"]) for row in allowed]):
        allowed[k]["on_frontier"] = True
    return [row for row in rows if row["on_frontier"] or row["role"] != "frontier"]


def _frontier_row(entry: Entry, goal: Goal, accuracy: str, name: str) -> dict[str, Any]:
    row, rule = entry.worst("improvement"), entry.candidate.rule
    return {
        "rule": entry.name,
        "role": entry.role,
        **{key: row[key] for key in ("improvement", "improvement_low", "improvement_high")},
        "accuracy": entry.figure(accuracy).value,
        "accepted_after": row["accepted_after"],
        "feasible": entry.is_feasible(goal),
        "on_frontier": False,
        "score": rule.text,
        "threshold": plain(rule.threshold),
        "toml": toml(entry, name if entry.role in ("designed", "frontier") else None),
    }


def constraint_rows(entries: Sequence[Entry], goal: Goal) -> list[Row]:
    return [
        ({"variant": variant} if variant else {})
        | {"rule": entry.name, "constraint": str(limit), "value": limit.measured(rows).value}
        | {"holds": limit.holds(rows)}
        for entry in entries
        for variant, rows in entry.rows.items()
        for limit in goal.limits
    ]
