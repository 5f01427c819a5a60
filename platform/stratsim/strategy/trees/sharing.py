"""How the actions of one lever share a move: the convex program that is left without steps and fixed costs.

Its unknowns are how far each amount goes up and down from rest, which is as near 0 as its bounds allow.
"""

import numpy as np

from stratsim.engine.program import Floats
from stratsim.strategy.convex.pivoting import minimise
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.aiming import EVERYWHERE, ON_THE_EDGE, WHERE_NEEDED, aim_past, clearance, place
from stratsim.strategy.trees.state import (
    HIGH,
    LINEAR,
    LOW,
    QUADRATIC,
    VALUE,
    Agent,
    Levers,
    Stack,
)

_TIE_BREAK = 1e-10
_PRECISION = 1e-10  # a margin that the scaled program can resolve
# Last axis of Stack.unknowns: the action, the direction, the size of a unit, and the distance to the bound.
_ACTION, _SIGN, _UNIT, _ROOM = range(4)


@lean
def relax(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int, aim: int) -> bool:
    """Set the lever's amounts in frame `top` to the program's solution; False if it has none."""
    actions, rows, tableau = stack.action[top], stack.row[top], stack.tableau.cells
    count = _list_unknowns(levers, actions, stack.unknowns, lever)
    if count < 0:
        return False
    unknowns = stack.unknowns[:count]
    place(levers, agent, actions, rows, lever)
    size = _add_rows(levers, agent, rows, tableau, unknowns, lever, aim)
    if size < 0:
        return False
    _choose_units(tableau[count:size], unknowns)
    for equation in range(count, size):
        if tableau[equation, -1] < 0 or aim == EVERYWHERE:
            tableau[equation, -1] -= _PRECISION * (aim != ON_THE_EDGE)
    _add_costs(agent, actions, tableau, unknowns)
    for equation in range(size):
        tableau[equation, size + 1] = tableau[equation, -1]
    for unknown in range(count):
        stack.tableau.room[unknown] = unknowns[unknown, _ROOM] / unknowns[unknown, _UNIT]
    if not minimise(stack.tableau, count, size):
        return False
    for unknown in range(count):
        if stack.tableau.solution[unknown] > 0:
            _move(actions, unknowns[unknown], stack.tableau.solution[unknown])
    return True


@lean
def _move(actions: Floats, unknown: Floats, units: float) -> None:
    state, distance = actions[int(unknown[_ACTION])], units * unknown[_UNIT]
    if distance >= unknown[_ROOM] * (1 - 1e-14):
        state[VALUE] = state[HIGH if unknown[_SIGN] > 0 else LOW]
    else:
        state[VALUE] += unknown[_SIGN] * distance


@lean
def _list_unknowns(levers: Levers, actions: Floats, unknowns: Floats, lever: int) -> int:
    """Put each amount at rest and list the ways out of it; how many, or -1 if some bounds cross."""
    count = 0
    for action in levers.actions[levers.first_action[lever] : levers.first_action[lever + 1]]:
        state = actions[action]
        if state[LOW] > state[HIGH]:
            return -1
        state[VALUE] = min(max(0.0, state[LOW]), state[HIGH])
        for sign, bound in ((1.0, state[HIGH]), (-1.0, state[LOW])):
            if bound != state[VALUE]:
                unknown = unknowns[count]
                unknown[_ACTION], unknown[_SIGN], unknown[_UNIT] = action, sign, 0.0
                unknown[_ROOM] = abs(bound - state[VALUE])
                count += 1
    return count


@lean
def _add_rows(
    levers: Levers, agent: Agent, rows: Floats, tableau: Floats, unknowns: Floats, lever: int, aim: int
) -> int:
    """Write a constraint for each finite bound of a row; the new size, or -1 if one cannot hold."""
    size = len(unknowns)
    for row in levers.rows[levers.first_row[lever] : levers.first_row[lever + 1]]:
        for sign, bound in ((1.0, rows[row, LOW]), (-1.0, rows[row, HIGH])):
            edge, value = sign * bound, sign * rows[row, VALUE]
            if np.isinf(bound) or not _write_effects(levers, agent, row, sign, unknowns, tableau[size]):
                if value < edge:
                    return -1
                continue
            if aim != ON_THE_EDGE:
                safe = aim_past(edge, agent.rows[row])
                edge = min(safe, value) if aim == WHERE_NEEDED and value >= edge else safe
            elif value < edge:  # from the very edge of a bin, the shortfall would be lost in round-off
                edge = max(edge, value + clearance(edge, agent.rows[row]))
            tableau[size, -1] = value - edge
            size += 1
    return size


@lean
def _write_effects(
    levers: Levers, agent: Agent, row: int, sign: float, unknowns: Floats, equation: Floats
) -> bool:
    """Each unknown's effect on a row, times `sign`; False if none has any."""
    affected = False
    for unknown in range(len(unknowns)):
        equation[unknown] = 0.0
        for effect in range(levers.first_effect[row], levers.first_effect[row + 1]):
            if levers.cause[effect] == unknowns[unknown, _ACTION]:
                equation[unknown] = sign * agent.effects[effect] * unknowns[unknown, _SIGN]
        affected |= equation[unknown] != 0
    return affected


@lean
def _choose_units(constraints: Floats, unknowns: Floats) -> None:
    """Rescale the program, so that its numbers are near 1 whether a feature is in dollars or is a ratio.

    An unknown's unit is what would, alone, make good a shortfall, or undo what another unknown does to a row.
    """
    for sweep in range(len(unknowns) + 1):
        for equation in constraints:
            span = max(-equation[-1], _largest(equation, unknowns) if sweep else 0.0)
            for unknown in range(len(unknowns)):
                if equation[unknown] != 0 and (sweep < 2 or unknowns[unknown, _UNIT] == 0):
                    unknowns[unknown, _UNIT] = max(unknowns[unknown, _UNIT], span / abs(equation[unknown]))
    for equation in constraints:
        span = _largest(equation, unknowns)
        for unknown in range(len(unknowns)):
            equation[unknown] *= unknowns[unknown, _UNIT] / span if span else 0.0
        equation[-1] = equation[-1] / span if span else 1.0


@lean
def _largest(equation: Floats, unknowns: Floats) -> float:
    largest = 0.0
    for unknown in range(len(unknowns)):
        largest = max(largest, abs(equation[unknown]) * unknowns[unknown, _UNIT])
    return largest


@lean
def _add_costs(agent: Agent, actions: Floats, tableau: Floats, unknowns: Floats) -> None:
    """In units of the dearest. Ties go to the least move, and to the action listed first."""
    dearest, cheapest = 1e-300, np.inf
    for unknown in range(len(unknowns)):
        action, unit = int(unknowns[unknown, _ACTION]), unknowns[unknown, _UNIT]
        linear, quadratic = agent.terms[action, LINEAR], agent.terms[action, QUADRATIC]
        for other in range(len(unknowns)):
            tableau[unknown, other] = quadratic * unit**2 * (other == unknown)
        tableau[unknown, -1] = (linear + quadratic * abs(actions[action, VALUE])) * unit
        cost = tableau[unknown, -1] + tableau[unknown, unknown]
        dearest, cheapest = max(dearest, cost), min(cheapest, cost if cost > 0 else np.inf)
    for unknown in range(len(unknowns)):
        tableau[unknown, unknown] /= dearest
        tie_break = _TIE_BREAK * (1 + unknown) * min(cheapest / dearest, 1.0)
        tableau[unknown, -1] = tableau[unknown, -1] / dearest + tie_break
