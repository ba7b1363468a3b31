"""Closeness and distances in rational arithmetic."""

import cmath
import math
from fractions import Fraction

import mpmath
import numpy as np

from samebits._core import dtypes
from tests.references.ranges import rounded

SINGLE = ("float16", "bfloat16", "float32")


def _size(real, imag):
    if imag == 0:
        return abs(real)
    square = real**2 + imag**2
    _, mantissa, exponent, _ = mpmath.sqrt(mpmath.mpf(square.numerator) / square.denominator)._mpf_
    return mantissa * Fraction(2) ** exponent


def _gap(a, b):
    """|a - b| and |b|."""
    ar, ai, br, bi = map(Fraction, (a.real, a.imag, b.real, b.imag))
    return _size(ar - br, ai - bi), _size(br, bi)


def is_close(a, b, rtol, atol, equal_nan, precision="float64"):
    if a == b or (equal_nan and cmath.isnan(a) and cmath.isnan(b)):
        return True
    if not (cmath.isfinite(a) and cmath.isfinite(b)):
        return False
    gap, size = _gap(a, b)
    if not (isinstance(a, int) and isinstance(b, int)):
        gap = rounded(gap, precision)
    relative = rounded(rounded(rtol, precision) * rounded(size, precision), precision)
    return gap <= rounded(rounded(atol, precision) + relative, precision)


def _values(array):
    return dtypes.widened(array).reshape(-1).tolist()


def isclose(a, b, *tolerance):
    single = all(dtypes.name_of(x.dtype) in SINGLE for x in (a, b))
    a, b = np.broadcast_arrays(a, b)
    precision = "float32" if single else "float64"
    pairs = zip(_values(a), _values(b), strict=True)
    return np.array([is_close(*p, *tolerance, precision) for p in pairs], bool).reshape(a.shape)


def _float(x):
    return math.inf if x >= 2**1024 else float(x)


def _distances(a, b):
    if a == b or (cmath.isnan(a) and cmath.isnan(b)):
        return 0, 0
    if not (cmath.isfinite(a) and cmath.isfinite(b)):
        return math.inf, math.inf
    gap, size = _gap(a, b)
    return _float(gap), _float(gap / size) if size else math.inf


def _ranks(array):
    """Each value's place among its dtype's, or None for a NaN."""
    if array.dtype.kind in "biu":
        return [int(x) for x in array.tolist()]
    if array.dtype.kind == "c":
        array = array.view(array.real.dtype)
    sign = 1 << 8 * array.itemsize - 1
    pairs = zip(_values(array), array.view(f"u{array.itemsize}").tolist(), strict=True)
    return [None if math.isnan(x) else bits if bits < sign else sign - bits for x, bits in pairs]


def _ulps(a, b):
    pairs = zip(_ranks(a), _ranks(b), strict=True)
    return max(
        (0 if x == y else 2**64 - 1 if None in (x, y) else abs(x - y) for x, y in pairs), default=0
    )


def check_comparison(result, a, b, *tolerance):
    if tolerance or a.dtype != b.dtype:
        differs = ~isclose(a, b, *(tolerance or (0, 0, True)))
    else:
        differs = a.copy().view(f"V{a.itemsize}") != b.copy().view(f"V{a.itemsize}")
    count, first, worst, absolute, relative, ulps = result
    places = [tuple(place) for place in np.argwhere(differs).tolist()]
    a, b = a[differs], b[differs]
    assert count == len(places)
    assert ulps == (_ulps(a, b) if a.dtype == b.dtype else None)
    found = list(map(_distances, _values(a), _values(b))) or [(0, 0)]
    gaps, ratios = zip(*found, strict=True)
    assert math.isclose(absolute, max(gaps), rel_tol=1e-15)
    assert math.isclose(relative, max(ratios), rel_tol=1e-15)
    assert (first, worst) == ((places[0], places[gaps.index(max(gaps))]) if places else ((), ()))


def check(case, result):
    arguments = case.arguments()
    if case.operator == "compare":
        check_comparison(result, *arguments)
    elif case.operator == "allclose":
        assert result is bool(isclose(*arguments).all())
    else:
        expected = isclose(*arguments)
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        assert result.tobytes() == expected.tobytes()
