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

    Each generation also tries the optimum of a quadratic fitted to the latest points, which saves most
    generations where the loss is smooth and costs one point where it is not. The result is every judgement,
    and last that of the distribution's centre. It ends early once a whole generation is equally good.
    """
    from cmaes import CMA

    free = np.flatnonzero(steps)
    strategy = CMA(np.zeros(len(free)), 1.0, seed=seed, population_size=6 + int(3 * np.log(len(free))))

    def points(offsets: Floats) -> Floats:
        placed = np.tile(start, (len(offsets), 1))
        placed[:, free] += offsets * steps[free]
        return placed

    history: list[Judged] = []
    tried, losses = np.empty((0, len(free))), np.empty(0)
    for _ in range(generations):
        offsets = np.array([strategy.ask() for _ in range(strategy.population_size)])
        if (guess := _model_optimum(tried, losses, strategy.mean)) is not None:
            offsets[0] = guess
        judged = yield points(offsets)
        history += judged
        ranks = [rank(each) for each in judged]
        tried, losses = np.vstack([tried, offsets]), np.append(losses, [loss for _, loss in ranks])
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        strategy.tell([(offsets[k], place) for place, k in enumerate(order)])
        if np.allclose(ranks[order[0]], ranks[order[-2]], rtol=_FLAT, atol=0):
            break
    return [*history, *(yield points(strategy.mean[None]))]


def _model_optimum(points: Floats, losses: Floats, centre: Floats) -> Floats | None:
    """The lowest point near `centre` of a quadratic through the better of the latest points, if they suffice.

    The quadratic has cross terms once there are points enough for them.
    """
    size = len(centre)
    pairs: tuple[np.ndarray, ...] = np.triu_indices(size)
    if len(points) < 1.6 * (len(pairs[0]) + size + 1):
        pairs = np.diag_indices(size)
    count = 1 + size + len(pairs[0])
    points, losses = points[-3 * count :] - centre, losses[-3 * count :]
    better = np.argsort(losses, kind="stable")[: int(0.8 * len(losses))]
    if len(better) < 1.25 * count or not np.isfinite(losses[better]).all():
        return None
    recent = points[-(3 * size + 10) :]
    spreads, axes = np.linalg.eigh(recent.T @ recent / len(recent))
    basis = axes * np.sqrt(np.maximum(spreads, 1e-12 * spreads[-1] + 1e-300))
    x = np.linalg.solve(basis, points[better].T).T
    terms = np.column_stack([np.ones(len(x)), x, x[:, pairs[0]] * x[:, pairs[1]]])
    fitted = np.linalg.lstsq(terms, losses[better])[0]
    curvature = np.zeros((size, size))
    curvature[pairs] = fitted[1 + size :]
    return np.asarray(centre + basis @ _bounded_step(fitted[1 : 1 + size], curvature + curvature.T))


def _bounded_step(slope: Floats, curvature: Floats) -> Floats:
    """Newton's step, damped until it is no longer than a typical draw from a standard normal."""
    bends, axes = np.linalg.eigh(curvature)
    damping = max(-bends[0], 0) + (np.linalg.norm(slope) or 1) * np.geomspace(1e-3, 1, 25)
    steps = -(slope @ axes) / (bends + damping[:, None])
    return np.asarray(axes @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= np.sqrt(len(slope)) + 1)])
