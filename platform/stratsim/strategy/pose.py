"""The problem that a rule sets an agent, as the agent sees it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from stratsim.causal.model import Model
from stratsim.engine.algebra import leaves, never_negative, slopes, substitute
from stratsim.engine.nodes import (
    INFINITY,
    ONE,
    ZERO,
    Node,
    amount,
    apply,
    clip,
    maximum,
    minimum,
    nonzero,
    symbol,
    total,
    walk,
    where,
)
from stratsim.engine.noise import Noise
from stratsim.errors import InputError
from stratsim.strategy.actions import Action, as_seen, coefficients, moves
from stratsim.strategy.behaviour import Behaviour
from stratsim.strategy.problem import Limit, Problem
from stratsim.strategy.rules import Rule


def pose(model: Model, behaviour: Behaviour, rule: Rule) -> Problem:
    """The agent's problem, with only the actions that could matter to it."""
    blank, seen = _outlook(model, behaviour)
    score = substitute(rule.score, seen)
    threshold = rule.threshold
    if threshold is not None and behaviour.score_noise is not ZERO:
        threshold = threshold - behaviour.score_noise * own_noise("score", "normal")
        threshold = clip(threshold, 0, 1) if score.op == "sigmoid" else threshold
    read = set(walk([score, *(limit.value for limit in blank.limits)]))
    holds = {made: parts for made, parts in blank.holds.items() if made in read}
    problem = replace(blank, score=score, threshold=threshold, reward=rule.reward, holds=holds)
    return problem.among(_relevant(problem))


def constraints(model: Model, behaviour: Behaviour) -> Problem:
    """What agents may do under any rule: a problem with every action and no score."""
    return _outlook(model, behaviour)[0]


def own_noise(purpose: str, law: str = "uniform") -> Node:
    """A draw that belongs to an agent's behaviour, under a name that no variable can have."""
    return Noise(f"`response` {purpose}", 0, law).node


@lru_cache(maxsize=8)
def _outlook(model: Model, behaviour: Behaviour) -> tuple[Problem, dict[Node, Node]]:
    """What is the same under every rule: the constraints, and what the agent expects a rule to see."""
    amounts = {action.name: amount(action.name) for action in behaviour.actions}
    expected, holds = _expected(model, behaviour, amounts)
    seen = as_seen(behaviour.actions, amounts, expected)
    actions, limits = {action.name: action for action in behaviour.actions}, []
    for limit in _limits(behaviour, expected, seen):
        found = slopes(limit.value, set(amounts.values()))
        if found is not None and len(found) == 1:
            ((unknown, slope),) = found.items()
            actions[unknown.value] = _bounded(actions[unknown.value], limit, slope)
        elif found != {}:
            limits.append(limit)
    if behaviour.weight_noise is not ZERO:
        seen = {old: _misjudged(old, new, behaviour.weight_noise) for old, new in seen.items()}
    problem = Problem(ZERO, None, ONE, list(actions.values()), behaviour.cost, model, behaviour.cap, limits)
    if not never_negative(behaviour.cost.formula):
        _require_no_subsidy(problem)
    return replace(problem, holds=holds, effort=behaviour.effort), seen


def _require_no_subsidy(problem: Problem) -> None:
    """Try the cost's formula on a sample of agents and of actions, small and large."""
    amounts, size = {}, apply("pow", 10, 3 * own_noise("trial") - 2)
    for action in problem.actions:
        drawn = size * problem.unit(action) * own_noise(f"trial {action.name}", "normal")
        drawn = apply("round", drawn / action.step) * action.step if action.step else drawn
        amounts[action.name] = where(action.allows(drawn), drawn, 0)
    costs, *tried = problem.model.pilot([problem.cost.of(amounts), *amounts.values()])
    for agent in np.flatnonzero(costs < -1e-9)[:1]:
        shown = ", ".join(
            f"{name} = {values[agent]:.4g}" for name, values in zip(amounts, tried, strict=True)
        )
        raise InputError(
            f"cost.formula makes some actions cost less than nothing, as {costs[agent]:.4g} for {shown}; "
            "use abs(...) or max(0, ...), or give the actions min = 0"
        )


def _expected(
    model: Model, behaviour: Behaviour, amounts: Mapping[str, Node]
) -> tuple[dict[str, Node], dict[Node, dict[str, Node]]]:
    """The variables' values as the agent foresees them, and the conditions under which it holds one."""
    made = moves(behaviour.actions, amounts, {name: nonzero(value) for name, value in amounts.items()})
    if behaviour.foresight == "naive":
        return {name: symbol(name) + move.size for name, move in made.items()}, {}
    reached = set(model.descendants(made))
    parts, holds = coefficients((action.name, action.moves) for action in behaviour.actions), {}
    for name, move in made.items():
        if reached.isdisjoint(model.variables[name].parents):  # held or not, it is its value plus the move
            made[name] = move._replace(made=ONE)
        else:
            holds[move.made] = parts[name]
    return model.counterfactual(made, behaviour.intervention), holds


def _limits(behaviour: Behaviour, expected: Mapping[str, Node], seen: Mapping[Node, Node]) -> Iterator[Limit]:
    """A range holds for the real value and for the reported one. A variable is set to one value at most."""
    for name, ends in behaviour.within.items():
        for value in dict.fromkeys([expected.get(name, symbol(name)), seen.get(symbol(name), symbol(name))]):
            yield Limit(value, *ends)
    setters = coefficients((action.name, dict.fromkeys(action.sets, ONE)) for action in behaviour.actions)
    for names in dict.fromkeys(tuple(names) for names in setters.values() if len(names) > 1):
        yield Limit(total(map(amount, names)), high=ONE)


def _bounded(action: Action, limit: Limit, slope: Node) -> Action:
    """The action with a limit that it alone can reach made part of its bounds."""
    start = substitute(limit.value, dict.fromkeys(leaves([limit.value], "amount"), ZERO))
    below, above = (
        INFINITY if abs(end) is INFINITY else where(slope, maximum(room, 0) / abs(slope), INFINITY)
        for end, room in [(limit.low, start - limit.low), (limit.high, limit.high - start)]
    )
    low, high = -where(slope > 0, below, above), where(slope > 0, above, below)
    return replace(action, low=maximum(action.low, low), high=minimum(action.high, high))


def _misjudged(old: Node, new: Node, spread: Node) -> Node:
    return old + (1 + spread * own_noise(f"weight {old.value}", "normal")) * (new - old)


def _relevant(problem: Problem) -> set[str]:
    """The actions that change the score, and those that could make room for them or make them cheaper."""
    names = {node.value for node in leaves([problem.score], "amount")}
    links = [{node.value for node in leaves([limit.value], "amount")} for limit in problem.limits]
    links.append(problem.cost.coupled)
    while joined := [link for link in links if link & names and not link <= names]:
        names = names.union(*joined)
    return names
