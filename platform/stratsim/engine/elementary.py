"""Elementary functions on lanes, within a few units in the last place over the whole range.

Calls into the C library handle one value at a time, so these are series after a range reduction.
"""

import math

from stratsim.engine.kernels import inlined
from stratsim.engine.lanes import (
    Lanes,
    choose,
    copysign,
    floor,
    fma,
    from_bits,
    libm_cos,
    libm_sin,
    magnitude,
    pack,
    reals,
    remainder,
    rint,
    to_bits,
    unordered,
)

_LN2, _LN2_REST = math.log(2), 2.3190468138462996e-17
_HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)
_TWO_52 = 2.0**52  # adding it leaves a whole number in the low bits of a float
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))
_SIN_SERIES = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(17, 1, -2))
_COS_SERIES = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(18, -1, -2))


@inlined
def polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Horner's rule, highest power first."""
    total = reals(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


@inlined
def truth(holds: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """A comparison of a and b as 1 or 0; NaN if either is, so that no comparison hides one."""
    return choose(unordered(a, b), math.nan, choose(holds, 1.0, 0.0))


@inlined
def modulo(a: Lanes, b: Lanes) -> Lanes:
    """Python's a % b, which has the sign of b."""
    rest = remainder(a, b)
    return choose(rest * copysign(1.0, b) < 0.0, rest + b, rest)


@inlined
def _two_to(k: Lanes) -> Lanes:
    return from_bits(to_bits(k + (_TWO_52 + 1023)) << 52)


@inlined
def _split_exp(x: Lanes) -> tuple[Lanes, Lanes]:
    """k and m with exp(x) = 2^k (1 + m)."""
    k = rint(x * (1 / _LN2))
    r = fma(k, -_LN2_REST, fma(k, -_LN2, x))
    return k, fma(r * r, polynomial(_EXP_SERIES, r), r)


@inlined
def exp(x: Lanes) -> Lanes:
    k, m = _split_exp(choose(x > 710.0, 710.0, choose(x < -746.0, -746.0, x)))
    half = floor(k * 0.5)  # two factors reach subnormal results and overflow without special cases
    return (m + 1.0) * _two_to(half) * _two_to(k - half)


@inlined
def sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + exp(0.0 - x))


@inlined
def tanh(x: Lanes) -> Lanes:
    size = magnitude(x)
    k, m = _split_exp(choose(size > 20.0, 40.0, size + size))
    scale = _two_to(k)
    expm1 = fma(scale, m, scale - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)


@inlined
def log_of_normal(x: Lanes) -> Lanes:
    """log(x) for finite x of at least 2^-1022: x = 2^k m with m near 1, and log(m) = 2 atanh(s)."""
    shifted = to_bits(x) + (0x3FF0000000000000 - 0x3FE6A09E667F3BCD)
    k = from_bits((shifted >> 52) | 0x4330000000000000) - (_TWO_52 + 1023)
    f = from_bits((shifted & 0x000FFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD) - 1.0
    s = f / (f + 2.0)
    z = s * s
    return fma(k, _LN2, f + fma(k, _LN2_REST, s * fma(z, polynomial(_ATANH_SERIES, z), 0.0 - f)))


@inlined
def log(x: Lanes) -> Lanes:
    subnormal = x < 2.0**-1022
    value = log_of_normal(choose(subnormal, x * _TWO_52, x)) - choose(subnormal, 52 * _LN2, 0.0)
    return choose(x > 0.0, choose(x < math.inf, value, x), choose(x == 0.0, -math.inf, math.nan))


@inlined
def log1p(x: Lanes) -> Lanes:
    total = x + 1.0
    lost = (x - (total - 1.0)) / total
    return log(total) + choose(lost == lost, lost, 0.0)


@inlined
def sine(x: Lanes, quarter_turns: float) -> Lanes:
    """sin(x) for 0 quarter turns and cos(x) for 1."""
    k = rint(x * (2 / math.pi))
    r = fma(k, -_HALF_PI[2], fma(k, -_HALF_PI[1], fma(k, -_HALF_PI[0], x)))
    z = r * r
    quadrant = k + quarter_turns - 4.0 * floor((k + quarter_turns) * 0.25)
    odd = magnitude(quadrant - 2.0) == 1.0
    value = choose(odd, polynomial(_COS_SERIES, z), fma(r * z, polynomial(_SIN_SERIES, z), r))
    value = choose(quadrant >= 2.0, 0.0 - value, value)
    huge = magnitude(x) > 1e9
    if pack(huge):
        value = choose(huge, libm_cos(x) if quarter_turns else libm_sin(x), value)
    return value
