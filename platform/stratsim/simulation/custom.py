"""Collects the responses of agents that bring their own `best_response`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stratsim.engine.nodes import Node, amount
from stratsim.engine.program import Floats
from stratsim.errors import InputError, located, unknown
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import Behaviour
from stratsim.strategy.rules import Rule

if TYPE_CHECKING:
    from stratsim.simulation.agent import StrategicAgent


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
    return dict(zip(response.amounts.values(), amounts, strict=True))


def _checked(answer: Mapping[str, float], names: Sequence[str], bounds: list[list[float]]) -> list[float]:
    if not isinstance(answer, Mapping):
        raise InputError(f"return a dictionary of amounts by action, or {{}} to stay put, not {answer!r}")
    for name in answer.keys() - names:
        raise unknown("action", name, names)
    amounts = [float(answer.get(name, 0.0)) for name in names]
    for name, value, (low, high) in zip(names, amounts, bounds, strict=True):
        if value and not low <= value <= high:
            raise InputError(f"the amount of {name} is {value}, outside this agent's bounds [{low}, {high}]")
    return amounts
