"""From a user's fitted model, or its file, to a score."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.nodes import Node, call
from stratsim.errors import InputError
from stratsim.strategy.models import boosters
from stratsim.strategy.models.columns import (
    Column,
    Opaque,
    class_position,
    direction,
    input_columns,
    label_key,
    match_features,
)
from stratsim.strategy.models.forests import from_treelite

_AGREEMENT = 1e-4  # of the largest score: well above float32 round-off, far below a misreading


class Reading(NamedTuple):
    """A model's score, what it means in words, and whether it is a probability.

    `opaque` names what kept the model from being read as an expression, if anything did.
    """

    score: Node
    features: list[str]
    meaning: str
    is_probability: bool
    opaque: str | None = None


def read_model(
    source: Any, world: Model, features: Sequence[str] | None, favours: Any, default: str
) -> Reading:
    """Read a path, a booster or an estimator. `favours` is the accepted class, "high", "low" or None."""

    def columns_for(names: Sequence[str], count: int | None) -> list[Column]:
        return input_columns(match_features(names, count, features, world.variables), world)

    if isinstance(source, Path) or (boosters.library_of(source) and not hasattr(source, "fit")):
        try:
            return _read_booster(source, columns_for, default if favours is None else favours)
        except Opaque as part:
            raise InputError(
                f"a model with {part} cannot be read from a file or a bare booster; in Python, pass its "
                "scikit-learn estimator as `model`, or a function as `score`"
            ) from None
    if not hasattr(source, "predict"):
        raise InputError(
            f"expected the path of a model file or a fitted estimator, not {type(source).__name__}"
        )
    from stratsim.strategy.models.estimators import require_fitted, trained_names

    require_fitted(source)
    if favours is None:
        _require_plain_classes(getattr(source, "classes_", (0, 1)))
    columns = columns_for(trained_names(source), getattr(source, "n_features_in_", None))
    return read_estimator(source, world, columns, default if favours is None else favours)


_ColumnsFor = Callable[[Sequence[str], int | None], list[Column]]


def _read_booster(source: Any, columns_for: _ColumnsFor, favours: Any) -> Reading:
    booster = boosters.from_file(source) if isinstance(source, Path) else boosters.from_object(source)
    columns = columns_for(booster.names, booster.trees.num_feature)
    position, sign, meaning = _orient([0, 1] if booster.is_classifier else None, favours, "predict_proba")
    score = from_treelite(booster.trees, columns, booster.levels, sign)
    return Reading(score, [column.name for column in columns], meaning, position is not None)


def _require_plain_classes(classes: Sequence[Any]) -> None:
    if [label_key(each) for each in classes] not in ([0, 1], [-1, 1]):
        raise InputError(
            f"the model's classes are {', '.join(map(str, classes))}; say which one is accepted, as in "
            f'favours = "{classes[-1]}"'
        )


def read_estimator(model: Any, world: Model, columns: Sequence[Column], favours: Any) -> Reading:
    from stratsim.strategy.models.estimators import Estimator, method_of

    method = method_of(model)
    position, sign, meaning = _orient(getattr(model, "classes_", None), favours, method)
    own = call(Estimator(model, columns, position, sign), [column.value for column in columns])
    reading = Reading(own, [column.name for column in columns], meaning, method == "predict_proba")
    try:
        return reading._replace(score=_verified(own.value.expression(), own, world))
    except Opaque as part:
        _own_scores(own, world)
        return reading._replace(opaque=str(part))


def _orient(classes: Any, favours: Any, method: str) -> tuple[int | None, float, str]:
    """The accepted class's position, the sign of the model's margin, and the score in words."""
    if classes is None:
        sign = direction(favours)
        return None, sign, "the model's prediction" if sign > 0 else "minus the model's prediction"
    position = class_position(classes, favours)
    kind = {"predict_proba": "probability of", "decision_function": "margin for", "predict": "vote for"}[
        method
    ]
    return position, 1.0 if position else -1.0, f"the model's {kind} class {classes[position]}"


def _own_scores(own: Node, world: Model) -> Any:
    columns = world.pilot(own.args[1:])
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = own.value(*columns)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"the model fails on this population's features: {error}") from error
    if scores.size != columns.shape[1]:
        raise InputError("the model predicts several targets; pass a function that picks one as `score`")
    return scores.ravel()


def _verified(expression: Node, own: Node, world: Model) -> Node:
    """The expression, if it scores a sample as the model itself does."""
    expected = _own_scores(own, world)
    if not np.allclose(world.pilot([expression])[0], expected, 0, _AGREEMENT * np.abs(expected).max()):
        raise Opaque(f"the way this {own.value.__name__} predicts")
    return expression
