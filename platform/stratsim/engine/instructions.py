"""The instruction set, shared by the assembler and the interpreter.

An instruction is a row of integers: its `Op`, whether it runs on the selected agents only, its target,
and up to OPERANDS operands. Each has a row of OPERANDS real weights beside it. Targets and operands are
byte offsets from the first register; constants lie below it, at negative offsets.
"""

from enum import IntEnum

from stratsim.engine.lanes import BYTES

TILE = 1024
"""How many agents a register holds: enough to hide the dispatch, few enough to stay in cache."""

REGISTER = 8 * TILE + BYTES
"""Bytes between registers. The extra vector keeps them out of each other's cache sets."""

BINS = 256
OPERANDS = 4
OP, SELECTED, TARGET, FIRST = range(4)

Op = IntEnum(
    "Op",
    "LINEAR1 LINEAR2 LINEAR3 LINEAR4 SIZES MUL DIV MOD POW LT LE EQ MIN MAX WHERE SETTLE "
    "ABS FLOOR ROUND SQRT EXP LOG LOG1P SIN COS TANH SIGMOID NDTRI "
    "AGENT BIN UNIFORM GAMMA LOOKUP LOAD STORE SELECT GATHER SUM SUM_LT SUM_LE BINNED",
)
