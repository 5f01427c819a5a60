"""Picking cases out of a stored table by their keys and swept parameters."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stratsim.errors import InputError, unknown
from stratsim.results.wording import Row, listed, missing, printable


def select(rows: Sequence[Row], wanted: Mapping[str, Any], keys: Sequence[str]) -> list[Row]:
    """The rows whose keys have the wanted value, or one of a list of values. None asks for any."""
    chosen = list(rows)
    for key, value in wanted.items():
        if value is None:
            continue
        if key not in keys:
            raise unknown("key", key, keys)
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        known = distinct(chosen, key)
        if absent := [one for one in values if one not in known]:
            raise _no_such(key, absent[0], known)
        chosen = [row for row in chosen if row[key] in values]
    return chosen


def _no_such(key: str, value: object, known: list[Any]) -> InputError:
    if isinstance(value, str) and all(isinstance(one, str) for one in known):
        return unknown(key, value, known)
    return InputError(f"no case has {key} = {value!r}; there are {listed(known, 12)}")


def select_one(rows: Sequence[Row], wanted: Mapping[str, Any], keys: Sequence[str]) -> Row:
    """The single case that `wanted` names; the error says which keys are still open."""
    chosen = select(rows, wanted, keys)
    if not chosen:
        raise InputError("this run compared no rules, so it has no cases")
    if len(chosen) > 1:
        choices = "; ".join(f"{key}= one of {listed(distinct(chosen, key))}" for key in varying(chosen, keys))
        raise InputError(f"{len(chosen):,} cases match; narrow them to one with {choices}")
    if failed(chosen[0]):
        raise InputError(f"this case failed and has no results: {printable(chosen[0]['error'])}")
    return chosen[0]


def distinct(rows: Iterable[Row], key: str) -> list[Any]:
    """The values of a column, in order of first appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def varying(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len(distinct(rows, key)) > 1]


def grouped(rows: Iterable[Row], keys: Sequence[str]) -> list[list[Row]]:
    """Rows that agree on `keys`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def latest(rows: Sequence[Row], keys: Sequence[str], controls: bool = False) -> list[Row]:
    """Of a run with rounds, how each history ended."""
    return milestones(real_process(rows) if "control" in keys and not controls else rows, keys, first=0)


def real_process(rows: Sequence[Row]) -> list[Row]:
    """The rows that are no control. In each scenario, the real process is stored before its controls."""
    ran = [row for row in reversed(rows) if not failed(row)]
    real = {row.get("scenario"): row["control"] for row in ran}
    return [row for row in rows if row["control"] == real.get(row.get("scenario"))]


def milestones(rows: Sequence[Row], keys: Sequence[str], first: int = 2) -> list[Row]:
    """Of a run with rounds, the `first` rounds and the last of each history; of another, every row."""
    if "round" not in keys:
        return list(rows)
    kept: list[Row] = []
    for history in grouped(rows, [key for key in keys if key != "round"]):
        rounds = distinct(history, "round")
        kept += [row for row in history if row["round"] in (*rounds[:first], rounds[-1])]
    return kept


def failed(row: Row) -> bool:
    return not missing(row.get("error")) and bool(row["error"])


def naming_keys(manifest: Row) -> list[str]:
    """The columns that tell a reader which case a row is: parameters stand in for the sweep point."""
    keys: list[str] = []
    for key in manifest.get("keys", ["rule"]):
        keys += (manifest.get("parameters") or [key]) if key == "point" else [key]
    return keys


def swept_keys(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    """The parameters, and the replicate, that vary among the rows."""
    return varying(rows, [key for key in keys if isinstance(rows[0][key], int | float) and key != "round"])


def is_grid(rows: Sequence[Row], swept: Sequence[str]) -> bool:
    """Whether exactly two parameters were swept, over most of their combinations."""
    if len(swept) != 2 or "replicate" in swept:
        return False
    return 2 * len(grouped(rows, swept)) > len(distinct(rows, swept[0])) * len(distinct(rows, swept[1]))


def about(manifest: Row, rows: Sequence[Row]) -> Row:
    """The manifest as it describes these rows: with their scenario's own entries, if they have only one."""
    if "scenarios" in manifest and len(names := distinct(rows, "scenario")) == 1:
        return {**manifest, **manifest["scenarios"][names[0]]}
    return manifest
