"""The threshold at which the accepted, once everyone has responded to it, just fill a number of places."""

from functools import cache

import numpy as np

from stratsim.engine.program import Column
from stratsim.errors import InputError
from stratsim.simulation.model import StrategicModel
from stratsim.strategy.levels import at_level, index, level
from stratsim.strategy.rules import Rule

_DOUBLINGS = 40
_PRECISION = 1e-6


def fill(model: StrategicModel, rule: Rule, places: int) -> Rule:
    """The rule with the lowest threshold that accepts at most `places` of the model's agents.

    Fewer are accepted only where agents tie. The model's last threshold is tried as well: were the search to
    end a hair above it, everyone who sits on it would move again.
    """
    from scipy.optimize import brentq

    fitting: list[float] = []
    last = [level(each).value for each in model.rules]

    @cache
    def excess(value: float) -> float:
        model.publish(at_level(rule, value))
        (outcome,) = model.respond().outcomes
        before, after = outcome.accepts(rule.score), outcome.accepts(outcome.score)
        over = float(np.nansum(model.compute([Column(after, outcome.response.candidates, before)])) - places)
        if over <= 0:
            fitting.append(value)
        return over - 0.5

    (scores,) = model.compute([Column(index(rule))])
    if not np.isfinite(scores).all():
        raise InputError("the score is not finite for some agents; look for a log, root or division")
    start, spread = float(np.quantile(scores, 1 - places / len(scores))), float(scores.std()) or 1.0
    for value in last:
        excess(value)
    direction = 1 if excess(start) > 0 else -1
    for end in (start + direction * spread * 2.0 ** np.arange(-1, _DOUBLINGS)).tolist():
        if direction * excess(end) <= 0:
            brentq(excess, start, end, xtol=_PRECISION * spread, disp=False)
            return at_level(rule, min(fitting))
        start = end
    if direction < 0:
        return at_level(rule, min(fitting))
    raise InputError(
        "no threshold keeps the accepted within dynamics.places, since more agents than that can reach any "
        "score; bound the actions or raise their costs"
    )
