"""One agent's linear problem, and its convex relaxation within a box of amounts."""

from typing import NamedTuple

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.convex.pivoting import Tableau, minimise, tableau_for
from stratsim.strategy.lean import lean

SLOPE, LINEAR, FIXED, MIN, MAX, STEP, REQUIRED = TERMS = range(7)
MODE, TARGET, MARGIN, CUT_OFF, SCALE, CAP = GOAL = range(6)
LOW, HIGH, TAKEN = range(3)

CROSS, GAIN, MAXIMISE = range(3)
"""The cheapest t with slopes't >= TARGET; the cheapest with slopes't - cost >= TARGET; the most of
slopes't - cost."""

_PREFERENCE = 1e-11


class Task(NamedTuple):
    """terms is (actions, TERMS) and goal (GOAL,). The cost is SCALE times the linear, fixed and `matrix`
    terms. Each of `rows`, of shape (limits, actions + 1), says row[:-1]'t >= row[-1]."""

    terms: Floats
    matrix: Floats
    rows: Floats
    goal: Floats


class Space(NamedTuple):
    """Working memory. An amount is its `base`, the point of its interval that is nearest to zero, plus a
    distance upwards or downwards: unknown j belongs to action[j] and counts in steps of stride[j].
    It is `straight` if it covers the stretch over which a fixed cost is spread.

    `size` holds a typical cost, and `unit` the amount of each action that costs about that much.
    """

    tableau: Tableau
    action: Integers
    stride: Floats
    straight: Integers
    base: Floats
    unit: Floats
    amounts: Floats
    size: Floats


def space_for(actions: int, limits: int) -> Space:
    unknowns = 4 * actions
    columns = np.zeros(unknowns, dtype=np.int64), np.zeros(unknowns), np.zeros(unknowns, dtype=np.int64)
    base, unit, amounts = np.zeros((3, actions))
    return Space(tableau_for(unknowns + limits + 1), *columns, base, unit, amounts, np.zeros(1))


@lean
def choose_units(task: Task, space: Space) -> None:
    size = space.size[0] = _typical_cost(task)
    for k in range(len(task.terms)):
        terms, scale = task.terms[k], task.goal[SCALE] / size
        unit = 1 / (scale * terms[LINEAR] + np.sqrt(scale * max(task.matrix[k, k], 0.0)))
        if unit == np.inf and terms[SLOPE] != 0:
            unit = (size if task.goal[MODE] == MAXIMISE else abs(task.goal[TARGET])) / abs(terms[SLOPE])
        unit = min(unit, max(abs(terms[MIN]), abs(terms[MAX])))
        space.unit[k] = unit if 0 < unit < np.inf else 1.0


@lean
def _typical_cost(task: Task) -> float:
    """What the answer would be worth, or cost, if actions were taken one at a time."""
    least, together = np.inf, 0.0
    for k in range(len(task.terms)):
        terms, scale = task.terms[k], task.goal[SCALE]
        slope, room = abs(terms[SLOPE]), terms[MAX] if terms[SLOPE] > 0 else -terms[MIN]
        if slope == 0 or room <= 0:
            continue
        if task.goal[MODE] == MAXIMISE:
            worth = slope * min(room, slope / (scale * task.matrix[k, k]))
            together += worth if worth < np.inf else 0.0
            continue
        needed = min(abs(task.goal[TARGET]) / slope, room)
        cost = scale * needed * (terms[LINEAR] + needed * task.matrix[k, k] / 2)
        together += cost
        if needed < room and cost > 0:
            least = min(least, cost)
    return least if least < np.inf else together if together > 0 else 1.0


@lean
def relax(task: Task, space: Space, box: Floats) -> float:
    """The least loss in a box of shape (actions, 3) if steps are ignored and a fixed cost that is not
    yet TAKEN is replaced by its convex envelope; infinite if nothing fits. `space.amounts` reaches it."""
    target = task.goal[TARGET]
    if task.goal[MODE] != GAIN:
        return _solve(task, space, box, target)[0]
    allowance = 0.0  # Newton's method, from below, for the cost c of raising the score by TARGET + c
    for _ in range(60):
        cost, marginal = _solve(task, space, box, target + allowance)
        excess = _loss(task, space, box, 0.0) - allowance
        if cost == np.inf or excess <= 1e-13 * (abs(target) + allowance):
            return cost
        if marginal >= 1:
            break
        allowance += excess / (1 - marginal)
    return np.inf


@lean
def _solve(task: Task, space: Space, box: Floats, target: float) -> tuple[float, float]:
    """The least loss, and the marginal cost of the target."""
    unknowns = _unknowns(task, space, box)
    size = unknowns + len(task.rows) + (task.goal[MODE] != MAXIMISE)
    _objective(task, space, box, unknowns, size)
    for row in range(len(task.rows)):
        _constraint(space, task.rows[row], task.rows[row, -1], unknowns + row, unknowns, size)
    weight = 0.0
    if task.goal[MODE] != MAXIMISE:
        weight = _constraint(space, task.terms[:, SLOPE], target, size - 1, unknowns, size)
    tableau = space.tableau
    if not minimise(tableau, unknowns, size):
        return np.inf, 0.0
    for k in range(len(box)):
        space.amounts[k] = space.base[k]
    for j in range(unknowns):
        k, distance = space.action[j], tableau.solution[j]
        far = box[k, HIGH if space.stride[j] > 0 else LOW]
        space.amounts[k] += space.stride[j] * distance
        if distance == tableau.room[j] and abs(space.amounts[k] - far) <= 1e-12 * abs(
            space.stride[j]
        ) * distance + 1e-15 * abs(space.amounts[k]):
            space.amounts[k] = far
    return _loss(task, space, box, _PREFERENCE), tableau.solution[size - 1] * weight * space.size[0]


@lean
def _unknowns(task: Task, space: Space, box: Floats) -> int:
    """List the directions in which amounts can leave their base, but for those that can only do harm."""
    count = 0
    for k in range(len(box)):
        base = space.base[k] = min(max(0.0, box[k, LOW]), box[k, HIGH])
        for sign in (1.0, -1.0):
            room = box[k, HIGH] - base if sign > 0 else base - box[k, LOW]
            if room > 0 and (sign * task.terms[k, SLOPE] > 0 or _could_help(task, k, sign)):
                straight = min(max(_bend(task, box, k, sign) - abs(base), 0.0), room)
                for part, length in enumerate((room - straight if straight < room else 0.0, straight)):
                    if length > 0:
                        space.action[count], space.stride[count] = k, sign * space.unit[k]
                        space.straight[count], space.tableau.room[count] = part, length / space.unit[k]
                        count += 1
    return count


@lean
def _is_coupled(task: Task, k: int) -> bool:
    coupled = False
    for j in range(len(task.matrix)):
        coupled |= j != k and task.matrix[k, j] != 0
    return coupled


@lean
def _could_help(task: Task, k: int, sign: float) -> bool:
    """Whether moving this way could make another action cheaper, or make room for it."""
    helps = _is_coupled(task, k)
    for row in range(len(task.rows)):
        helps |= sign * task.rows[row, k] > 0
    return helps


@lean
def _bend(task: Task, box: Floats, k: int, sign: float) -> float:
    """The size up to which the convex envelope of an undecided action's own cost is a straight line, if the
    relaxation uses that envelope; otherwise 0."""
    fixed, quadratic = task.terms[k, FIXED], task.matrix[k, k]
    if box[k, TAKEN] or fixed == 0 or quadratic == 0 or _is_coupled(task, k):
        return 0.0
    return float(min(np.sqrt(2 * fixed / quadratic), abs(box[k, HIGH if sign > 0 else LOW])))


@lean
def _unit_price(task: Task, space: Space, box: Floats, k: int, sign: float, preference: float) -> float:
    """The linear cost of a unit. With `preference`, later actions are a little dearer, which settles ties."""
    bend = _bend(task, box, k, sign)
    spread = 0.0 if box[k, TAKEN] else task.terms[k, FIXED] / (bend or abs(box[k, HIGH if sign > 0 else LOW]))
    price = task.terms[k, LINEAR] + spread * (1 + 10 * preference * (k + 1)) + task.matrix[k, k] * bend / 2
    return float(task.goal[SCALE] * price + preference * (k + 1) * space.size[0] / space.unit[k])


@lean
def _curved_part(task: Task, box: Floats, k: int, amount: float) -> float:
    """What lies beyond the bend of an amount."""
    return float(np.copysign(max(abs(amount) - _bend(task, box, k, amount), 0.0), amount))


@lean
def _objective(task: Task, space: Space, box: Floats, unknowns: int, size: int) -> None:
    cells, scale = space.tableau.cells, task.goal[SCALE]
    for i in range(unknowns):
        k, stride = space.action[i], space.stride[i] / space.size[0]
        pull = -task.terms[k, SLOPE] if task.goal[MODE] == MAXIMISE else 0.0
        for other in range(len(box)):
            if task.matrix[k, other] != 0 and space.base[other] != 0:
                pull += scale * task.matrix[k, other] * _curved_part(task, box, other, space.base[other])
        price = _unit_price(task, space, box, k, stride, _PREFERENCE)
        cells[i, size + 1] = stride * pull + abs(stride) * price
        for j in range(unknowns):
            curved = not (space.straight[i] or space.straight[j])
            cells[i, j] = curved * scale * stride * space.stride[j] * task.matrix[k, space.action[j]]


@lean
def _constraint(space: Space, slopes: Floats, least: float, row: int, unknowns: int, size: int) -> float:
    """Write slopes't >= least into a row of the tableau. Returns the weight that it was scaled by."""
    cells, excess, gross, largest = space.tableau.cells, -least, 0.0, 0.0
    for k in range(len(space.base)):
        excess += slopes[k] * space.base[k]
        gross += abs(slopes[k] * space.base[k])
    for j in range(unknowns):
        largest = max(largest, abs(slopes[space.action[j]] * space.stride[j]))
    excess += 1e-15 * gross
    weight = 1 / max(largest, 1e-6 * abs(excess), 1e-300)
    for j in range(unknowns):
        cells[row, j] = weight * slopes[space.action[j]] * space.stride[j]
    cells[row, size + 1] = min(weight * excess, 1e300)
    return weight


@lean
def _loss(task: Task, space: Space, box: Floats, preference: float) -> float:
    """The relaxed cost of `space.amounts`, less what they earn if that is what counts."""
    total, amounts = 0.0, space.amounts
    for k in range(len(box)):
        if box[k, TAKEN]:
            total += task.goal[SCALE] * task.terms[k, FIXED] * (1 + 10 * preference * (k + 1))
        if amounts[k] != 0:
            pull, curved = 0.0, _curved_part(task, box, k, amounts[k])
            for j in range(len(box)):
                pull += task.matrix[k, j] * (curved if j == k else amounts[j])
            total += abs(amounts[k]) * _unit_price(task, space, box, k, amounts[k], preference)
            total += curved * task.goal[SCALE] * pull / 2
            total -= amounts[k] * task.terms[k, SLOPE] if task.goal[MODE] == MAXIMISE else 0.0
    return total
