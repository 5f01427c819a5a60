"""Depth-first branch and bound, on whether each action is taken and between the steps of its amount.

No limit has to hold at zero, and the target may be negative.
"""

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.convex.relaxation import (
    CAP,
    CUT_OFF,
    FIXED,
    HIGH,
    LOW,
    MARGIN,
    MAX,
    MAXIMISE,
    MIN,
    MODE,
    REQUIRED,
    SLOPE,
    STEP,
    TAKEN,
    Space,
    Task,
    choose_units,
    relax,
)
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.problem import LEAST_AMOUNT

SOLVED, UNBOUNDED, TOO_LARGE = range(3)

_FAR = 1e10
_NODES_IN_RESERVE, _NODES_PER_AGENT = 3_000_000, 20_000


@lean_kernel
def solve_block(
    task: Task, flat: Floats, places: Integers, columns: Floats, space: Space, stack: Floats, out: Floats
) -> tuple[int, int]:
    """Solve for each agent, whose values in `columns` go to `places` in `flat`, of which `task` is a view.

    `out` gets the amounts and then whether any were found. Returns a status, and the action to blame.
    """
    nodes = _NODES_IN_RESERVE
    for agent in range(out.shape[1]):
        for k in range(len(places)):
            flat[places[k]] = columns[k, agent]
        nodes = min(nodes + _NODES_PER_AGENT, _NODES_IN_RESERVE)
        status, action, nodes = _search(task, space, stack, out[:, agent], nodes)
        if status != SOLVED:
            return status, action
    return SOLVED, 0


@lean
def _search(task: Task, space: Space, stack: Floats, best: Floats, nodes: int) -> tuple[int, int, int]:
    choose_units(task, space)
    top, least = 1 if _root(task, space, stack[0]) else 0, task.goal[CUT_OFF]
    while top:
        top, nodes = top - 1, nodes - 1
        box = stack[top]
        loss = relax(task, space, box) if _is_possible(task, box) else np.inf
        if loss < least - 1e-14 * abs(loss):
            undecided, between = _undecided(task, space, box), _between_steps(task, space)
            if undecided >= 0:
                top = _decide(task.terms[undecided], space.amounts[undecided], stack, top, undecided)
            elif _runaway(task, space) >= 0:
                return UNBOUNDED, _runaway(task, space), nodes
            elif between >= 0:
                top = _round(task, space.amounts[between], stack, top, between)
            else:
                least, best[-1] = loss, 1.0
                for k in range(len(box)):
                    best[k] = space.amounts[k]
            if max(undecided, between) >= 0 and (nodes <= 0 or top + 3 > len(stack)):
                return TOO_LARGE, between if between >= 0 else undecided, nodes
    if best[-1] and task.goal[MARGIN] > 0:
        _clear(task, best)
    return SOLVED, 0, nodes


@lean
def _root(task: Task, space: Space, box: Floats) -> bool:
    """The box of all amounts. A far wall stands in for no bound, so that a runaway action shows itself."""
    for k in range(len(box)):
        terms = task.terms[k]
        usable = terms[MIN] <= terms[MAX]
        box[k, LOW], box[k, HIGH] = (min(terms[MIN], 0.0), max(terms[MAX], 0.0)) if usable else (0.0, 0.0)
        box[k, TAKEN] = terms[REQUIRED]
        for side in (LOW, HIGH):
            if task.goal[MODE] == MAXIMISE and np.isinf(box[k, side]):
                box[k, side] = np.sign(box[k, side]) * _FAR * max(space.unit[k], terms[STEP])
        if terms[REQUIRED] and box[k, LOW] == box[k, HIGH]:
            return False
    return True


@lean
def _is_possible(task: Task, box: Floats) -> bool:
    """Once as many actions are taken as the cap allows, this closes the others."""
    taken = 0.0
    for k in range(len(box)):
        if box[k, LOW] > box[k, HIGH]:
            return False
        taken += box[k, TAKEN]
    for k in range(len(box) if taken == task.goal[CAP] else 0):
        if not box[k, TAKEN]:
            box[k, LOW] = box[k, HIGH] = 0.0
    return bool(taken <= task.goal[CAP])


@lean
def _undecided(task: Task, space: Space, box: Floats) -> int:
    """The largest action whose relaxed amount dodges its fixed cost, its least size or the cap; or -1."""
    used = 0
    for k in range(len(box)):
        used += box[k, TAKEN] > 0 or space.amounts[k] != 0
    action, largest = -1, -1.0
    for k in range(len(box)):
        terms, amount = task.terms[k], space.amounts[k]
        outside = not terms[MIN] <= amount <= terms[MAX]
        if box[k, TAKEN]:
            open_ = outside or (terms[REQUIRED] > 0 and abs(amount) < max(terms[STEP], LEAST_AMOUNT))
        else:
            open_ = amount != 0 and (outside or terms[FIXED] > 0 or used > task.goal[CAP])
        if open_ and abs(amount) / space.unit[k] > largest:
            action, largest = k, abs(amount) / space.unit[k]
    return action


@lean
def _runaway(task: Task, space: Space) -> int:
    for k in range(len(space.amounts) if task.goal[MODE] == MAXIMISE else 0):
        amount = space.amounts[k]
        if abs(amount) > _FAR / 2 * space.unit[k] and np.isinf(task.terms[k, MAX if amount > 0 else MIN]):
            return k
    return -1


@lean
def _between_steps(task: Task, space: Space) -> int:
    """The action with the coarsest steps among those that are not on one; or -1."""
    action, coarsest = -1, 0.0
    for k in range(len(space.amounts)):
        step, amount = task.terms[k, STEP], space.amounts[k]
        if step > coarsest * space.unit[k] and np.rint(amount / step) * step != amount:
            action, coarsest = k, step / space.unit[k]
    return action


@lean
def _copy(stack: Floats, source: int, target: int) -> None:
    for k in range(stack.shape[1]):
        for field in range(3):
            stack[target, k, field] = stack[source, k, field]


@lean
def _decide(terms: Floats, amount: float, stack: Floats, top: int, action: int) -> int:
    """Split a box into leaving the action and taking it either way. Returns the stack's new height."""
    low, high, taken = stack[top, action, LOW], stack[top, action, HIGH], stack[top, action, TAKEN]
    least, source = max(terms[STEP], terms[REQUIRED] * LEAST_AMOUNT), top
    if not taken and low <= 0 <= high:
        stack[top, action, LOW] = stack[top, action, HIGH] = 0.0
        top += 1
    for upwards in (amount < 0, amount >= 0):
        start = max(low, terms[MIN], least if upwards else -np.inf)
        end = min(high, terms[MAX], np.inf if upwards else -least)
        if start <= end and (start != 0 or end != 0):
            _copy(stack, source, top)
            stack[top, action, LOW], stack[top, action, HIGH], stack[top, action, TAKEN] = start, end, 1.0
            top += 1
    return top


@lean
def _round(task: Task, amount: float, stack: Floats, top: int, action: int) -> int:
    """Split a box between two steps. The side that is searched first is the nearer one or, where there is a
    target, the one that scores more, which soon ends in a point that meets it."""
    step = task.terms[action, STEP]
    nearest = np.rint(amount / step)
    below = nearest - (nearest * step > amount)
    upwards = nearest > below if task.goal[MODE] == MAXIMISE else task.terms[action, SLOPE] > 0
    _copy(stack, top, top + 1)
    stack[top + upwards, action, LOW] = (below + 1) * step
    stack[top + 1 - upwards, action, HIGH] = below * step
    return top + 2


@lean
def _clear(task: Task, amounts: Floats) -> None:
    """Add MARGIN to the score through an action that is taken anyway, if one has the room."""
    for k in range(len(task.terms)):
        terms = task.terms[k]
        pushed = amounts[k] + task.goal[MARGIN] / terms[SLOPE]
        fits = terms[STEP] == 0 and abs(pushed - amounts[k]) < 1e-3 * (abs(amounts[k]) - LEAST_AMOUNT)
        fits = fits and terms[MIN] <= pushed <= terms[MAX]
        for row in range(len(task.rows) if fits else 0):
            excess = task.rows[row, k] * (pushed - amounts[k]) - task.rows[row, -1]
            for j in range(len(task.terms)):
                excess += task.rows[row, j] * amounts[j]
            fits = fits and (excess >= 0 or task.rows[row, k] == 0)
        if fits:
            amounts[k] = pushed
            return
