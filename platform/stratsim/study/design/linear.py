"""Linear scores of unit length, with or without a threshold; and one score with a movable threshold.

Under intervention = "set", I(f) jumps where a weight leaves zero, since the smallest move cuts a variable
from its parents. So a zero weight stays exactly zero while the others are tuned, and changes only by a jump.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np

from stratsim.causal.model import SEPARATE_AGENTS
from stratsim.engine.algebra import slopes
from stratsim.engine.nodes import Node, as_node, equal, symbol, total
from stratsim.engine.parser import quote
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.simulation.scenario import Scenario
from stratsim.strategy.levels import at_level, index
from stratsim.strategy.rules import Rule
from stratsim.study.describe import plain
from stratsim.study.design.family import DESIGNED, Candidate, changed
from stratsim.study.design.reach import affordable_changes, effects, reach

_PILOT_AGENTS = 4096
_DIGITS = 7
_LEVELS = (-2.0, -0.7, 0.0, 0.7)
_LEVEL_JUMPS = (-1.0, -0.3, -0.08, 0.08, 0.3, 1.0)
_TOKEN = 1e-3
"""A weight that does little but make agents hold a variable."""
_MOST_SWAPS = 24


class Linear:
    """A point holds each term's weight, times the term's scale, and then the threshold's level, if any.

    `signs` has 1 or -1 for a feature whose weight may not have the other sign. `reward` is the
    expression and the way the user wrote it.
    """

    def __init__(
        self,
        scenario: Scenario,
        features: Sequence[str],
        signs: Mapping[str, int],
        reward: tuple[Node, Any],
        has_threshold: bool,
        current: Rule | None,
    ) -> None:
        self._scenario, self._reward, self._has_threshold = scenario, reward, has_threshold
        terms = [(name, *term) for name in features for term in _terms(scenario, name)]
        self._texts, self._nodes = [text for _, text, _ in terms], [node for _, _, node in terms]
        self._signs = np.array([signs.get(name, 0) for name, _, _ in terms])
        self._size = len(terms)
        values = _pilot(scenario, [*self._nodes, scenario.target.sign * scenario.target.node])
        self._values, self._scales = values[:-1], np.ones(self._size)
        if has_threshold:
            self._changes = affordable_changes(scenario, self._nodes, reward[0])
            scales = np.hypot(self._values.std(axis=1), abs(self._changes).max(axis=(0, 1), initial=0))
            self._scales = np.where(scales > 0, scales, 1)
        centred = (self._values - self._values.mean(axis=1, keepdims=True)) / self._scales[:, None]
        self._known = [
            np.linalg.lstsq(centred.T, values[-1])[0],
            *(effects(scenario, self._nodes) * self._scales),
        ]
        if current:
            self._known.append(_weights(current, self._nodes) * self._scales)

    def candidate(self, point: Floats) -> Candidate:
        weights = self.tidy(point)[: self._size] / self._scales
        if not weights.any():
            raise InputError("design.signs: no weight is left")
        weights = np.array([float(f"{w:.{_DIGITS}g}") for w in weights / np.linalg.norm(weights)])
        used = {self._texts[k]: float(weights[k]) for k in np.flatnonzero(weights)}
        score = total(float(w) * node for w, node in zip(weights, self._nodes, strict=True))
        table: dict[str, Any] = {"score": _written(used)}
        if self._has_threshold:
            table["threshold"] = threshold(weights @ self._values, reach(self._changes, weights), point[-1])
        level = as_node(table["threshold"]) if self._has_threshold else None
        rule = Rule(DESIGNED, score, level, self._reward[0], table["score"])
        return Candidate(self._scenario, rule, table | {"reward": self._reward[1]}, weights=used)

    def starts(self, rng: np.random.Generator) -> Floats:
        """Each feature alone, the hints, and random sparse mixtures."""
        alone = [sign * np.eye(self._size)[k] for k in range(self._size) for sign in self._allowed(k)]
        shape = (min(20 * (self._size - 1), 128), self._size)
        mixed = rng.normal(size=shape) * np.exp(rng.normal(size=shape) * rng.uniform(0, 1.5, (shape[0], 1)))
        mixed = np.where(self._signs, self._signs * abs(mixed), mixed)
        mixed *= rng.random(shape) < rng.uniform(0.3, 1.2, (shape[0], 1))
        if self._has_threshold:
            mixed = np.column_stack([mixed, rng.normal(-0.3, 1, len(mixed))])
        return self._usable(np.array([*self._levelled([*alone, *self._known]), *mixed]))

    def hints(self) -> Floats:
        """The best predictor of the label, the features' real effects on it, and the current rule."""
        usable = self._usable(self._levelled(self._known))
        return usable if len(usable) else self._levelled([np.where(self._signs, self._signs, 1.0)])

    def tidy(self, point: Floats) -> Floats:
        weights = np.where(self._signs * point[: self._size] < 0, 0, point[: self._size])
        return np.append(weights / (np.linalg.norm(weights) or 1), point[self._size :])

    def distance(self, first: Floats, second: Floats) -> float:
        return float(np.linalg.norm((first - second)[: self._size]))

    def steps(self, point: Floats) -> Floats:
        """Only the weights' ratios matter, so the largest stays."""
        sizes = 0.45 * np.sqrt(abs(point[: self._size]))
        sizes[sizes.argmax()] = 0
        return np.append(sizes, [0.3] * self._has_threshold)

    def jumps(self, point: Floats, tuned: bool) -> Floats:
        """Drop, turn or add a feature, or exchange one; if not tuned, rescale one or move the threshold."""
        used, unused = (np.flatnonzero((point[: self._size] != 0) == flag).tolist() for flag in (True, False))
        added = [(k, sign) for k in unused for sign in self._allowed(k)]
        changes = [
            {k: factor * point[k]} for k in used for factor in (0, _TOKEN, -1, *([] if tuned else [0.4, 2.5]))
        ]
        changes += [
            {k: sign * size} for k, sign in added for size in (_TOKEN, *([0.05, 0.3] if tuned else [0.4]))
        ]
        if tuned and len(used) > 1 and len(used) * len(added) <= _MOST_SWAPS:
            changes += [{j: 0, k: sign * abs(point[j])} for j, (k, sign) in product(used, added)]
        changes += [
            {self._size: point[-1] + step} for step in _LEVEL_JUMPS if self._has_threshold and not tuned
        ]
        return self._usable(changed(point, changes))

    def _levelled(self, weights: Sequence[Floats]) -> Floats:
        units = [self.tidy(each) for each in weights]
        return np.array(
            [np.append(u, level) for u in units for level in _LEVELS] if self._has_threshold else units
        )

    def _allowed(self, k: int) -> tuple[int, ...]:
        return (self._signs[k],) if self._signs[k] else (1, -1)

    def _usable(self, points: Floats) -> Floats:
        tidied = np.unique([self.tidy(point) for point in points], axis=0)
        return np.asarray(tidied[tidied[:, : self._size].any(axis=1)])


class Thresholds:
    """One rule with any threshold. A point holds the threshold's level."""

    def __init__(self, scenario: Scenario, rule: Rule) -> None:
        self._scenario, self._rule = scenario, rule
        self._scores = _pilot(scenario, [index(rule)])[0]
        self._reach = reach(affordable_changes(scenario, [index(rule)], rule.reward), np.ones(1))

    def candidate(self, point: Floats) -> Candidate:
        rule = at_level(self._rule, threshold(self._scores, self._reach, point[0]))
        declared = self._scenario.spec["rules"][self._rule.name]
        table = {key: value for key, value in declared.items() if key != "accept"}
        return Candidate(self._scenario, rule, table | {"threshold": plain(rule.threshold)})

    def starts(self, rng: np.random.Generator) -> Floats:
        return np.linspace(-4, 4, 21)[:, None]

    def hints(self) -> Floats:
        return np.zeros((1, 1))

    def tidy(self, point: Floats) -> Floats:
        return point

    def distance(self, first: Floats, second: Floats) -> float:
        return float(abs(first[0] - second[0]))

    def steps(self, point: Floats) -> Floats:
        return np.array([0.3])

    def jumps(self, point: Floats, tuned: bool) -> Floats:
        return np.add.outer(_LEVEL_JUMPS, point)


def threshold(scores: Floats, reach: float, level: float) -> float:
    """A threshold that about the share Phi(-level) of agents can get to, to a millionth of the spread.

    What the threshold achieves then depends little on the weights, which spares the search a narrow ridge.
    Every threshold has a level: the other terms take over where the quantiles end.
    """
    spread = float(scores.std()) or reach or 1.0
    inner = min(max(level, -3), 3)
    value = np.quantile(scores, NormalDist().cdf(inner)) + spread * (level - inner)
    return round(float(value + reach * math.exp(0.3 * min(level, 30))), 6 - math.floor(math.log10(spread)))


def _terms(scenario: Scenario, name: str) -> list[tuple[str, Node]]:
    """A number as it is, and a category as an indicator of each value but the first."""
    categories = scenario.model.variables[name].categories
    indicators = [(f"({quote(name)} == {c!r})", equal(symbol(name), k)) for k, c in enumerate(categories)]
    return indicators[1:] or [(quote(name), symbol(name))]


def _pilot(scenario: Scenario, nodes: Sequence[Node]) -> Floats:
    values = scenario.model.fresh.sample(nodes, _PILOT_AGENTS, scenario.seed, SEPARATE_AGENTS)
    values[~np.isfinite(values)] = 0  # judging the first rule names what is not finite
    return values


def _weights(rule: Rule, terms: Sequence[Node]) -> Floats:
    """A rule's weights on the terms, so far as it is linear in them."""
    found = slopes(index(rule), set(terms)) or {}
    return np.array([found[t].value if t in found and found[t].is_constant else 0.0 for t in terms])


def _written(weights: Mapping[str, float]) -> str:
    parts = [
        f"{'+-'[w < 0]} " + (term if abs(w) == 1 else f"{abs(w):.{_DIGITS}g}*{term}")
        for term, w in weights.items()
    ]
    return " ".join([parts[0].removeprefix("+ ").replace("- ", "-", parts[0][0] == "-"), *parts[1:]])
