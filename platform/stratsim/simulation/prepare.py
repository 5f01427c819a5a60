"""Settles a rule's `fit` and `accept`, once, on separate agents who have not responded to anything."""

import math

import numpy as np

from stratsim.causal.model import SEPARATE_AGENTS, Model
from stratsim.engine.nodes import Node, as_node, symbol
from stratsim.engine.parser import Scope, parse, quote
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.simulation.outcome import Label
from stratsim.strategy.rules import Draft, Rule

TRAINING_AGENTS = 200_000


class Preparer:
    """Prepares each draft once. `notes` gathers what the user should know about the results."""

    def __init__(self, model: Model, label: Label, seed: int) -> None:
        self._model, self._label, self._seed = model, label, seed
        self._rules: dict[Draft, Rule] = {}
        self.notes: list[str] = []

    def rule(self, draft: Draft) -> Rule:
        if draft not in self._rules:
            score, text = self._fitted(draft) if draft.score is None else (draft.score, draft.text)
            threshold = (
                draft.threshold if draft.accept is None else self._threshold(draft.name, score, draft.accept)
            )
            self._rules[draft] = Rule(draft.name, score, threshold, draft.reward, text)
        return self._rules[draft]

    def _sample(self, nodes: dict[str, Node]) -> Floats:
        values = self._model.fresh.sample(list(nodes.values()), TRAINING_AGENTS, self._seed, SEPARATE_AGENTS)
        for name, column in zip(nodes, values, strict=True):
            if not np.isfinite(column).all():
                raise InputError(f"{name} is not finite for some agents; look for a log, root or division")
        return values

    def _threshold(self, name: str, score: Node, share: float) -> Node:
        """The score from which on the accepted share is closest to the wanted one."""
        if share == 1:
            return as_node(-math.inf)
        scores = self._sample({"the score": score})[0]
        threshold = np.quantile(scores, 1 - share, method="higher")
        options = [threshold, scores[scores > threshold].min(initial=math.inf)]
        shares = [float(np.mean(scores >= option)) for option in options]
        best = int(shares[1] > 0 and abs(shares[1] - share) < abs(shares[0] - share))
        if abs(shares[best] - share) > 0.005:
            self.notes.append(
                f"Many agents have the same score under {name}, so no threshold accepts {share:.1%}; "
                f"the nearest accepts {shares[best]:.1%}."
            )
        return as_node(options[best])

    def _fitted(self, draft: Draft) -> tuple[Node, str]:
        """A regression on the features, as the expression that a user could have written."""
        from sklearn.linear_model import LinearRegression, LogisticRegression

        variables = self._model.variables
        scope = Scope({name: symbol(name) for name in draft.features})
        terms = [
            term
            for name in draft.features
            for term in [f"({quote(name)} == {k})" for k in range(1, len(variables[name].categories))]
            or [quote(name)]
        ]
        values = self._sample(
            {term: parse(term, scope) for term in terms} | {self._label.name: self._label.node}
        )
        x, y = values[:-1].T, values[-1]
        binary = np.isin(y, (0, 1)).all()
        if draft.fit == "logistic" and not (binary and y.min() < y.max()):
            raise InputError(
                'fit = "logistic" needs a label that is 0 for some and 1 for the rest; try fit = "linear"'
            )
        y = y if self._label.sign > 0 else binary - y
        centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        # The slight penalty matters only where features are collinear or separate the labels.
        logistic = LogisticRegression(C=100, solver="newton-cholesky", tol=1e-8)
        fit = (logistic if draft.fit == "logistic" else LinearRegression()).fit((x - centre) / spread, y)
        weights = np.ravel(fit.coef_) / spread
        text = f"{np.ravel(fit.intercept_)[0] - weights @ centre:.10g}"
        text += "".join(
            f" {'+-'[w < 0]} {abs(w):.10g}*{t}" for w, t in zip(weights.tolist(), terms, strict=True)
        )
        text = f"sigmoid({text})" if draft.fit == "logistic" else text
        return parse(text, scope), text
