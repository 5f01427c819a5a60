"""Fitted scikit-learn transformers as expressions, in the order of operations that they use."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from math import prod
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from stratsim.engine.nodes import ONE, ZERO, Node, Value, apply, as_node, clip, total, where
from stratsim.strategy.models.columns import Column, Opaque

Columns = Sequence[Column]
_RISING = {np.log: "log", np.log1p: "log1p", np.sqrt: "sqrt"}


def weighted(weights: Iterable[float], columns: Columns, intercept: Value = 0) -> Node:
    return total(float(w) * column.number for w, column in zip(weights, columns, strict=True)) + intercept


def transform_all(steps: Iterable[tuple[str, Any]], columns: Columns) -> Columns:
    for _, step in steps:
        if names := list(getattr(step, "feature_names_in_", [])):
            columns = [replace(c, name=name) for c, name in zip(columns, names, strict=True)]
        columns = transform(step, columns)
    return columns


@singledispatch
def transform(step: Any, columns: Columns) -> Columns:
    """The columns that come out of a transformer."""
    if step is None or step == "passthrough":
        return columns
    if step == "drop":
        return []
    raise Opaque(type(step).__name__)


def _each(columns: Columns, change: Callable[[int, Node], Node]) -> Columns:
    """Apply a non-decreasing change to each column, given its position."""
    return [Column(c.name, change(k, c.number), (), c.rising) for k, c in enumerate(columns)]


def _rescaled(columns: Columns, centre: Any, scale: Any) -> Columns:
    return _each(
        columns, lambda k, x: (x - (0 if centre is None else centre[k])) / (1 if scale is None else scale[k])
    )


@transform.register(Pipeline)
def _pipeline(step: Any, columns: Columns) -> Columns:
    return transform_all(step.steps, columns)


@transform.register(FeatureUnion)
def _union(step: Any, columns: Columns) -> Columns:
    return [column for _, part in step.transformer_list for column in transform(part, columns)]


@transform.register(ColumnTransformer)
def _by_column(step: Any, columns: Columns) -> Columns:
    position = {name: k for k, name in enumerate(getattr(step, "feature_names_in_", []))}
    result: list[Column] = []
    for _, part, chosen in step.transformers_:
        if isinstance(chosen, slice):
            start, stop = chosen.start, chosen.stop  # a slice of names includes its end
            chosen = slice(
                position.get(start, start), position[stop] + 1 if stop in position else stop, chosen.step
            )
        else:
            chosen = [position.get(key, key) for key in np.atleast_1d(chosen).tolist()]
        if picked := [columns[k] for k in np.arange(len(columns))[chosen]]:
            result += transform(part, picked)
    return result


@transform.register(preprocessing.StandardScaler)
def _standard(step: Any, columns: Columns) -> Columns:
    return _rescaled(columns, step.mean_ if step.with_mean else None, step.scale_)


@transform.register(preprocessing.RobustScaler)
def _robust(step: Any, columns: Columns) -> Columns:
    return _rescaled(columns, step.center_, step.scale_)


@transform.register(preprocessing.MaxAbsScaler)
def _max_abs(step: Any, columns: Columns) -> Columns:
    scaled = _rescaled(columns, None, step.scale_)
    return _each(scaled, lambda _, x: clip(x, -1, 1)) if getattr(step, "clip", False) else scaled


@transform.register(preprocessing.MinMaxScaler)
def _min_max(step: Any, columns: Columns) -> Columns:
    low, high = step.feature_range if step.clip else (-np.inf, np.inf)
    return _each(columns, lambda k, x: clip(x * step.scale_[k] + step.min_[k], low, high))


@transform.register(preprocessing.FunctionTransformer)
def _function(step: Any, columns: Columns) -> Columns:
    if step.func is None:
        return columns
    if step.func not in _RISING:
        raise Opaque("FunctionTransformer")
    return _each(columns, lambda _, x: apply(_RISING[step.func], x))


@transform.register(SimpleImputer)
def _imputer(step: Any, columns: Columns) -> Columns:
    """No agent has a missing value, so only the columns that training left empty are affected."""
    if str(step.missing_values) not in ("nan", "None", "<NA>"):
        raise Opaque(f"SimpleImputer(missing_values={step.missing_values!r})")
    kept = [column for column, fill in zip(columns, step.statistics_, strict=True) if fill == fill]
    return kept + [Column("missing", ZERO)] * (len(step.indicator_.features_) if step.add_indicator else 0)


@transform.register(SelectorMixin)
def _selector(step: Any, columns: Columns) -> Columns:
    return [columns[k] for k in step.get_support(indices=True)]


@transform.register(preprocessing.OneHotEncoder)
def _one_hot(step: Any, columns: Columns) -> Columns:
    result = []
    for k, (column, labels) in enumerate(zip(columns, step.categories_, strict=True)):
        if step.handle_unknown == "error":
            column.check_known(labels)
        rare = getattr(step, "infrequent_categories_", [None] * len(columns))[k]
        dropped = None if step.drop_idx_ is None else step.drop_idx_[k]
        common = [label for label in labels if rare is None or label not in rare]
        groups = [[label] for label in common if dropped is None or label != labels[dropped]]
        result += [Column(column.name, column.among(group)) for group in groups]
        if rare is not None:
            result.append(Column(column.name, column.among(rare)))
    return result


def _encoded(
    column: Column, labels: Iterable[Any], codes: Iterable[float], otherwise: float | None
) -> Column:
    if otherwise is None:
        column.check_known(labels)
    value = as_node(otherwise or 0)
    for label, code in zip(labels, codes, strict=False):
        value = where(column.among([label]), code, value)
    return Column(column.name, value)


@transform.register(preprocessing.OrdinalEncoder)
def _ordinal(step: Any, columns: Columns) -> Columns:
    pairs = zip(columns, step.categories_, strict=True)
    return [_encoded(column, labels, range(len(labels)), step.unknown_value) for column, labels in pairs]


@transform.register(preprocessing.TargetEncoder)
def _target(step: Any, columns: Columns) -> Columns:
    if step.target_type_ == "multiclass":
        raise Opaque("TargetEncoder for several classes")
    parts = zip(columns, step.categories_, step.encodings_, strict=True)
    return [_encoded(column, labels, codes, step.target_mean_) for column, labels, codes in parts]


@transform.register(preprocessing.KBinsDiscretizer)
def _bins(step: Any, columns: Columns) -> Columns:
    if step.encode == "ordinal":
        return _each(columns, lambda k, x: total(x >= edge for edge in step.bin_edges_[k][1:-1]))
    result = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        past = [ONE, *(column.number >= edge for edge in edges[1:-1]), ZERO]
        result += [Column(column.name, past[k] - past[k + 1]) for k in range(len(past) - 1)]
    return result


@transform.register(preprocessing.PolynomialFeatures)
def _polynomial(step: Any, columns: Columns) -> Columns:
    terms = [
        prod((c.number ** int(k) for c, k in zip(columns, row, strict=True)), start=ONE)
        for row in step.powers_
    ]
    return [Column("product", term) for term in terms]


@transform.register(PCA)
def _components(step: Any, columns: Columns) -> Columns:
    centred = _rescaled(columns, step.mean_, None)
    mixed = [Column("component", weighted(weights, centred)) for weights in step.components_]
    return _rescaled(mixed, None, np.sqrt(step.explained_variance_) if step.whiten else None)
