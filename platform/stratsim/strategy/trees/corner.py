"""The corner of a frame: the cheapest amounts of one lever that put its rows within their bounds.

A lever of one action has a closed form. For several actions, steps and the fixed costs of actions not yet
TAKEN are relaxed, which leaves a convex program; the search branches until the relaxation is tight.
"""

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.actions import STEP_TOLERANCE
from stratsim.strategy.lean import lean
from stratsim.strategy.trees.aiming import EVERYWHERE, ON_THE_EDGE, WHERE_NEEDED, aim_past, place
from stratsim.strategy.trees.sharing import relax
from stratsim.strategy.trees.state import (
    HIGH,
    LOW,
    MAX,
    MIN,
    START,
    STEP,
    TAKEN,
    VALUE,
    Agent,
    Levers,
    Stack,
)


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
            safe = max(safe, abs((side * aim_past(side * edge, agent.rows[row]) - start) / effect))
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
        if 0 < size <= most and size >= least and place(levers, agent, actions, rows, lever):
            state[LOW if sign > 0 else HIGH], state[TAKEN] = state[VALUE], 1.0
            return True
    return False


@lean
def _shared_corner(levers: Levers, agent: Agent, stack: Stack, top: int, lever: int) -> bool:
    actions, rows = stack.action[top], stack.row[top]
    members = levers.actions[levers.first_action[lever] : levers.first_action[lever + 1]]
    for attempt, aim in enumerate((ON_THE_EDGE, WHERE_NEEDED, EVERYWHERE, ON_THE_EDGE)):
        if not relax(levers, agent, stack, top, lever, aim):
            if aim == ON_THE_EDGE:
                return False
            continue
        adjustable = False
        for action in members:
            amount, terms = actions[action, VALUE], agent.terms[action]
            rounded = on_step(amount, terms)
            if abs(rounded - amount) > (STEP_TOLERANCE * terms[STEP] if aim == ON_THE_EDGE else 0.0):
                return True
            actions[action, VALUE] = rounded
            adjustable |= terms[STEP] == 0 and amount != 0 and terms[MIN] < amount < terms[MAX]
        if place(levers, agent, actions, rows, lever) and (attempt > 0 or not adjustable):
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
