"""Small convex quadratic programs, solved exactly by Lemke's method with upper bounds.

    minimise c'u + u'Qu / 2   subject to   0 <= u <= room,  Gu >= h

Q may be singular or zero. The optimality conditions are the complementarity problem w = Mz + q with
z = (u, multipliers), M = [[Q, -G'], [G, 0]] and q = (c, -h). An unknown that reaches its upper bound is
measured from there, so bounds add no equations. Unknowns at a bound come out exactly on it. The caller scales
the program so that its numbers are near 1.
"""

from typing import NamedTuple

import numpy as np

from stratsim.engine.lanes import WIDTH, choose, lane_numbers, load, store, to_real
from stratsim.engine.program import Floats, Integers
from stratsim.strategy.lean import lean

_SMALLEST_PIVOT = 1e-12
_SOLVED = 2e-14


class Tableau(NamedTuple):
    """Row i says basic[i] = cells[i, size + 1] + sum over j of cells[i, j] * nonbasic[j].

    Variable k is z[k], size + k is w[k], and 2 size is the artificial one that makes the start feasible.
    After `minimise`, `solution` has the unknowns and then the multipliers of the rows of G.
    """

    cells: Floats
    room: Floats
    solution: Floats
    cover: Floats
    basic: Integers
    nonbasic: Integers
    from_top: Integers


def tableau_for(size: int) -> Tableau:
    """Space for programs with up to `size` unknowns and constraints together."""
    cover = np.log(np.pi + np.arange(size))  # unrelated weights leave no ties, so the method cannot cycle
    cells = np.zeros((size, (size + 2 + WIDTH - 1) // WIDTH * WIDTH))  # rows are whole vectors
    lists = np.zeros((3, size + 1), dtype=np.int64)
    return Tableau(cells, np.zeros(2 * size + 1), np.zeros(size), cover, *lists)


@lean
def minimise(tableau: Tableau, unknowns: int, size: int) -> bool:
    """Solve the program if it has a solution.

    On entry the first `unknowns` rows of `cells` hold Q and the others G, column size + 1 holds c and then
    -h, and `room` holds the upper bounds.
    """
    row = _start(tableau, unknowns, size)
    artificial_row, column = row, size
    for _ in range(100 * size if row >= 0 else 0):
        leaving = tableau.nonbasic[column] if row < 0 else tableau.basic[row]
        if row >= 0:
            _pivot(tableau, size, row, column)
        if leaving == 2 * size or tableau.cells[artificial_row, size + 1] <= _SOLVED:
            break
        column = _partner(tableau, size, leaving)
        row = _advance(tableau, size, column)
        if row == size:
            return False
    _read(tableau, size)
    return True


@lean
def _start(tableau: Tableau, unknowns: int, size: int) -> int:
    """Complete the tableau. Returns the row that is furthest from feasible, or -1 if z = 0 is the answer."""
    cells, worst, deficit = tableau.cells, -1, _SOLVED
    for i in range(size):
        for j in range(unknowns, size):
            cells[i, j] = -cells[j, i] if i < unknowns else 0.0
        cells[i, size] = tableau.cover[i]
        tableau.basic[i], tableau.nonbasic[i], tableau.from_top[i] = size + i, i, 0
        if -cells[i, size + 1] > deficit * tableau.cover[i]:
            worst, deficit = i, -cells[i, size + 1] / tableau.cover[i]
    tableau.nonbasic[size] = 2 * size
    for k in range(unknowns, 2 * size + 1):
        tableau.room[k] = np.inf
    return worst


@lean
def _partner(tableau: Tableau, size: int, variable: int) -> int:
    """The column of the variable's complement."""
    wanted, column = variable + size if variable < size else variable - size, 0
    while tableau.nonbasic[column] != wanted:
        column += 1
    return column


@lean
def _advance(tableau: Tableau, size: int, column: int) -> int:
    """Raise a column's variable until a row blocks it. Returns that row, -1 if the variable reached its own
    bound first, or `size` if nothing stops it."""
    cells, entering = tableau.cells, tableau.nonbasic[column]
    row, least = -1, tableau.room[entering]
    for i in range(size):
        rate, value = cells[i, column], cells[i, size + 1]
        left = tableau.room[tableau.basic[i]] - value if rate > 0 else value
        ratio = left / abs(rate) if abs(rate) > _SMALLEST_PIVOT else np.inf
        row, least = i if ratio < least else row, min(least, ratio)
    if least == np.inf:
        return size
    if row < 0:
        for i in range(size):
            cells[i, size + 1] += least * cells[i, column]
            cells[i, column] = -cells[i, column]
        _turn(tableau, size, entering)
    elif cells[row, column] > 0:
        for j in range(size + 2):
            cells[row, j] = -cells[row, j]
        cells[row, size + 1] += tableau.room[tableau.basic[row]]
        _turn(tableau, size, tableau.basic[row])
    return row


@lean
def _turn(tableau: Tableau, size: int, unknown: int) -> None:
    """Note that an unknown is now measured from its other bound, which reverses its complement."""
    tableau.from_top[unknown] ^= 1
    column = _partner(tableau, size, unknown)
    for i in range(size):
        tableau.cells[i, column] = -tableau.cells[i, column]


@lean
def _pivot(tableau: Tableau, size: int, row: int, column: int) -> None:
    cells = tableau.cells
    scale, stride, factors = -1.0 / cells[row, column], cells.strides[0], tableau.solution
    for i in range(size):
        factors[i] = cells[i, column]
    for j in range(0, size + 2, WIDTH):
        start, here = np.int64(cells.ctypes.data) + 8 * j, to_real(lane_numbers(j)) == column
        solved = choose(here, -1.0, load(start + row * stride)) * scale
        for i in range(size):
            store(start + i * stride, choose(here, 0.0, load(start + i * stride)) + factors[i] * solved)
        store(start + row * stride, solved)
    tableau.basic[row], tableau.nonbasic[column] = tableau.nonbasic[column], tableau.basic[row]


@lean
def _read(tableau: Tableau, size: int) -> None:
    for k in range(size):
        tableau.solution[k] = tableau.room[k] if tableau.from_top[k] else 0.0
    for i in range(size):
        k, value = tableau.basic[i], tableau.cells[i, size + 1]
        if k < size and value > 5 * _SOLVED:
            if value >= tableau.room[k] * (1 - 5 * _SOLVED):
                value = tableau.room[k]
            tableau.solution[k] = tableau.room[k] - value if tableau.from_top[k] else value
