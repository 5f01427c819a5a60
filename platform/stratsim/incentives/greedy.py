"""Forward selection of products for a regression without an intercept."""

import numpy as np

from stratsim.engine.program import Floats

MOST_TERMS, MOST_FACTORS, SHORTLIST = 24, 2, 48
SIGNIFICANT = 4.5
"""A term enters only with this many heteroscedasticity-robust standard errors."""
EXACT = 1e-9

Term = tuple[int, ...]
"""The index of a base, then those of its factors."""


def select_terms(bases: Floats, factors: Floats, wanted: Floats) -> list[tuple[Term, float]]:
    """Terms and weights whose sum fits `wanted` (agents,). Bases and factors have shape (count, agents)."""

    def column(term: Term) -> Floats:
        return np.asarray(bases[term[0]] * factors[list(term[1:])].prod(axis=0))

    chosen: list[Term] = []
    basis, residual = np.empty((0, len(wanted))), wanted
    while len(chosen) < MOST_TERMS and np.linalg.norm(residual) > EXACT * np.linalg.norm(wanted):
        grown = [term for term in chosen if 1 < len(term) <= MOST_FACTORS]
        parents = [(k,) for k in range(len(bases))] + grown
        terms = parents + _promising(parents, np.vstack([bases, *map(column, grown)]), factors, residual)
        novel = _orthogonal(np.array([column(term) for term in terms]), basis)
        fit = np.abs(novel @ residual)
        fit *= fit > SIGNIFICANT * np.sqrt(novel**2 @ residual**2)
        if not fit.any():
            break
        best = int(np.argmax(fit >= fit.max() * (1 - EXACT)))  # of equals, the simplest
        chosen.append(terms[best])
        basis, residual = np.vstack([basis, novel[best]]), residual - (novel[best] @ residual) * novel[best]
    return _weigh(chosen, np.array([column(term) for term in chosen]), wanted) if chosen else []


def _promising(parents: list[Term], values: Floats, factors: Floats, residual: Floats) -> list[Term]:
    """The products of a parent and a factor that correlate best with the residual."""
    size = values**2 @ (factors**2).T
    merit = ((values * residual) @ factors.T) ** 2 / np.where(size > 0, size, np.inf)
    rows, columns = np.unravel_index(np.argsort(-merit, axis=None)[:SHORTLIST], merit.shape)
    return [(*parents[row], int(factor)) for row, factor in zip(rows, columns, strict=True)]


def _orthogonal(columns: Floats, basis: Floats) -> Floats:
    """What each column adds to an orthonormal basis, at unit length; 0 if that is only round-off."""
    rest = columns - columns @ basis.T @ basis
    length = np.linalg.norm(rest, axis=1, keepdims=True)
    return np.asarray(
        rest / np.where(length > 1e-7 * np.linalg.norm(columns, axis=1, keepdims=True), length, np.inf)
    )


def _weigh(terms: list[Term], columns: Floats, wanted: Floats) -> list[tuple[Term, float]]:
    """Least squares, without the terms that later ones have made needless."""
    lengths = np.linalg.norm(columns, axis=1)
    shares = np.linalg.lstsq((columns / lengths[:, None]).T, wanted)[0]
    needed = np.abs(shares) > 1e-7 * np.linalg.norm(wanted)
    return [(term, float(w)) for term, w, keep in zip(terms, shares / lengths, needed, strict=True) if keep]
