"""Finds values that are not finite, and says which."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from stratsim.engine.algebra import Rewriter, names
from stratsim.engine.nodes import NAN, Node, symbol, walk
from stratsim.engine.program import Column, Program, Sum
from stratsim.errors import InputError
from stratsim.simulation.outcome import Outcome

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from stratsim.simulation.scenario import Scenario

_PARTIAL = frozenset({"div", "mod", "pow", "sqrt", "exp", "log", "log1p", "call", "lookup"})
_KNOWN_PARTIAL: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()
"""Weak, because an equation can hold whole columns of agents."""
_DOMAIN = (
    "Look for a log or root of a negative number, a division by zero, an overflow, or a distribution whose "
    "argument is out of range, and guard it with clip, max or if-else"
)
_UNBOUNDED = (
    "No best response exists where every further unit earns more than it costs; give the action a min and a "
    "max, or a quadratic cost"
)


def population_probes(scenario: "Scenario") -> list[Sum]:
    """Sums that are finite unless some variable, bound or price is not valid."""
    return [Sum(node) for node in (*map(symbol, scenario.model.order), *scenario.checks.values())]


def outcome_probes(scenario: "Scenario", outcome: Outcome) -> list[Sum]:
    """The same for the variables that the response could push out of their equation's domain."""
    variables, when = scenario.model.variables, outcome.response.candidates
    return [
        Sum(node, when=when) for name, node in outcome.after.items() if _is_partial(variables[name].equation)
    ]


def _is_partial(equation: Node) -> bool:
    """Whether finite values of the parents can give one that is not."""
    if equation not in _KNOWN_PARTIAL:
        _KNOWN_PARTIAL[equation] = any(
            (node.op in _PARTIAL or any(arg is NAN for arg in node.args)) and names(node)
            for node in walk([equation])
        )
    return _KNOWN_PARTIAL[equation]


def _suspects(scenario: "Scenario", outcomes: "Sequence[Outcome]") -> Iterator[tuple[str, Column, Node, str]]:
    """(what to call it, its column, the expression whose inputs to show, the mend), causes first."""
    variables = scenario.model.variables
    for name in scenario.model.order:
        yield (
            f"variables.{name}: {name} is not finite",
            Column(symbol(name)),
            variables[name].equation,
            _DOMAIN,
        )
    for key, node in scenario.checks.items():
        mend = "A price, scale or reward must be 0 or more, and a bound must be a number; use clip or max"
        yield f"{key} is not valid", Column(node), node, mend
    for outcome in outcomes:
        rule, when = outcome.rule, outcome.response.candidates
        later = {
            f"the amount of {name}": (node, _UNBOUNDED) for name, node in outcome.response.amounts.items()
        }
        bound = "Bound the actions so that it stays in its domain, or guard it with clip, max or if-else"
        later |= {f"{name} after the response": (node, bound) for name, node in outcome.after.items()}
        later |= {
            "the score after the response": (outcome.score, bound),
            "the cost": (outcome.response.cost, _DOMAIN),
        }
        yield f"rules.{rule.name}: the score is not finite", Column(rule.score), rule.score, _DOMAIN
        for what, (node, mend) in later.items():
            yield f"rules.{rule.name}: {what} is not finite", Column(node, when), node, mend


def refuse(
    scenario: "Scenario",
    outcomes: "Sequence[Outcome]",
    bind: Rewriter,
    agents: range,
    inputs: "Mapping[Node, np.ndarray]",
) -> NoReturn:
    """Name the first thing that is not finite for these agents, with an agent as an example."""
    for what, column, source, mend in _suspects(scenario, outcomes):
        program = Program([Column(*map(bind, column))])
        (bad,) = np.nonzero(~np.isfinite(program.run(len(agents), agents.start, inputs).columns[0]))
        if len(bad):
            read = names(source)[:8]
            values = Program([bind(symbol(name)) for name in read]).run(1, agents[bad[0]]).columns[:, 0]
            state = ", ".join(f"{name} = {value:.6g}" for name, value in zip(read, values, strict=True))
            example = f"agent {agents[bad[0]]}" + (f" ({state})" if state else "")
            raise InputError(f"{what} for {len(bad):,} of {len(agents):,} agents, such as {example}. {mend}")
    what = (
        "values are too large to add up; rescale them" if scenario.payoff is None else "payoff is not finite"
    )
    raise InputError(f"{what}. {_DOMAIN}")
