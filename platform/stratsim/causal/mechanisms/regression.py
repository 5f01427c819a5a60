"""Fit one likelihood to a table by Newton's method, a block of rows at a time, and draw its doubt."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stratsim.causal.mechanisms.bootstrap import DRAWS, GROUPS, group_sums, multipliers
from stratsim.causal.mechanisms.likelihoods import LEAST_SQUARES, Likelihood
from stratsim.causal.mechanisms.terms import Term
from stratsim.causal.tables.column import Floats, Rows, is_unbroken, some_rows
from stratsim.engine.nodes import Node, symbol
from stratsim.engine.program import Program
from stratsim.errors import InputError

BLOCK_VALUES = 2**18
MOST_COEFFICIENTS = 3000
PILOT_ROWS = 100_000
COLLINEAR = 1e-11  # the share of a term's square that earlier terms must leave unexplained
PRIOR_SD = 5.0
SMOOTHING = 10.0 ** np.arange(-3, 7, 0.5)


@dataclass(frozen=True, eq=False)
class Sample:
    """An outcome `y` and its parents, each of shape (table rows,), and the ascending `rows` to learn from."""

    y: Floats
    parents: Mapping[str, Floats]
    rows: Rows

    def thinned(self, size: int) -> "Sample":
        return replace(self, rows=self.rows[some_rows(len(self.rows), size)])

    def blocks(self, program: Program) -> Iterator[tuple[Rows, Floats, Floats]]:
        """Some rows, their y, and the values (nodes, rows) there of a program over the parents."""
        size = GROUPS * max(BLOCK_VALUES // (GROUPS * (program.width + 4)), 1)
        for start in range(0, len(self.rows), size):
            rows = self.rows[start : start + size]
            span = slice(rows[0], rows[-1] + 1) if is_unbroken(rows) else rows
            inputs = {symbol(name): values[span] for name, values in self.parents.items()}
            yield rows, self.y[span], program.run(len(rows), inputs=inputs).columns

    def values(self, node: Node) -> Floats:
        return np.concatenate([columns[0] for *_, columns in self.blocks(Program([node]))])


@dataclass(frozen=True, eq=False)
class Regression:
    """Coefficients `theta` of the terms (see likelihoods), and (DRAWS, coefficients) draws around them."""

    likelihood: Likelihood
    terms: Sequence[Term]
    offset: Node
    theta: Floats
    draws: Floats
    notes: Sequence[str]

    def loss(self, sample: Sample) -> float:
        return _Problem(self.likelihood, self.terms, self.offset, sample).totals(self.theta).loss


class _Totals(NamedTuple):
    loss: float
    scores: Floats  # (coefficients, GROUPS)
    hessian: Floats


def regress(likelihood: Likelihood, terms: Sequence[Term], offset: Node, sample: Sample) -> Regression:
    """Maximum likelihood, with a penalty only on curved terms and on what the data hardly determine."""
    count = len(terms) * likelihood.predictors
    if count > MOST_COEFFICIENTS:
        raise InputError(
            f"the fit needs {count:,} coefficients, over {MOST_COEFFICIENTS:,}; group categories"
        )
    kept, aliases = _independent(terms, sample)
    if len(sample.rows) <= sum(not terms[k].curved for k in kept):
        raise InputError(f"only {len(sample.rows)} rows have its values, too few to fit; use fewer parents")
    problem = _Problem(likelihood, [terms[k] for k in kept], offset, sample)
    theta, penalty, notes = problem.penalised_fit()
    theta, totals = problem.newton(theta, penalty)
    fitted = Regression(
        likelihood, problem.terms, offset, theta, problem.draws(theta, penalty, totals), notes
    )
    return _with_aliases(fitted, [(terms[k], weights) for k, weights in aliases.items()])


class _Problem:
    def __init__(self, likelihood: Likelihood, terms: Sequence[Term], offset: Node, sample: Sample) -> None:
        self.likelihood, self.terms, self.offset, self.sample = likelihood, terms, offset, sample
        self.program = Program([offset, *(term.node for term in terms)])

    def totals(self, theta: Floats, inverse: Floats | None = None) -> _Totals:
        """Given the inverse Hessian, each row's score is what leaving that row out would show (HC3)."""
        loss, scores, hessian = 0.0, np.zeros((len(theta), GROUPS)), np.zeros((len(theta), len(theta)))
        for rows, y, columns in self.sample.blocks(self.program):
            x = columns[1:]
            with np.errstate(all="ignore"):  # an overlong step overflows, and is then halved
                block = self.likelihood.derivatives(x, columns[0], y, theta)
            if inverse is not None and block.weights is not None:
                block.scores[:] /= np.maximum(1 - block.weights * np.sum(x * (inverse @ x), axis=0), 0.05)
            loss += block.loss
            scores += group_sums(block.scores, rows)
            hessian += block.hessian
        return _Totals(loss, scores, hessian)

    def newton(self, theta: Floats, penalty: Floats) -> tuple[Floats, _Totals]:
        """Minimise loss + sum(penalty * theta^2) / 2, halving any step that does not lower it."""
        totals = self.totals(theta)
        for _ in range(100):
            gradient = totals.scores.sum(axis=1) + penalty * theta
            step = _solve(totals.hessian + np.diag(penalty), gradient)
            objective = totals.loss + penalty @ theta**2 / 2
            if step @ gradient <= 1e-12 * (abs(objective) + self._dispersion(totals)):
                return theta - step, totals
            for size in 0.5 ** np.arange(40):
                trial = self.totals(theta - size * step)
                if trial.loss + penalty @ (theta - size * step) ** 2 / 2 < objective:
                    theta, totals = theta - size * step, trial
                    break
            else:
                return theta, totals
        raise InputError("the fit does not settle; look for outliers and codes with `stratsim check`")

    def _dispersion(self, totals: _Totals) -> float:
        return 2 * totals.loss / len(self.sample.rows) if self.likelihood == LEAST_SQUARES else 1.0

    def _by_coefficient(self, by_term: Sequence[float], count: int) -> Floats:
        values = np.tile(np.array(by_term, dtype=np.float64), self.likelihood.predictors)
        return np.pad(values, (0, count - len(values)))

    def penalised_fit(self) -> tuple[Floats, Floats, list[str]]:
        """A first fit, the penalty that the final one should have, and notes on it.

        A wide normal prior keeps a coefficient finite where a parent separates the outcomes. It is taken
        off again wherever the data outweigh it, so that a regular fit is the plain maximum likelihood.
        """
        theta = self.likelihood.start(self.sample.y[self.sample.rows], len(self.terms))
        curved = self._by_coefficient([term.curved for term in self.terms], len(theta))
        if self.likelihood == LEAST_SQUARES and not curved.any():
            return theta, curved, []
        precisions = [0.01 if term.node.is_constant else float(not term.curved) for term in self.terms]
        prior = (
            self._by_coefficient(precisions, len(theta)) * (self.likelihood != LEAST_SQUARES) / PRIOR_SD**2
        )
        penalty = prior + 0.1 * curved
        theta, totals = self.newton(theta, penalty)
        if curved.any():
            penalty = prior + curved * self._smoothing(theta, totals, prior, curved)
        weak = prior * np.diag(_inverse(totals.hessian + np.diag(penalty))) > 0.04
        place = np.flatnonzero(weak & (np.abs(theta) > PRIOR_SD)) % len(self.terms)
        notes = [
            f"{parent} all but decides it in the table, so the size of that effect rests on a wide prior."
            for parent in dict.fromkeys(self.terms[k].parent for k in place.tolist())
            if parent
        ]
        return theta, np.where(weak | (curved > 0), penalty, 0), notes

    def _smoothing(self, theta: Floats, totals: _Totals, prior: Floats, curved: Floats) -> float:
        """The penalty with the least Akaike criterion, on the quadratic approximation of the loss."""
        gradient, hessian = totals.scores.sum(axis=1), totals.hessian

        def criterion(strength: float) -> float:
            inverse = _inverse(hessian + np.diag(prior + strength * curved))
            change = inverse @ (hessian @ theta - gradient) - theta
            rise = gradient @ change + change @ hessian @ change / 2
            return float(rise + self._dispersion(totals) * np.sum(inverse * hessian))

        return float(min(SMOOTHING, key=criterion))

    def draws(self, theta: Floats, penalty: Floats, totals: _Totals) -> Floats:
        """One Newton step under each draw's row weights, so that their covariance is the sandwich.

        The penalty's centre is drawn too, which makes the draws cover the bias that it brings.
        """
        inverse = _inverse(totals.hessian + np.diag(penalty))
        scores = self.totals(theta, inverse).scores if len(self.sample.rows) <= PILOT_ROWS else totals.scores
        centres = _normals(len(theta), 1) * np.sqrt(penalty * self._dispersion(totals))
        return theta - (multipliers() @ scores.T + centres) @ inverse


def _normals(count: int, stream: int) -> Floats:
    return np.random.default_rng(stream).standard_normal((DRAWS, count))


def _inverse(hessian: Floats) -> Floats:
    return _solve(hessian, np.eye(len(hessian)))


def _solve(hessian: Floats, right: Floats) -> Floats:
    """hessian^-1 right, scaled to a unit diagonal first because outliers make terms differ widely in size."""
    scale = 1 / np.sqrt(np.maximum(np.diag(hessian), 1e-200))
    unit = hessian * np.outer(scale, scale) + 1e-14 * np.eye(len(scale))
    return np.asarray((scale * np.linalg.solve(unit, (scale * right.T).T).T).T)


def _independent(terms: Sequence[Term], sample: Sample) -> tuple[list[int], dict[int, Floats]]:
    """The terms to fit, and each straight term left over as weights on the earlier ones that make it up."""
    straight = [term.node for term in terms if not term.curved]
    gram = np.sum([x @ x.T for *_, x in sample.blocks(Program(straight))], axis=0)
    rest, kept, aliases = gram.copy(), list[int](), {}
    for k in range(len(straight)):
        if rest[k, k] > COLLINEAR * gram[k, k]:
            kept.append(k)
            rest -= np.outer(rest[k], rest[k]) / rest[k, k]
        else:
            aliases[k] = _solve(gram[np.ix_(kept, kept)], gram[kept, k])
    return [*kept, *range(len(straight), len(terms))], aliases


def _with_aliases(fit: Regression, aliases: Sequence[tuple[Term, Floats]]) -> Regression:
    """Put collinear terms back with a coefficient of 0, and with the doubt that they deserve.

    The table cannot say how an effect is shared among them, so the draws shift all of it between them.
    A response that keeps the terms in step gains no width from that; one that parts them does.
    """
    for stream, (term, weights) in enumerate(aliases, 2):
        count, predictors = len(fit.terms), fit.likelihood.predictors
        direction = np.pad(weights, (0, count - len(weights)))
        involved = [k for k in range(1, count) if abs(direction[k]) > 1e-6]
        both, cuts = np.split(np.vstack([fit.theta, fit.draws]), [count * predictors], axis=1)
        both = both.reshape(DRAWS + 1, predictors, count)
        size = np.abs(both[0][:, involved]).max(axis=1) if involved else 0
        shift = np.vstack([np.zeros(predictors), _normals(predictors, stream) * size])[:, :, None]
        both = np.concatenate([both - shift * direction, shift], axis=2).reshape(DRAWS + 1, -1)
        both = np.hstack([both, cuts])
        others = [
            name for name in dict.fromkeys(fit.terms[k].parent for k in involved) if name != term.parent
        ]
        note = (
            f"{term.parent} moves in step with {', '.join(others)}, so the table cannot tell their "
            "effects apart; the interval allows for that, and effects = {...} can state one."
        )
        notes = list(dict.fromkeys([*fit.notes, *([note] if others else [])]))
        fit = replace(fit, terms=[*fit.terms, term], theta=both[0], draws=both[1:], notes=notes)
    return fit
