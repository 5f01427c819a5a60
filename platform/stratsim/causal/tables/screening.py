"""Values that would bend a fit without anyone noticing: codes for "unknown", and outliers."""

import re

import numpy as np

from stratsim.causal.tables.column import Column, Floats, Rows, Table, spell

CODE = re.compile(r"-?9+[6-9]|-9|-1|-?(7{3,}|8{3,})")
FENCE = 5.0


def screen(table: Table) -> list[str]:
    """A sentence for each suspicious column."""
    findings = {name: _finding(column) for name, column in table.items() if not column.levels}
    return [f"{name} {finding}" for name, finding in findings.items() if finding]


def _finding(column: Column) -> str | None:
    values = column.sample()
    if codes := _codes(*np.unique(values, return_counts=True)):
        rows = np.count_nonzero(np.isin(column.values, codes))
        rest = values[~np.isin(values, codes)]
        listed = ", ".join(map(spell, codes))
        return (
            f"holds {listed} in {rows:,} rows, and otherwise {rest.min():g} to {rest.max():g}. Such "
            f"values are often codes, which can flip a coefficient; if so, give it missing = [{listed}]."
        )
    return _outliers(column, values)


def _codes(distinct: Floats, repeats: Rows) -> list[float]:
    """A few repeated whole numbers that stand apart at either end, or that are spelt like a code."""
    codes = []
    for values, counts in ((distinct, repeats), (distinct[::-1], repeats[::-1])):
        for size in range(min(4, len(values) - 3), 0, -1):
            end, rest = values[-size:], values[:-size]
            gap, span = abs(end[0] - rest[-1]), abs(rest[-1] - rest[0])
            spelt = all(CODE.fullmatch(spell(float(value))) for value in end)
            only_negatives = end[0] < 0 <= rest.min() and (gap > 1 or counts[-1] > 2 * counts[-2])
            repeated = np.all(end == np.rint(end)) and counts[-size:].sum() >= 3 * size
            if (repeated and gap > 2 * span) or (spelt and (gap > span / 2 or only_negatives)):
                codes += end.tolist()
                break
    return sorted(codes)


def _outliers(column: Column, values: Floats) -> str | None:
    share = max(0.01, 2 / len(values))
    low, high = np.quantile(values, [min(share, 0.25), max(1 - share, 0.75)])
    fence = FENCE * (high - low)
    if not fence or (low - fence <= column.extremes[0] and column.extremes[1] <= high + fence):
        return None
    far = column.values[(column.values < low - fence) | (column.values > high + fence)]
    weight = np.sum((far - column.mean) ** 2) / (column.sd**2 * np.count_nonzero(column.known))
    furthest = far[np.abs(far - column.mean).argmax()]
    return (
        f"has outliers in {len(far):,} rows, as far out as {furthest:g}, while nearly all lie from "
        f"{low:g} to {high:g}. They carry {weight:.0%} of its variance; valid = [LOW, HIGH] treats them as "
        "missing."
    )
