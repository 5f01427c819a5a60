"""The terms of a mechanism's linear predictor, as expressions of its parents."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from stratsim.causal.tables.column import Column, Table
from stratsim.engine.nodes import ONE, Node, clip, equal, maximum, symbol
from stratsim.errors import InputError

MOST_LEVELS = 300
KNOTS = np.array([0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98])
MOST_PRODUCTS = 45


class Term(NamedTuple):
    """One column of a design matrix, of a size near 1. The coefficient of a `curved` term is penalised."""

    node: Node
    parent: str = ""
    curved: bool = False


def design(parents: Table, flexible: bool) -> list[Term]:
    """An intercept and each parent's slope or indicators; if flexible, also splines and pairwise products."""
    varying = {name: column for name, column in parents.items() if column.extremes[0] < column.extremes[1]}
    terms = [Term(ONE), *(term for name, column in varying.items() for term in _straight(name, column))]
    if not flexible:
        return terms
    numbers = {name: column for name, column in varying.items() if not column.unordered}
    terms += [term for name, column in numbers.items() for term in _hinges(name, column)]
    pairs = list(combinations([_bounded(name, column) for name, column in numbers.items()], 2))
    return terms + [Term(a * b, curved=True) for a, b in pairs[:MOST_PRODUCTS]]


def require_few_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise InputError(
            f"{name} has {count:,} different categories, more than the {MOST_LEVELS} that can be fitted; "
            "group them, or leave the column out"
        )


def _straight(name: str, column: Column) -> list[Term]:
    if not column.unordered:
        return [Term(symbol(name) * (1 / column.sd) - column.mean / column.sd, name)]
    require_few_levels(name, len(column.distinct))
    codes = column.distinct[np.argsort(-np.bincount(column.values.astype(int))[column.distinct.astype(int)])]
    return [Term(equal(symbol(name), code), name) for code in codes[1:]]  # the commonest is the baseline


def _hinges(name: str, column: Column) -> list[Term]:
    """max(x - knot, 0): the slope may change at each knot, and goes on straight past the last."""
    low, high = column.extremes
    knots = np.unique(np.quantile(column.sample(), KNOTS, method="nearest"))
    scale = 1 / _bulk(column)[1]
    return [Term(maximum(symbol(name) - knot, 0) * scale, name, True) for knot in knots if low < knot < high]


def _bounded(name: str, column: Column) -> Node:
    centre, spread = _bulk(column)
    return clip((symbol(name) - centre) * (1 / spread), -4, 4)


def _bulk(column: Column) -> tuple[float, float]:
    """The mean and the standard deviation once outliers are pulled in."""
    values = column.sample()
    values = np.clip(values, *np.quantile(values, KNOTS[[0, -1]]))
    return float(values.mean()), float(values.std()) if np.ptp(values) else column.sd
