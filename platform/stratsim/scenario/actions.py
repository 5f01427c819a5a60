"""[actions], [cost] and [response]: how agents behave."""

import math
from collections.abc import Sequence

import numpy as np

from stratsim.engine.nodes import INFINITY, NAN, ONE, ZERO, Node, equal, where
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, unknown
from stratsim.scenario.fields import Section, expression
from stratsim.strategy.actions import Action
from stratsim.strategy.costs import Cost
from stratsim.strategy.respond import Behaviour

MAX_ACTIONS = 500

Checks = dict[str, Node]
"""Expressions that are finite where a personal value is valid, by that value's key."""


def read_behaviour(top: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> Behaviour:
    listed = top.section("actions", limit=MAX_ACTIONS)
    actions = tuple(_action(name, listed, scope, variables, checks) for name in listed)
    cost = _cost(top.section("cost", ("linear", "quadratic", "matrix", "scale")), list(listed), scope, checks)
    response = top.section("response", ("foresight", "intervention"))
    response.choice("foresight", ("naive",))
    return Behaviour(actions, cost, response.choice("intervention", ("set", "shift"), "set"))


def price(section: Section, key: str, scope: Scope, checks: Checks, default: float = 0) -> Node:
    """A finite value of 0 or more, which may be personal."""
    node = section.expression(key, scope, default)
    if not node.is_constant:
        checks[section.key(key)] = where(node >= 0, node, NAN)
    elif not 0 <= node.value < math.inf:
        raise InputError(f"{section.key(key)} must be finite and 0 or more, not {node.value:g}")
    return node


def _action(name: str, listed: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> Action:
    section = listed.section(name, ("moves", "reports", "min", "max"))
    moves, reports = (
        _effects(section.section(key), scope, variables, checks) for key in ("moves", "reports")
    )
    if not moves and not reports:
        if name not in variables:
            problem = unknown("variable", name, variables)
            raise InputError(
                f"{section.path}: {problem} (an action with another name needs moves or reports)"
            )
        moves = {name: ONE}
    low, high = section.expression("min", scope, -math.inf), section.expression("max", scope, math.inf)
    if (low > high) is ONE or low is INFINITY or high is -INFINITY:
        raise InputError(f"{section.path}: min ({low!r}) must be a number below max ({high!r})")
    for key, bound in [("min", low), ("max", high)]:
        if not bound.is_constant:
            checks[section.key(key)] = equal(bound, bound)
    return Action(name, moves, reports, low, high)


def _effects(section: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> dict[str, Node]:
    effects = {}
    for name in section:
        if name not in variables:
            with section.at(name):
                raise unknown("variable", name, variables)
        effects[name] = section.expression(name, scope)
        if not effects[name].is_constant or math.isinf(effects[name].value):
            checks[section.key(name)] = effects[name]
    return effects


def _cost(section: Section, actions: list[str], scope: Scope, checks: Checks) -> Cost:
    def weights(key: str) -> dict[str, Node]:
        table = section.section(key, actions)
        return {name: price(table, name, scope, checks) for name in table}

    with section.at("matrix"):
        matrix = _matrix(section.get("matrix"), actions, scope) if "matrix" in section else {}
    return Cost(weights("linear"), weights("quadratic"), matrix, price(section, "scale", scope, checks, 1))


def _matrix(rows: object, actions: list[str], scope: Scope) -> dict[tuple[str, str], Node]:
    cells = np.array(rows, dtype=object)
    if cells.shape != (len(actions), len(actions)):
        raise InputError(f"must have {len(actions)} rows of {len(actions)}, in the order of [actions]")
    nodes = [[expression(cell, scope) for cell in row] for row in cells]
    if all(node.is_constant for row in nodes for node in row):
        _require_convex(np.array([[node.value for node in row] for row in nodes]))
    both = {
        (a, b): (nodes[i][j] + nodes[j][i]) / 2 for i, a in enumerate(actions) for j, b in enumerate(actions)
    }
    return {pair: node for pair, node in both.items() if node is not ZERO}


def _require_convex(matrix: np.ndarray) -> None:
    if not np.isfinite(matrix).all() or not np.allclose(matrix, matrix.T, rtol=1e-6, atol=0):
        raise InputError("must be finite and symmetric: write each cross term on both sides of the diagonal")
    unit = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    if np.linalg.eigvalsh(matrix / np.outer(unit, unit))[0] < -1e-9:
        raise InputError("is not positive semidefinite, so some actions would cost less than nothing")
