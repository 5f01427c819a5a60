"""The solvers that know only bounds and linear, quadratic and matrix costs. They are offered nothing else."""

from stratsim.strategy import closed_form, separable
from stratsim.strategy.problem import Problem, Response


def solve(problem: Problem) -> Response | None:
    return (closed_form.solve(problem) or separable.solve(problem)) if problem.is_plain else None
