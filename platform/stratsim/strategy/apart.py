"""Actions that can be chosen without regard to each other.

Without a threshold, f(s) + g(t) - c(s) - d(t) is greatest where each half is, so the work of a search is the
sum of the halves' and not their product.
"""

from collections.abc import Callable, Mapping

from stratsim.engine.algebra import leaves, summands
from stratsim.engine.nodes import ZERO, Node
from stratsim.strategy.problem import Problem


def solve_apart(problem: Problem, best: Callable[[Problem], Mapping[str, Node]]) -> dict[str, Node]:
    """The amounts that `best` gives for each independent group of actions."""
    groups = _groups(problem)
    amounts = dict.fromkeys(problem.amounts, ZERO)
    for part in map(problem.among, groups) if len(groups) > 1 else [problem]:
        amounts.update(best(part))
    return amounts


def _groups(problem: Problem) -> list[set[str]]:
    """No term of the score or the cost joins two groups. An action in none earns nothing."""
    is_bound = problem.seeks_cheapest or problem.cap is not None or problem.limits or problem.holds
    if is_bound or any(action.sets for action in problem.actions):
        return [set(problem.amounts)]
    terms = [{node.value for node in leaves([term], "amount")} for term in summands(problem.score)]
    groups: list[set[str]] = []
    for names in filter(None, [*terms, problem.cost.coupled]):
        joined = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), joined]
    return groups
