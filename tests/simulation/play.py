"""Runs a scenario in memory and keeps every row."""

from types import SimpleNamespace

import pyarrow as pa

import stratsim
from stratsim.simulation.summary import summarise

CHAIN = {
    "label": "Y",
    "agents": 3000,
    "variables": {"X": "normal(0, 1)", "Y": "X + normal(0, 1)", "Z": "Y + normal(0, 1)"},
    "actions": {"X": {}, "Z": {}},
    "cost": {"quadratic": {"X": 2, "Z": 1}},
    "rules": {"r": {"score": "X + Z", "threshold": 1}},
}


def play(spec=CHAIN, **changes):
    """The first rule's `rows`, joined to the population, its `summary` row and its `groups` rows."""
    blocks = {}
    scenario = stratsim.build(spec | changes)
    model = stratsim.StrategicModel(
        scenario, record=lambda rule, _, table: blocks.setdefault(rule, []).append(table)
    )
    model.publish()
    model.step()
    name = model.rules[0].name
    population, outcomes = (pa.concat_tables(blocks[key]).to_pandas() for key in (None, name))
    summary, *groups = summarise(scenario, model.plan.outcomes[0], model.statistics[name])
    return SimpleNamespace(
        rows=population.merge(outcomes, on="agent"), summary=summary, groups=groups, model=model
    )
