"""Lemke's method for a tiny linear or convex quadratic program, in place.

min c'u + u'Qu / 2 over u >= 0 with Gu >= h is the complementarity problem w = Mz + q, w >= 0, z >= 0,
w'z = 0, with z = (u, multipliers), M = [[Q, -G'], [G, 0]] and q = (c, -h). The tableau holds
[-M | I | -d | q] for `size` equations, where d > 0 covers q with one artificial variable.
"""

import numpy as np

from stratsim.engine.program import Floats, Integers
from stratsim.strategy.trees.state import lean

_ZERO = 1e-12


@lean
def solve_complementarity(tableau: Floats, basis: Integers, size: int) -> bool:
    """Given -M in tableau[:size, :size] and q in the last column, pivot to a solution if one exists.

    Afterwards z[basis[i]] = tableau[i, -1] wherever basis[i] < size, and the rest of z is 0.
    """
    artificial, row = 2 * size, 0
    for i in range(size):
        for j in range(size):
            tableau[i, size + j] = i == j
        # Unrelated weights leave no ties in the ratio test, so the method cannot cycle.
        tableau[i, artificial] = -np.log(np.pi + i)
        basis[i] = size + i
        if tableau[i, -1] / tableau[i, artificial] > tableau[row, -1] / tableau[row, artificial]:
            row = i
    if size == 0 or tableau[row, -1] >= 0:
        return True
    entering, artificial_row = artificial, row
    for _ in range(100 * size):
        leaving, basis[row] = basis[row], entering
        _pivot(tableau, size, row, entering)
        if leaving == artificial or (entering != artificial and tableau[artificial_row, -1] < _ZERO):
            return True
        entering = (leaving + size) % artificial
        row = _blocking_row(tableau, size, entering)
        if row < 0:
            return False
    raise ArithmeticError("the division of a move between actions did not settle")


@lean
def _blocking_row(tableau: Floats, size: int, entering: int) -> int:
    row, least = -1, np.inf
    for i in range(size):
        if tableau[i, entering] > _ZERO and tableau[i, -1] / tableau[i, entering] < least:
            row, least = i, tableau[i, -1] / tableau[i, entering]
    return row


@lean
def _pivot(tableau: Floats, size: int, row: int, column: int) -> None:
    scale = 1.0 / tableau[row, column]
    for j in range(2 * size + 1):
        tableau[row, j] *= scale
    tableau[row, -1] *= scale
    for i in range(size):
        factor = tableau[i, column]
        if i != row and factor != 0:
            for j in range(2 * size + 1):
                tableau[i, j] -= factor * tableau[row, j]
            tableau[i, -1] -= factor * tableau[row, -1]
