"""The search for a family's best rule: screen widely, climb from a few starts, and refine the best.

Every stage has agents of its own, more than the stage before, and none of those who confirm the result.
Sizes follow from the solver and from the figures seen, never from a clock, so a search can be repeated.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from stratsim.causal.model import SEPARATE_AGENTS
from stratsim.cluster.pool import Pool
from stratsim.engine.program import Floats
from stratsim.errors import InputError
from stratsim.incentives.climb import Rank, Search, climb, drive, together
from stratsim.study.design.brief import Goal
from stratsim.study.design.family import Candidate, Family, changed
from stratsim.study.design.judge import Judge, Trial
from stratsim.study.evaluate import plan_for

Result = TypeVar("Result")
Merit = Callable[[Trial], float]
Ranking = Callable[[Trial], Rank]

COMPILED_AGENTS, EXACT_AGENTS, SEARCHED_AGENTS = 2**15, 2**12, 2**10
_STARTS = 4
_HINTS = 3
_RIVALS = 2
_CLOSE = 0.04
_CONVERGED = 0.005
_SLIGHT, _MOST_ADDED = 0.01, 3
_PRICE = 1.0
"""What missing a limit by all of its size costs at first, relative to the range of merits."""
_RELATIVE_ERROR = 0.015
_SIMPLICITY = 0.003
"""The share of its merit that a rule would give up to do without all of its features."""


def value(trial: Trial) -> float:
    return trial.value.value


@dataclass
class Searcher:
    """Searches one family. `trials` has every candidate that was judged."""

    family: Family
    goal: Goal
    pool: Pool
    effort: float
    seed: int
    advance: Callable[[int], object]
    trials: list[Trial] = field(default_factory=list)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def starts(self) -> Floats:
        return np.unique(
            np.vstack([self.family.starts(self._rng) for _ in range(math.ceil(self.effort))]), axis=0
        )

    @cached_property
    def sample(self) -> int:
        """The size of the first stage."""
        for point in sorted(self.starts, key=np.count_nonzero, reverse=True)[:8]:
            with suppress(InputError):
                return sample_size(self.family.candidate(point))
        return SEARCHED_AGENTS

    def best(self, starts: int = _STARTS) -> Trial:
        rank = self.ranking(value)
        screened = sorted(self.run(ask(self.starts), self.sample, stage=0), key=rank)
        if screened[0].error:
            raise InputError(screened[0].error)
        agents = self._enough(screened[0])
        lenient = self.ranking(
            value, _PRICE * float(np.ptp([value(t) for t in screened if np.isfinite(value(t))] or 0))
        )
        chosen = self._unlike(sorted(screened, key=lenient), self._scaled(starts))
        leaders = self.run(self._explore([trial.point for trial in chosen], lenient), agents, stage=1)
        refined = self.run(self._refine([trial.point for trial in leaders]), 4 * agents, stage=2)
        finalists = np.array([trial.point for trial in refined[:10]])
        return min(self.run(ask(finalists), 16 * agents, stage=3), key=rank)

    def run(self, search: Search[Trial, Result], agents: int, stage: int, correlate: bool = False) -> Result:
        first = SEPARATE_AGENTS + (stage + 1) * 2**40
        judge = partial(Judge(self.family, self.goal, range(first, first + agents), correlate).on, self.pool)

        def recorded(points: Floats) -> list[Trial]:
            trials = judge(points)
            self.trials += trials
            self.advance(len(trials))
            return trials

        return drive(search, recorded)

    def ranking(self, merit: Merit, price: float | None = None) -> Ranking:
        """Allowed rules come first, and of two that do about as well, the one with fewer features.

        With a `price`, a violation only costs merit, so that a climb can cut across what is not allowed.
        """

        def rank(trial: Trial) -> Rank:
            gain, size = merit(trial), np.count_nonzero(self.family.steps(trial.point)) / len(trial.point)
            loss = -gain * (1 - math.copysign(_SIMPLICITY, gain) * size)
            return (
                (0, loss + price * trial.violation) if price and not trial.error else (trial.violation, loss)
            )

        return rank

    def _explore(self, starts: Sequence[Floats], rank: Ranking) -> Search[Trial, list[Trial]]:
        """The best trial, that of another regime if it comes close, and the best that keeps the limits.

        A regime can look poor until it is tuned, so the best of those next to the leader's are climbed too.
        """
        before = len(self.trials)
        hints = self._unlike(sorted((yield self.family.hints()), key=rank), self._scaled(_HINTS))
        ascents = [self.ascend(start, rank, 5, 0.8) for start in starts]
        peaks = yield from together([*ascents, *(_first(self.climb(hint, rank, 7, 0.8)) for hint in hints)])
        climbed = {peak.regime for peak in peaks}
        led: set[tuple[int, ...]] = set()
        while (leader := _by_regime(self.trials[before:], rank)[0]).regime not in led and len(
            led
        ) < self._scaled(3):
            yield from self._jump(leader, rank, tuned=True, most=1)
            led.add(leader.regime)
            others = [trial for trial in _by_regime(self.trials[before:], rank) if trial.regime not in led]
            rivals = [trial for trial in others if trial.regime not in climbed][: self._scaled(_RIVALS)]
            rivals += [
                t for t in others if t.regime in climbed and _is_close(rank(t), rank(leader), 4 * _CLOSE)
            ][:1]
            yield from together([self.climb(trial, rank, 7, 0.5) for trial in [leader, *rivals]])
            climbed |= {trial.regime for trial in rivals}
        first, *others = _by_regime(self.trials[before:], rank)
        close = [trial for trial in others if _is_close(rank(trial), rank(first), _CLOSE)]
        allowed = [min(self.trials[before:], key=self.ranking(value))] if first.violation else []
        return [first, *close[: self._scaled(1)], *allowed]

    def _refine(self, starts: Sequence[Floats]) -> Search[Trial, list[Trial]]:
        """Climb from each start, go on from the best, and settle its features. The best come first."""
        rank = self.ranking(value)
        heats = yield from together([self.climb(t, rank, 7, 0.35) for t in (yield np.array(starts))])
        best = min((trials[0] for trials in heats), key=rank)
        before = len(self.trials)
        best = yield from self._jump(best, rank, tuned=True)
        seen = list((yield _widened(best, sorted(self.trials[before:], key=rank), rank)))
        for _ in range(3):
            start, seen = seen[0], (yield from self.climb(seen[0], rank, 10, 0.2))
            if _is_close(rank(start), rank(seen[0]), _CONVERGED):
                break
        if (jumped := (yield from self._jump(seen[0], rank, tuned=True, drops_only=True))) is not seen[0]:
            seen = yield from self.climb(jumped, rank, 4, 0.1)
        return [*seen, best, *(trials[0] for trials in heats)]

    def ascend(self, start: Floats, rank: Ranking, generations: int, stride: float) -> Search[Trial, Trial]:
        """Jump to the right features, and climb."""
        (first,) = yield start[None]
        jumped = yield from self._jump(first, rank, tuned=False)
        return (yield from _first(self.climb(jumped, rank, generations, stride)))

    def climb(
        self, start: Trial, rank: Ranking, generations: int, stride: float
    ) -> Search[Trial, list[Trial]]:
        """`generations` is for five free coordinates. Gives the last centre and the best, best first."""
        steps = self.family.steps(start.point)
        if not steps.any():
            return [start]
        size = max(np.count_nonzero(steps) / 5, 0.4) ** 0.7 * (1.5 if self.goal.limits else 1)
        count = self._scaled(generations * size)
        *tried, centre = yield from climb(
            start.point, stride * steps, count, rank, int(self._rng.integers(2**31))
        )
        tried = sorted([start, *tried], key=rank)
        beyond = next((trial for trial in tried if rank(trial)[1] < rank(tried[0])[1]), None)
        if beyond and not tried[0].violation:  # the limit that stops the climb lies between the two
            edge = yield np.linspace(tried[0].point, beyond.point, 8)[1:-1]
            tried = sorted([*edge, *tried], key=rank)
        return sorted([centre, *tried[:5]], key=rank)

    def _jump(
        self, best: Trial, rank: Ranking, tuned: bool, drops_only: bool = False, most: int = 2
    ) -> Search[Trial, Trial]:
        """Take the best jump, or several good ones at once, for as long as the features change."""
        for _ in range(self._scaled(most)):
            start, jumps = best, self.family.jumps(best.point, tuned)
            tried = yield jumps[(jumps == 0).sum(axis=1) > (start.point == 0).sum()] if drops_only else jumps
            better = sorted((trial for trial in tried if rank(trial) < rank(start)), key=rank)
            if len(joined := _joined(start.point, [trial.point for trial in better])):
                better += yield joined
            best = min([start, *better], key=rank)
            if _alike(start.point, best.point):
                break
        return best

    def _unlike(self, ranked: Sequence[Trial], count: int) -> list[Trial]:
        """The best trials that lie apart from each other; less far apart will do for different regimes."""

        def differ(first: Trial, second: Trial) -> bool:
            return self.family.distance(first.point, second.point) > (
                0.6 if first.regime == second.regime else 0.3
            )

        chosen: list[Trial] = []
        for trial in ranked:
            if len(chosen) < count and not trial.error and all(differ(trial, other) for other in chosen):
                chosen.append(trial)
        return chosen

    def _enough(self, trial: Trial) -> int:
        """How many agents tell good rules apart, going by the best of the first stage."""
        if self.goal.metrics != {"improvement"} or self.goal.limits or trial.value.value <= 0:
            return 2 * self.sample
        wanted = self.sample * (trial.value.se / trial.value.value / _RELATIVE_ERROR) ** 2
        return round(min(max(wanted, self.sample), 4 * self.sample))

    def _scaled(self, count: float) -> int:
        """Where each response takes a search of its own, half the effort has to do."""
        return max(round(count * self.effort / (2 if self.sample == SEARCHED_AGENTS else 1)), 1)


def sample_size(candidate: Candidate) -> int:
    """The dearer a response is to find, the fewer agents judge a rule."""
    plan = plan_for(candidate.scenario, [candidate.rule])
    if not plan.outcomes[0].response.exact:
        return SEARCHED_AGENTS
    return COMPILED_AGENTS if plan.is_compiled else EXACT_AGENTS


def ask(points: Floats) -> Search[Trial, Sequence[Trial]]:
    return (yield points)


def _first(search: Search[Trial, list[Trial]]) -> Search[Trial, Trial]:
    return (yield from search)[0]


def _by_regime(trials: Sequence[Trial], rank: Ranking) -> list[Trial]:
    """The best trial of each regime, best first."""
    best: dict[tuple[int, ...], Trial] = {}
    for trial in sorted(trials, key=rank):
        best.setdefault(trial.regime, trial)
    return [trial for k, trial in enumerate(best.values()) if not (k and trial.error)]


def _is_close(second: Rank, first: Rank, share: float) -> bool:
    return second[0] <= first[0] and second[1] <= first[1] + share * abs(first[1])


def _alike(first: Floats, second: Floats) -> bool:
    """Whether two points use the same features."""
    return np.array_equal(first == 0, second == 0)


def _widened(best: Trial, jumps: Sequence[Trial], rank: Ranking) -> Floats:
    """The point with a few more features that do little harm, as some help only once others adjust."""
    added: dict[int, float] = {}
    for trial in jumps:
        differing = np.flatnonzero((trial.point == 0) != (best.point == 0))
        harmless = trial.regime == best.regime and _is_close(rank(trial), rank(best), _CLOSE)
        if harmless and len(differing) == 1 and abs(weight := trial.point[differing[0]]) > _SLIGHT:
            added.setdefault(int(differing[0]), weight)
    return changed(best.point, [dict(list(added.items())[:_MOST_ADDED])])


def _joined(start: Floats, better: Sequence[Floats]) -> Floats:
    """Points that take the best 2, 4, 8 and so on of the jumps that concern different coordinates."""
    changes: dict[int, float] = {}
    for point in better:
        relative = abs(point - start) / (abs(point) + abs(start) + 1e-300)
        changes.setdefault(k := int(relative.argmax()), point[k])
    counts = sorted({min(2**power, len(changes)) for power in range(1, 9)} - {0, 1})
    return changed(start, [dict(list(changes.items())[:count]) for count in counts])
