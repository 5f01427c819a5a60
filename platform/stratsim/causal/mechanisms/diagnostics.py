"""How well the mechanisms fit rows they have not seen, and where the table contradicts the graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stratsim.causal.mechanisms.fit import TableModel
from stratsim.causal.mechanisms.likelihoods import Likelihood, Ordinal
from stratsim.causal.mechanisms.regression import Sample, regress
from stratsim.causal.mechanisms.terms import Term, design
from stratsim.causal.tables.column import Column, Floats, Rows, some_rows
from stratsim.engine.nodes import ONE, ZERO, Node, symbol
from stratsim.engine.program import evaluate
from stratsim.errors import InputError

FOLDS = 5
ROWS = 20_000
LEVEL = 0.01
"""The chance that any independence is reported as contradicted when all of them hold."""
NOTABLE = 0.05
COMMON_LEVELS = 8


class Fit(NamedTuple):
    """The share of held-out deviance explained (R^2 for least squares), and what a flexible fit gets."""

    variable: str
    mechanism: str
    rows: int
    explained: float | None
    flexible: float | None


class Contradiction(NamedTuple):
    """By the graph, `variable` is independent of `other` given `given`; the table shows this correlation."""

    variable: str
    other: str
    given: list[str]
    correlation: float
    p_value: float


def held_out_fits(fitted: TableModel, variables: Sequence[str]) -> Iterator[Fit]:
    for name in variables:
        mechanism = fitted.mechanisms[name]
        curved = design(fitted.parents(name), flexible=True)
        for title, (likelihood, offset, sample) in zip(
            (fitted.kind(name), "above zero"), mechanism.parts(fitted.sample(name)), strict=False
        ):
            null = _held_out_loss(likelihood, [Term(ONE)], ZERO, sample)
            own = _held_out_loss(likelihood, mechanism.terms, offset, sample)
            comparable = len(mechanism.terms) < len(curved) <= 500 // likelihood.predictors
            flexible = _held_out_loss(likelihood, curved, offset, sample) if comparable else None
            shares = [1 - loss / null if null and loss is not None else None for loss in (own, flexible)]
            yield Fit(name, title, len(sample.rows), *shares)


def _held_out_loss(
    likelihood: Likelihood, terms: Sequence[Term], offset: Node, sample: Sample
) -> float | None:
    """Cross-validated; a large table needs only one fold. None if some fold is too small to fit."""
    sample = sample.thinned(ROWS)
    fold = np.random.default_rng(0).permutation(len(sample.rows)) % FOLDS
    if isinstance(likelihood, Ordinal):  # its cut points need a row of every level
        fold[np.unique(sample.y[sample.rows], return_index=True)[1]] = -1
    try:
        return sum(
            regress(likelihood, terms, offset, replace(sample, rows=sample.rows[fold != k])).loss(
                replace(sample, rows=sample.rows[fold == k])
            )
            for k in range(FOLDS if len(fold) < ROWS // 4 else 1)
        )
    except InputError:
        return None


def contradictions(fitted: TableModel) -> tuple[list[Contradiction], int]:
    """The contradicted independences, strongest first, and how many were tested.

    Given its parents, a variable should be independent of everything before it in causal order. Columns
    without parents are taken from the table together, so nothing is assumed among them.
    """
    given = {name: fitted.columns_behind(recipe.causes) for name, recipe in fitted.recipes.items()}
    order = sorted(
        (name for name in fitted.order if name in given), key=lambda name: name in fitted.mechanisms
    )
    tests = [
        test
        for place, name in enumerate(order)
        if name in fitted.mechanisms
        for test in _tests(
            fitted, name, given[name], [other for other in order[:place] if other not in given[name]]
        )
    ]
    found = [test for test in tests if test.p_value < LEVEL / len(tests)]
    return sorted(found, key=lambda test: -test.correlation), len(tests)


def _tests(fitted: TableModel, name: str, given: list[str], others: list[str]) -> Iterator[Contradiction]:
    """The generalised covariance measure: do two flexible fits on the parents err together?"""
    if not others:
        return
    columns = fitted.data.columns
    rows = np.flatnonzero(fitted.data.real_rows([name, *given]))
    rows = rows[some_rows(len(rows), ROWS)]
    ranked = {parent: _ranked(columns[parent], rows) for parent in given}
    inputs = {symbol(parent): column.values for parent, column in ranked.items()}
    terms = design(ranked, flexible=True)
    if len(rows) < 5 * len(terms):
        terms = [term for term in terms if not term.curved]
    basis = _orthonormal(evaluate([term.node for term in terms], len(rows), inputs=inputs).T)
    own = _residuals(columns[name], rows, basis)
    for other in others:
        real = fitted.data.real_rows([other])[rows]
        yield Contradiction(
            name, other, given, *_association(own[real], _residuals(columns[other], rows, basis)[real])
        )


def _ranked(column: Column, rows: Rows) -> Column:
    """Ranks between 0 and 1, which outliers cannot dominate; a category stays as it is."""
    column = column.take(rows)
    return column if column.unordered else Column(column.ranks(column.values))


def _residuals(column: Column, rows: Rows, basis: Floats) -> Floats:
    """What the basis leaves of a category's indicators, or of a number's rank and its square."""
    values = _ranked(column, rows).values
    if column.unordered:
        common = np.argsort(-np.bincount(values.astype(int)))[:COMMON_LEVELS]
        features = np.equal.outer(values, common).astype(float)
    else:
        features = np.column_stack([values, values**2])
    return _orthonormal(features - basis @ (basis.T @ features))


def _orthonormal(columns: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-8 * np.sqrt(len(columns))])


def _association(a: Floats, b: Floats) -> tuple[float, float]:
    """The largest canonical correlation of two sets of residuals, and the p-value of their having none."""
    from scipy.special import chdtrc

    if not a.size or not b.size:
        return 0.0, 1.0
    correlation = float(np.linalg.norm(_orthonormal(a).T @ _orthonormal(b), 2))
    if correlation < NOTABLE:
        return correlation, 1.0
    products = _orthonormal((a[:, :, None] * b[:, None, :]).reshape(len(a), -1) * len(a))
    return correlation, float(chdtrc(products.shape[1], np.sum(products.sum(axis=0) ** 2)))
