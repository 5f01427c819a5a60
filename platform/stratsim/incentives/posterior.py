"""Expectations over the noise that is consistent with what is visible of a person.

Importance sampling. Each particle draws all noise from its prior; then, for each visible variable, one term
(the pivot) is solved for so that the variable takes the person's value, and the particle is weighted by how
likely that was. The label and hidden variables follow from their equations, so their children are evidence.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from stratsim.causal.model import SEPARATE_AGENTS, Model
from stratsim.engine.algebra import Rewriter, leaves, substitute
from stratsim.engine.nodes import Node, as_node, call, lookup, symbol, walk
from stratsim.engine.program import Floats, Program, evaluate
from stratsim.incentives.evidence import Evidence, Inputs, Particles, reached_by
from stratsim.incentives.inversion import REACH

BLOCK = 2**16
RESIDUALS = 2**15
MORE_DRAWS = (1, 8, 64)
ENOUGH = 0.1
"""People whose effective sample is below this share of the draws asked for get more."""


class Expectation(NamedTuple):
    """Means and standard errors (targets, people), NaN where no draw fits, and effective draws (people,)."""

    mean: Floats
    se: Floats
    draws: Floats


class Posterior:
    """E[target | visible variables] for expressions over a model's variables and noise."""

    def __init__(self, model: Model, visible: Collection[str], targets: Sequence[Node]) -> None:
        def define(leaf: Node) -> Node | None:
            if leaf.op == "noise" and leaf.value.law == "residual":
                return _residual(model, leaf)
            latent = leaf.op == "symbol" and leaf.value not in visible
            return model.variables[leaf.value].equation if latent else None

        expand = Rewriter(define=define)
        targets = [expand(target) for target in targets]
        self._personal = {node: symbol(f"call {k}") for k, node in enumerate(_noiseless_calls(targets))}
        self._targets = [substitute(target, self._personal) for target in targets]
        self._program = Program(self._targets)
        equations = {name: expand(model.variables[name].equation) for name in model.order if name in visible}
        self._evidence: list[Evidence] = []
        # A variable without noise of its own must have first pick of its ancestors' terms.
        for name in sorted(
            _bearing_on(self._targets, equations), key=lambda n: bool(model.variables[n].noise)
        ):
            fixed = {term for earlier in self._evidence for term in earlier.terms}
            self._evidence.append(Evidence(name, equations[name], model.spreads[name], fixed))
        self._terms = leaves(
            [*self._targets, *(term for each in self._evidence for term in each.terms)], "noise"
        )

    def expect(self, people: Mapping[Node, Floats], count: int, draws: int, seed: int) -> Expectation:
        """`people` has `count` values for each visible variable's symbol, and for any amount that is read."""
        shape = (len(self._targets), count)
        result = Expectation(np.empty(shape), np.empty(shape), np.zeros(count))
        rng = np.random.default_rng(seed)
        solved = evaluate(list(self._personal), count, inputs=people)
        people = {**people, **dict(zip(self._personal.values(), solved, strict=True))}
        for size in (draws * factor for factor in MORE_DRAWS):
            thin, step = np.flatnonzero(result.draws < ENOUGH * draws), max(BLOCK // size, 1)
            for rows in (thin[k : k + step] for k in range(0, len(thin), step)):
                known = {node: np.repeat(values[rows], size) for node, values in people.items()}
                for whole, part in zip(result, self._block(known, len(rows), size, rng), strict=True):
                    whole[..., rows] = part
        return result

    def _block(self, known: Inputs, people: int, draws: int, rng: np.random.Generator) -> Expectation:
        count = people * draws
        particles = Particles(known, {term: rng.standard_normal(count) for term in self._terms}, count)
        with np.errstate(all="ignore"):
            logs = sum((np.log(each.impose(particles, rng)) for each in self._evidence), np.zeros(count))
            return _weighted(
                particles.run(self._program).reshape(-1, people, draws), logs.reshape(people, draws)
            )


@lru_cache(maxsize=256)
def _residual(model: Model, term: Node) -> Node:
    """A table's empirical noise as a function of a standard term.

    A root takes the table's own values. A mechanism's residuals are smoothed into a density, since a new
    person's residual is none of the table's.
    """
    drawn = np.sort(model.sample([term], RESIDUALS, 0, SEPARATE_AGENTS)[0])
    if model.variables[term.value.variable].equation is term:
        return lookup(drawn, term.value._replace(law="uniform").node * RESIDUALS)
    knots = np.linspace(-3, 3, 19)
    quantiles, reach = np.quantile(drawn, ndtr(knots)), np.ptp(drawn) / 2
    smooth = partial(
        np.interp, xp=[-REACH, *knots, REACH], fp=[drawn[0] - reach, *quantiles, drawn[-1] + reach]
    )
    return call(smooth, [term.value._replace(law="normal").node]) if reach else as_node(drawn[0])


def _noiseless_calls(targets: list[Node]) -> list[Node]:
    """Results of calls, such as a solver's, that are the same for all of a person's particles."""
    noisy = reached_by([node for node in walk(targets) if node.op in ("noise", "agent")], targets)
    unfit = noisy | {node.args[0] for node in leaves(targets, "output")}
    return [node for node in walk(targets) if node.op in ("call", "output") and node not in unfit]


def _bearing_on(targets: list[Node], equations: Mapping[str, Node]) -> list[str]:
    """The visible variables that share noise with the targets, directly or through one another."""
    terms = {name: set(leaves([equation], "noise")) for name, equation in equations.items()}
    reached, found = set(leaves(targets, "noise")), set[str]()
    while joined := [name for name in terms if name not in found and terms[name] & reached]:
        found.update(joined)
        reached.update(*(terms[name] for name in joined))
    return [name for name in equations if name in found]


def _weighted(values: Floats, logs: Floats) -> Expectation:
    """Self-normalised means of (targets, people, draws) values, with the delta method's standard errors."""
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    values = np.where(weights > 0, values, 0)
    mean = (weights * values).sum(axis=2)
    se = np.sqrt(((weights * (values - mean[..., None])) ** 2).sum(axis=2))
    return Expectation(mean, se, np.nan_to_num(1 / (weights**2).sum(axis=1)))
