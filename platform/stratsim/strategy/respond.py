"""From a published rule to what agents do about it."""

from dataclasses import dataclass

from stratsim.causal.model import Intervention, Model
from stratsim.engine.algebra import substitute
from stratsim.engine.nodes import amount, symbol
from stratsim.errors import InputError
from stratsim.strategy import closed_form, separable
from stratsim.strategy.actions import Action, as_seen, moves
from stratsim.strategy.costs import Cost
from stratsim.strategy.problem import Problem, Response, Solver
from stratsim.strategy.rules import Rule

SOLVERS: tuple[Solver, ...] = (closed_form.solve, separable.solve)
"""Asked in turn; the first that recognises a problem solves it."""


@dataclass(frozen=True, eq=False)
class Behaviour:
    """What agents can do, what it costs them, and how they choose."""

    actions: tuple[Action, ...]
    cost: Cost
    intervention: Intervention = "set"


def pose(model: Model, behaviour: Behaviour, rule: Rule) -> Problem:
    """The problem that the rule sets an agent, who scores x + a."""
    amounts = {action.name: amount(action.name) for action in behaviour.actions}
    expected = {
        name: symbol(name) + move.size for name, move in moves(behaviour.actions, amounts, amounts).items()
    }
    score = substitute(rule.score, as_seen(behaviour.actions, amounts, expected))
    return Problem(score, rule.threshold, rule.reward, behaviour.actions, behaviour.cost)


def respond(model: Model, behaviour: Behaviour, rule: Rule) -> Response:
    problem = pose(model, behaviour, rule)
    for solver in [rule.solver] if rule.solver else SOLVERS:
        if response := solver(problem):
            return response
    raise InputError("no solver finds best responses to this combination of score, actions and cost")
