"""Searches over noisy, discontinuous objectives that are judged in batches.

A search is a generator: it yields points of shape (n, d), is sent one judgement for each, and returns its
result. It never sees what a point means or where it is judged, so several searches can share each batch.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stratsim.engine.program import Floats

Judged = TypeVar("Judged")
Result = TypeVar("Result")
Search: TypeAlias = Generator[Floats, Sequence[Judged], Result]
Rank = tuple[float, float]
"""How far a point is from being allowed, then its loss. Lower is better."""

_FLAT = 3e-4


def drive(search: Search[Judged, Result], judge: Callable[[Floats], Sequence[Judged]]) -> Result:
    """Run a search to its end."""
    try:
        points = next(search)
        while True:
            points = search.send(judge(points))
    except StopIteration as end:
        result: Result = end.value
        return result


def together(searches: Sequence[Search[Judged, Result]]) -> Search[Judged, list[Result]]:
    """Several searches in step, with their batches joined."""
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for k, answer in answers.items():
            try:
                asked[k] = searches[k].send(answer)
            except StopIteration as end:
                results[k] = end.value
        if not asked:
            return [results[k] for k in range(len(searches))]
        judged = iter((yield np.concatenate(list(asked.values()))))
        answers = {k: [next(judged) for _ in points] for k, points in asked.items()}


def climb(
    start: Floats, steps: Floats, generations: int, rank: Callable[[Judged], Rank], seed: int
) -> Search[Judged, list[Judged]]:
    """CMA-ES from `start`, with a first step size for each coordinate; those with none stay as they are.

    Gives every judgement, and last that of the distribution's centre. It ends early once a whole generation
    is equally good.
    """
    from cmaes import CMA

    free = np.flatnonzero(steps)
    strategy = CMA(np.zeros(len(free)), 1.0, seed=seed, population_size=6 + int(3 * np.log(len(free))))

    def points(offsets: Floats) -> Floats:
        placed = np.tile(start, (len(offsets), 1))
        placed[:, free] += offsets * steps[free]
        return placed

    history: list[Judged] = []
    for _ in range(generations):
        offsets = np.array([strategy.ask() for _ in range(strategy.population_size)])
        judged = yield points(offsets)
        history += judged
        ranks = [rank(each) for each in judged]
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        strategy.tell([(offsets[k], place) for place, k in enumerate(order)])
        if np.allclose(ranks[order[0]], ranks[order[-2]], rtol=_FLAT, atol=0):
            break
    return [*history, *(yield points(strategy.mean[None]))]
