"""Collects the responses of agents that bring their own `best_response`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from stratsim.engine.nodes import Node, amount
from stratsim.engine.program import Floats, evaluate
from stratsim.errors import InputError, located, unknown
from stratsim.strategy.pose import constraints
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

if TYPE_CHECKING:
    from stratsim.simulation.agent import StrategicAgent
    from stratsim.simulation.model import StrategicModel


def open_response(behaviour: Behaviour, position: int) -> Response:
    """A response whose amounts are inputs, named apart from those of the other published rules."""
    amounts = {action.name: amount(f"{position}:{action.name}") for action in behaviour.actions}
    return Response.of(amounts, behaviour.cost, "custom", exact=False, from_below=False)


def ask(
    agents: Iterable["StrategicAgent"], rule: Rule, response: Response, bounds: Floats
) -> dict[Node, Floats]:
    """The response's inputs. `bounds` has shape (2, actions, agents)."""
    names = list(response.amounts)
    amounts = np.zeros(bounds.shape[1:])
    for agent in agents:
        answer = agent.best_response(rule)
        with located(f"{type(agent).__name__}.best_response for agent {agent.unique_id}"):
            amounts[:, agent.row] = _checked(answer, names, bounds[:, :, agent.row].T.tolist())
    inputs = dict(zip(response.amounts.values(), amounts, strict=True))
    _require_allowed(agent.model, response, inputs)
    return inputs


def _require_allowed(model: "StrategicModel", response: Response, inputs: Mapping[Node, Floats]) -> None:
    """Steps, ranges and the cap bind a user's agents too."""
    setting, amounts = model.setting, response.amounts
    problem = constraints(setting.model, setting.behaviour)
    tests = {
        f"the amount of {action.name} is off its step, or leaves a range": action.allows(amounts[action.name])
        for action, declared in zip(problem.actions, setting.behaviour.actions, strict=True)
        if action.step or action is not declared
    }
    tests["together the amounts break max_actions or a range, or set a variable twice"] = problem.permits(
        amounts
    )
    bind = setting.model.population(setting.seed)
    passed = evaluate([bind(test) for test in tests.values()], len(model.ids), model.ids.start, inputs)
    for row, test in np.argwhere(passed.T != 1)[:1]:
        answer = {name: float(inputs[node][row]) for name, node in amounts.items()}
        with located(f"{model.agent_class.__name__}.best_response for agent {model.ids[row]}"):
            raise InputError(f"{list(tests)[test]}: {answer}")


def _checked(answer: Mapping[str, float], names: Sequence[str], bounds: list[list[float]]) -> list[float]:
    if not isinstance(answer, Mapping):
        raise InputError(f"return a dictionary of amounts by action, or {{}} to stay put, not {answer!r}")
    for name in answer.keys() - names:
        raise unknown("action", name, names)
    for name, value in answer.items():
        if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
            raise InputError(f"the amount of {name} must be a finite number, not {value!r:.80}")
    amounts = [float(answer.get(name, 0.0)) for name in names]
    for name, value, (low, high) in zip(names, amounts, bounds, strict=True):
        if value and not low <= value <= high:
            raise InputError(f"the amount of {name} is {value}, outside this agent's bounds [{low}, {high}]")
    return amounts
