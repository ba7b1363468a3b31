"""The special functions keep the bounds of docs/special.md, and have torch's special cases.

`//tests/mode:special_errors` measures the same errors on many more points.
"""

import functools
import math
import zlib
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
import torch
from torch import special

import samebits
from tests.references import special as exact

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def no_least(*_):
    return 0


class Function(NamedTuple):
    """One line of the documented table.

    Attributes:
        call: torch's.
        reference: One of NumPy's for long doubles, or else one in mpmath's arithmetic.
        bound: In ULPs.
        domains: For each operand, the ranges that it is drawn from.
        least: The least size at which a ULP is taken, as a function of the operands.
    """

    call: object
    reference: object
    bound: float
    domains: tuple
    least: object = no_least


# A range that does not hold 0 is drawn from by its logarithm.
POSITIVE = [(1e-320, 1e308), (1e-3, 1e3), (0, 1), (0, 3), (0, 10)]
REAL = [*POSITIVE, (-1e-320, -1e308), (-1, 0), (-10, 0)]
UNIT = [(-1, 1), (1e-320, 1), (0.99, 1), (-0.999999, -1)]
POWERS = [*REAL, (60, 100), (680, 720)]
TAILS = [*REAL, (-30, 30), (-40, -25), (25, 40)]
LEFT = [(-3, 0), (-30, 0), (-1e-3, -1e4)]
SHAPES = [(1e-9, 1), (0, 3), (0, 30), (100, 3000)]


def _one(*_):
    return 1


def _reflected(reference):
    return lambda x: np.fmax(abs(exact.exactly(reference, 1 - x)), 1)


def _bessel(order, scaled):
    return lambda x: exact.bessel_i(order, x, scaled)


def _polygamma(n, bound, domain):
    def reference(x):
        return (-1) ** (n + 1) * math.factorial(n) * exact.zeta(mpmath.mpf(n + 1), x)

    return Function(functools.partial(torch.polygamma, n), reference, bound, (domain,))


FUNCTIONS = {
    "asin": Function(torch.asin, np.arcsin, 2.5, (UNIT,)),
    "acos": Function(torch.acos, np.arccos, 2.5, (UNIT,)),
    "atan": Function(torch.atan, np.arctan, 2, (REAL,)),
    "atan2": Function(torch.atan2, np.arctan2, 2, (REAL, REAL)),
    "hypot": Function(torch.hypot, np.hypot, 1.5, (REAL, REAL)),
    "remainder": Function(torch.remainder, np.remainder, 0.501, (REAL, REAL)),
    "floor_divide": Function(torch.floor_divide, np.floor_divide, 2, (REAL, REAL)),
    "sinh": Function(torch.sinh, np.sinh, 3, (POWERS,)),
    "cosh": Function(torch.cosh, np.cosh, 3, (POWERS,)),
    "asinh": Function(torch.asinh, np.arcsinh, 3, (REAL,)),
    "acosh": Function(torch.acosh, np.arccosh, 3, ([(1, 1e308), (1, 1.001), (1, 3)],)),
    "atanh": Function(torch.atanh, np.arctanh, 3, (UNIT,)),
    "sinc": Function(torch.sinc, mpmath.sincpi, 4, (REAL,)),
    "erfc": Function(torch.erfc, lambda x: mpmath.erfc(max(min(x, 99), -99)), 5, (TAILS,)),
    "erfcx": Function(special.erfcx, exact.erfcx, 6, (TAILS,)),
    "ndtr": Function(special.ndtr, lambda x: mpmath.ncdf(max(min(x, 99), -99)), 1, (TAILS,), _one),
    "log_ndtr": Function(special.log_ndtr, exact.log_ndtr, 7, (TAILS,)),
    "ndtri": Function(
        special.ndtri, exact.ndtri, 4, ([(0, 1), (1e-320, 1), (1e-9, 1), (0.99, 1)],)
    ),
    "entr": Function(special.entr, lambda x: -x * mpmath.log(x) if x else 0, 2.5, (POSITIVE,)),
    "xlog1py": Function(
        special.xlog1py,
        lambda x, y: x * mpmath.log1p(y),
        4,
        ([(-9, 9)], [(-1, 1), (1e-30, 1e30)]),
    ),
    "logaddexp2": Function(torch.logaddexp2, np.logaddexp2, 3, (REAL, REAL), _one),
    "lgamma": Function(torch.lgamma, exact.lgamma, 8, (POSITIVE,)),
    "lgamma, left": Function(torch.lgamma, exact.lgamma, 8, (LEFT,), _reflected(exact.lgamma)),
    "digamma": Function(torch.digamma, exact.digamma, 8, (POSITIVE,)),
    "digamma, left": Function(torch.digamma, exact.digamma, 8, (LEFT,), _reflected(exact.digamma)),
    "trigamma": _polygamma(1, 3, POSITIVE),
    "trigamma, left": _polygamma(1, 8, LEFT[:2]),
    "polygamma": _polygamma(4, 6, [(1e-30, 1e30), (0, 20)]),
    "polygamma, left": _polygamma(3, 10, LEFT[:2]),
    "zeta": Function(special.zeta, exact.zeta, 6, ([(1, 2), (1, 60)], POSITIVE)),
    "i0": Function(torch.i0, _bessel(0, 0), 6, (POWERS,)),
    "i0e": Function(special.i0e, _bessel(0, 1), 6, (REAL,)),
    "i1": Function(special.i1, _bessel(1, 0), 6, (POWERS,)),
    "i1e": Function(special.i1e, _bessel(1, 1), 6, (REAL,)),
    "spherical_bessel_j0": Function(special.spherical_bessel_j0, mpmath.sinc, 3, (REAL,)),
}


def _drawn(random, ranges, count, dtype):
    limits = np.finfo(dtype)

    def within(low, high):
        if low == 0 or high == 0 or (low < 0) != (high < 0):
            return random.uniform(low, high, count)
        ends = np.clip([abs(low), abs(high)], float(limits.smallest_subnormal), float(limits.max))
        return np.sign(low) * np.exp(random.uniform(*sorted(np.log(ends)), count))

    return random.permutation(np.concatenate([within(*each) for each in ranges]))[:count].astype(
        dtype
    )


def _ours(call, *arrays):
    with samebits.reproducible():
        return call(*map(torch.from_numpy, arrays)).numpy()


def largest_error(name, dtype, count):
    """In ULPs, and its operands. A reference of NumPy's takes a hundred times more points."""
    call, reference, _, domains, least = FUNCTIONS[name]
    is_quick = isinstance(reference, np.ufunc)
    random = np.random.default_rng(zlib.crc32(name.encode()))
    operands = [_drawn(random, each, count * (100 if is_quick else 1), dtype) for each in domains]
    with np.errstate(all="ignore"):
        wide = [each.astype(np.longdouble) for each in operands]
        expected = reference(*wide) if is_quick else exact.exactly(reference, *operands)
    errors = exact.ulps(_ours(call, *operands), expected, least(*operands))
    return errors.max(), [each[errors.argmax()] for each in operands]


@each_dtype
@pytest.mark.parametrize("name", FUNCTIONS)
def test_bound(name, dtype):
    error, operands = largest_error(name, dtype, 100)
    assert error <= FUNCTIONS[name].bound, operands


@each_dtype
@pytest.mark.parametrize("upper", [0, 1])
def test_bound_of_the_incomplete_gamma_function(upper, dtype):
    assert incomplete_gamma_error(upper, dtype, 100) <= 1


def incomplete_gamma_error(upper, dtype, count):
    """The largest, over its documented bound."""
    random = np.random.default_rng(upper)
    a = _drawn(random, SHAPES, count, dtype)
    x = abs(a + np.sqrt(a + 1) * _drawn(random, [(-2, 2), (-9, 9), (0, 40)], count, dtype))
    expected = exact.exactly(exact.incomplete_gamma, a, x, upper)
    errors = exact.ulps(_ours(torch.igammac if upper else torch.igamma, a, x), expected)
    return (errors / (1 if dtype == "float32" else exact.incomplete_gamma_bound(expected))).max()


def slope_errors(count):
    """Those of the gradients of gamma and of beta samples, over their documented bounds."""
    random = np.random.default_rng(0)
    a, b = (_drawn(random, [(1e-4, 1), *SHAPES[1:]], count, "float64") for _ in range(2))
    gamma, beta = random.gamma(a).clip(1e-300), random.beta(a, b).clip(1e-300, 1 - 2**-53)
    ways = [
        (torch._standard_gamma_grad, exact.gamma_slope, (a, gamma), 1e-12),
        (torch._dirichlet_grad, exact.beta_slope, (beta, a, a + b), 1e-11 + 1e-14 * a / b),
    ]
    return [
        (abs(_ours(call, *given) / exact.exactly(reference, *given) - 1) / bound).max()
        for call, reference, given, bound in ways
    ]


def test_bounds_of_the_gradients_of_samples():
    assert np.max(slope_errors(60)) <= 1


_EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, -0.75, math.inf, -math.inf, math.nan]
# Where we give the limit, or an exact zero, and torch does not.
_BETTER = {
    "sinc": dict.fromkeys([1, -1, 2, -2], 0),
    "trigamma": {-1: math.inf, -2: math.inf},
    "i0": {math.inf: math.inf, -math.inf: math.inf},
    "i1": {math.inf: math.inf, -math.inf: -math.inf},
    "polygamma": {math.inf: 0},
}
_CALLS = {
    name: (each.call, len(each.domains)) for name, each in FUNCTIONS.items() if "," not in name
}
_CALLS |= {"igamma": (torch.igamma, 2), "igammac": (torch.igammac, 2)}


@each_dtype
@pytest.mark.parametrize("name", _CALLS)
def test_special_cases_are_torchs(name, dtype):
    call, count = _CALLS[name]
    edges = torch.tensor(_EDGES, dtype=getattr(torch, dtype))
    operands = [edges] if count == 1 else torch.cartesian_prod(edges, edges).unbind(1)
    if name in ("zeta", "igamma", "igammac"):  # Whose NaNs and infinities torch takes as they come.
        operands = [each[(operands[0] + operands[1]).isfinite()] for each in operands]
    expected = call(*operands)
    for x, y in _BETTER.get(name, {}).items():
        expected[edges == x] = y
    found = samebits.reproducible()(call)(*operands)
    torch.testing.assert_close(found, expected, equal_nan=True)
    if name in ("asin", "atan", "atan2", "sinh", "asinh", "atanh", "lgamma"):
        assert torch.equal(found.signbit(), expected.signbit() & ~expected.isnan())


@each_dtype
def test_exact_values(dtype):
    with samebits.reproducible():
        zero, one = torch.tensor([0, 1], dtype=getattr(torch, dtype))
        for call in torch.cosh, torch.erfc, special.erfcx, torch.i0, special.i0e, torch.sinc:
            assert call(zero) == 1
        assert torch.hypot(one * 5, one * 12) == 13
        assert special.ndtri(one / 2) == one.lgamma() == (one * 2).lgamma() == one.acos() == 0
        assert (-one).acos() == one.asin() * 2 == one.atan() * 4 == one * math.pi


@each_dtype
def test_a_floored_quotient_is_exact_while_it_is_short(dtype):
    """Just above and below whole quotients, where `a / b` rounds to the wrong side."""
    random = np.random.default_rng(0)
    b = _drawn(random, [(-9, 9)], 9999, dtype)
    limit = 2 ** (np.finfo(dtype).nmant - 1)
    a = b * _drawn(random, [(1, limit), (-1, -limit)], 9999, dtype).round()
    expected = np.floor_divide(a.astype(np.longdouble), b)
    assert np.array_equal(_ours(torch.floor_divide, a, b), expected)
    assert not np.array_equal(np.floor(a / b), expected)


def test_an_element_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(0)
    a, x = (torch.from_numpy(_drawn(random, SHAPES, 64, "float64")) for _ in range(2))
    calls = torch.igamma, torch.igammac, torch._standard_gamma_grad, special.legendre_polynomial_p
    with samebits.reproducible():
        for call in (*calls, lambda a, x: special.zeta(a.round() + 2, x - 3)):
            alone = torch.stack([call(*pair) for pair in zip(a, x, strict=True)])
            assert samebits.fingerprint(call(a, x)) == samebits.fingerprint(alone)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x.polygamma(-1)", "n must be at least 0"),
        ("x.mvlgamma(0)", "p must be at least 1"),
        ("x.long().hypot(x.long())", "expected a floating tensor"),
        ("x.igamma(x[:2])", "igamma: the shapes"),
        ("special.legendre_polynomial_p(x, 2**40)", "the degree must be at most"),
    ],
)
def test_bad_input(call, message):
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call, {"x": torch.ones(3), "special": special})
