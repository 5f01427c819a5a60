"""Fitted estimators with scikit-learn's interface: as an expression where possible, else as a black box."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, tree
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from stratsim.engine.nodes import Node, apply
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.strategy.models import boosters
from stratsim.strategy.models.columns import Column, Opaque
from stratsim.strategy.models.forests import from_scikit_learn, from_treelite
from stratsim.strategy.models.pipelines import transform_all, weighted

_AVERAGED = (
    tree.BaseDecisionTree,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BOOSTED = (
    ensemble.GradientBoostingClassifier,
    ensemble.GradientBoostingRegressor,
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
_LOG_LINK = (linear_model.PoissonRegressor, linear_model.GammaRegressor)


@dataclass(frozen=True, eq=False)
class Estimator:
    """The user's own model as a vectorised score.

    For a classifier, `position` is the accepted class: the score is its probability, or else its margin, or
    else whether it is predicted. For a regressor it is None. `sign` is -1 for the first class or for "low".
    """

    model: Any
    columns: Sequence[Column]
    position: int | None
    sign: float

    @property
    def __name__(self) -> str:
        return type(self.model).__name__

    def __call__(self, *values: Floats) -> Floats:
        method = method_of(self.model)
        answer = np.asarray(getattr(self.model, method)(self._table(values)))
        if self.position is not None and method == "predict":
            return np.asarray(answer == self.model.classes_[self.position], dtype=float)
        if self.position is not None and answer.ndim == 2:
            return answer[:, self.position].astype(float)
        return np.asarray(self.sign * answer, dtype=float)

    def _table(self, values: Sequence[Floats]) -> Any:
        """The columns as the model saw them in training: named if they were, and categories by label."""
        names = trained_names(self.model)
        if not names and not any(column.categories for column in self.columns):
            return np.column_stack(values)
        native = boosters.library_of(self.model) is not None
        parts = [labelled(column, own, native) for column, own in zip(self.columns, values, strict=True)]
        table = pd.DataFrame(dict(zip(names or range(len(parts)), parts, strict=True)))
        return table if names or native else table.to_numpy()

    def expression(self) -> Node:
        """The same score as arithmetic and trees; raises Opaque where a part of the model is neither."""
        model, columns = self.model, self.columns
        while hasattr(model, "best_estimator_") or isinstance(model, Pipeline):
            steps = model.steps if isinstance(model, Pipeline) else [("", model.best_estimator_)]
            model, columns = steps[-1][1], transform_all(steps[:-1], columns)
        if boosters.library_of(model):
            booster = boosters.from_object(model)
            return from_treelite(booster.trees, columns, booster.levels, self.sign)
        if isinstance(model, _AVERAGED):
            return from_scikit_learn(
                model, columns, self.position or 0, self.sign if self.position is None else 1
            )
        if isinstance(model, _BOOSTED):
            return _boosted(model, columns, self.sign)
        return self._linear(model, columns)

    def _linear(self, model: Any, columns: Sequence[Column]) -> Node:
        if np.size(getattr(model, "coef_", ())) != len(columns) or not hasattr(model, "intercept_"):
            raise Opaque(type(model).__name__)
        weights, intercept = np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])
        if isinstance(model, _LOG_LINK):
            return self.sign * apply("exp", weighted(weights, columns, intercept))
        margin = weighted(self.sign * weights, columns, self.sign * intercept)
        return apply("sigmoid", margin) if method_of(self.model) == "predict_proba" else margin


def method_of(model: Any) -> str:
    methods = ["predict_proba", "decision_function"] if hasattr(model, "classes_") else []
    return next((name for name in methods if hasattr(model, name)), "predict")


def require_fitted(model: Any) -> None:
    if isinstance(model, BaseEstimator):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError("the model is not fitted; fit it first, or pass it as `fit` instead") from None


def trained_names(model: Any) -> list[str]:
    names = [str(name) for name in getattr(model, "feature_names_in_", [])]
    return [] if names[:1] == ["Column_0"] else names  # what LightGBM calls the columns of an array


def labelled(column: Column, values: Floats, native: bool) -> Any:
    """Values as a table would hold them: categories by label, as a pandas categorical if `native`."""
    if not column.categories:
        return values
    labels = pd.Index(column.labels)
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(int)
    held = labels[values.astype(int)]
    return pd.Categorical(held, labels.sort_values()) if native else held


def _boosted(model: Any, columns: Sequence[Column], sign: float) -> Node:
    import treelite.sklearn

    levels = {}
    if getattr(model, "is_categorical_", None) is not None:  # Treelite takes whole-number categories only
        model = deepcopy(model)
        encoder = model._preprocessor.named_transformers_["encoder"]
        levels = dict(zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True))
        encoder.categories_ = [np.arange(len(labels)) for labels in encoder.categories_]
    try:
        return from_treelite(
            treelite.sklearn.import_model(model), columns, levels, sign, hasattr(model, "estimators_")
        )
    except (NotImplementedError, treelite.TreeliteError):
        raise Opaque(f"these options of {type(model).__name__}") from None
