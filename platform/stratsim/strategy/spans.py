"""Interval arithmetic: bounds on an expression that hold for every agent."""

import math

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.nodes import TRUTHS, Node, walk

Span = tuple[float, float]

_ANYTHING = (-math.inf, math.inf)


def span(root: Node, model: Model) -> Span:
    """The least and the most that an expression of the variables can be; wide where that is hard to tell."""
    if root.is_constant:
        return root.value, root.value
    bound = model.population(0)(root)
    spans: dict[Node, Span] = {}
    for node in walk([bound]):
        low, high = _span(node, [spans[arg] for arg in node.args])
        spans[node] = (low, high) if low <= high else _ANYTHING
    return spans[bound]


def _span(node: Node, args: list[Span]) -> Span:
    lows, highs = [low for low, _ in args], [high for _, high in args]
    match node.op:
        case "constant":
            return node.value, node.value
        case "lookup":
            return float(node.value.min()), float(node.value.max())
        case "add":
            return sum(lows), sum(highs)
        case "mul":
            return _product(*args)
        case "div" if lows[0] >= 0 and lows[1] >= 0 and lows[1] < highs[1]:
            return 0.0, math.inf
        case "div" if lows[1] == highs[1] != 0:
            return min(lows[0] / lows[1], highs[0] / lows[1]), max(lows[0] / lows[1], highs[0] / lows[1])
        case "min":
            return min(lows), min(highs)
        case "max":
            return max(lows), max(highs)
        case "where":
            return min(lows[1:]), max(highs[1:])
        case "floor":
            return float(np.floor(lows[0])), float(np.floor(highs[0]))
        case "abs" | "exp" | "sqrt" | "gamma":
            return 0.0, math.inf
    return (0.0, 1.0) if node.op in TRUTHS | {"uniform", "sigmoid"} else _ANYTHING


def _product(a: Span, b: Span) -> Span:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    return min(corners), max(corners)
