"""Linear scores under a quadratic cost that no bound interferes with: everyone moves along one direction.

With slopes w and cost t'Ct/2 that direction is d = C^-1 w. Closing a gap g costs g^2 / (2 w'd).
"""

from collections.abc import Sequence

import numpy as np

from stratsim.engine.nodes import INFINITY, ONE, ZERO, Node, apply, as_node, where
from stratsim.engine.program import Floats
from stratsim.strategy.actions import Action
from stratsim.strategy.linear import SAFETY, Linear, linear_form
from stratsim.strategy.problem import TIE, Problem, Response

_ROUND_OFF = 1e-12


def solve(problem: Problem) -> Response | None:
    line = linear_form(problem)
    if line is None or not all(slope.is_constant for slope in line.slopes.values()):
        return None
    actions = [a for a in problem.actions if problem.cost.matrix or a.name in line.slopes]
    w = np.array([line.slopes.get(action.name, ZERO).value for action in actions])
    direction = _direction(problem, actions, w)
    if direction is None or not all(map(_is_open, actions, direction)):
        return None
    reach = float(w @ direction)
    length, candidates = _length(problem, line, reach, float(abs(w) @ abs(direction)))
    per_length = dict.fromkeys((action.name for action in problem.actions), 0.0)
    per_length.update(zip((action.name for action in actions), direction.tolist(), strict=True))
    if problem.threshold is not None and reach:
        per_length = {name: d / reach for name, d in per_length.items()}
        reach = 1 / reach
    return Response(
        amounts={name: d * length for name, d in per_length.items()},
        taken={name: as_node(d != 0) for name, d in per_length.items()},
        moved=ONE,
        cost=problem.cost.scale * (reach / 2 * length**2),
        candidates=candidates,
        solver="closed form",
    )


def _direction(problem: Problem, actions: Sequence[Action], w: Floats) -> Floats | None:
    """C^-1 w with round-off cleared, if the cost is one positive definite form for everyone."""
    cost, names = problem.cost, [action.name for action in actions]
    diagonal = [cost.quadratic.get(name, ZERO) for name in names]
    if any(cost.linear.get(name, ZERO) is not ZERO for name in names):
        return None
    if not all(weight.is_constant for weight in (*diagonal, *cost.matrix.values())):
        return None
    prices = np.array([weight.value for weight in diagonal])
    if not cost.matrix:
        return w / prices if prices.all() else None
    form = np.diag(prices) + [[cost.matrix.get((a, b), ZERO).value for b in names] for a in names]
    unit = np.sqrt(np.diag(form))
    if not unit.all() or np.linalg.eigvalsh(form := form / np.outer(unit, unit))[0] < _ROUND_OFF:
        return None
    scaled = np.linalg.solve(form, w / unit)
    return np.where(abs(scaled) > _ROUND_OFF * abs(scaled).max(), scaled / unit, 0.0)


def _is_open(action: Action, sign: float) -> bool:
    """Whether every amount of this sign is allowed."""
    far, near = (action.high, action.low) if sign > 0 else (-action.low, -action.high)
    return sign == 0 or (far is INFINITY and near.is_constant and near.value <= 0)


def _length(problem: Problem, line: Linear, reach: float, gross: float) -> tuple[Node, Node]:
    """How far agents go (in score against a threshold, otherwise in multiples of d), and who does."""
    budget = problem.reward / problem.cost.scale
    if not reach:
        return ZERO, ZERO
    if problem.threshold is None:
        return budget, problem.reward > 0
    furthest = apply("sqrt", 2 * reach * budget) * (1 - TIE)  # an indifferent agent stays put
    stretch = 1 + SAFETY * gross / reach
    candidates = line.rejected * (line.start > line.level - where(problem.reward, furthest, 0))
    return line.margin + stretch * line.gap, candidates
