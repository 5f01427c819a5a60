"""The contract between the simulation and its solvers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from stratsim.engine.algebra import Rewriter, substitute
from stratsim.engine.nodes import ONE, ZERO, Node, amount, maximum, nonzero
from stratsim.strategy.actions import Action
from stratsim.strategy.costs import Cost


@dataclass(frozen=True, eq=False)
class Problem:
    """Maximise reward * [score >= threshold] - cost, or reward * score - cost, over the actions' amounts.

    `score` is what the agent expects the rule to see, as an expression of `amount(action)`. Everything
    may also read the agent's values from before the response. Ties go to the cheaper action, and then to
    the one listed first.
    """

    score: Node
    threshold: Node | None
    reward: Node
    actions: Sequence[Action]
    cost: Cost

    @cached_property
    def at_rest(self) -> Rewriter:
        """Turns an expression of the amounts into its value when nothing is done."""
        return Rewriter({amount(action.name): ZERO for action in self.actions})

    def score_at(self, amounts: Mapping[str, Node]) -> Node:
        return substitute(self.score, {amount(name): value for name, value in amounts.items()})


@dataclass(frozen=True)
class Response:
    """What agents do. Everyone outside `candidates` stays put, and the rest holds only within it.

    `amounts` has every action, with true zeros; `taken` says where each is not zero, and `moved` where any
    is. `from_below` promises that no candidate was accepted before, and `may_tie` that the order of the
    actions can matter.
    """

    amounts: Mapping[str, Node]
    taken: Mapping[str, Node]
    moved: Node
    cost: Node
    candidates: Node
    solver: str
    exact: bool = True
    from_below: bool = True
    may_tie: bool = False

    @classmethod
    def of(
        cls, amounts: Mapping[str, Node], cost: Cost, solver: str, candidates: Node = ONE, **flags: bool
    ) -> "Response":
        """The response that follows from its amounts."""
        taken = {name: nonzero(value) for name, value in amounts.items()}
        return cls(amounts, taken, maximum(0, *taken.values()), cost.of(amounts), candidates, solver, **flags)


Solver = Callable[[Problem], Response | None]
"""Gives None for a problem whose structure is not its own."""
