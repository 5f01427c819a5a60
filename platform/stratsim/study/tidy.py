"""From the conclusions of a run's settings to its tables, with a column for each key and swept parameter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stratsim.simulation.summary import Row
from stratsim.study.conclude import Conclusion
from stratsim.study.schedule import is_failed
from stratsim.study.settings import Setting

KEYS = {
    "scenario": "",
    "point": 0,
    "variant": "base",
    "replicate": 0,
    "round": 0,
    "control": "none",
    "rule": "",
}
"""In their order, with the value that a key has where a scenario does not use it and another does."""
MOST_SENTENCES = 8
_TEXT = ("rule", "verdict", "group", "value", "error")


@dataclass(frozen=True)
class Tidy:
    """All of a run's rows, and the names of the key and parameter columns that lead them."""

    conclusion: Conclusion
    keys: list[str]
    parameters: list[str]


def tidy(settings: Sequence[Setting], conclusions: Sequence[Conclusion]) -> Tidy:
    taken = {
        column for each in conclusions for rows in each.tables.values() for row in rows for column in row
    }
    used = taken | {key for setting in settings for key in setting.key}
    defaults = {key: value for key, value in KEYS.items() if key in used and key != "rule"}
    swept = dict.fromkeys(name for setting in settings for name in setting.parameters)
    columns = _free_names(swept, taken | {*KEYS, *_TEXT, "seed"})
    keyed = [
        conclusion.keyed(defaults | dict(setting.key) | _values(setting, columns, "replicate" in used))
        for setting, conclusion in zip(settings, conclusions, strict=True)
    ]
    whole = replace(
        Conclusion.joined(keyed),
        notes=_sentences(settings, conclusions, "notes"),
        findings=_sentences(settings, conclusions, "findings"),
    )
    if len(settings) > 1:
        for row in whole.tables["summary"]:
            row.setdefault("error", None)
        whole.tables["notes"] = [
            {**setting.key, "note": note}
            for setting, each in zip(settings, conclusions, strict=True)
            for note in (*each.findings, *each.notes)
        ]
    return Tidy(whole, [*defaults, "rule"], list(columns.values()))


def _free_names(names: Iterable[str], taken: set[str]) -> dict[str, str]:
    """A parameter that is named like another column, such as `cost`, gets an underscore."""
    columns: dict[str, str] = {}
    for name in names:
        column = name
        while column in taken or column in columns.values():
            column += "_"
        columns[name] = column
    return columns


def _values(setting: Setting, columns: dict[str, str], with_seed: bool) -> Row:
    values = {**setting.scenario.parameters, **setting.parameters}
    seed = {"seed": setting.scenario.seed if setting.seed is None else setting.seed} if with_seed else {}
    return {column: values.get(name) for name, column in columns.items()} | seed


def _sentences(settings: Sequence[Setting], conclusions: Sequence[Conclusion], kind: str) -> list[str]:
    """What holds for every setting is said once; of the rest, a few are said with their setting."""
    where: dict[str, list[Setting]] = {}
    for setting, conclusion in zip(settings, conclusions, strict=True):
        for sentence in dict.fromkeys(getattr(conclusion, kind)):
            where.setdefault(sentence, []).append(setting)
    everywhere = sum(not is_failed(conclusion) for conclusion in conclusions)
    general = [sentence for sentence, places in where.items() if len(places) == everywhere]
    particular = [_placed(sentence, places) for sentence, places in where.items() if len(places) < everywhere]
    if len(particular) > MOST_SENTENCES:
        particular[MOST_SENTENCES:] = [
            f"{len(particular) - MOST_SENTENCES:,} more like these are in notes.arrow."
        ]
    return general + particular


def _placed(sentence: str, places: list[Setting]) -> str:
    others = f" (and {len(places) - 1:,} more)" if len(places) > 1 else ""
    return f"With {places[0]}{others}: {sentence}"


def as_table(rows: Sequence[Row]) -> pa.Table:
    """Every column of any row, in the order of the widest. A column with no values still has a type."""
    names = dict.fromkeys(name for row in (max(rows, key=len, default={}), *rows) for name in row)
    return pa.table({name: _column(name, [row.get(name) for row in rows]) for name in names})


def _column(name: str, values: list[Any]) -> pa.Array:
    kinds = {type(value) for value in values} - {type(None)}
    if not kinds:
        return pa.nulls(len(values), pa.string() if name in _TEXT else pa.float64())
    if str in kinds:  # a threshold may be a number under one rule and an expression under another
        return pa.array([value if value is None else str(value) for value in values])
    if kinds == {np.ndarray}:  # Arrow's own builder needs three times the room
        ends = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
        joined = np.concatenate([value for value in values if value is not None])
        return pa.ListArray.from_arrays(ends, joined, mask=pa.array([value is None for value in values]))
    return pa.array(values)
