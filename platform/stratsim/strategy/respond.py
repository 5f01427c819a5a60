"""From a published rule to what agents do about it."""

from dataclasses import replace

from stratsim.causal.model import Model
from stratsim.engine.nodes import ONE, ZERO, Node, apply, where
from stratsim.errors import InputError
from stratsim.strategy import closed_form, separable
from stratsim.strategy.behaviour import Behaviour
from stratsim.strategy.pose import own_noise, pose
from stratsim.strategy.problem import TIE, Problem, Response, Solver
from stratsim.strategy.rules import Rule
from stratsim.strategy.trees import solver as trees

__all__ = ["Behaviour", "pose", "respond", "solve"]

PLAIN_SOLVERS: tuple[Solver, ...] = (closed_form.solve, separable.solve)
"""They know only bounds and linear, quadratic and matrix costs, so they are offered nothing else."""

SOLVERS: tuple[Solver, ...] = (trees.solve,)
"""Asked in turn; the first that recognises a problem solves it."""


def solve(problem: Problem) -> Response:
    """The best response, by the fastest solver that knows the problem's structure."""
    if not problem.actions:
        return Response.of({}, problem.cost, "closed form", ZERO)
    for solver in PLAIN_SOLVERS * problem.is_plain + SOLVERS:
        if response := solver(problem):
            return response
    raise InputError("no solver finds best responses to this combination of score, actions and cost")


def respond(model: Model, behaviour: Behaviour, rule: Rule) -> Response:
    """What agents really do: their best response as they see it, or something that is good enough."""
    problem = pose(model, behaviour, rule)
    solver = solve
    response = rule.solver(problem) if rule.solver else solver(problem)
    if response is None:
        raise InputError("the rule's own solver does not know this combination of score, actions and cost")
    if response.candidates is not ZERO and (behaviour.epsilon < 1 or behaviour.slack is not ZERO):
        response = _good_enough(problem, response, behaviour, solver)
    nothing = dict.fromkeys((action.name for action in behaviour.actions), ZERO)
    return replace(
        response,
        amounts={**nothing, **response.amounts},
        taken={**nothing, **response.taken},
        candidates=response.candidates * _responsive(behaviour),
        from_below=response.from_below and behaviour.score_noise is ZERO,
    )


def _responsive(behaviour: Behaviour) -> Node:
    if behaviour.unresponsive is ZERO:
        return ONE
    return own_noise("attention") >= behaviour.unresponsive


def _good_enough(problem: Problem, best: Response, behaviour: Behaviour, solver: Solver) -> Response:
    """The cheapest action that gains epsilon times the best gain, less the slack."""
    if problem.threshold is not None:  # the only action that is cheaper than the best way in is none
        worth_it = behaviour.epsilon * (problem.reward - best.cost) > behaviour.slack
        return best if behaviour.slack is ZERO else replace(best, candidates=_both(best.candidates, worth_it))
    if (
        best.solver == "closed form"
    ):  # the best gain equals its cost; a share s of the way gains s(2 - s) of it
        short = 1 - behaviour.epsilon + behaviour.slack / best.cost
        share = 1 - apply("sqrt", short)
        amounts = {name: share * value for name, value in best.amounts.items()}
        candidates = _both(best.candidates, where(best.cost, share > 0, 0))
        return replace(best, amounts=amounts, cost=share**2 * best.cost, candidates=candidates)
    most = problem.gain(best.amounts, best.candidates)
    least = where(best.candidates, behaviour.epsilon * most - behaviour.slack, 0)
    modest = solver(replace(problem, least_gain=least))
    assert modest is not None
    found = _both(modest.candidates, modest.moved * (modest.cost < best.cost * (1 - TIE)))
    amounts = {name: where(found, modest.amounts[name], value) for name, value in best.amounts.items()}
    exact = best.exact and modest.exact
    return Response.of(amounts, problem.cost, best.solver, least > 0, exact=exact, may_tie=best.may_tie)


def _both(first: Node, second: Node) -> Node:
    """`second` need not be defined where `first` does not hold."""
    return where(first, second, 0)
