"""Explains results that a user is likely to misread."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stratsim.engine.algebra import leaves
from stratsim.engine.nodes import as_node, where
from stratsim.errors import InputError
from stratsim.simulation.outcome import Outcome
from stratsim.simulation.plan import Plan
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.summary import Row, summarise
from stratsim.strategy.respond import pose, respond
from stratsim.strategy.rules import Rule

_TIE_AGENTS = 200_000


def explain(scenario: Scenario, outcome: Outcome, row: Row) -> Iterator[str]:
    """Sentences about one rule's summary row."""
    rule = outcome.rule
    if row["verdict"] == "no response":
        yield f"Nobody moved under {rule.name}: {_why_nobody(scenario, rule, row)}."
    elif outcome.response.may_tie:
        reversed_actions = replace(scenario.behaviour, actions=scenario.behaviour.actions[::-1])
        listed, other = (
            _verdict(each, rule) for each in (scenario, replace(scenario, behaviour=reversed_actions))
        )
        if listed != other:
            yield (
                f"A tie decides the verdict on {rule.name}: several actions cost the same for what they "
                "earn, and agents take the one listed first. "
                f"In the reverse order the verdict is {other}, not {listed}."
            )


def _verdict(scenario: Scenario, rule: Rule) -> str:
    plan = Plan(scenario, [rule])
    (statistics,) = plan.run(range(min(scenario.agents, _TIE_AGENTS)))
    return str(summarise(scenario, plan.outcomes[0], statistics)[0]["verdict"])


def _why_nobody(scenario: Scenario, rule: Rule, row: Row) -> str:
    model, behaviour = scenario.model, scenario.behaviour
    if not leaves([pose(model, behaviour, rule).score], "amount"):
        return "no action changes a feature that it reads"
    if row["accepted_before"] == 1:
        return "it accepts everyone already"
    reward = f"a reward of {rule.reward.value:g}" if rule.reward.is_constant else "the reward"
    mend = "Set reward to what acceptance is worth, in the units of the costs"
    if rule.threshold is None:
        return f"at {reward} for each unit of score, no allowed action earns what it costs. {mend}"
    try:
        eager = respond(model, behaviour, replace(rule, reward=as_node(1e30)))
        moved, cost = model.pilot([where(eager.candidates, each, 0) for each in (eager.moved, eager.cost)])
    except InputError:
        return f"acceptance probably costs more than {reward}. {mend}"
    if not moved.any():
        return (
            "within the actions' bounds, no rejected agent in a sample could reach the threshold at any price"
        )
    return f"acceptance typically costs {np.median(cost[moved > 0]):,.4g}, against {reward}. {mend}"
