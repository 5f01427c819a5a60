"""The global part of the search: where is it worth starting?

A ladder of amounts along each action finds the scale of the problem. A fixed scatter of points then covers
what the agent could afford, and the most promising ones that lie apart become starts.
"""

from functools import lru_cache

import numpy as np

from stratsim.engine.program import Floats
from stratsim.strategy.lean import lean, lean_kernel
from stratsim.strategy.local import parts_of
from stratsim.strategy.search.landscape import (
    AFFORDABLE,
    COST,
    LEVEL,
    LOSS,
    MAX,
    MIN,
    PRICE,
    REACH_DOWN,
    REACH_UP,
    SIDE,
    UNIT,
    Ground,
    Points,
    Survey,
    add_point,
    nearest,
    points_for,
)

FAR = 1e9
"""How many typical amounts away the last rung is. An agent who wants to go that far has no best response."""

_RUNGS = (1 / 16, 1 / 4, 1.0, 2.0, 4.0, 16.0, 256.0, 1e5, FAR)
_USUAL_REACH, _SPECK = 16.0, 1e-6
_VALUES_AT_ONCE, _OPAQUE_VALUES_AT_ONCE = 2**19, 2**23


def measure(survey: Survey) -> None:
    """Climb the ladders, and fill in each agent's reach."""
    agents, n = survey.ground.best.shape
    rungs = 2 * n * len(_RUNGS)
    for part in _parts(survey, agents, rungs):
        ladder = points_for(part.stop - part.start, rungs, n)
        _ladder(survey.ground, part.start, ladder, np.zeros(n))
        _calibrate(survey.ground, part.start, ladder, survey.values(ladder))


def explore(survey: Survey, breadth: int, starts: int) -> Floats:
    """Starts of shape (agents, starts, actions); NaN where there are fewer."""
    ground = survey.ground
    agents, n = ground.best.shape
    scatter, found = _scatter(n, ground.cap, breadth, ground.cheapest), np.full((agents, starts, n), np.nan)
    on_axes = int(np.sum(np.count_nonzero(scatter, axis=1) == 1))
    if survey.landscape.problem.holds and ground.cap > 1:  # one action, and a speck of the others to hold
        axes = scatter[np.count_nonzero(scatter, axis=1) == 1]
        scatter = np.vstack([scatter, np.where(axes == 0, _SPECK, axes)])
    for part in _parts(survey, agents, len(scatter)):
        cloud = points_for(part.stop - part.start, len(scatter) + 2, n)
        _cloud(ground, part.start, scatter, on_axes, cloud, np.zeros(n))
        values = survey.values(cloud)
        if survey.landscape.problem.cost.coupled:
            _stretch(ground, part.start, cloud, values)
            values = survey.values(cloud)
        _choose(ground, part.start, cloud, values, found, np.empty(len(scatter) + 2))
    return found


def widened(survey: Survey, units: float) -> Survey:
    """The same agents and best points, with a reach of so many typical amounts whatever the ladders showed:
    a rise that takes several actions, or lies between two rungs, does not show on them."""
    room = survey.ground.room.copy()
    for reach, bound in [(REACH_UP, room[:, :, MAX]), (REACH_DOWN, -room[:, :, MIN])]:
        room[:, :, reach] = np.minimum(units * room[:, :, UNIT], 2 * bound).clip(min=0)
    return survey._replace(ground=survey.ground._replace(room=room))


def _parts(survey: Survey, agents: int, points: int) -> list[slice]:
    """Few enough agents to stay in cache, unless each batch costs a call of a model."""
    values = _OPAQUE_VALUES_AT_ONCE if survey.landscape.problem.is_opaque else _VALUES_AT_ONCE
    return parts_of(agents, values // (points * (len(survey.ground.step) + 4)))


@lru_cache(maxsize=32)
def _scatter(n: int, cap: int, effort: int, cheapest: bool) -> Floats:
    """Points as shares of each action's reach, with the more promising side positive: some on each axis,
    then others that take several actions."""
    along = np.linspace(0, 1, 1 + effort * max(12 // n, 3))[1:]
    if not cheapest and len(along) > 4:  # without a budget the reach is a guess, so some points go beyond it
        along *= 1 + 3 * along**3
    axes = np.concatenate([sign * np.kron(np.eye(n), along[:, None]) for sign in (1, -1)])
    if min(n, cap) == 1:
        return axes
    random, count = np.random.default_rng(n), effort * min(16 + 6 * n, 256)
    taken = np.concatenate([[n], random.integers(2, n + 1, count - 1)]).clip(max=cap)
    sizes = random.uniform(0.15, 1, (count, n)) * (random.random((count, n)).argsort() < taken[:, None])
    sizes[0] = sizes[0] > 0
    signs = np.where(random.random((count, n)) < np.linspace(0, 0.6, count)[:, None], -1, 1)
    radii = np.where(np.arange(count) % 4 == 3, 30 ** -random.random(count), random.uniform(0.35, 1.1, count))
    return np.vstack([axes, signs * sizes * (radii / np.linalg.norm(sizes, 1.6, axis=1))[:, None]])


@lean_kernel
def _ladder(ground: Ground, start: int, points: Points, here: Floats) -> None:
    count = 0
    for item in range(len(points.first) - 1):
        for k in range(len(here)):
            room, step = ground.room[start + item, k], ground.step[k]
            for sign in (1.0, -1.0):
                top, last = min(room[MAX] if sign > 0 else -room[MIN], room[AFFORDABLE]), 0.0
                for rung in _RUNGS:
                    here[k] = nearest(room, step, sign * min(rung * min(room[UNIT], top / 4), top))
                    if sign * here[k] > last:
                        last, count = sign * here[k], add_point(points, count, start + item, here)
            here[k] = 0.0
        points.first[item + 1] = count


@lean_kernel
def _calibrate(ground: Ground, start: int, points: Points, values: Floats) -> None:
    for item in range(len(points.first) - 1):
        agent, first, end = start + item, points.first[item], points.first[item + 1]
        budget = ground.loss[agent] if ground.cheapest else _stake(values, first, end)
        for k in range(len(ground.step)):
            room, appeal = ground.room[agent, k], -np.inf
            room[SIDE], room[PRICE] = 1.0, 0.0
            for sign in (1.0, -1.0):
                last = first
                while last < end and sign * points.amounts[k, last] > 0:
                    last += 1
                reach, price, level = _reach(room, points.amounts[k], values, first, last, budget)
                room[REACH_UP if sign > 0 else REACH_DOWN], first = reach, last
                if reach > 0 and (level > appeal or room[REACH_UP] == 0):
                    room[SIDE], room[PRICE], appeal = sign, price, level


@lean
def _stake(values: Floats, first: int, end: int) -> float:
    """More than the best action is likely to cost: twice the most that a rung earns without a heavy loss."""
    stake = 0.0
    for point in range(first, end):
        if values[COST, point] < 3 * values[LEVEL, point] < np.inf:
            stake = max(stake, 2 * values[LEVEL, point])
    return stake or np.inf


@lean
def _reach(
    room: Floats, amounts: Floats, values: Floats, first: int, end: int, budget: float
) -> tuple[float, float, float]:
    """From one side's rungs: the size at which the cost meets the budget, that cost without any fixed part,
    and how much the side appeals. A side that is cheap up to its bound reaches beyond it, which puts many
    points on the bound."""
    if first == end:
        return 0.0, 0.0, -np.inf
    last, level = first, values[LEVEL, first]
    while last + 1 < end and values[COST, last] < budget:
        if abs(amounts[last]) >= _USUAL_REACH * room[UNIT] and not values[COST, end - 1] >= budget:
            break
        last += 1
        level += values[LEVEL, last - 1] if abs(values[LEVEL, last - 1]) < np.inf else 0.0
    size, cost, level = abs(amounts[last]), values[COST, last], level / (last - first + 1)
    base = values[COST, first] if last > first else 0.0
    if cost > budget > base and cost < np.inf:
        below = values[COST, max(last - 1, first)] if last > first else 0.0
        inner = abs(amounts[last - 1]) if last > first else 0.0
        share = (np.sqrt(budget) - np.sqrt(below)) / (np.sqrt(cost) - np.sqrt(below))
        return inner + share * (size - inner), budget - base, level
    stretch = min(np.sqrt(budget / cost), 2.0) if last + 1 == end and 0 < cost < budget else 1.0
    price = (cost - base) * stretch**2
    return size * stretch, price if 0 < price < np.inf else 0.0, level


@lean_kernel
def _cloud(ground: Ground, start: int, scatter: Floats, on_axes: int, points: Points, here: Floats) -> None:
    """Each agent's points: staying put, its best so far, and the scatter."""
    count = 0
    for item in range(len(points.first) - 1):
        agent = start + item
        for k in range(len(here)):
            here[k] = 0.0
        count = add_point(points, count, agent, here)
        count = add_point(points, count, agent, ground.best[agent])
        for row in range(len(scatter)):
            moves = differs = False
            for k in range(len(here)):
                room, share, previous = ground.room[agent, k], scatter[row, k], here[k]
                here[k] = 0.0
                if share != 0:
                    share *= room[SIDE]
                    if room[REACH_UP if share > 0 else REACH_DOWN] == 0:
                        share *= -0.87  # the other side is closed, so this one gets more points
                    size = share * room[REACH_UP if share > 0 else REACH_DOWN]
                    if row < on_axes:  # spread evenly up to the bound, not piled up on it
                        size = min(size, share * room[MAX]) if share > 0 else max(size, -share * room[MIN])
                    here[k] = nearest(room, ground.step[k], size)
                moves, differs = moves or here[k] != 0, differs or here[k] != previous
            if moves and differs:
                count = add_point(points, count, agent, here)
        points.first[item + 1] = count


@lean_kernel
def _stretch(ground: Ground, start: int, points: Points, values: Floats) -> None:
    """Actions that offset each other's cost can go much further together than the ladder showed. Move each
    point of several actions along its ray, to where it would cost what its place in the scatter suggests."""
    for item in range(len(points.first) - 1):
        rooms = ground.room[start + item]
        for k in range(len(rooms)):
            points.amounts[k, points.first[item] + 1] = ground.best[start + item, k]
        for point in range(points.first[item] + 2, points.first[item + 1]):
            expected, taken = 0.0, 0
            for k in range(len(rooms)):
                amount = points.amounts[k, point]
                if amount != 0:
                    share = abs(amount) / rooms[k, REACH_UP if amount > 0 else REACH_DOWN]
                    expected, taken = expected + rooms[k, PRICE] * share**1.6, taken + 1
            factor = min(np.sqrt(expected / values[COST, point]), 8.0)
            for k in range(len(rooms) if taken > 1 and factor > 0 else 0):
                points.amounts[k, point] = nearest(
                    rooms[k], ground.step[k], factor * points.amounts[k, point]
                )


@lean_kernel
def _choose(
    ground: Ground, start: int, points: Points, values: Floats, found: Floats, promise: Floats
) -> None:
    """The first start is the agent's best point so far, if that is not to stay put."""
    for item in range(len(points.first) - 1):
        agent, first = start + item, points.first[item]
        count, pick = points.first[item + 1] - first, 0
        for j in range(count):
            promise[j] = _promise(ground.cheapest, values, first + j, values[LEVEL, first])
            if j and values[LOSS, first + j] == ground.loss[agent] < np.inf:
                promise[j] = -np.inf
        _keep_troughs(points, first, count, promise)
        for slot in range(found.shape[1]):
            for j in range(count):
                pick = j if promise[j] < promise[pick] else pick
            if promise[pick] == np.inf:
                break
            for k in range(len(ground.step)):
                found[agent, slot, k] = points.amounts[k, first + pick]
            for j in range(count if slot + 1 < found.shape[1] else 0):
                if promise[j] < np.inf and _alike(ground, agent, points, first + j, first + pick, slot):
                    promise[j] = np.inf
            promise[pick] = np.inf


@lean
def _keep_troughs(points: Points, first: int, count: int, promise: Floats) -> None:
    """Of neighbours on one axis, only the more promising is worth starting from. Staying put is not."""
    promise[0], before = np.inf, promise[min(2, count - 1)]
    for j in range(3, count):
        shared = others = 0
        for k in range(len(points.amounts)):
            a, b = points.amounts[k, first + j - 1], points.amounts[k, first + j]
            shared, others = shared + (a * b > 0), others + (a * b <= 0 and (a != 0 or b != 0))
        own = promise[j]
        if shared == 1 and not others:
            promise[j if own >= before else j - 1] = np.inf
        before = own


@lean
def _promise(cheapest: bool, values: Floats, point: int, resting_level: float) -> float:
    """A guess at the loss that descending from a point would end with."""
    cost, level = values[COST, point], values[LEVEL, point]
    guess = cost - level
    if cheapest:
        needed = -resting_level / (level - resting_level)
        guess = cost * max(needed, 0.7) ** 2 if level > resting_level else np.inf
        guess = min(guess, values[LOSS, point])
    for row in range(LEVEL + 1, len(values)):
        guess += abs(guess) if values[row, point] < 0 else 0.0
    return guess if guess < np.inf else np.inf


@lean
def _alike(ground: Ground, agent: int, points: Points, a: int, b: int, slot: int) -> bool:
    """Whether two points probably lead to the same place. Later starts may lie closer together."""
    aa = ab = bb = 0.0
    for k in range(len(ground.step)):
        x, y, room = points.amounts[k, a], points.amounts[k, b], ground.room[agent, k]
        if ground.switch[k] and (x == 0) != (y == 0):
            return False
        if x != 0 or y != 0:
            weight = 1 / max(room[REACH_UP], room[REACH_DOWN]) ** 2
            aa, ab, bb = aa + weight * x * x, ab + weight * x * y, bb + weight * y * y
    near = 0.3 if slot < 4 else 0.05
    if ground.cheapest:
        return ab > 0 and ab * ab > (1 - near) * aa * bb
    return aa - 2 * ab + bb < near * max(aa, bb) * (0.1 if len(ground.step) == 1 else 1.0)
