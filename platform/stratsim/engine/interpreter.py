"""The one evaluator: a fixed kernel that runs instruction arrays over tiles of agents.

Numba's cache watches this file alone: after editing a function that it inlines, touch this file.
"""

import numpy as np
from numpy.typing import NDArray

from stratsim.engine import elementary, lanes, random
from stratsim.engine.instructions import BINS, FIRST, OP, OPERANDS, SELECTED, TARGET, TILE, Op
from stratsim.engine.kernels import inlined, kernel
from stratsim.engine.lanes import (
    BYTES,
    WIDTH,
    Lanes,
    choose,
    load,
    magnitude,
    peek,
    peek_index,
    poke,
    poke_index,
    store,
)

ROUND_OFF = 1e-12
SCRATCH = 3 * (TILE + WIDTH)
"""Words that `execute` needs for a tile's rows, ids and selection."""

SET_LANES = np.array(
    [([8 * k for k in range(8) if bits >> k & 1] + [0] * 8)[:8] for bits in range(256)], dtype=np.uint16
)
"""For each pattern of eight lanes, the byte offsets of those that are set."""

Operand = tuple[int, int]


@inlined
def _operand(registers: int, offset: int) -> Operand:
    """An address, and a mask for positions that keeps a constant's single vector in place."""
    return registers + offset, ~(offset >> 63)


@inlined
def _at(operand: Operand, i: int) -> Lanes:
    return load(operand[0] + (i & operand[1]))


@inlined
def _one(operand: Operand, i: int) -> float:
    return peek(operand[0] + (i & operand[1]))  # type: ignore[no-any-return]


@inlined
def _look_up(to: int, index: Operand, i: int, table: int, length: float) -> None:
    """One vector. A table's rows are mostly read in order, and a draw's coefficient by everyone at once."""
    first, every = _one(index, i), (1 << WIDTH) - 1
    steps = _at(index, i) - first
    if 0 <= first <= length - WIDTH and lanes.pack(steps == lanes.to_real(lanes.lane_numbers(0))) == every:
        store(to + i, load(table + 8 * int(first)))
    elif 0 <= first < length and lanes.pack(steps == 0.0) == every:
        store(to + i, lanes.reals(peek(table + 8 * int(first))))
    else:
        for j in range(i, i + BYTES, 8):
            place = _one(index, j)
            poke(to + j, peek(table + 8 * int(place)) if 0 <= place < length else np.nan)


@inlined
def _within(i: int, end: int) -> Lanes:
    """Which lanes of the vector at byte i lie before byte `end`."""
    return lanes.to_real(lanes.lane_numbers(i >> 3)) < (end >> 3)


@inlined
def _select(a: Operand, b: Operand, c: Operand, d: Operand, end: int, selection: int, set_lanes: int) -> int:
    """List the byte offsets at which a < b and c < d, or one is NaN; return eight times their number."""
    found = 0
    for start in range(0, end, 8 * 64):  # 64 tests at a time: each store below holds up the loads after it
        bits = 0
        for i in range(0, 8 * 64, BYTES):
            j = start + i
            bits |= (lanes.pack(_at(a, j) >= _at(b, j)) | lanes.pack(_at(c, j) >= _at(d, j))) << (i >> 3)
        bits = ~bits if start + 8 * 64 <= end else ~bits & (1 << (end - start >> 3)) - 1
        for lane in range(0, 64, 8):
            octet = bits >> lane & 255
            lanes.copy_octet(selection + 2 * found, set_lanes + 16 * octet, start + 8 * lane)
            found += lanes.count_ones(octet)
    store(selection + 2 * found, 0.0)  # the last vector is padded with the first agent
    return 8 * found


@inlined
def _term(op: int, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if op == Op.SUM.value:
        return a * b
    return choose(lanes.unordered(a, b), np.nan, choose(a < b if op == Op.SUM_LT.value else a <= b, c, 0.0))


@inlined
def _sum(op: int, a: Operand, b: Operand, c: Operand, end: int, totals: int) -> None:
    """Add each agent's term, and its square, to two vectors of running totals."""
    total, square = load(totals), load(totals + BYTES)
    whole = end & -BYTES
    for i in range(0, whole, BYTES):
        term = _term(op, _at(a, i), _at(b, i), _at(c, i))
        total, square = total + term, square + term * term
    term = choose(_within(whole, end), _term(op, _at(a, whole), _at(b, whole), _at(c, whole)), 0.0)
    store(totals, total + term)
    store(totals + BYTES, square + term * term)


@inlined
def _add_to_bins(values: Operand, bins: Operand, end: int, selection: int, totals: int) -> None:
    """`bins` is never gathered, because most values are usually 0 and need none."""
    for i in range(0, end, BYTES):
        bits = lanes.pack(_at(values, i) != 0.0) & lanes.pack(_within(i, end))
        while bits:
            j = i + 8 * lanes.count_ones((bits - 1) & ~bits)
            slot = totals + 8 * (
                int(_one(bins, lanes.peek_near(selection + (j >> 2)) if selection else j)) & (BINS - 1)
            )
            poke(slot, peek(slot) + _one(values, j))
            bits &= bits - 1


@kernel
def execute(
    code: NDArray[np.int64],
    weights: NDArray[np.float64],
    addresses: NDArray[np.int64],
    order: NDArray[np.int64],
    ends: NDArray[np.int64],
    first_id: int,
    sums: NDArray[np.float64],
) -> None:
    """Run the code for rows 0 to ends[-1], or for those that `order` lists; row r is agent first_id + r.

    `addresses` locates the registers, the scratch words, SET_LANES, the running totals (two vectors a
    sum), the binned totals and then each column. Rows ends[c-1] to ends[c] add up in sums[c], which
    holds a total and a total of squares for each SUM.
    """
    registers, rows, set_lanes = addresses[0], addresses[1], addresses[2]
    totals, binned, columns = addresses[3], addresses[4], 5
    ids, selection = rows + 8 * (TILE + WIDTH), rows + 16 * (TILE + WIDTH)
    start = cell = 0
    while cell < len(ends):
        count = min(TILE, ends[cell] - start)
        for k in range(count):
            row = order[start + k] if len(order) else start + k
            poke_index(rows + 8 * k, 8 * row)
            poke_index(ids + 8 * k, first_id + row)
        store(rows + 8 * count, 0.0)
        full, chosen = 8 * count, 0

        for line in range(len(code) if count else 0):
            op, target = code[line, OP], code[line, TARGET]
            end = chosen if code[line, SELECTED] else full
            to = registers + target
            a, b = _operand(registers, code[line, FIRST]), _operand(registers, code[line, FIRST + 1])
            c, d = _operand(registers, code[line, FIRST + 2]), _operand(registers, code[line, FIRST + 3])
            literal = code[line, FIRST + OPERANDS - 1]
            p, q, r, s = weights[line, 0], weights[line, 1], weights[line, 2], weights[line, 3]

            if op == Op.LINEAR1.value:
                for i in range(0, end, BYTES):
                    store(to + i, p * _at(a, i))
            elif op == Op.LINEAR2.value:
                for i in range(0, end, BYTES):
                    store(to + i, p * _at(a, i) + q * _at(b, i))
            elif op == Op.LINEAR3.value:
                for i in range(0, end, BYTES):
                    store(to + i, p * _at(a, i) + q * _at(b, i) + r * _at(c, i))
            elif op == Op.LINEAR4.value:
                for i in range(0, end, BYTES):
                    store(to + i, p * _at(a, i) + q * _at(b, i) + r * _at(c, i) + s * _at(d, i))
            elif op == Op.SIZES.value:
                for i in range(0, end, BYTES):
                    x = p * magnitude(_at(a, i)) + q * magnitude(_at(b, i)) + r * magnitude(_at(c, i))
                    store(to + i, x + s * magnitude(_at(d, i)))
            elif op == Op.MUL.value:
                for i in range(0, end, BYTES):
                    store(to + i, _at(a, i) * _at(b, i))
            elif op == Op.DIV.value:
                for i in range(0, end, BYTES):
                    store(to + i, _at(a, i) / _at(b, i))
            elif op == Op.MOD.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.modulo(_at(a, i), _at(b, i)))
            elif op == Op.POW.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.power(_at(a, i), _at(b, i)))
            elif op == Op.LT.value:
                for i in range(0, end, BYTES):
                    x, y = _at(a, i), _at(b, i)
                    store(to + i, elementary.truth(x < y, x, y))
            elif op == Op.LE.value:
                for i in range(0, end, BYTES):
                    x, y = _at(a, i), _at(b, i)
                    store(to + i, elementary.truth(x <= y, x, y))
            elif op == Op.EQ.value:
                for i in range(0, end, BYTES):
                    x, y = _at(a, i), _at(b, i)
                    store(to + i, elementary.truth(x == y, x, y))
            elif op == Op.MIN.value:
                for i in range(0, end, BYTES):
                    x, y = _at(a, i), _at(b, i)
                    store(to + i, choose(x == x, choose(x < y, x, y), x))
            elif op == Op.MAX.value:
                for i in range(0, end, BYTES):
                    x, y = _at(a, i), _at(b, i)
                    store(to + i, choose(x == x, choose(x > y, x, y), x))
            elif op == Op.WHERE.value:
                for i in range(0, end, BYTES):
                    x = _at(a, i)
                    store(to + i, choose(x == x, choose(x != 0.0, _at(b, i), _at(c, i)), x))
            elif op == Op.SETTLE.value:
                for i in range(0, end, BYTES):
                    x, y, spread = _at(a, i), _at(b, i), _at(c, i)
                    size = choose(magnitude(y) > spread, magnitude(y), spread)
                    store(to + i, choose(magnitude(x - y) <= ROUND_OFF * size, y, x))
            elif op == Op.ABS.value:
                for i in range(0, end, BYTES):
                    store(to + i, magnitude(_at(a, i)))
            elif op == Op.FLOOR.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.floor(_at(a, i)))
            elif op == Op.ROUND.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.rint(_at(a, i)))
            elif op == Op.SQRT.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.sqrt(_at(a, i)))
            elif op == Op.EXP.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.exp(_at(a, i)))
            elif op == Op.LOG.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.log(_at(a, i)))
            elif op == Op.LOG1P.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.log1p(_at(a, i)))
            elif op == Op.SIN.value or op == Op.COS.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.sine(_at(a, i), 1.0 * (op == Op.COS.value)))
            elif op == Op.TANH.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.tanh(_at(a, i)))
            elif op == Op.SIGMOID.value:
                for i in range(0, end, BYTES):
                    store(to + i, elementary.sigmoid(_at(a, i)))
            elif op == Op.NDTRI.value:
                for i in range(0, end, BYTES):
                    store(to + i, random.normal_quantile(_at(a, i)))
            elif op == Op.AGENT.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.to_real(lanes.to_bits(load(ids + i))))
            elif op == Op.BIN.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.to_real(lanes.to_bits(load(ids + i)) & (BINS - 1)))
            elif op == Op.UNIFORM.value:
                for i in range(0, end, BYTES):
                    bits = random.philox(lanes.to_bits(load(ids + i)), lanes.words(0), literal)[0]
                    store(to + i, random.unit(bits))
            elif op == Op.GAMMA.value:
                for i in range(0, end, BYTES):
                    store(to + i, random.gamma(lanes.to_bits(load(ids + i)), literal, p))
            elif op == Op.LOOKUP.value:
                for i in range(0, end, BYTES):
                    _look_up(to, a, i, addresses[columns + literal], p)
            elif op == Op.LOAD.value:
                column = addresses[columns + literal]
                for i in range(0, end, BYTES):
                    store(to + i, lanes.gather_far(column, rows + i))
            elif op == Op.STORE.value:
                column = addresses[columns + target]
                if code[line, SELECTED]:
                    for i in range(0, end, 8):
                        poke(column + peek_index(rows + lanes.peek_near(selection + (i >> 2))), _one(a, i))
                else:
                    whole = 0 if len(order) else end & -BYTES
                    for i in range(0, whole, BYTES):
                        store(column + 8 * start + i, _at(a, i))
                    for i in range(whole, end, 8):
                        poke(column + peek_index(rows + i), _one(a, i))
            elif op == Op.SELECT.value:
                chosen = _select(a, b, c, d, full, selection, set_lanes)
            elif op == Op.GATHER.value:
                for i in range(0, end, BYTES):
                    store(to + i, lanes.gather_near(a[0], selection + (i >> 2)))
            elif op == Op.SUM.value:
                _sum(Op.SUM.value, a, b, c, end, totals + 2 * BYTES * target)
            elif op == Op.SUM_LT.value:
                _sum(Op.SUM_LT.value, a, b, c, end, totals + 2 * BYTES * target)
            elif op == Op.SUM_LE.value:
                _sum(Op.SUM_LE.value, a, b, c, end, totals + 2 * BYTES * target)
            elif op == Op.BINNED.value:
                _add_to_bins(a, b, end, selection * code[line, SELECTED], binned + 8 * BINS * target)

        start += count
        if start == ends[cell]:
            for k in range(2 * sums.shape[1]):
                for lane in range(WIDTH):
                    sums[cell, k >> 1, k & 1] += peek(totals + BYTES * k + 8 * lane)
                store(totals + BYTES * k, 0.0)
            cell += 1
