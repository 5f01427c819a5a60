"""The per-agent quantities whose sums make up a summary."""

from typing import NamedTuple

from stratsim.engine.algebra import substitute
from stratsim.engine.nodes import ONE, ZERO, Node, walk
from stratsim.engine.program import Sum
from stratsim.simulation.outcome import Label, Outcome

ACCEPTED, SCORE = Node("accepted"), Node("score")
"""What a payoff formula may read besides the variables."""

NOTHING = Sum(ZERO)


class Measure(NamedTuple):
    """Sums to `everyone` + `gained` - `lost`; the last two swap the candidates' old values for new."""

    everyone: Sum = NOTHING
    gained: Sum = NOTHING
    lost: Sum = NOTHING


def measures(outcome: Outcome, label: Label, payoff: Node | None) -> dict[str, Measure]:
    response = outcome.response

    def among_candidates(value: Node, weight: Node = ONE) -> Sum:
        return NOTHING if value * weight is ZERO else Sum(value, weight, response.candidates)

    found = {
        "moved": response.moved,
        "improved": outcome.lift > 0,
        "harmed": outcome.lift < 0,
        "improvement": outcome.improvement,
        "cost": response.cost,
        **{f"{name}_amount": value for name, value in response.amounts.items()},
    }
    result = {name: Measure(gained=among_candidates(value)) for name, value in found.items()}
    before, after = outcome.accepts(outcome.rule.score), outcome.accepts(outcome.score)
    was = ZERO if response.from_below else before
    if outcome.rule.threshold is not None:
        admitted = among_candidates(after, ONE if response.from_below else response.moved)
        result["fell_short"] = Measure(gained=among_candidates(response.moved), lost=admitted)
        result["label"] = Measure(Sum(label.node))
        for name, value in [("accepted", ONE), ("accepted_label", label.node)]:
            result[f"{name}_before"] = Measure(Sum(before, value))
            changes = among_candidates(after, outcome.later(value)), among_candidates(was, value)
            result[f"{name}_after"] = Measure(Sum(before, value), *changes)
    if payoff is not None and (outcome.rule.threshold is not None or ACCEPTED not in set(walk([payoff]))):
        old = substitute(payoff, {ACCEPTED: before, SCORE: outcome.rule.score})
        new = substitute(outcome.later(payoff), {ACCEPTED: after, SCORE: outcome.score}, response.candidates)
        result["payoff_before"] = Measure(Sum(old))
        result["payoff"] = Measure(Sum(old), among_candidates(new), among_candidates(old))
    return result
