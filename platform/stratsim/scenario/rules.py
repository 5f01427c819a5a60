"""[rules]: the decision rules to compare."""

import math
import os
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import names
from stratsim.engine.nodes import NAN, Node, call, equal, symbol
from stratsim.engine.parser import Scope
from stratsim.errors import InputError
from stratsim.scenario.actions import Checks, price
from stratsim.scenario.fields import Section
from stratsim.scenario.scorecards import read_groups, read_scorecard
from stratsim.simulation.files import Files
from stratsim.strategy.models.scorecards import scorecard
from stratsim.strategy.rules import Draft, Fit, Imported, by_group

MAX_RULES = 10_000
_FIT_OPTIONS = {
    "trees": ("trees",),
    "depth": ("trees",),
    "penalty": ("logistic", "linear"),
    "output": ("logistic",),
}
_SOURCES = {
    "score": ("features",),
    "scorecard": ("base", "closed"),
    "fit": ("features", *_FIT_OPTIONS),
    "model": ("features", "favours"),
}
"""The keys that give a rule its score, each with the keys that go with it."""
_OPTIONS = tuple(dict.fromkeys(key for keys in _SOURCES.values() for key in keys))
_KEYS = (*_SOURCES, *_OPTIONS, "threshold", "accept", "by", "reward")


def read_rules(
    top: Section, scope: Scope, unseen: Mapping[str, str], checks: Checks, files: Files, model: Model
) -> dict[str, Draft]:
    """`unseen` says, for each variable that no rule may read, why not."""
    listed = top.section("rules", limit=MAX_RULES)
    reader = _Reader(scope, unseen, checks, files, model, "low" if top.get("prefer") == "lower" else "high")
    return {name: reader.rule(name, listed.section(name, _KEYS)) for name in listed}


@dataclass(frozen=True)
class _Reader:
    scope: Scope
    unseen: Mapping[str, str]
    checks: Checks
    files: Files
    model: Model
    preferred: str

    def rule(self, name: str, section: Section) -> Draft:
        key, kind = _source(section)
        read = {"score": self._score, "scorecard": self._scorecard, "fit": self._fit, "model": self._model}[
            kind
        ]
        draft = read(name, section, key)
        features = draft.score.features if isinstance(draft.score, Fit) else names(draft.score)
        self._require_visible(section, "features" if "features" in section else key, features)
        return self._judged(
            replace(draft, reward=price(section, "reward", self.scope, self.checks, 1)), section
        )

    def _require_visible(self, section: Section, key: str, read: Collection[str]) -> None:
        for name in read:
            if name in self.unseen:
                raise InputError(
                    f"{section.key(key)}: a rule may not read {name}, which is {self.unseen[name]}; "
                    "use other features"
                )

    def _features(self, section: Section) -> tuple[str, ...] | None:
        return section.names("features", self.model.variables) or None

    def _score(self, name: str, section: Section, key: str) -> Draft:
        written, features = section.get(key), self._features(section)
        if features and not callable(written):
            raise InputError(
                f"{section.key('features')} goes with fit or model; a score names its own features"
            )
        if features:
            score = call(_OnMatrix(written), [symbol(each) for each in features])
        else:
            score = section.expression(key, self.scope)
        return Draft(name, score, text=written if isinstance(written, str) else repr(score))

    def _scorecard(self, name: str, section: Section, key: str) -> Draft:
        card, text = read_scorecard(section, self.scope, self.model)
        return Draft(name, self.files.once(("scorecard", repr(card)), lambda: scorecard(*card)), text=text)

    def _fit(self, name: str, section: Section, key: str) -> Draft:
        kind = section.get(key)
        if not hasattr(kind, "fit"):
            section.choice(key, ("logistic", "linear", "trees"))
        for option, kinds in _FIT_OPTIONS.items():
            if option in section and kind not in kinds:
                raise InputError(f"{section.key(option)} goes with fit = {' or '.join(map(repr, kinds))}")
        features = self._features(section) or tuple(
            each for each in self.model.variables if each not in self.unseen
        )
        if not features:
            raise InputError(
                f"{section.key(key)}: every variable is hidden or the label, so there is nothing to fit to"
            )
        trees, depth = self._size(section, "trees", 100, 5000), self._size(section, "depth", 4, 16)
        penalty = section.number("penalty", self.scope, 0)
        if not 0 <= penalty < math.inf:
            raise InputError(f"{section.key('penalty')} must be finite and 0 or more, not {penalty:g}")
        log_odds = section.choice("output", ("probability", "log-odds")) == "log-odds"
        return Draft(name, Fit(kind, features, trees, depth, penalty, log_odds))

    def _size(self, section: Section, key: str, default: int, most: int) -> int:
        return Section({key: section.number(key, self.scope, default)}, section.path).whole(
            key, default, 1, most
        )

    def _model(self, name: str, section: Section, key: str) -> Draft:
        from stratsim.strategy.models.reading import Reading, read_model

        source, features, favours = section.get(key), self._features(section), section.get("favours")
        is_file = isinstance(source, str | os.PathLike)

        def read() -> Reading:
            found = self.files.path(source) if is_file else source
            return read_model(found, self.model, features, favours, self.preferred)

        layout = tuple((each.name, each.categories) for each in self.model.variables.values())
        with section.at(key):
            options = ("model", source, features, str(favours), self.preferred, layout)
            reading = self.files.once(options, read) if isinstance(source, Hashable) else read()
        title = Path(source).name if is_file else type(source).__name__
        draft = Draft(
            name,
            reading.score,
            text=f"{reading.meaning}, by {title} on {', '.join(reading.features)}",
            imported=Imported(reading.meaning, "favours" in section, reading.opaque),
        )
        if (
            reading.is_probability
            and isinstance(level := section.get("threshold"), int | float)
            and not 0 <= level <= 1
        ):
            raise InputError(
                f"{section.key('threshold')} must lie between 0 and 1: the score is {reading.meaning}"
            )
        return draft

    def _judged(self, draft: Draft, section: Section) -> Draft:
        """The draft with its threshold, or with the share that sets it."""
        by = section.choice("by", self.model.variables, kind="variable")
        if "threshold" in section and "accept" in section:
            raise InputError(f"{section.path}: give either threshold or accept, which sets the threshold")
        if by and "accept" not in section and not isinstance(section.get("threshold"), Mapping):
            raise InputError(f"{section.key('by')} needs accept, or a table with each group's threshold")
        self._require_visible(section, "by", [by] if by else [])
        if "accept" in section:
            return replace(draft, by=by, accept=self._for_groups(section, "accept", by, self._share))
        if "threshold" not in section:
            return draft
        level = self._for_groups(
            section, "threshold", by, lambda table, key: table.expression(key, self.scope)
        )
        threshold = by_group(by, level, NAN) if by else level
        self._require_visible(section, "threshold", names(threshold))
        if not threshold.is_constant:
            self.checks[section.key("threshold")] = equal(threshold, threshold)
        elif threshold.value == math.inf:
            raise InputError(f"{section.key('threshold')} must be finite; nobody can reach inf")
        elif _is_sigmoid(draft.score) and threshold.value >= 1:
            raise InputError(
                f"{section.key('threshold')} must be below 1, not {threshold.value:g}: "
                "the score is a probability that never reaches 1"
            )
        return replace(draft, threshold=threshold)

    def _for_groups(
        self, section: Section, key: str, by: str | None, read: Callable[[Section, str], Any]
    ) -> Any:
        """One value for everyone, or a table with one for each group."""
        if not isinstance(section.get(key), Mapping):
            return read(section, key)
        if by is None:
            raise InputError(
                f'{section.key(key)}: name the variable that these groups are values of, as in by = "region"'
            )
        table = section.section(key)
        return {group: read(table, name) for group, name in read_groups(table, self.model, by).items()}

    def _share(self, section: Section, key: str) -> float:
        share = section.number(key, self.scope)
        if not 0 < share <= 1:
            raise InputError(
                f"{section.key(key)} is a share above 0 and at most 1, such as 0.4, not {share:g}"
            )
        return share


def _is_sigmoid(score: Node | Fit) -> bool:
    if isinstance(score, Fit):
        return bool(score.kind == "logistic" and not score.log_odds)
    return score.op == "sigmoid"


def _source(section: Section) -> tuple[str, str]:
    """The key that holds the score, and its kind: `score` and `model` take a function or a model."""
    given = [key for key in _SOURCES if key in section]
    if len(given) != 1:
        raise InputError(
            f'{section.path}: give exactly one of score (as in score = "2*X"), scorecard, fit and model'
        )
    key = kind = given[0]
    if key in ("score", "model") and (hasattr(section.get(key), "predict") or callable(section.get(key))):
        kind = "model" if hasattr(section.get(key), "predict") else "score"
    for option in _OPTIONS:
        if option in section and option not in _SOURCES[kind]:
            owners = " or ".join(
                source for source, keys in _SOURCES.items() if option in keys and source != "score"
            )
            raise InputError(f"{section.key(option)} goes with {owners}, not with {kind}")
    return key, kind


class _OnMatrix:
    """A function of one array of shape (agents, features)."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, getattr(function, "__name__", type(function).__name__)

    def __call__(self, *columns: Any) -> Any:
        return self._function(np.column_stack(columns))
