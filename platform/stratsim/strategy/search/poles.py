"""A term such as c / abs(g), c / g**2 or c * log(abs(g)) has no maximum if g can pass through 0."""

import math
from collections.abc import Mapping
from typing import NoReturn

from stratsim.engine.algebra import Rewriter, summands
from stratsim.engine.nodes import INFINITY, ONE, Node, amount, call, maximum
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.strategy.local import varying
from stratsim.strategy.problem import Problem

_NEAR = 1e-5


def off_poles(problem: Problem, amounts: Mapping[str, Node]) -> dict[str, Node]:
    """The same amounts, but computing them is refused if the search has climbed a pole."""
    checked = dict(amounts)
    if problem.seeks_cheapest or problem.is_opaque:
        return checked
    for term in summands(problem.score):
        if (divisor := _divisor(term)) is not None:
            for name in [a.name for a in problem.actions if not a.step and amount(a.name) in varying([term])]:
                checked[name] += call(_Refusal(name), [ONE], _on_pole(problem, amounts, name, term, divisor))
    return checked


def _divisor(term: Node) -> Node | None:
    """The term's g, if it has that form."""
    changing, node, inverted = varying([term]), term, False
    while len(inner := {arg for arg in node.args if arg in changing}) == 1:
        (arg,) = inner
        is_power = node.op == "pow" and node.args[1].is_constant
        inverts = node.op == "div" and node.args[0] is not arg
        if inverts or (is_power and node.args[1].value < 0) or node.op == "log":
            if inverted:
                return None
            inverted = True
        elif not is_power and node.op not in ("mul", "div", "abs", "sqrt"):
            break
        node = arg
    return node if inverted else None


def _on_pole(problem: Problem, amounts: Mapping[str, Node], name: str, term: Node, divisor: Node) -> Node:
    """Whether a little less and a little more are both allowed, lower, and on opposite sides of g = 0."""
    sides = [{**amounts, name: amounts[name] * (1 + change)} for change in (-_NEAR, _NEAR)]
    here, less, more = (Rewriter({amount(k): t for k, t in each.items()}) for each in (amounts, *sides))
    allowed = [a.allows(side[a.name]) for side in sides for a in problem.actions]
    allowed += [problem.loss(side) < INFINITY for side in sides]
    is_peak = here(term) > maximum(less(term), more(term))
    return math.prod(allowed, start=is_peak * (less(divisor) * more(divisor) < 0))


class _Refusal:
    def __init__(self, action: str) -> None:
        self.__name__ = action

    def __call__(self, _: Floats) -> NoReturn:
        raise InputError(
            f"no best response exists: the action {self.__name__} can take the score to infinity, where it "
            "divides by 0 or takes the log of 0; cap the score with min(...), or give the rule a threshold"
        )
