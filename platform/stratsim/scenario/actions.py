"""[actions], [cost], [ranges] and [response]: how agents behave."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from stratsim.engine.algebra import leaves, substitute
from stratsim.engine.nodes import INFINITY, NAN, ONE, ZERO, Node, amount, apply, as_node, equal, total, where
from stratsim.engine.parser import Scope
from stratsim.errors import InputError, unknown
from stratsim.scenario.fields import Section, expression, whole
from stratsim.strategy.actions import Action
from stratsim.strategy.behaviour import Behaviour, Range
from stratsim.strategy.costs import Cost

MAX_ACTIONS = 500
MAX_EFFORT = 64
MAX_PERSONAL_MATRIX = 50

_COST_KEYS = ("linear", "quadratic", "fixed", "matrix", "formula", "scale")
_RESPONSE_KEYS = (
    *("foresight", "intervention", "max_actions", "epsilon", "slack", "unresponsive"),
    *("score_noise", "weight_noise", "solver", "effort"),
)

Checks = dict[str, Node]
"""Expressions that are finite where a personal value is valid, by that value's key."""


def read_behaviour(top: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> Behaviour:
    listed = top.section("actions", limit=MAX_ACTIONS)
    actions = tuple(_action(name, listed, scope, variables, checks) for name in listed)
    _require_one_way_to_change(actions)
    cost = _cost(top.section("cost", _COST_KEYS), list(listed), scope, checks)
    ranges = _category_ranges(actions, scope) | _ranges(top.section("ranges"), scope, variables, checks)
    return _response(top, Behaviour(actions, cost, ranges=ranges), scope, checks)


def _response(top: Section, behaviour: Behaviour, scope: Scope, checks: Checks) -> Behaviour:
    section = top.section("response", _RESPONSE_KEYS)
    epsilon = section.number("epsilon", scope, 1)
    if not 0 < epsilon <= 1:
        raise InputError(
            f"{section.key('epsilon')} is the share of the best gain that is good enough, above 0 and at "
            f"most 1, not {epsilon:g}"
        )
    if "epsilon" in section and "slack" in section:
        raise InputError(f"{section.path}: give either epsilon or slack, which is its additive form")
    unresponsive = price(section, "unresponsive", scope, checks)
    if not unresponsive.is_constant:
        checks[section.key("unresponsive")] = where(abs(unresponsive - 0.5) <= 0.5, 0, NAN)
    elif unresponsive.value > 1:
        raise InputError(f"{section.key('unresponsive')} is a share from 0 to 1, not {unresponsive.value:g}")
    return replace(
        behaviour,
        intervention=section.choice("intervention", ("set", "shift"), "set"),
        foresight=section.choice("foresight", ("naive", "causal"), "naive"),
        cap=_count(section, "max_actions", scope, 0, MAX_ACTIONS) if "max_actions" in section else None,
        epsilon=epsilon,
        slack=price(section, "slack", scope, checks),
        unresponsive=unresponsive,
        score_noise=price(section, "score_noise", scope, checks),
        weight_noise=price(section, "weight_noise", scope, checks),
        always_search=section.choice("solver", ("auto", "search"), "auto") == "search",
        effort=_count(section, "effort", scope, 1, MAX_EFFORT) if "effort" in section else 1,
    )


def _count(section: Section, key: str, scope: Scope, low: int, high: int) -> int:
    value = section.number(key, scope)
    with section.at(key):
        return whole(value, low, high)


def price(section: Section, key: str, scope: Scope, checks: Checks, default: float = 0) -> Node:
    """A finite value of 0 or more, which may be personal."""
    node = section.expression(key, scope, default)
    if not node.is_constant:
        checks[section.key(key)] = where(node >= 0, node, NAN)
    elif not 0 <= node.value < math.inf:
        raise InputError(f"{section.key(key)} must be finite and 0 or more, not {node.value:g}")
    return node


def _action(name: str, listed: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> Action:
    section = listed.section(name, ("moves", "reports", "sets", "min", "max", "step"))
    moves, reports = (
        _effects(section.section(key), scope, variables, checks) for key in ("moves", "reports")
    )
    if "sets" in section:
        return _setting(name, section, moves, reports, scope, variables, checks)
    if not moves and not reports:
        if name not in variables:
            problem = unknown("variable", name, variables)
            raise InputError(
                f"{section.path}: {problem} (an action with another name needs moves, reports or sets)"
            )
        moves = {name: ONE}
    step = section.number("step", scope, 0)
    if "step" in section and not 0 < step < math.inf:
        raise InputError(f"{section.key('step')} must be above 0, not {step:g}; leave it out for any amount")
    action = Action(name, moves, reports, *_ends(section, scope, checks), step)
    if step and (action.first_step > action.last_step) is ONE:
        raise InputError(f"{section.path}: no multiple of step ({step:g}) lies between min and max")
    return action


def _setting(
    name: str,
    section: Section,
    moves: Mapping[str, Node],
    reports: Mapping[str, Node],
    scope: Scope,
    variables: Sequence[str],
    checks: Checks,
) -> Action:
    if "min" in section or "step" in section:
        raise InputError(f"{section.path}: an action with sets is taken or not, so it has no min or step")
    table, values = section.section("sets"), {}
    for variable in table:
        given, categories = table.get(variable), scope.categories.get(variable)
        if categories and str(given) not in categories:
            with table.at(variable):
                raise unknown(f"category of {variable}", given, categories)
        values[variable] = categories.index(str(given)) if categories else given
    if not values or values.keys() & moves.keys():
        raise InputError(
            f'{table.path}: name variables that it does not also move, as in {{ job = "skilled" }}'
        )
    targets = _effects(Section(values, table.path), scope, variables, checks)
    action = Action.setting(name, targets, _ends(section, scope, checks)[1] >= 1)
    return replace(action, moves={**action.moves, **moves}, reports=reports)


def _ends(section: Section, scope: Scope, checks: Checks) -> Range:
    low, high = section.expression("min", scope, -math.inf), section.expression("max", scope, math.inf)
    if (low > high) is ONE or low is INFINITY or high is -INFINITY:
        raise InputError(f"{section.path}: min ({low!r}) must be a number below max ({high!r})")
    for key, bound in [("min", low), ("max", high)]:
        if not bound.is_constant:
            checks[section.key(key)] = equal(bound, bound)
    return low, high


def _require_one_way_to_change(actions: Sequence[Action]) -> None:
    setters = {variable: action.name for action in actions for variable in action.sets}
    for action in actions:
        for variable in action.moves:
            if variable in setters and variable not in action.sets:
                raise InputError(
                    f"actions.{action.name} moves {variable}, which actions.{setters[variable]} sets; "
                    "use either moves or sets for one variable"
                )


def _category_ranges(actions: Sequence[Action], scope: Scope) -> dict[str, Range]:
    """A variable with categories may be moved only from one of them to another."""
    ranges = {}
    for action in actions:
        for variable, factor in (*action.moves.items(), *action.reports.items()):
            if (categories := scope.categories.get(variable)) and variable not in action.sets:
                if not (action.step and factor.is_constant and (factor.value * action.step) % 1 == 0):
                    raise InputError(
                        f"actions.{action.name}: {variable} has categories, so write sets = "
                        f'{{ {variable} = "{categories[-1]}" }}, or step = 1 to go through them in order'
                    )
                ranges[variable] = (ZERO, as_node(len(categories) - 1))
    return ranges


def _ranges(section: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> dict[str, Range]:
    _require_variables(section, variables)
    return {name: _ends(section.section(name, ("min", "max")), scope, checks) for name in section}


def _require_variables(section: Section, variables: Sequence[str]) -> None:
    for name in section:
        if name not in variables:
            with section.at(name):
                raise unknown("variable", name, variables)


def _effects(section: Section, scope: Scope, variables: Sequence[str], checks: Checks) -> dict[str, Node]:
    _require_variables(section, variables)
    effects = {}
    for name in section:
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
    if not all(weight.is_constant for weight in matrix.values()):
        checks[f"{section.key('matrix')}, which must be positive semidefinite,"] = _convexity(matrix)
    scale, formula = price(section, "scale", scope, checks, 1), _formula(section, actions, scope, checks)
    return Cost(weights("linear"), weights("quadratic"), matrix, scale, weights("fixed"), formula)


def _formula(section: Section, actions: list[str], scope: Scope, checks: Checks) -> Node:
    """A Python function gets an action's amount through the argument NAME_amount."""
    amounts = {f"{name}_amount": amount(name) for name in actions}
    formula = section.expression(
        "formula", replace(scope, names={**amounts, **scope.names}, actions=actions), 0
    )
    idle = substitute(formula, dict.fromkeys(amounts.values(), ZERO))
    is_free = abs(idle) <= 1e-12
    if formula is not ZERO and (not leaves([formula], "amount") or is_free is ZERO or is_free is NAN):
        raise InputError(
            f"{section.key('formula')} must read amount(NAME), and be 0 when every amount is 0: staying put "
            "is free. For a fee on taking an action, use fixed"
        )
    if not is_free.is_constant:
        checks[f"{section.key('formula')}, which must be 0 when every amount is 0,"] = where(is_free, 0, NAN)
    return formula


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


def _convexity(matrix: Mapping[tuple[str, str], Node]) -> Node:
    """Finite where a personal matrix is positive semidefinite: elimination then meets no negative pivot."""
    names = list(dict.fromkeys(name for name, _ in matrix))
    if len(names) > MAX_PERSONAL_MATRIX:
        raise InputError(
            f"cost.matrix may differ by agent for {MAX_PERSONAL_MATRIX} actions at most; use scale"
        )
    left = {(a, b): matrix.get((a, b), ZERO) * (1 + 1e-9 * (a == b)) for a in names for b in names}
    roots = []
    for k, a in enumerate(names):
        roots.append(apply("sqrt", left[a, a]))
        for b, c in combinations_with_replacement(names[k + 1 :], 2):
            left[b, c] -= where(left[a, b] * left[a, c], left[a, b] * left[a, c] / left[a, a], 0)
    return total(roots)
