"""From a published rule to what agents do about it."""

from dataclasses import replace

from stratsim.causal.model import Model
from stratsim.engine.nodes import ONE, ZERO, Node, apply, where
from stratsim.errors import InputError
from stratsim.strategy import cases, finite, plain
from stratsim.strategy.behaviour import Behaviour
from stratsim.strategy.convex import solver as convex
from stratsim.strategy.pose import own_noise, pose
from stratsim.strategy.problem import TIE, Problem, Response, Solver
from stratsim.strategy.rules import Rule
from stratsim.strategy.search import solver as search
from stratsim.strategy.trees import solver as trees

__all__ = ["Behaviour", "pose", "respond", "solve", "solver_for"]

EXACT_SOLVERS: tuple[Solver, ...] = (
    plain.solve,
    finite.solve_small,
    convex.solve,
    trees.solve,
    cases.solve,
    finite.solve,
)
"""Asked in turn; the first that recognises a problem solves it."""


def solve(problem: Problem) -> Response:
    """The best response, by the fastest solver that knows the problem's structure."""
    if not problem.actions or problem.cap == 0:
        return Response.of(dict.fromkeys(problem.amounts, ZERO), problem.cost, "closed form", ZERO)
    answers = (solver(problem) for solver in EXACT_SOLVERS)
    return next(filter(None, answers), None) or search.solve(problem)


def solver_for(behaviour: Behaviour, rule: Rule) -> Solver:
    return rule.solver or (search.solve if behaviour.always_search else solve)


def respond(model: Model, behaviour: Behaviour, rule: Rule) -> Response:
    """What agents really do: their best response as they see it, or something that is good enough."""
    problem = pose(model, behaviour, rule)
    solver = solver_for(behaviour, rule)
    response = solver(problem)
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
    cheapest = replace(problem, least_gain=least)
    modest = solver(cheapest) or solve(cheapest)
    found = _both(modest.candidates, modest.moved * (modest.cost < best.cost * (1 - TIE)))
    amounts = {name: where(found, modest.amounts[name], value) for name, value in best.amounts.items()}
    exact = best.exact and modest.exact
    return Response.of(amounts, problem.cost, best.solver, least > 0, exact=exact, may_tie=best.may_tie)


def _both(first: Node, second: Node) -> Node:
    """`second` need not be defined where `first` does not hold."""
    return where(first, second, 0)
