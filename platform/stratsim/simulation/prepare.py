"""Settles a rule's `fit` and `accept`, once, on separate agents who have not responded to anything."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from stratsim.causal.model import SEPARATE_AGENTS, Model
from stratsim.engine.algebra import leaves
from stratsim.engine.nodes import Node, as_node, symbol
from stratsim.engine.program import Floats, evaluate
from stratsim.errors import InputError
from stratsim.simulation.outcome import Label
from stratsim.strategy.rules import Draft, Fit, Imported, Rule, by_group
from stratsim.strategy.trees.ensemble import Ensemble

TRAINING_AGENTS = 200_000
_AUDIT_AGENTS = 50_000
_MOST_GROUPS = 100


class Preparer:
    """Prepares each draft once. `notes` gathers what the user should know about the results.

    `data`, a column for each variable, takes the place of the separate agents. Its rows with a NaN label are
    left out of a fit, but count for `accept`.
    """

    def __init__(
        self, model: Model, label: Label, seed: int, data: Mapping[str, Floats] | None = None
    ) -> None:
        self._model, self._label, self._seed, self._data = model, label, seed, data
        self._rules: dict[Hashable, Rule] = {}
        self.notes: list[str] = []

    def rule(self, draft: Draft) -> Rule:
        """Drafts that say the same give the same rule, and another reward trains nothing again."""
        accept = tuple(draft.accept.items()) if isinstance(draft.accept, Mapping) else draft.accept
        content = (draft.name, draft.score, draft.threshold, draft.text, accept, draft.by, draft.imported)
        if content not in self._rules:
            rule = self._scored(draft)
            if draft.accept is not None:
                rule = replace(rule, threshold=self._threshold(rule, draft.accept, draft.by))
            self._rules[content] = self._rules[content, draft.reward] = rule
        return self._rules.setdefault(
            (content, draft.reward), replace(self._rules[content], reward=draft.reward)
        )

    def _sample(
        self, nodes: Mapping[str, Node], agents: int = TRAINING_AGENTS, labelled: bool = False
    ) -> Floats:
        if self._data is None:
            values = self._model.fresh.sample(list(nodes.values()), agents, self._seed, SEPARATE_AGENTS)
        else:
            given = {symbol(name): column for name, column in self._data.items()}
            values = evaluate(list(nodes.values()), len(given[self._label.node]), inputs=given)
            values = values[:, ~np.isnan(given[self._label.node])] if labelled else values
        for name, column in zip(nodes, values, strict=True):
            if not np.isfinite(column).all():
                raise InputError(f"{name} is not finite for some agents; look for a log, root or division")
        return values

    def _scored(self, draft: Draft) -> Rule:
        if not isinstance(draft.score, Fit):
            if draft.imported and self._data is None:
                self._audit(draft.name, draft.score, draft.imported)
            elif self._data is None:
                self._note_upside_down(draft.name, draft.score)
            return Rule(draft.name, draft.score, draft.threshold, draft.reward, draft.text)
        from stratsim.strategy.models.training import train

        sample = partial(self._sample, labelled=True)
        (label,) = sample({self._label.name: self._label.node})
        rule, opaque = train(draft.score, self._model, sample, label, self._label.sign, self._seed)
        self._note_opaque(draft.name, opaque)
        return replace(rule, name=draft.name, threshold=draft.threshold, reward=draft.reward)

    def _note_opaque(self, name: str, part: str | None) -> None:
        if part:
            self.notes.append(f"The model of {name} is called as a black box, because of {part}.")

    def _note_upside_down(self, name: str, score: Node) -> None:
        """A Python function may wrap a model of the bad outcome, and has no `favours` to say so."""
        if all(isinstance(called.value, Ensemble) for called in leaves([score], "call")):
            return
        values = self._model.pilot([score, self._label.node])
        agreement = self._label.sign * _rank_correlation(*values)
        if agreement < -4 / math.sqrt(values.shape[1]):
            self.notes.append(
                f"The score of {name} is higher for agents whose {self._label.name} is worse (rank "
                f"correlation {agreement:.2f}). Higher scores are favoured, so if it predicts the bad "
                "outcome, negate it."
            )

    def _audit(self, name: str, score: Node, imported: Imported) -> None:
        """Refuse a model whose score falls as the label gets better, unless the user chose its direction."""
        label = self._label
        values = self._sample({"the model's score": score, label.name: label.node}, _AUDIT_AGENTS)
        agreement = label.sign * _rank_correlation(*values)
        reading = f"The score of {name} is {imported.meaning}"
        if agreement < -4 / math.sqrt(_AUDIT_AGENTS):
            reading += (
                f", which is higher for agents whose {label.name} is worse (rank correlation {agreement:.2f})"
            )
            if not imported.stated:
                raise InputError(
                    f"{reading}. If the model predicts the bad outcome, add "
                    f'favours = "{"low" if label.sign > 0 else "high"}"; to keep it as it is, add '
                    f'favours = "{"high" if label.sign > 0 else "low"}"'
                )
        self.notes.append(f"{reading}; higher scores are favoured.")
        self._note_opaque(name, imported.opaque)

    def _threshold(self, rule: Rule, accept: float | Mapping[float, float], by: str | None) -> Node:
        if accept == 1:
            return as_node(-math.inf)
        values = self._sample({"the score": rule.score} | ({f"the group {by}": symbol(by)} if by else {}))
        if by is None and not isinstance(accept, Mapping):
            return as_node(self._level(rule, values[0], accept, ""))
        return self._levels(rule, str(by), values[0], values[1], accept)

    def _levels(
        self, rule: Rule, by: str, scores: Floats, groups: Floats, accept: float | Mapping[float, float]
    ) -> Node:
        """A threshold for each group. One too rare to be in the sample gets that of everyone together."""
        found, categories = np.unique(groups).tolist(), self._model.variables[by].categories
        if len(found) > _MOST_GROUPS:
            raise InputError(
                f'by: {by} has over {_MOST_GROUPS} values; use a variable such as "{by} > 40" instead'
            )
        levels, accepted = {}, 0.0
        for group in found:
            name = f"{by} = {categories[int(group)] if categories else format(group, 'g')}"
            share = accept.get(group) if isinstance(accept, Mapping) else accept
            if share is None:
                raise InputError(f"accept needs an entry for {name}")
            levels[group] = self._level(rule, scores[groups == group], share, f" where {name}")
            accepted += share * float(np.mean(groups == group))
        return by_group(by, levels, float(np.quantile(scores, max(1 - accepted, 0))))

    def _level(self, rule: Rule, scores: Floats, share: float, among: str) -> float:
        """The score from which on the accepted share is closest to the wanted one."""
        if share == 1:
            return -math.inf
        threshold = np.quantile(scores, 1 - share, method="higher")
        options = [float(threshold), float(scores[scores > threshold].min(initial=math.inf))]
        shares = [float(np.mean(scores >= option)) for option in options]
        best = int(shares[1] > 0 and abs(shares[1] - share) < abs(shares[0] - share))
        if abs(shares[best] - share) > 0.005:
            self.notes.append(
                f"Many agents have the same score under {rule.name}{among}, so no threshold accepts "
                f"{share:.1%}; the nearest accepts {shares[best]:.1%}."
            )
        return options[best] - _clearance(rule.score)


def _clearance(score: Node) -> float:
    """How far to lower a threshold that sits on a score of boosted trees, which many agents may share, so
    that the library's own round-off cannot put them on the other side."""
    functions = [called.value for called in leaves([score], "call")]
    return 2 * sum(each.link.round_off for each in functions if isinstance(each, Ensemble))


def _rank_correlation(first: Floats, second: Floats) -> float:
    """Spearman's, with ties at their mean rank; 0 if either never varies."""
    ranks = []
    for values in (first, second):
        _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            return 0.0
        ranks.append((np.cumsum(counts) - counts / 2)[position])
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
