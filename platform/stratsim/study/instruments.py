"""The effects of features on the label, from people who met randomly varied rules (Harris et al. 2022).

A rule that is assigned at random changes the label only through what people do about it. Its weights are
therefore instruments, and two-stage least squares is free of the confounding that misleads least squares.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stratsim.engine.program import Floats
from stratsim.errors import InputError, unknown
from stratsim.incentives.confirm import Z_95
from stratsim.results.results import Case, Results
from stratsim.results.wording import listed

if TYPE_CHECKING:
    from pandas import DataFrame

WEAK_F = 10
_COLLINEAR = 1e-10


def estimate_effects(
    data: "Results | DataFrame",
    features: Sequence[str],
    instruments: Sequence[str],
    label: str | None = None,
    rule: Case = None,
    **keys: Any,
) -> "DataFrame":
    """Each feature's coefficient by least squares and by two-stage least squares, with robust 95% intervals.

    Of a run, it reads what a decision-maker sees, in batches: the values after the response, with whatever
    was reported. A DataFrame of real records needs `label`. A name in both lists is an exogenous control.
    `strength` is the conditional first-stage F statistic (Sanderson and Windmeijer 2016).
    """
    import pandas as pd

    features, instruments = list(dict.fromkeys(features)), list(dict.fromkeys(instruments))
    if not 0 < len(features) <= len(instruments):
        raise InputError(
            f"give at least one instrument for each of the {len(features)} features, and one feature"
        )
    blocks = _blocks(data, features, instruments, label, rule, keys)
    x, z = slice(1, 1 + len(features)), slice(1 + len(features), None)
    count, centre, covariance = _moments(blocks())
    spread = np.sqrt(np.diag(covariance))
    first_stage = _solve(covariance[z, z], covariance[z, x], spread[z], "instruments")
    rows = []
    for method, mix in [
        ("least squares", np.eye(len(centre))[:, x]),
        ("instruments", np.eye(len(centre))[:, z] @ first_stage),
    ]:
        inverse = _solve(mix.T @ covariance[:, x], np.eye(len(features)), spread[x], "features")
        effects = inverse @ mix.T @ covariance[:, 0]
        scores = (_scores(block - centre, mix, effects, x) for block in blocks())
        errors = np.sqrt(np.diag(inverse @ sum(each.T @ each for each in scores) @ inverse.T)) / count
        rows.append(pd.DataFrame({"method": method, "feature": features, "effect": effects, "se": errors}))
    table = pd.concat(rows, ignore_index=True)
    strength = _strength(covariance[x, x], covariance[x, z] @ first_stage, count, len(instruments))
    if weak := [name for name, each in zip(features, strength, strict=True) if each < WEAK_F]:
        warnings.warn(
            f"the instruments hardly move {listed(weak)} on its own; do not trust the estimates", stacklevel=2
        )
    return table.assign(
        low=table.effect - Z_95 * table.se,
        high=table.effect + Z_95 * table.se,
        strength=[*[np.nan] * len(features), *strength],
    )


def _blocks(
    data: "Results | DataFrame",
    features: Sequence[str],
    instruments: Sequence[str],
    label: str | None,
    rule: Case,
    keys: dict[str, Any],
) -> Callable[[], Iterator[Floats]]:
    """A way to go through the rows, as arrays of the label, the features and the instruments."""
    if not isinstance(data, Results):
        if label is None:
            raise InputError('name the column of the label, as in label="repaid"')
        for name in {label, *features, *instruments} - set(data.columns):
            raise unknown("column", name, map(str, data.columns))
        return lambda: iter([_numbers(data, [label, *features, *instruments])])
    names, case = data.manifest["columns"], data.case(rule, **keys)
    for name in {*features, *instruments, *filter(None, [label])} - set(names["before"]):
        raise unknown("variable", name, names["before"])
    read = next(each["features"] for each in data.records("rules") if each["rule"] == case["rule"])
    columns = [
        names["seen" if name in read else "after"][name]
        for name in (label or data.manifest["label"], *features)
    ]
    columns += [columns[1 + features.index(n)] if n in features else names["before"][n] for n in instruments]
    return lambda: (
        _numbers(each, columns) for each in data.batches(rule, list(dict.fromkeys(columns)), **keys)
    )


def _numbers(frame: "DataFrame", columns: Sequence[str]) -> Floats:
    for name in columns:
        if frame[name].dtype.kind not in "biuf" or not np.isfinite(frame[name].to_numpy(float)).all():
            raise InputError(
                f"{name} must be a number in every row; code categories as 0 and 1, and drop gaps"
            )
    return np.asarray(frame[columns].to_numpy(float))


def _moments(blocks: Iterable[Floats]) -> tuple[int, Floats, Floats]:
    """The number of rows, their mean and their covariance. Sums are taken about the first row."""
    count, origin, sums, products = 0, None, np.zeros(1), np.zeros((1, 1))
    for block in blocks:
        origin = block[:1] if origin is None else origin
        shifted = block - origin
        count, sums, products = count + len(block), sums + shifted.sum(axis=0), products + shifted.T @ shifted
    if origin is None or count <= len(sums):
        raise InputError(f"{count} rows are too few to estimate anything from")
    return count, origin[0] + sums / count, products / count - np.outer(sums, sums) / count**2


def _solve(matrix: Floats, right: Floats, spread: Floats, what: str) -> Floats:
    if not spread.all() or np.linalg.svd(matrix / np.outer(spread, spread))[1][-1] < _COLLINEAR:
        raise InputError(f"the {what} must each vary, and not in step with each other; leave one out")
    return np.asarray(np.linalg.solve(matrix, right))


def _scores(centred: Floats, mix: Floats, effects: Floats, x: slice) -> Floats:
    return np.asarray(centred @ mix * (centred[:, 0] - centred[:, x] @ effects)[:, None])


def _strength(total: Floats, explained: Floats, count: int, instruments: int) -> Floats:
    """The F of the instruments on what is left of each feature once the others' fitted values are used."""
    residuals = np.linalg.inv(explained)
    moved, unmoved = (np.diag(residuals @ part @ residuals) for part in (explained, total - explained))
    with np.errstate(divide="ignore"):
        return np.asarray((count - instruments - 1) * moved / abs(unmoved) / (instruments - len(total) + 1))
