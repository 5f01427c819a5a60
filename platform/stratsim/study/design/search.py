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

Result = TypeVar("Result")
Merit = Callable[[Trial], float]

COMPILED_AGENTS, EXACT_AGENTS, SEARCHED_AGENTS = 2**15, 2**12, 2**10
_STARTS = 3
_RELATIVE_ERROR = 0.02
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
        return np.unique(np.vstack([self.family.starts(self._rng) for _ in range(self._scaled(1))]), axis=0)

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
        ascents = [
            self.ascend(start.point, value, 12, 1.0) for start in _unlike(screened, self._scaled(starts))
        ]
        leader = min((trials[0] for trials in self.run(together(ascents), agents, stage=1)), key=rank)
        refined = self.run(self.ascend(leader.point, value, 24, 0.4), 4 * agents, stage=2)
        finalists = np.array([trial.point for trial in [*refined[:7], leader]])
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

    def ranking(self, merit: Merit) -> Callable[[Trial], Rank]:
        """Allowed rules come first, and of two that do about as well, the one with fewer features."""

        def rank(trial: Trial) -> Rank:
            gain, size = merit(trial), np.mean(self.family.steps(trial.point) > 0)
            return trial.violation, -gain * (1 - math.copysign(_SIMPLICITY, gain) * size)

        return rank

    def ascend(
        self, start: Floats, merit: Merit, generations: int, stride: float
    ) -> Search[Trial, list[Trial]]:
        """Jump, climb and jump again, twice if that changed the features. Gives the best trials, best first."""
        rank = self.ranking(merit)
        (best,) = yield start[None]
        best, seen = (yield from self._jump(best, rank)), []
        for _ in range(2):
            steps = self.family.steps(best.point)
            count = self._scaled(generations * max(np.count_nonzero(steps) / 6, 0.5) ** 0.8)
            climbed = yield from climb(
                best.point, stride * steps, count, rank, int(self._rng.integers(2**31))
            )
            seen += [best, climbed[-1], *sorted(climbed[:-1], key=rank)[:4]]
            best = yield from self._jump(min(seen, key=rank), rank)
            if np.array_equal(steps > 0, self.family.steps(best.point) > 0):
                break
        return sorted([best, *seen], key=rank)

    def _jump(self, best: Trial, rank: Callable[[Trial], Rank]) -> Search[Trial, Trial]:
        """Take the best jump, or several good ones at once, for as long as the features change."""
        for _ in range(self._scaled(4)):
            start = best
            better = sorted(
                (t for t in (yield self.family.jumps(start.point)) if rank(t) < rank(start)), key=rank
            )
            if len(joined := _joined(start.point, [trial.point for trial in better])):
                better += yield joined
            best = min([start, *better], key=rank)
            if np.array_equal(np.sign(start.point), np.sign(best.point)):
                break
        return best

    def _enough(self, trial: Trial) -> int:
        """How many agents tell good rules apart, going by the best of the first stage."""
        if self.goal.metrics != {"improvement"} or self.goal.limits or trial.value.value <= 0:
            return 2 * self.sample
        wanted = self.sample * (trial.value.se / trial.value.value / _RELATIVE_ERROR) ** 2
        return round(np.clip(wanted, self.sample / 2, 4 * self.sample))

    def _scaled(self, count: float) -> int:
        return max(round(count * self.effort), 1)


def sample_size(candidate: Candidate) -> int:
    """The dearer a response is to find, the fewer agents judge a rule."""
    plan = candidate.scenario.plan((candidate.rule,))
    if candidate.scenario.agent_class or not plan.outcomes[0].response.exact:
        return SEARCHED_AGENTS
    return COMPILED_AGENTS if plan.is_compiled else EXACT_AGENTS


def ask(points: Floats) -> Search[Trial, Sequence[Trial]]:
    return (yield points)


def _unlike(ranked: Sequence[Trial], count: int) -> list[Trial]:
    """The best trials that lie apart from each other."""
    chosen: list[Trial] = []
    for trial in ranked:
        if len(chosen) < count and not trial.error and all(_differ(trial.point, c.point) for c in chosen):
            chosen.append(trial)
    return chosen


def _differ(first: Floats, second: Floats) -> bool:
    return bool(np.linalg.norm(first - second) > 0.4 or ((first == 0) != (second == 0)).sum() > 1)


def _joined(start: Floats, better: Sequence[Floats]) -> Floats:
    """Points that take the best 2, 4, 8 and so on of the jumps that concern different coordinates."""
    changes: dict[int, float] = {}
    for point in better:
        relative = abs(point - start) / (abs(point) + abs(start) + 1e-300)
        changes.setdefault(k := int(relative.argmax()), point[k])
    counts = sorted({min(2**power, len(changes)) for power in range(1, 9)} - {0, 1})
    return changed(start, [dict(list(changes.items())[:count]) for count in counts])
