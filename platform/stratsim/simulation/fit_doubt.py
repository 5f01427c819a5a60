"""How far I(f) could be from its value on the population that a table was drawn from.

Three things part the two: the fitted coefficients, the choice of rows, and the agents' own noise. The
spread of a run's agents measures the last, and the second too while no row is used twice. This module
measures the rest, and the covariance of the first two, by a bootstrap on a sample of agents.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from stratsim.causal.mechanisms.bootstrap import DRAW, DRAWS, group_sums, multipliers
from stratsim.causal.tables.column import Mask, Rows, some_rows
from stratsim.engine.algebra import Rewriter, leaves
from stratsim.engine.nodes import AGENT, Node, apply, clip, lookup, maximum, symbol, walk, where
from stratsim.engine.program import Column, Floats, Program, evaluate
from stratsim.errors import InputError
from stratsim.simulation.agent import StrategicAgent
from stratsim.simulation.model import StrategicModel
from stratsim.simulation.outcome import Label, Outcome, follow
from stratsim.simulation.scenario import Scenario
from stratsim.simulation.statistics import EVERYONE, Cell
from stratsim.strategy.problem import Response
from stratsim.strategy.respond import respond
from stratsim.strategy.rules import Rule

AGENTS = 20_000
RESPONDING_AGENTS = 2_000
"""Fewer, where each draw changes what agents foresee and a solver has to run again."""
MOST_REPEATS = 8
_VALUES_AT_ONCE = 2**20
_NUMBER = symbol("(number of the draw)")


@dataclass(frozen=True)
class FitDoubt:
    """I(f) under each draw of the fit, and by cell what to add to the variance of a mean over the agents."""

    draws: Floats
    variance: dict[Cell, float]


def fit_doubt(scenario: Scenario, rule: Rule, sample: int = AGENTS) -> FitDoubt | None:
    """From at most `sample` agents; None unless the model is fitted to a table."""
    table = scenario.model.table
    if table is None:
        return None
    label = replace(scenario.target, model=table.source.doubtful)
    bind = label.model.population(scenario.seed)
    if (scenario.agent_class or StrategicAgent).best_response is not StrategicAgent.best_response:
        rows = np.arange(min(table.rows, sample // 2))
        response = _own_response(scenario, rule, len(rows))
    else:
        response = respond(label.model, scenario.behaviour, rule)
        calls = leaves(map(bind, response.amounts.values()), "call")
        sample = min(sample, RESPONDING_AGENTS) if bind(DRAW) in walk(calls) else sample
        rows = some_rows(table.rows, sample // 2)
    outcome = follow(label, scenario.behaviour, rule, response)
    place = Rewriter({bind(table.row): lookup(rows, AGENT % len(rows)), bind(DRAW): _NUMBER})
    gain = place(bind(where(outcome.response.candidates, _expected_gain(label, outcome), 0)))
    groups = [place(bind(symbol(name))) for name in scenario.groups]
    repeats = min(sample // len(rows), MOST_REPEATS) if leaves([gain, *groups], "uniform") else 1
    cells = dict(_cells(evaluate(groups, repeats * len(rows))))
    with np.errstate(invalid="ignore", over="ignore"):
        draws, means = _bootstrap(gain, np.array(list(cells.values())))
    if not np.isfinite(draws).all():
        raise InputError(f"{label.name} is not finite under some draws of the fit; run `stratsim check`")
    # The agents' spread shows s^2 / agents; rows that are used again and again add up to s^2 / rows.
    reused = max(1 - (table.rows / scenario.agents) ** 2, 0)
    variance = {
        cell: _added_variance(
            each, means.reshape(repeats, -1), inside.reshape(repeats, -1), rows, table.rows, reused
        )
        for (cell, inside), each in zip(cells.items(), draws, strict=True)
    }
    return FitDoubt(draws[0], variance)


def _own_response(scenario: Scenario, rule: Rule, rows: int) -> Response:
    """What a user's own agents do in the first rows. They are asked once, under the fit itself."""
    model = StrategicModel(scenario, rows)
    model.publish(rule)
    asked = model.respond().outcomes[0].response.amounts
    taken = zip(asked, model.compute([Column(each) for each in asked.values()]), strict=True)
    amounts = {action: lookup(values, AGENT % rows) for action, values in taken}
    return Response.of(amounts, scenario.behaviour.cost, "custom", exact=False, from_below=False)


def _expected_gain(label: Label, outcome: Outcome) -> Node:
    """For a logistic label, the chance of a flip given the row, which spares the draws the luck of flips."""
    z = label.chance
    if z is None or label.model.variables[label.name].observed is None or outcome.lift is outcome.improvement:
        return outcome.improvement
    towards = 2 * label.node - 1
    before, after = (apply("sigmoid", towards * clip(each, -500, 500)) for each in (z, outcome.later(z)))
    return -label.sign * towards * maximum(1 - after / before, 0)


def _cells(groups: Floats) -> Iterator[tuple[Cell, Mask]]:
    yield EVERYONE, np.ones(groups.shape[1], bool)
    for place, values in enumerate(groups):
        yield from (((place, float(value)), values == value) for value in np.unique(values))


def _bootstrap(gain: Node, cells: Mask) -> tuple[Floats, Floats]:
    """Each cell's mean gain under each draw (cells, DRAWS), and each agent's over the draws (agents,).

    Whatever no coefficient reaches, which includes a naive response, is worked out once.
    """
    count, varying = cells.shape[1], {_NUMBER}
    for node in walk([gain]):
        if not varying.isdisjoint(node.args):
            varying.add(node)
    read = [gain, *(arg for node in walk([gain]) if node in varying for arg in node.args)]
    fixed = [node for node in dict.fromkeys(read) if node not in varying and not node.is_constant]
    names = {node: symbol(f"({place})") for place, node in enumerate(fixed)}
    inputs = dict(zip(names.values(), evaluate(fixed, count), strict=True))
    active = np.arange(count)
    if gain.op == "where" and gain.args[0] in names:
        active = np.flatnonzero(inputs[names[gain.args[0]]])
    gains = _under_each_draw(
        Rewriter(names)(gain), {node: each[active] for node, each in inputs.items()}, len(active)
    )
    means = np.zeros(count)
    means[active] = gains.mean(axis=0)
    return cells[:, active] @ gains.T / cells.sum(axis=1, keepdims=True), means


def _under_each_draw(gain: Node, inputs: Mapping[Node, Floats], count: int) -> Floats:
    """(DRAWS, agents). Several draws share a run, since a run has a fixed price."""
    together = min(max(_VALUES_AT_ONCE // ((count + 1) * (len(inputs) + 8)), 1), DRAWS)
    program, gains = Program([gain]), np.empty(DRAWS * count)
    tiled = {node: np.tile(values, together) for node, values in inputs.items()}
    numbers = np.repeat(np.arange(DRAWS, dtype=np.float64), count)
    for start in range(0, DRAWS * count, max(together * count, 1)):
        part = numbers[start : start + together * count]
        given = {node: values[: len(part)] for node, values in tiled.items()} | {_NUMBER: part}
        gains[start : start + len(part)] = program.run(len(part), inputs=given).columns[0]
    return gains.reshape(DRAWS, count)


def _added_variance(
    draws: Floats, gains: Floats, inside: Mask, rows: Rows, table_rows: int, reused: float
) -> float:
    """`gains` and `inside`, which marks the cell's agents, have shape (repeats, rows)."""
    influence = (gains - gains[inside].mean()) * inside / inside.mean()
    by_row = influence.mean(axis=0)
    noise = influence.var(axis=0, ddof=1).mean() / len(gains) if len(gains) > 1 else 0
    between = max(np.mean(by_row**2) - noise, 0) / max(table_rows - 1, 1)
    covariance = 0.0
    if len(rows) == table_rows:  # a sample of the rows shows it too faintly
        reweighted = multipliers() @ group_sums(by_row[None], rows)[0]
        if draws.std() > 0 < reweighted.std():
            covariance = np.corrcoef(draws, reweighted)[0, 1] * draws.std(ddof=1) * np.sqrt(between)
    return float(draws.var(ddof=1) + 2 * covariance + reused * between)
