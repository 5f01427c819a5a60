"""Making particles of noise agree with one visible variable."""

from collections.abc import Collection
from functools import cache

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtr

from stratsim.engine.algebra import leaves, substitute
from stratsim.engine.nodes import Node, symbol, walk
from stratsim.engine.program import Floats, Integers, Program
from stratsim.errors import InputError
from stratsim.incentives.inversion import REACH, Curve, Shape, invert

PILOT = 512
WINDOW = 1e-7
"""A value counts as matched within this share of its variable's spread."""
NUDGE = 1e-4

Inputs = dict[Node, Floats]


class Particles:
    """Known values, and a standard normal z for each noise term, from which the term's value follows."""

    def __init__(self, known: Inputs, z: Inputs, count: int) -> None:
        self.z, self.count = z, count
        self.values = known | {term: _variate(term, each) for term, each in z.items()}

    def take(self, rows: Integers) -> "Particles":
        part = Particles({}, {}, len(rows))
        part.z, part.values = ({node: each[rows] for node, each in d.items()} for d in (self.z, self.values))
        return part

    def put(self, term: Node, rows: Integers, z: Floats) -> None:
        self.z[term][rows], self.values[term][rows] = z, _variate(term, z)

    def run(self, program: Program) -> Floats:
        return program.run(self.count, inputs=self.values).columns


def _variate(term: Node, z: Floats | float) -> Floats:
    law, shapes = term.value.law, term.value.shapes
    if law == "normal":
        return np.array(z)
    quantile = betaincinv if law == "beta" else gammaincinv
    return np.asarray(ndtr(z) if law == "uniform" else quantile(*shapes, ndtr(z)))


def reached_by(sources: Collection[Node], roots: list[Node]) -> set[Node]:
    """The nodes under the roots that read any of the sources, and those themselves."""
    reached = set(sources)
    for node in walk(roots):
        if not reached.isdisjoint(node.args):
            reached.add(node)
    return reached


class _Section:
    """An equation as a function of one term. Whatever does not read that term is computed once."""

    def __init__(self, equation: Node, term: Node) -> None:
        moving = reached_by([term], [equation])
        held = [a for node in walk([equation]) if node in moving for a in node.args if a not in moving]
        self._held = {a: symbol(f"held {k}") for k, a in enumerate(dict.fromkeys(held)) if not a.is_constant}
        self._term, self._once = term, Program(self._held)
        self._often = Program([substitute(equation, self._held)])

    def curve(self, particles: Particles) -> Curve:
        held = dict(zip(self._held.values(), particles.run(self._once), strict=True))
        count, term = particles.count, self._term
        return lambda z: self._often.run(count, inputs=held | {term: _variate(term, z)}).columns[0]


class Evidence:
    """One visible variable as a function of noise. It leaves alone the terms that are `fixed`."""

    def __init__(self, name: str, equation: Node, spread: float, fixed: Collection[Node]) -> None:
        self.name, self._program, self._spread = name, Program([equation]), spread or 1.0
        self.terms = sorted(leaves([equation], "noise"), key=lambda term: term.value.variable != name)
        self._free = [term for term in self.terms if term not in fixed]
        self._section = cache(lambda term: _Section(equation, term))

    def impose(self, particles: Particles, rng: np.random.Generator) -> Floats:
        """Solve for a pivot term in each particle so that the variable has its value; return the weights."""
        wanted = particles.values[symbol(self.name)]
        window = WINDOW * self._spread + 1e-10 * np.abs(wanted)
        pilot, weights = particles.take(rng.integers(particles.count, size=PILOT)), np.ones(particles.count)
        sloped = self._sloped_pivots(pilot)
        pivots = sloped or self._free
        turn = rng.integers(len(sloped), size=len(wanted)) if sloped else self._likeliest(pilot, wanted)
        for k, pivot in enumerate(pivots):
            if len(rows := np.flatnonzero(turn == k)):
                curve = self._section(pivot).curve
                shape = Shape.of(curve(pilot))
                z, weights[rows] = invert(curve(particles.take(rows)), shape, wanted[rows], window[rows], rng)
                particles.put(pivot, rows, z)
                if len(sloped) > 1:
                    weights[rows] *= len(sloped) * self._decides(particles.take(rows), sloped[: k + 1])
        return np.where(np.abs(particles.run(self._program)[0] - wanted) <= 10 * window, weights, 0)

    def _slope(self, particles: Particles, term: Node) -> Floats:
        """How far the value moves with a term; 0 at a jump."""
        curve = self._section(term).curve(particles)
        values = [curve(particles.z[term] + step) for step in (-NUDGE, 0, NUDGE)]
        return np.asarray(np.nan_to_num(np.abs(np.diff(values, axis=0)).min(axis=0)))

    def _sloped_pivots(self, pilot: Particles) -> list[Node]:
        """Terms of which one moves the value wherever any does: several for a mixture, none if discrete."""
        slopes = {term: self._slope(pilot, term) for term in self.terms}
        uncovered = np.any([slope > 0 for slope in slopes.values()], axis=0)
        pivots = []
        for term in sorted(self._free, key=lambda t: (-(slopes[t] > 0).sum(), -np.median(slopes[t]))):
            if (uncovered & (slopes[term] > 0)).any():
                pivots.append(term)
                uncovered &= slopes[term] == 0
        if uncovered.any():
            raise InputError(
                f"cannot condition on {self.name}: it has no noise of its own, and what it reads is tied "
                "down by other features; leave it out of features=, or add noise to its equation"
            )
        return pivots

    def _likeliest(self, pilot: Particles, wanted: Floats) -> Integers:
        """For each value of a discrete variable, the term of its own that most often brings it about."""
        values, places = np.unique(wanted, return_inverse=True)
        hits = np.zeros((max(len(self._free), 1), len(values)))
        for k, term in enumerate(term for term in self._free if term.value.variable == self.name):
            curve = self._section(term).curve(pilot)
            hits[k] = ((curve(-REACH) == values[:, None]) | (curve(REACH) == values[:, None])).sum(axis=1)
        return np.asarray(hits.argmax(axis=0)[places])

    def _decides(self, particles: Particles, pivots: list[Node]) -> Floats:
        """Whether the last pivot is the first to move the value, so that no solution counts twice."""
        if len(pivots) == 1:
            return np.ones(particles.count)
        moves = [self._slope(particles, term) > 0 for term in pivots]
        return np.asarray(moves[-1] & ~np.any(moves[:-1], axis=0), dtype=float)
