"""Trees from any library as one `Ensemble` over the scenario's variables.

Every split becomes x >= cut, where the cut is the least float64 that the library itself sends right, after
its casts and after any rising transformation in front of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stratsim.engine.nodes import Node, apply, call, symbol
from stratsim.engine.program import Floats, Integers, Program
from stratsim.errors import InputError
from stratsim.strategy.models.columns import Column, Opaque
from stratsim.strategy.trees.ensemble import Ensemble, Link, Tree

Levels = Mapping[int, Sequence[Any]]
"""For each categorical column of a model, the label behind each of its codes."""

_LARGEST = float(np.finfo(np.float32).max)
_LESS, _CATEGORICAL = 2, 2  # Treelite's codes for an operator and for a kind of node


def from_scikit_learn(estimator: Any, columns: Sequence[Column], position: int, sign: float) -> Node:
    """A single tree or a forest: the mean of `sign` times its leaves' values for the class at `position`."""
    trees = []
    for member in getattr(estimator, "estimators_", [estimator]):
        tree = member.tree_
        cuts = _first_beyond(tree.threshold, strict=True, single=True)
        values = sign * tree.value[:, 0, position]
        trees.append(Tree(tree.children_left, tree.children_right, tree.feature, cuts, values))
    undecided = 0.5 if hasattr(estimator, "classes_") else np.nan
    return _score(trees, Link(divisor=float(len(trees)), undecided=undecided), columns)


def from_treelite(
    model: Any, columns: Sequence[Column], levels: Levels, sign: float, single: bool = False
) -> Node:
    """A boosted model. With sign = -1, the other class's probability or the negated prediction.

    `single` says that the library casts features to float32 although its thresholds are float64.
    """
    header = model.get_header_accessor().get_field
    output = header("postprocessor")
    if header("num_class").tolist() != [1] or output not in ("identity", "sigmoid", "exponential"):
        raise Opaque(
            "several classes or targets" if header("num_class").sum() > 1 else f"the output {output}"
        )
    if not model.num_tree:
        raise InputError("the model has no trees; train it for at least one round")
    for position, labels in levels.items():
        columns[position].check_known(labels)
    inner = 1.0 if output == "exponential" else sign
    reader = _TreeliteReader(list(columns), levels, inner, single or model.input_type == "float32")
    trees = [reader.tree(model.get_tree_accessor(k).get_field) for k in range(model.num_tree)]
    base = inner * float(header("base_scores")[0])
    divisor = (len(trees) if header("average_tree_output")[0] else 1) / float(header("sigmoid_alpha")[0])
    largest = abs(base) + sum(np.abs(tree.value[tree.left < 0]).max() for tree in trees)
    round_off = float(np.finfo(model.output_type).eps) * float(largest * np.sqrt(len(trees)) + 4)
    score = _score(trees, Link(base, divisor, output == "sigmoid", round_off), reader.columns)
    return sign * apply("exp", score) if output == "exponential" else score


class _TreeliteReader:
    """Reads trees, adding a 0/1 column for each set of categories that a split tests."""

    def __init__(self, columns: list[Column], levels: Levels, sign: float, single: bool) -> None:
        self.columns, self._levels, self._sign, self._single = columns, levels, sign, single
        self._width = len(columns)
        self._sets: dict[tuple[int, ...], int] = {}

    def tree(self, field: Any) -> Tree:
        left, right, column = (field(name).astype(np.int64) for name in ("cleft", "cright", "split_index"))
        _require_tree(left, right, column, self._width)
        cut = _first_beyond(field("threshold"), _LESS not in field("cmp"), self._single)
        for node in np.flatnonzero(field("node_type") == _CATEGORICAL):
            codes = field("category_list")[
                field("category_list_begin")[node] : field("category_list_end")[node]
            ]
            column[node], cut[node] = self._set_column(int(column[node]), codes.tolist()), 0.5
            if not field("category_list_right_child")[node]:
                left[node], right[node] = right[node], left[node]
        return Tree(left, right, column, cut, self._sign * field("leaf_value").astype(float))

    def _set_column(self, position: int, codes: list[int]) -> int:
        key, source = (position, *codes), self.columns[position]
        if key not in self._sets:
            if position not in self._levels:
                source = Column(source.name, source.number)
            labels = [self._levels[position][code] for code in codes] if position in self._levels else codes
            self._sets[key] = len(self.columns)
            self.columns.append(Column(source.name, source.among(labels)))
        return self._sets[key]


def _require_tree(left: Integers, right: Integers, column: Integers, width: int) -> None:
    """Treelite passes on whatever a file says, and the compiled code checks no index."""
    children, read = np.concatenate([left[left >= 0], right[left >= 0]]), column[left >= 0]
    is_tree = len(np.unique(children)) == len(children) and np.all((children > 0) & (children < len(left)))
    if not is_tree or np.any((read < 0) | (read >= width)):
        raise InputError(
            "the model is damaged: a split points to a node or a column that it cannot; save it again"
        )


def _first_beyond(thresholds: Floats, strict: bool, single: bool) -> Floats:
    """The least float64 x with x > threshold (>= unless `strict`), x being cast to float32 if `single`."""
    least: Floats = np.nextafter(thresholds.astype(float), np.inf) if strict else thresholds.astype(float)
    if not single:
        return least
    with np.errstate(over="ignore"):
        above = least.astype(np.float32)
        above = np.where(above < least, np.nextafter(above, np.float32(np.inf)), above)
        halfway: Floats = (above.astype(float) + np.nextafter(above, np.float32(-np.inf))) / 2
        return np.where(halfway.astype(np.float32) == above, halfway, np.nextafter(halfway, np.inf))


def _score(trees: Sequence[Tree], link: Link, columns: Sequence[Column]) -> Node:
    """The ensemble as a call on those columns that it splits, with its cuts in the variables' own units."""
    left, _, column, cut, _ = (np.concatenate(part) for part in zip(*trees, strict=True))
    used = np.unique(column[left >= 0]).tolist() or [0]
    inputs, centres = [], {}
    for position in used:
        source, splits = columns[position], (column == position) & (left >= 0)
        inputs.append(source.number if source.rising is None else symbol(source.rising))
        if inputs[-1].op == "symbol" and inputs[-1] is not source.value:
            undone = _undo(source.value, inputs[-1], np.append(cut[splits], 0.0))
            cut[splits], centre = undone[:-1], float(undone[-1])
            centres[len(inputs) - 1] = abs(centre) if abs(centre) < _LARGEST / 2 else 0.0
    cuts = np.split(cut, np.cumsum([len(tree.left) for tree in trees]))
    renumbered = [
        _pruned(tree._replace(column=np.searchsorted(used, tree.column), cut=own))
        for tree, own in zip(trees, cuts, strict=False)
    ]
    return call(Ensemble(renumbered, link, centres), inputs)


def _undo(rising: Node, variable: Node, cuts: Floats) -> Floats:
    """The least float64 at which a non-decreasing expression reaches each cut, by bisecting bit patterns."""

    def number(rank: Any) -> Floats:
        return np.asarray(np.copysign(np.abs(rank).view(np.float64), rank))

    program = Program([rising])
    high = np.full(len(cuts), _LARGEST).view(np.int64)
    low = -high
    for _ in range(65):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = program.run(len(cuts), inputs={variable: number(middle)}).columns[0] >= cuts
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return number(high)


def _pruned(tree: Tree) -> Tree:
    """Without the splits that only set missing values apart: no agent has any, or could move to one."""
    while len(idle := np.flatnonzero((tree.left >= 0) & ~(np.abs(tree.cut) < _LARGEST / 2))):
        source = np.arange(len(tree.left))
        source[idle] = np.where(tree.cut[idle] < 0, tree.right[idle], tree.left[idle])
        tree = Tree._make(part[source] for part in tree)
    return tree
