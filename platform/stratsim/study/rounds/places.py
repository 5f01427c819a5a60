"""The threshold at which the accepted, once everyone has responded to it, just fill a number of places."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stratsim.engine.nodes import where
from stratsim.engine.noise import Noise
from stratsim.engine.program import Column, Floats
from stratsim.errors import InputError
from stratsim.simulation.model import StrategicModel
from stratsim.strategy.levels import at_level, index, threshold_at
from stratsim.strategy.rules import Rule

_DOUBLINGS = 40
_PRECISION = 1e-6
_SPARE = 0.001
"""The share of places that may stay empty without a lottery."""
_TICKET = Noise("(lottery for places)", 0).node


class Cutoff(NamedTuple):
    """The index from which on everyone is accepted, and the share of those who tie below it who are too."""

    level: float
    lottery: float = 0.0


def fill(model: StrategicModel, rule: Rule, places: int, last: Cutoff | None) -> tuple[Rule, Cutoff]:
    """The rule with the lowest threshold that accepts at most `places` of the model's agents.

    If agents tie for the last places, those with the lowest tickets get a threshold just below; they know
    that when they respond. The `last` cutoff is tried as well: were the search to end a hair above it,
    everyone who sits on it would move again.
    """
    counts = _Counts(model, rule, places)
    if last:
        counts.excess(last.level)
    counts.search()
    high = min(level for level, count in counts.found.items() if count <= places)
    below = [level for level in counts.found if level < high]
    spare = places - counts.found[high]
    if spare <= _SPARE * places or not below:
        return at_level(rule, high), Cutoff(high)
    tied = counts.accepted(max(below)) > counts.accepted(high)
    share = float(np.sort(model.compute([Column(_TICKET)])[0][tied])[spare - 1])
    threshold = where(share >= _TICKET, threshold_at(rule, max(below)), threshold_at(rule, high))
    return replace(rule, threshold=threshold), Cutoff(high, share)


class _Counts:
    """`found` has the number accepted at each level that was tried."""

    def __init__(self, model: StrategicModel, rule: Rule, places: int) -> None:
        self._model, self._rule, self._places = model, rule, places
        self.found: dict[float, int] = {}

    def accepted(self, level: float) -> Floats:
        self._model.publish(at_level(self._rule, level))
        (outcome,) = self._model.respond().outcomes
        before, after = outcome.accepts(self._rule.score), outcome.accepts(outcome.score)
        return np.asarray(self._model.compute([Column(after, outcome.response.candidates, before)])[0])

    def excess(self, level: float) -> float:
        """Never 0, so that a root is the very edge of the levels that fit."""
        if level not in self.found:
            self.found[level] = int(np.nansum(self.accepted(level)))
        return self.found[level] - self._places - 0.5

    def search(self) -> None:
        """From the level that would do if nobody responded, step ever further until the edge is enclosed."""
        from scipy.optimize import brentq

        (scores,) = self._model.compute([Column(index(self._rule))])
        if not np.isfinite(scores).all():
            raise InputError("the score is not finite for some agents; look for a log, root or division")
        start = float(np.quantile(scores, 1 - self._places / len(scores)))
        spread, direction = float(scores.std()) or 1.0, np.sign(self.excess(start))
        for end in (start + direction * spread * 2.0 ** np.arange(-1, _DOUBLINGS)).tolist():
            if direction * self.excess(end) < 0:
                brentq(self.excess, start, end, xtol=_PRECISION * spread, disp=False)
                return
            start = end
        if direction > 0:
            raise InputError(
                "no threshold keeps the accepted within dynamics.places, since more agents than that can "
                "reach any score; bound the actions or raise their costs"
            )
