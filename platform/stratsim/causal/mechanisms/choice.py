"""Which kinds of mechanism suit a column."""

import numpy as np

from stratsim.causal.tables.column import Column, Floats
from stratsim.errors import InputError

FEW_VALUES = 20
LARGEST_COUNT = 200
SKEWED = 1.0


def choose_kind(column: Column) -> str:
    """The kind that keeps the column's type."""
    low, high = column.extremes
    if column.two_valued:
        return "logistic"
    if column.levels:
        return "ordered" if column.ordered else "categorical"
    values = column.sample()
    if column.whole:
        counted = low >= 0 and high <= LARGEST_COUNT and column.sd**2 >= 0.8 * column.mean
        if counted and (low == 0 or _skewness(values) > 0.25):
            return "count"
        if high - low <= LARGEST_COUNT and len(column.distinct) <= FEW_VALUES:
            return "ordered"
    if low >= 0 and high > 1 and (_skewness(values) > SKEWED or np.mean(values == 0) > 0.05):
        return "positive"
    return "linear"


def natural_range(column: Column) -> tuple[float, float]:
    """Shares stay between 0 and 1, and what is never negative stays so."""
    low, high = column.extremes
    return (-np.inf, np.inf) if low < 0 else (0, 1 if high <= 1 else np.inf)


def require_suitable(kind: str, column: Column) -> None:
    if problem := _objection(kind, column):
        raise InputError(f'fit = "{kind}" {problem}. As it stands, fit = "{choose_kind(column)}" suits it')


def _objection(kind: str, column: Column) -> str | None:
    low = column.extremes[0]
    if kind == "logistic" and not column.two_valued:
        examples = column.levels[:5] or [f"{value:g}" for value in column.distinct[:5]]
        return (
            f"needs two values, but the column holds {len(column.distinct):,} ({', '.join(examples)}); "
            "list codes under missing, or say with positive = [...] which count as 1"
        )
    if kind in ("linear", "positive", "count") and (column.levels or (column.two_valued and kind != "count")):
        return "would give values between and beyond the few that this column can take"
    if kind == "ordered" and column.unordered:
        return "needs the categories listed, lowest first, as order = [...]"
    if kind in ("positive", "count") and low < 0:
        return f"cannot give the column's {low:g}; list it under missing if it is a code"
    if kind == "count" and not (column.whole and column.extremes[1] < 1e6):
        return "needs whole numbers below a million"
    return None


def _skewness(values: Floats) -> float:
    centred = values - values.mean()
    return float(np.mean(centred**3) / max(np.mean(centred**2) ** 1.5, 1e-300))
