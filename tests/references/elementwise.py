"""The elementwise functions in mpmath, and their derivatives in wider floats."""

import mpmath
import numpy as np

from tests.bits import assert_canonical_nans

BOUNDS = {"exp": 1.5, "expm1": 1.5, "tanh": 2.5, "sigmoid": 2.5, "elu": 1.5}
BOUNDS |= {"log": 1.5, "erf": 2.5, "sqrt": 0.5}

_EXACT = {
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "tanh": mpmath.tanh,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "elu": lambda x, alpha=1: x if x > 0 else alpha * mpmath.expm1(x),
    "log": mpmath.log,
    "erf": mpmath.erf,
    "sqrt": mpmath.sqrt,
}

_SLOPES = {
    "exp": lambda y: y,
    "expm1": np.exp,
    "tanh": lambda y: (1 - y) * (1 + y),
    "sigmoid": lambda y: y * (1 - y),
    "elu": lambda x, alpha: np.where(x > 0, 1, alpha * np.exp(x)),
    "erf": lambda x: np.exp(-x * x) * 2 / np.sqrt(np.arccos(np.longdouble(-1))),
}


@mpmath.workprec(120)
def worst_ulps(name, inputs, results, *scalars):
    """The largest error, in units of the spacing at the exact result."""
    limits = np.finfo(inputs.dtype)
    scalars = [float(inputs.dtype.type(each)) for each in scalars]
    # An infinity stands for the power of two that follows the largest number.
    ceiling = mpmath.ldexp(1, limits.maxexp)
    worst = 0
    for x, y in zip(inputs.reshape(-1).tolist(), results.reshape(-1).tolist(), strict=True):
        unbounded = name in ("log", "sqrt")
        assert (x != x or (unbounded and x < 0)) == (y != y), (x, y)
        if y != y:
            continue
        if unbounded and x in (0, np.inf):
            assert y == (-np.inf if (name, x) == ("log", 0) else x), (x, y)
            continue
        # Nothing changes past this, and mpmath is slow there.
        near = x if unbounded or (name == "elu" and x > 0) else min(max(x, -2000), 2000)
        exact = min(_EXACT[name](mpmath.mpf(near), *scalars), ceiling)
        exponent = max(mpmath.frexp(exact)[1] - 1 if exact else limits.minexp, limits.minexp)
        error = abs(min(mpmath.mpf(y), ceiling) - exact)
        worst = max(worst, float(mpmath.ldexp(error, limits.nmant - exponent)))
    return worst


@np.errstate(all="ignore")
def check(case, result):
    name = case.operator.removesuffix("_backward")
    arguments = case.arguments()
    assert (result.dtype, result.shape) == (arguments[0].dtype, arguments[0].shape)
    assert_canonical_nans(result)
    if name == case.operator:
        x, *scalars = arguments
        # The product with alpha can double the error in ULPs, and rounds once more.
        assert worst_ulps(name, x, result, *scalars) <= (3.5 if scalars else BOUNDS[name])
        if name not in ("exp", "sigmoid", "log"):
            assert np.array_equal(np.signbit(result[x == 0]), np.signbit(x[x == 0]))
        return
    grad, kept, *scalars = arguments
    dtype, limits = result.dtype.type, np.finfo(result.dtype)
    if name in ("log", "sqrt"):
        expected = grad / (kept if name == "log" else 2 * kept)
    else:
        slope = _SLOPES[name](kept.astype(np.longdouble), *map(dtype, scalars))
        expected = grad * slope.astype(dtype)
    tiny = 2 * limits.smallest_subnormal
    np.testing.assert_allclose(result, expected, rtol=6 * limits.eps, atol=tiny)
