"""Arithmetic on settings, such as a bound or a learning rate, in exact fractions.

Python's own floats obey the caller's rounding mode, and its `math` and `**` go through libm.
"""

import math
from fractions import Fraction

_BITS = 128
_PI = 0x3_243F6A88_85A308D3_13198A2E_03707344  # In units of 2⁻¹²⁸.


def nearest(x: Fraction) -> float:
    """The nearest float, with ties to even."""
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    if abs(x) < Fraction(2) ** exponent:
        exponent -= 1
    unit = max(exponent - 52, -1074)
    return math.ldexp(round(x / Fraction(2) ** unit), unit)  # Which is exact.


def root(square: Fraction) -> float:
    """The square root."""
    scaled = math.isqrt(square.numerator * square.denominator << 2 * _BITS)
    return nearest(Fraction(scaled, square.denominator << _BITS))


def inverse_root(count: int) -> float:
    """1/√count, and 0 for a count of 0: the bound of most initial weights."""
    return root(Fraction(1, count)) if count else 0.0


def sine_squared(turns: Fraction) -> Fraction:
    """sin²(π · turns), to about 120 binary places."""
    turns = min(turns % 1, -turns % 1)
    angle = _PI * turns.numerator // turns.denominator
    total, term, power = 0, angle, 1
    while term:
        total += term if power % 4 == 1 else -term
        term = (term * angle * angle >> 2 * _BITS) // ((power + 1) * (power + 2))
        power += 2
    return Fraction(total * total, 1 << 2 * _BITS)
