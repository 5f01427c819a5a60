"""A model's input columns as expressions, and which variable each one is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.nodes import Node, equal, lookup, symbol, total
from stratsim.errors import InputError, unknown


class Opaque(Exception):
    """A model has a part that cannot be written as an expression. The message names it."""


@dataclass(frozen=True)
class Column:
    """A number, or with `categories` a position among them.

    `rising` names a variable of which the value is a non-decreasing function, if there is one.
    """

    name: str
    value: Node
    categories: Sequence[str] = ()
    rising: str | None = None

    @property
    def labels(self) -> list[Any]:
        """The categories as a table reader would give them: numbers if all are numbers."""
        keys = [label_key(category) for category in self.categories]
        return keys if all(isinstance(key, float) for key in keys) else list(self.categories)

    @property
    def number(self) -> Node:
        if not self.categories:
            return self.value
        if isinstance(self.labels[0], str):
            raise InputError(
                f"the model reads {self.name!r} as a number, but it has the categories "
                f"{', '.join(self.categories[:5])}; give a pipeline that encodes them, or a variable that "
                f'does, such as "{self.name} == {self.categories[0]!r}"'
            )
        return lookup(self.labels, self.value)

    def among(self, labels: Iterable[Any]) -> Node:
        """1 where the column holds one of the labels, else 0."""
        keys = dict.fromkeys(label_key(label) for label in labels)
        if not self.categories:
            return total(equal(self.value, key) for key in keys if isinstance(key, float) and key == key)
        return total(
            equal(self.value, k) for k, each in enumerate(self.categories) if label_key(each) in keys
        )

    def check_known(self, labels: Iterable[Any]) -> None:
        """Refuse categories that the model was not trained on."""
        keys = dict.fromkeys(label_key(label) for label in labels)
        known = ", ".join(map(str, list(keys)[:10]))
        if not self.categories and any(isinstance(key, str) for key in keys):
            raise InputError(f"{self.name!r} is a number, but the model knows it as the categories {known}")
        for category in self.categories:
            if label_key(category) not in keys:
                raise InputError(
                    f"the model has not seen the category {category!r} of {self.name!r}, only {known}; "
                    "rename the category or train the model on it"
                )


def label_key(label: Any) -> float | str:
    """A class or category in a form under which 1, 1.0, "1" and true are the same."""
    text = {"true": "1", "false": "0"}.get(str(label).lower(), str(label))
    try:
        return float(text)
    except ValueError:
        return text


def input_columns(features: Sequence[str], world: Model, ranks: bool = False) -> list[Column]:
    """With `ranks`, an ordered category is the number of its level."""
    table = world.table.source.data.columns if ranks and world.table else {}
    return [
        Column(name, symbol(name), world.variables[name].categories)
        if world.variables[name].categories and not (name in table and table[name].ordered)
        else Column(name, symbol(name), rising=name)
        for name in features
    ]


def match_features(
    trained_on: Sequence[str], count: int | None, given: Sequence[str] | None, variables: Iterable[str]
) -> list[str]:
    """The variable for each of a model's columns: by name where the names agree, else as `given`."""
    known = list(variables)
    spelt = {name.replace(" ", "_"): name for name in known} | {name: name for name in known}  # LightGBM's
    own = [spelt.get(name, name) for name in trained_on]
    if given is None:
        if not own:
            raise InputError(
                "the model does not name its columns; list their variables, in order, in `features`"
            )
        for name in own:
            if name not in known:
                error = unknown("variable", name, known)
                raise InputError(f"the model reads an {error} (or list its columns' variables in `features`)")
        return own
    if count is not None and len(given) != count:
        raise InputError(f"the model reads {count} columns, but `features` lists {len(given)}")
    if sorted(given) == sorted(own):
        return own
    for name, column in zip(given, own, strict=False):
        if name != column and name in own:
            raise InputError(
                f"`features` puts {name!r} where the model has {column!r}; follow its order: {', '.join(own)}"
            )
    return list(given)


def class_position(classes: Sequence[Any], favours: Any) -> int:
    """Which class is accepted: the one named, or the last for "high" and the first for "low"."""
    keys = [label_key(each) for each in classes]
    if label_key(favours) in keys:
        return keys.index(label_key(favours))
    if favours in ("high", "low"):
        return len(keys) - 1 if favours == "high" else 0
    raise unknown("class", favours, [*map(str, np.asarray(classes).tolist()), "high", "low"])


def direction(favours: Any) -> float:
    """The sign that turns a predicted number into a score."""
    if favours not in ("high", "low"):
        raise InputError(f'the model predicts a number, so `favours` is "high" or "low", not {favours!r}')
    return 1.0 if favours == "high" else -1.0
