"""The search for an h that improves the label, where agents can move one variable for free."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from stratsim.engine.parser import quote
from stratsim.engine.program import Floats
from stratsim.incentives.indicator import Demand, indicator
from stratsim.incentives.lab import Finding, Lab
from stratsim.incentives.learn import Draw, Tally
from stratsim.incentives.targets import Columns, Grid, Lottery, Schedule, observed_quantiles
from stratsim.strategy.rules import Rule

QUIET_AGENTS = 100_000
"""If no label changes in a paired experiment of this size, the search gives up."""
SURVEY = 2**16
MOST_LEVELS = 16
INNER_LEVELS = 9
HINTS = 4
CLEAR = 4.5
"""A constant that gains this many standard errors is good enough, and spares a look at the features."""


def find_target(lab: Lab, variable: str, action: str) -> tuple[Finding, Tally | None]:
    """In ever larger stages: deal out values by lottery, learn which helps whom, and confirm that rule.

    Only values that the variable was seen to take are dealt. Returns the lottery's tally with a success.
    """
    hints: list[float] = []
    label, stages = lab.instance.label, lab.settings.stages
    quiet, last_look = lab.settings.evidence == "paired", min(QUIET_AGENTS, stages[-1])
    for stage, size in enumerate(stages):
        if quiet and stage and size < last_look:
            continue
        values = lab.survey([variable], min(size // 2, max(SURVEY, stages[0] // 2)))[variable]
        lottery, agents = Lottery(_levels(values, hints, stage)), lab.fresh(size)
        response, features = lab.expose(indicator(Demand(variable, action, lottery)), agents)
        quiet = quiet and not response.any()
        if quiet and size >= last_look:
            inert = f"moving {variable} changed {label} for none of {size:,} agents"
            return lab.fail(inert if len(lottery.levels) > 1 else f"{variable} has only one value"), None
        if not quiet:
            tally, hints = _learn(lab, variable, Draw(lottery, agents, response), features)
            schedule = tally.schedule()
            rule, movers = _rule(variable, action, schedule), partial(_movers, variable, schedule)
            promising = size == stages[-1] or lab.settings.evidence == "paired" or tally.merit() > 0
            if rule and promising and (finding := lab.confirm(rule, size, movers)):
                return finding, tally
    return lab.fail(f"no value of {variable} was shown to improve {label} on average"), None


def _learn(lab: Lab, variable: str, draw: Draw, features: Callable[[], Columns]) -> tuple[Tally, list[float]]:
    """The best grid's tally, and values to add to the next lottery.

    A narrow peak may lie where the agents stood who lost most by moving or, in a trial, did best.
    """
    tally = draw.tally(Grid())
    if tally.merit() >= CLEAR:
        return tally, []
    before = features()
    promise = np.nan_to_num(-draw.response if lab.settings.evidence == "paired" else draw.response)
    return draw.best_tally(before), before[variable][np.argpartition(promise, -HINTS)[-HINTS:]].tolist()


def _levels(values: Floats, hints: list[float], stage: int) -> tuple[float, ...]:
    """Both extremes, and quantiles in between that shift from stage to stage."""
    offset = (0.5 + stage * (math.sqrt(5) - 1) / 2) % 1
    shares = np.r_[0, (np.arange(INNER_LEVELS) + offset) / INNER_LEVELS, 1]
    return tuple(np.union1d(observed_quantiles(values, shares, MOST_LEVELS), hints).tolist())


def _movers(variable: str, schedule: Schedule, before: Columns) -> Floats:
    own = before[variable]
    return np.asarray(np.abs(schedule(before, np.arange(len(own))) - own) > 0, dtype=float)


def _rule(variable: str, action: str, schedule: Schedule) -> Rule | None:
    if all(map(math.isnan, schedule.values)):
        return None
    return indicator(
        Demand(variable, action, schedule), text=f"{quote(variable)} == {schedule.text(quote(variable))}"
    )
