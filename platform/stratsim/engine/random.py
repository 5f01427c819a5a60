"""Random numbers that are a pure function of a key and a 64-bit agent id."""

import math

from stratsim.engine.elementary import log, log_of_normal, polynomial
from stratsim.engine.kernels import inlined
from stratsim.engine.lanes import Lanes, choose, copysign, from_bits, magnitude, pack, reals, sqrt, words

_LOW = 0xFFFFFFFF

# Wichura (1988), algorithm AS 241: numerator and denominator for the centre, the tails and the far tails.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4, 4.5921953931549871457e4,
     1.3731693765509461125e4, 1.9715909503065514427e3, 1.3314166789178437745e2, 3.3871328727963666080),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4, 2.1213794301586595867e4,
     5.3941960214247511077e3, 6.8718700749205790830e2, 4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1, 1.27045825245236838258,
     3.64784832476320460504, 5.76949722146069140550, 4.63033784615654529590, 1.42343711074968357734),
    (1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2, 1.48103976427480074590e-1,
     6.89767334985100004550e-1, 1.67638483018380384940, 2.05319162663775882187, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3, 2.65321895265761230930e-2,
     2.96560571828504891230e-1, 1.78482653991729133580, 5.46378491116411436990, 6.65790464350110377720),
    (2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5, 7.86869131145613259100e-4,
     1.48753612908506148525e-2, 1.36929880922735805310e-1, 5.99832206555887937690e-1, 1.0),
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
