"""The rules that give up as little improvement as they must for their accuracy."""

import math
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from stratsim.engine.program import Floats
from stratsim.incentives.climb import Search, together
from stratsim.study.design.judge import Trial
from stratsim.study.design.search import Searcher, ask

MOST_RULES = 9
_BETWEEN = (0.25, 0.5, 0.75)
_STAGE = 4
_RESOLUTION = 0.003


def frontier(searcher: Searcher, best: Trial, correlate: bool) -> list[Floats]:
    """Points along the frontier, besides the best: first its ends are found, then places between."""
    known = _spread(_undominated(searcher.trials), MOST_RULES)
    starts = searcher.starts[: None if correlate else 0]  # the search measured accuracy, but no correlation
    points = np.unique([best.point, *starts, *(trial.point for trial in known)], axis=0)
    run = partial(
        searcher.run, agents=searcher.sample // (2 if correlate else 1), stage=_STAGE, correlate=correlate
    )
    before = len(searcher.trials)
    trials = run(ask(points))
    ends = ["accuracy", *(["improvement"] if searcher.goal.metric != "improvement" else [])]
    ranks = [searcher.ranking(attrgetter(end)) for end in ends]
    run(together([searcher.ascend(min(trials, key=rank).point, rank, 9, 0.7) for rank in ranks]))
    front = _undominated(searcher.trials[before:])
    if len(front) > 1:
        run(together([_fill(searcher, front, share) for share in _BETWEEN]))
    chosen = [min(trials, key=lambda trial: float(np.linalg.norm(trial.point - best.point)))]
    for trial in _spread(_undominated(searcher.trials[before:]), MOST_RULES):
        if not any(_adds_little(trial, other) for other in chosen):
            chosen.append(trial)
    return [trial.point for trial in chosen[1:]]


def _adds_little(trial: Trial, other: Trial) -> bool:
    resolution = _RESOLUTION * np.array([1, abs(other.improvement)])
    return bool((_place(trial) <= _place(other) + resolution).all())


def _fill(searcher: Searcher, front: Sequence[Trial], share: float) -> Search[Trial, list[Trial]]:
    """Push outwards from a place on the line between the frontier's ends, which also finds hollow parts."""
    low, span = _extent(front)

    def merit(trial: Trial) -> float:
        return float(np.min((_place(trial) - low) / span - (share, 1 - share)))

    rank = searcher.ranking(merit)
    towards = [
        (1 - part) * front[0].point + part * front[-1].point for part in (share / 2, share, share**0.5)
    ]
    start = min([*front, *(yield np.array(towards))], key=rank)
    return (yield from searcher.climb(start, rank, 6, 0.5))


def undominated(places: Sequence[tuple[float, float]]) -> list[int]:
    """The positions of the (accuracy, improvement) pairs that no other beats on both, by rising accuracy."""
    kept: list[int] = []
    for k in sorted(range(len(places)), key=places.__getitem__, reverse=True):
        if not kept or places[k][1] > places[kept[-1]][1]:
            kept.append(k)
    return kept[::-1]


def _undominated(trials: Sequence[Trial]) -> list[Trial]:
    allowed = [trial for trial in trials if not trial.violation and math.isfinite(trial.accuracy)]
    return [allowed[k] for k in undominated([(trial.accuracy, trial.improvement) for trial in allowed])]


def _spread(front: Sequence[Trial], count: int) -> list[Trial]:
    """At most `count` of a frontier's trials, evenly spaced along it."""
    if len(front) < 2:
        return list(front)
    low, span = _extent(front)
    along = np.array([(_place(trial) - low) / span @ (1, -1) for trial in front])
    return [front[k] for k in np.unique([abs(along - at).argmin() for at in np.linspace(-1, 1, count)])]


def _place(trial: Trial) -> Floats:
    return np.array([trial.accuracy, trial.improvement])


def _extent(front: Sequence[Trial]) -> tuple[Floats, Floats]:
    return np.minimum(_place(front[0]), _place(front[-1])), abs(_place(front[0]) - _place(front[-1]))
