"""The corner of a frame: the cheapest amounts of one lever that put its rows within their bounds.

A lever of one action has a closed form. For several actions, steps and the fixed costs of actions not yet
TAKEN are relaxed, which leaves a convex program; the search branches until the relaxation is tight.
"""

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.actions import STEP_TOLERANCE
from stratsim.strategy.trees.lemke import solve_complementarity
from stratsim.strategy.trees.state import (
    CENTRE,
    HIGH,
    LINEAR,
    LOW,
    MAX,
    MIN,
    QUADRATIC,
    START,
    STEP,
    TAKEN,
    VALUE,
    Agent,
    Levers,
    Stack,
    lean,
)

_CLEARANCE, _LEAST_CLEARANCE = 1e-10, 1e-9
_BLUR = 2e-6  # some float32 roundings, of a logarithm too
_TIE_BREAK = 1e-10
# How far inside its bounds a row is aimed: not at all, on the sides it has yet to reach, on all sides.
_ON_THE_EDGE, _WHERE_NEEDED, _EVERYWHERE = range(3)
# Last axis of Stack.unknowns: the action, its amount per unit of the unknown, and the unknown's limit.
_ACTION, _UNIT, _ROOM = range(3)


@lean
def find_corner(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int) -> bool:
    """Set the lever's amounts and rows in frame `top`; False if no amounts fit."""
    action = levers.actions[levers.first_action[lever]]
    if levers.shared[action]:
        return _shared_corner(levers, agent, stack, top, lever)
    return _lone_corner(levers, agent, stack.action[top], stack.row[top], action)


@lean
def on_step(amount: float, terms: Floats) -> float:
    """The multiple of the action's step that is nearest to `amount`, in the form the bounds allow."""
    if terms[STEP] == 0 or amount == 0:
        return amount
    multiple = float(np.rint(amount / terms[STEP]) * terms[STEP])
    bounded = float(min(max(multiple, terms[MIN]), terms[MAX]))
    return bounded if abs(bounded - multiple) <= STEP_TOLERANCE * terms[STEP] else multiple


@lean
def _aim(edge: float, row: Floats) -> float:
    """A value just above `edge` that stays above it after round-off, and after a cast to float32."""
    single = np.float32(edge)
    if single < edge:
        single = np.nextafter(single, np.float32(np.inf))
    clearance = max(_CLEARANCE * (abs(edge) + abs(row[START])), _LEAST_CLEARANCE)
    if not np.isnan(row[CENTRE]):
        clearance = max(clearance, _BLUR * (abs(edge) + row[CENTRE]))
    return float(max(np.float64(single), edge + clearance))


@lean
def _place(levers: Levers, agent: Agent, actions: Floats, rows: Floats, lever: int) -> bool:
    """Recompute the lever's rows from its amounts; True if all are within their bounds."""
    inside = True
    for row in levers.rows[levers.first_row[lever] : levers.first_row[lever + 1]]:
        value = agent.rows[row, START]
        for effect in range(levers.first_effect[row], levers.first_effect[row + 1]):
            value += agent.effects[effect] * actions[levers.cause[effect], VALUE]
        rows[row, VALUE] = value
        inside &= rows[row, LOW] <= value <= rows[row, HIGH]
    return inside


@lean
def _lone_corner(levers: Levers, agent: Agent, actions: Floats, rows: Floats, action: int) -> bool:
    lever, state, terms = levers.of_action[action], actions[action], agent.terms[action]
    sign, near, safe = 0.0, 0.0, 0.0
    for row in levers.rows[levers.first_row[lever] : levers.first_row[lever + 1]]:
        effect, start = agent.effects[levers.first_effect[row]], agent.rows[row, START]
        side = 1.0 if start < rows[row, LOW] else -1.0 if start > rows[row, HIGH] else 0.0
        if side != 0:
            if effect == 0:
                return False
            edge = rows[row, LOW if side > 0 else HIGH]
            sign = side * np.sign(effect)
            near = max(near, abs((edge - start) / effect))
            safe = max(safe, abs((side * _aim(side * edge, agent.rows[row]) - start) / effect))
    if sign == 0:
        return True
    least, most = (terms[MIN], state[HIGH]) if sign > 0 else (-terms[MAX], -state[LOW])
    near = max(near, least)
    for attempt in range(3):
        if terms[STEP] > 0:
            steps = np.ceil(near / terms[STEP] - STEP_TOLERANCE) + attempt
            size = abs(on_step(sign * steps * terms[STEP], terms))
        else:
            # A bound or a narrow bin may leave no room for the clearance.
            size = min(max(safe, least) if attempt == 0 else near * (1 + (attempt - 1) * 2e-16), most)
        state[VALUE] = sign * size
        if 0 < size <= most and size >= least and _place(levers, agent, actions, rows, lever):
            state[LOW if sign > 0 else HIGH], state[TAKEN] = state[VALUE], 1.0
            return True
    return False


@lean
def _shared_corner(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int) -> bool:
    actions, rows = stack.action[top], stack.row[top]
    members = levers.actions[levers.first_action[lever] : levers.first_action[lever + 1]]
    for attempt, aim in enumerate((_ON_THE_EDGE, _WHERE_NEEDED, _EVERYWHERE, _ON_THE_EDGE)):
        if not _relax(levers, agent, stack, top, lever, aim):
            if aim == _ON_THE_EDGE:
                return False
            continue
        adjustable = False
        for action in members:
            amount, terms = actions[action, VALUE], agent.terms[action]
            rounded = on_step(amount, terms)
            if abs(rounded - amount) > (STEP_TOLERANCE * terms[STEP] if aim == _ON_THE_EDGE else 0.0):
                return True
            actions[action, VALUE] = rounded
            adjustable |= terms[STEP] == 0 and amount != 0 and terms[MIN] < amount < terms[MAX]
        if _place(levers, agent, actions, rows, lever) and (attempt > 0 or not adjustable):
            return True
    return _unsettle(agent, actions, members)


@lean
def _unsettle(agent: Agent, actions: Floats, members: Integers) -> bool:
    """The corner lies on an excluded edge: tip an amount off its step, so that the search tries others."""
    for action in members:
        state = actions[action]
        if agent.terms[action, STEP] > 0 and state[LOW] < state[HIGH]:
            state[VALUE] = np.nextafter(state[VALUE], state[HIGH if state[VALUE] < state[HIGH] else LOW])
            return True
    return False


@lean
def _relax(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int, aim: int) -> bool:
    """Solve the lever's convex program. Its unknowns are how far each amount goes up and down from rest."""
    actions, rows, tableau, unknowns = stack.action[top], stack.row[top], stack.tableau, stack.unknowns
    count = _list_unknowns(levers, agent, actions, unknowns, lever)
    if count < 0:
        return False
    _place(levers, agent, actions, rows, lever)
    size = _add_rows(levers, agent, rows, stack, lever, count, aim)
    if size < 0:
        return False
    shortfall = 0.0
    for equation in range(count, size):
        shortfall = max(shortfall, -tableau[equation, -1])
    if shortfall == 0:
        return True
    size = _complete(agent, actions, stack, count, size, shortfall)
    if not solve_complementarity(tableau, stack.basis, size):
        return False
    for equation in range(size):
        unknown = stack.basis[equation]
        if unknown < count and tableau[equation, -1] > 1e-13:
            state = actions[int(unknowns[unknown, _ACTION])]
            amount = state[VALUE] + unknowns[unknown, _UNIT] * shortfall * tableau[equation, -1]
            bound = state[HIGH if unknowns[unknown, _UNIT] > 0 else LOW]
            at_bound = shortfall * tableau[equation, -1] >= unknowns[unknown, _ROOM] * (1 - 1e-14)
            state[VALUE] = bound if at_bound else min(max(amount, state[LOW]), state[HIGH])
    return True


@lean
def _list_unknowns(levers: Levers, agent: Agent, actions: Floats, unknowns: Floats, lever: int) -> int:
    """Put each amount at rest, as near 0 as its bounds allow, and list the ways out; -1 if bounds cross."""
    count = 0
    for action in levers.actions[levers.first_action[lever] : levers.first_action[lever + 1]]:
        state, strength = actions[action], 0.0
        if state[LOW] > state[HIGH]:
            return -1
        state[VALUE] = min(max(0.0, state[LOW]), state[HIGH])
        for effect in range(len(levers.cause)):
            if levers.cause[effect] == action:
                strength = max(strength, abs(agent.effects[effect]))
        for sign, bound in ((1.0, state[HIGH]), (-1.0, state[LOW])):
            if strength > 0 and bound != state[VALUE]:
                unknowns[count, _ACTION], unknowns[count, _UNIT] = action, sign / strength
                unknowns[count, _ROOM] = abs(bound - state[VALUE]) * strength
                count += 1
    return count


@lean
def _add_rows(
    levers: Levers, agent: Agent, rows: Floats, stack: Stack, lever: int, count: int, aim: int
) -> int:
    """Write one scaled constraint for each finite bound of a row; the new size, or -1 if one cannot hold."""
    tableau, size = stack.tableau, count
    for row in levers.rows[levers.first_row[lever] : levers.first_row[lever + 1]]:
        for sign, bound in ((1.0, rows[row, LOW]), (-1.0, rows[row, HIGH])):
            if np.isinf(bound):
                continue
            largest, edge, value = 0.0, sign * bound, sign * rows[row, VALUE]
            for unknown in range(count):
                tableau[size, unknown] = 0.0
                for effect in range(levers.first_effect[row], levers.first_effect[row + 1]):
                    if levers.cause[effect] == stack.unknowns[unknown, _ACTION]:
                        tableau[size, unknown] = (
                            -sign * agent.effects[effect] * stack.unknowns[unknown, _UNIT]
                        )
                largest = max(largest, abs(tableau[size, unknown]))
            if largest == 0:
                if value < edge:
                    return -1
                continue
            if aim != _ON_THE_EDGE:
                safe = _aim(edge, agent.rows[row])
                edge = min(safe, value) if aim == _WHERE_NEEDED and value >= edge else safe
            for unknown in range(count):
                tableau[size, unknown] /= largest
            tableau[size, -1] = (value - edge) / largest
            size += 1
    return size


@lean
def _complete(agent: Agent, actions: Floats, stack: Stack, count: int, size: int, shortfall: float) -> int:
    """Add the unknowns' limits and costs, in units of `shortfall` and of the dearest unknown."""
    tableau, unknowns, dearest = stack.tableau, stack.unknowns, 1e-300
    for unknown in range(count):
        if np.isfinite(unknowns[unknown, _ROOM]):
            for other in range(count):
                tableau[size, other] = other == unknown
            tableau[size, -1] = unknowns[unknown, _ROOM]
            size += 1
    for equation in range(size):
        for other in range(0 if equation < count else count, size):
            tableau[equation, other] = -tableau[other, equation] if equation < count <= other else 0.0
    for equation in range(count, size):
        tableau[equation, -1] /= shortfall
    for unknown in range(count):
        action, unit = int(unknowns[unknown, _ACTION]), abs(unknowns[unknown, _UNIT]) * shortfall
        linear, quadratic = agent.terms[action, LINEAR], agent.terms[action, QUADRATIC]
        tableau[unknown, unknown] = -quadratic * unit**2
        tableau[unknown, -1] = (linear + quadratic * abs(actions[action, VALUE])) * unit
        dearest = max(dearest, tableau[unknown, -1] - tableau[unknown, unknown])
    for unknown in range(count):
        tableau[unknown, unknown] /= dearest
        # Among equally cheap divisions of the move: the least, and through the action listed first.
        tableau[unknown, -1] = tableau[unknown, -1] / dearest + _TIE_BREAK * (1 + unknown)
    return size
