"""Recognises problems whose score is linear in the amounts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from stratsim.engine.algebra import slopes
from stratsim.engine.distributions import logit
from stratsim.engine.nodes import ZERO, Node, amount, total, walk
from stratsim.strategy.problem import Problem

SAFETY = 2.0**-46
"""How far past a threshold agents aim, relative to the size of the score's terms: 64 units in the last
place, so that they pass however the user's own model orders the sum."""


@dataclass(frozen=True)
class Linear:
    """index = start + sum of slopes[action] * amount; actions that do not change it are left out.

    Against a threshold the rule accepts from index = `level` on. `rejected` holds for those who are not
    there yet, and they aim for `margin` beyond it.
    """

    slopes: Mapping[str, Node]
    start: Node
    level: Node = ZERO
    margin: Node = ZERO
    rejected: Node = ZERO

    @property
    def gap(self) -> Node:
        return self.level - self.start


@lru_cache(maxsize=1)
def linear_form(problem: Problem) -> Linear | None:
    """The problem's linear index, if it has one. A threshold on sigmoid(index) is one on the index."""
    index, level, slack = problem.score, problem.threshold, ZERO
    if level is not None and index.op == "sigmoid":
        index, level, slack = index.args[0], logit(level), 1 / (1 - level)
    found = slopes(index, {amount(action.name) for action in problem.actions})
    if found is None:
        return None
    by_action = {a.name: found[amount(a.name)] for a in problem.actions if amount(a.name) in found}
    start = problem.at_rest(index)
    if level is None or problem.threshold is None:
        return Linear(by_action, start)
    margin = total(SAFETY * size * abs(term) for term, size in _terms(start).items())
    margin += SAFETY * (abs(level) + slack)
    return Linear(by_action, start, level, margin, problem.at_rest(problem.score) < problem.threshold)


def _terms(root: Node) -> dict[Node, float]:
    """A sum's terms, each with the total size of its coefficients."""

    def is_term(node: Node) -> bool:
        return node.op != "add" and not (node.op == "mul" and node.args[0].is_constant)

    sizes = {root: 1.0}
    for node in reversed(walk([root], skip=is_term)):
        size = sizes.pop(node)
        if node.op == "mul":
            size *= abs(node.args[0].value)
        for part in node.args[node.op == "mul" :]:
            sizes[part] = sizes.get(part, 0.0) + size
    return sizes
