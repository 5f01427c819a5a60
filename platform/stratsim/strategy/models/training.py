"""Trains a rule's score on a sample: the probability of the preferred label, or its signed prediction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from stratsim.causal.model import Model
from stratsim.engine.algebra import names, substitute
from stratsim.engine.nodes import Node, symbol
from stratsim.engine.parser import Scope, parse, quote
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.strategy.models.columns import input_columns
from stratsim.strategy.rules import Fit, Rule

Sampler = Callable[[Mapping[str, Node]], Floats]
"""The values, of shape (expressions, agents), of named expressions for the training agents."""


class Trained(NamedTuple):
    """A rule with no name or threshold yet, and the part that keeps its model a black box, if any."""

    rule: Rule
    opaque: str | None = None


def train(fit: Fit, model: Model, sample: Sampler, label: Floats, sign: int, seed: int) -> Trained:
    binary = bool(np.isin(label, (0, 1)).all())
    if len(np.unique(label)) < 2:
        raise InputError("the label is the same for every training agent, so there is nothing to fit")
    if not binary and (fit.kind == "logistic" or (not isinstance(fit.kind, str) and is_classifier(fit.kind))):
        raise InputError('a classifier needs a label that is 0 or 1; try fit = "linear" or fit = "trees"')
    target = label if sign > 0 else binary - label
    if fit.kind in ("logistic", "linear"):
        return Trained(_regression(fit, model, sample, target, binary))
    if fit.kind != "trees":
        return _estimator(_seeded(clone(fit.kind), seed), fit, model, sample, target)
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor
    boosted = kind(max_iter=fit.trees, max_depth=fit.depth, max_leaf_nodes=None, early_stopping=False)
    trained = _estimator(_seeded(boosted, seed), fit, model, sample, target)
    text = f"{fit.trees} boosted trees of depth {fit.depth} on {', '.join(fit.features)}"
    return Trained(replace(trained.rule, text=text, in_full=_written_out(trained.rule.score)))


def _regression(fit: Fit, model: Model, sample: Sampler, target: Floats, binary: bool) -> Rule:
    """A regression on the features, as the expression that a user could have written."""
    categories = {column.name: column.categories for column in input_columns(fit.features, model, ranks=True)}
    scope = Scope({name: symbol(name) for name in fit.features}, categories=categories)
    terms = [
        term
        for name, own in categories.items()
        for term in ([f"({quote(name)} == {each!r})" for each in own[1:]] or [quote(name)])
    ]
    x = sample({term: parse(term, scope) for term in terms}).T
    weights, intercept = _coefficients(fit, x, target)
    text = f"{intercept:.10g}"
    text += "".join(f" {'+-'[w < 0]} {abs(w):.10g}*{t}" for w, t in zip(weights.tolist(), terms, strict=True))
    text = f"sigmoid({text})" if fit.kind == "logistic" and not fit.log_odds else text
    named = dict(zip(terms, weights.tolist(), strict=True)) | {"intercept": intercept}
    training = _goodness(fit, x @ weights + intercept, target, binary)
    training["loss"] += fit.penalty / 2 * float(weights @ weights)
    return Rule("", parse(text, scope), text=text, weights=named, training=training)


def _coefficients(fit: Fit, x: Floats, target: Floats) -> tuple[Floats, float]:
    """Weights and intercept. A penalty applies to the weights in the features' own units."""
    centre, strength = x.mean(axis=0), fit.penalty * len(x)
    spread = np.where(np.ptp(x, axis=0) > 0, 1.0 if strength else x.std(axis=0), np.inf)
    if fit.kind == "logistic":
        # Without a penalty a slight one remains, for features that are collinear or separate the labels.
        # Weighting the rows sets it in a way that every version of scikit-learn accepts.
        estimator, weight = LogisticRegression(solver="newton-cholesky", tol=1e-10), 1 / (strength or 0.01)
    else:
        estimator, weight = Ridge(strength) if strength else LinearRegression(), None
    estimator.fit((x - centre) / spread, target, sample_weight=weight)
    weights = np.ravel(estimator.coef_) / spread
    return weights, float(np.ravel(estimator.intercept_)[0] - weights @ centre)


def _goodness(fit: Fit, index: Floats, target: Floats, binary: bool) -> dict[str, float]:
    """The mean log loss, or half the mean squared error; and for a 0/1 label the accuracy at one half."""
    logistic = fit.kind == "logistic"
    losses = np.logaddexp(0, index) - target * index if logistic else (index - target) ** 2 / 2
    accuracy = {"accuracy": float(np.mean((index > (0 if logistic else 0.5)) == target))} if binary else {}
    return {"loss": float(losses.mean()), **accuracy}


def _seeded(estimator: Any, seed: int) -> Any:
    """With the scenario's seed wherever the estimator would draw one of its own."""
    unset = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed % 2**31))


def _estimator(estimator: Any, fit: Fit, model: Model, sample: Sampler, target: Floats) -> Trained:
    from stratsim.strategy.models.estimators import labelled
    from stratsim.strategy.models.reading import read_estimator

    columns = input_columns(fit.features, model, ranks=True)
    values = sample({column.name: column.value for column in columns})
    table = pd.DataFrame({c.name: labelled(c, own, True) for c, own in zip(columns, values, strict=True)})
    try:
        estimator.fit(table, target.astype(int) if is_classifier(estimator) else target)
    except (ValueError, TypeError) as error:
        raise InputError(f"{type(estimator).__name__} cannot be fitted to these features: {error}") from error
    reading = read_estimator(estimator, model, columns, "high")
    text = f"{type(estimator).__name__} on {', '.join(fit.features)}"
    return Trained(Rule("", reading.score, text=text), reading.opaque)


def _written_out(trees: Node) -> str:
    """Boosted trees as a score expression that gives the same numbers."""
    quoted = {symbol(name): symbol(quote(name)) for name in names(trees)}
    columns = [repr(substitute(column, quoted)) for column in trees.args[1:]]
    link = trees.value.link

    def branch(tree: Any, node: int) -> str:
        if tree.left[node] < 0:
            return repr(float(tree.value[node]))
        test = f"{columns[tree.column[node]]} >= {float(tree.cut[node])!r}"
        return f"({branch(tree, tree.right[node])} if {test} else {branch(tree, tree.left[node])})"

    text = " + ".join([repr(link.base), *(branch(tree, 0) for tree in trees.value.trees)])
    return f"sigmoid({text})" if link.sigmoid else text
