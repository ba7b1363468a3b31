"""The mode's formulas: bit for bit where they are exact, and else against long doubles.

The C library's long double functions have 11 more bits than a double, and the special cases of C.
"""

import functools
import math

import mpmath
import numpy as np

from tests.bits import assert_canonical_nans, assert_same
from tests.references import wide
from tests.references.matmul import FMA
from tests.references.random import QUANTILE_ERROR
from tests.references.reductions import canonical


def _fma(a, b, c):
    return np.vectorize(FMA[a.dtype], [a.dtype])(a, b, c)


def _lerp(start, end, weight):
    near = abs(weight) < 0.5
    return _fma(np.where(near, weight, weight - 1), end - start, np.where(near, start, end))


def _with_nans(a, b, value):
    return np.where(np.isnan(a) | np.isnan(b), np.nan, value)


EXACT = {
    "subtract": np.subtract,
    "multiply_add": _fma,
    "lerp": _lerp,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "copysign": np.copysign,
    "fmod": np.fmod,
    "round": np.rint,
    "floor": np.floor,
    "maximum": lambda a, b: _with_nans(a, b, np.where(a < b, b, a)),
    "minimum": lambda a, b: _with_nans(a, b, np.where(b < a, b, a)),
    "clamp": lambda x, low, high: np.where(
        high < (raised := np.where(x < low, low, x)), high, raised
    ),
    "less": np.less,
    "less_or_equal": np.less_equal,
    "equal": np.equal,
    "threshold_backward": lambda grad, x, threshold: np.where(x <= threshold, 0, grad),
}

# With their bounds in ULPs.
ROUNDED = {
    "log1p": (np.log1p, 2.5),
    "log2": (np.log2, 1),
    "log10": (np.log10, 1),
    "pow": (np.power, 2),
    "exp2": (np.exp2, 2),
    "sin": (np.sin, 1.5),
    "cos": (np.cos, 1.5),
}


@np.errstate(all="ignore")
def worst_ulps(name, result, *operands):
    """The largest error, in units of the spacing at the exact result."""
    limits = np.finfo(result.dtype)
    exact = ROUNDED[name][0](*wide.widened(operands))
    assert np.array_equal(np.isnan(result), np.isnan(exact))
    result, exact = result[~np.isnan(exact)], exact[~np.isnan(exact)]
    assert np.array_equal(np.signbit(result), np.signbit(exact))
    ceiling = np.ldexp(np.longdouble(1), limits.maxexp)  # Which an infinity stands for.
    result, exact = (np.minimum(abs(each), ceiling) for each in (result.astype(exact.dtype), exact))
    exponent = np.frexp(np.maximum(exact, limits.smallest_normal))[1] - 1
    return float(np.ldexp(abs(result - exact), limits.nmant - exponent).max())


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


@mpmath.workprec(80)
def _normal_share(x):
    def share(x):
        return np.longdouble(mpmath.nstr(mpmath.ncdf(float(x)), 22) if abs(x) < 50 else x > 0)

    return np.vectorize(share)(x)


def _activation(name, x):
    """The factor that multiplies x, and its derivative."""
    pi = np.arccos(np.longdouble(-1))
    if name == "gelu":
        return _normal_share(x), np.exp(-x * x / 2) / np.sqrt(2 * pi)
    u, slope = x, 1
    if name == "gelu_tanh":
        cubic, factor = np.longdouble("0.044715"), 2 * np.sqrt(2 / pi)
        u, slope = factor * x * (1 + cubic * x * x), factor * (1 + 3 * cubic * x * x)
    return _sigmoid(u), _sigmoid(u) * _sigmoid(-u) * slope


def _check_activation(name, result, *operands):
    *grad, x = wide.widened(operands)
    if name == "gelu_tanh_backward":  # Which has its limits at the infinities, too.
        x = np.clip(x, -1000, 1000)
    share, slope = _activation(name.removesuffix("_backward"), x)
    if grad:
        exact, size = grad[0] * (share + x * slope), abs(grad[0]) * 8
    else:
        exact, size = x * share, abs(x) if name == "gelu" else np.minimum(abs(x), 1)
    # An infinite gradient times a slope that has underflowed is NaN.
    known = np.isfinite(grad[0]) & np.ones(x.shape, bool) if grad else ...
    wide.assert_close(result[known], exact[known], result.dtype, size[known], epsilons=3)


def _check_erfinv(result, x):
    inverse = lambda x: float(mpmath.erfinv(x)) if abs(x) <= 1 else math.nan  # noqa: E731
    exact = np.vectorize(inverse)(x.astype(np.float64))
    tiny = 2 * np.finfo(x.dtype).smallest_subnormal
    np.testing.assert_allclose(result, exact, rtol=QUANTILE_ERROR[x.dtype.name], atol=tiny)


def _convert(x, dtype):
    if dtype != "int64":
        return x.astype(dtype)
    limit = lambda x: int(min(max(x, -(2**63)), 2**63 - 1)) if x == x else 0  # noqa: E731
    return np.array([limit(each) for each in x.tolist()], np.int64)


def _scan(x, dim, product):
    doubles = np.atleast_1d(x).astype(np.float64)
    running = np.cumprod(doubles, dim) if product else np.cumsum(doubles + 0.0, dim)
    return canonical(running.astype(x.dtype).reshape(x.shape))


def _product(x, dim, keepdim):
    doubles = np.moveaxis(np.atleast_1d(x).astype(np.float64), dim, 0)
    total = functools.reduce(np.multiply, doubles, np.ones(doubles.shape[1:])).astype(x.dtype)
    return canonical(np.expand_dims(total, dim) if keepdim else total)


@np.errstate(all="ignore")
def check(case, result):
    if case.operator != "_map":
        return assert_same(result, globals()[case.operator](*case.arguments()))
    name, (_, _, _, *arguments) = case.subject.removeprefix("_"), case.arguments()
    if name == "convert":
        return assert_same(result, _convert(*arguments, case.variant.removeprefix("to ")))
    operands = np.broadcast_arrays(*(np.asarray(each, case.dtype) for each in arguments))
    assert (result.dtype, result.shape) == (case.dtype, operands[0].shape)
    assert_canonical_nans(result)
    if name in EXACT:
        assert_same(result, canonical(EXACT[name](*operands).astype(case.dtype)))
    elif name in ROUNDED:
        assert worst_ulps(name, result, *operands) <= ROUNDED[name][1]
    elif name == "erfinv":
        _check_erfinv(result, *operands)
    else:
        _check_activation(name, result, *operands)
    return None
