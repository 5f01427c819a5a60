"""Random numbers that are a pure function of a key and a 64-bit agent id."""

import math

from stratsim.engine.elementary import log, log_of_normal, polynomial
from stratsim.engine.kernels import inlined
from stratsim.engine.lanes import Lanes, choose, copysign, from_bits, magnitude, pack, reals, sqrt, words

_LOW = 0xFFFFFFFF

# Wichura (1988), algorithm AS 241: numerator and denominator for the centre, the tails and the far tails.
# fmt: off
_CENTRE = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)
_TAIL = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)
_FAR_TAIL = (
    (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
    (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0),
)
# fmt: on


@inlined
def philox(low: Lanes, high: Lanes, key: int) -> tuple[Lanes, Lanes]:
    """Philox4x32-10 (Salmon et al. 2011) of a 128-bit counter, given and returned as two 64-bit halves."""
    # The upper half of each word is left dirty between rounds; the multiplications ignore it.
    a, b, c, d = low, low >> 32, high, high >> 32
    for turn in range(10):
        first, second = (a & _LOW) * 0xD2511F53, (c & _LOW) * 0xCD9E8D57
        a = (second >> 32) ^ b ^ (key + turn * 0x9E3779B9)
        c = (first >> 32) ^ d ^ ((key >> 32) + turn * 0xBB67AE85)
        b, d = second, first
    return (b << 32) | (a & _LOW), (d << 32) | (c & _LOW)


@inlined
def unit(bits: Lanes) -> Lanes:
    """The midpoint of one of 2^52 equal parts of (0, 1), so never 0 or 1."""
    return from_bits((bits >> 12) | 0x3FF0000000000000) - (1.0 - 2.0**-53)


@inlined
def normal_quantile(u: Lanes) -> Lanes:
    """The inverse of the standard normal CDF, for u strictly between 0 and 1."""
    q = u - 0.5
    central = magnitude(q) <= 0.425
    square = 0.180625 - q * q
    r = sqrt(0.0 - log_of_normal(choose(q < 0.0, u, 1.0 - u)))
    above = choose(central, q * polynomial(_CENTRE[0], square), polynomial(_TAIL[0], r - 1.6))
    below = choose(central, polynomial(_CENTRE[1], square), polynomial(_TAIL[1], r - 1.6))
    far = r > 5.0
    if pack(far):
        above = choose(far, polynomial(_FAR_TAIL[0], r - 5.0), above)
        below = choose(far, polynomial(_FAR_TAIL[1], r - 5.0), below)
    return copysign(above / below, q)


@inlined
def gamma_attempt(x: Lanes, u: Lanes, shape: float) -> Lanes:
    """Marsaglia and Tsang's (2000) gamma variate from a normal x and a uniform u; 0 where it is rejected."""
    d = shape - 1 / 3
    root = 1.0 + x * (1 / math.sqrt(9 * d))
    v = root * root * root
    return choose(log_of_normal(u) < 0.5 * x * x + d * (1.0 - v + log(v)), d * v, 0.0)


@inlined
def gamma(ids: Lanes, key: int, shape: float) -> Lanes:
    """A standard gamma variate of shape >= 1. Each attempt has its own counter, so lanes are independent."""
    value, attempt = reals(0.0), 0
    while pack(value == 0.0):
        first, second = philox(ids, words(attempt), key)
        value = choose(value == 0.0, gamma_attempt(normal_quantile(unit(first)), unit(second), shape), value)
        attempt += 1
    return value
