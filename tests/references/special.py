"""The special functions in mpmath's arithmetic, and the rejection samplers as published."""

import itertools
import math
import statistics

import mpmath
import numpy as np
from mpmath import inf, mpf, nan

from tests.bits import assert_canonical_nans, assert_same
from tests.references import wide
from tests.references.random import QUANTILE_ERROR, philox


def exactly(function, *arrays):
    """An mpmath function's values as long doubles. It is NaN wherever an argument is."""

    def one(*arguments):
        if any(map(math.isnan, arguments)):
            return np.longdouble(math.nan)
        value = mpf(function(*(mpf(float(each)) for each in arguments)))
        if not mpf("1e-4000") < abs(value) < mpf("1e4000"):
            return np.longdouble(float(value))
        return np.longdouble(mpmath.nstr(value, 22))

    with mpmath.workprec(90), np.errstate(all="ignore"):
        return np.vectorize(one, [np.longdouble])(*arrays)


@np.errstate(all="ignore")
def ulps(result, exact, least=0):
    """The errors, in units of the spacing at the exact result, or at `least` if that is larger."""
    limits = np.finfo(result.dtype)
    ceiling = np.ldexp(np.longdouble(1), limits.maxexp)  # Which an infinity stands for.
    result, exact = (np.clip(x.astype(np.longdouble), -ceiling, ceiling) for x in (result, exact))
    size = np.maximum(np.fmax(abs(exact), least), limits.smallest_normal)
    errors = np.ldexp(abs(result - exact), limits.nmant + 1 - np.frexp(size)[1])
    return np.where(
        np.isnan(result) & np.isnan(exact), 0, np.where(errors == errors, errors, np.inf)
    )


def erfcx(x):
    if x > 1e12:
        return 1 / (x * mpmath.sqrt(mpmath.pi))
    with mpmath.extraprec(90):
        return mpmath.exp(x * x) * mpmath.erfc(x) if x > -40 else inf


def log_ndtr(x):
    if x < 0:
        return mpmath.log(erfcx(-x / mpmath.sqrt(2)) / 2) - x * x / 2
    return mpmath.log1p(-mpmath.ncdf(-min(x, 99)))


def ndtri(p):
    if not 0 < p < 1:
        return {0: -inf, 1: inf}.get(p, nan)
    if p > 0.5:
        return -ndtri(1 - p)
    z = mpf(statistics.NormalDist().inv_cdf(float(p)))
    return z - (mpmath.ncdf(z) - p) / mpmath.npdf(z)


def _is_pole(x):
    return x <= 0 and (x == -inf or mpmath.isint(x))


def lgamma(x):
    return inf if _is_pole(x) or x == inf else mpmath.loggamma(x).real


def digamma(x):
    if _is_pole(x):
        return -inf if x == 0 else nan
    if x < 0:
        return mpmath.digamma(1 - x) - mpmath.pi * mpmath.cospi(x) / mpmath.sinpi(x)
    return mpmath.digamma(x)


def zeta(s, q):
    if s <= 1:
        return inf if s == 1 else nan
    if _is_pole(q):
        return inf
    if q == inf or (q < 0 and not mpmath.isint(s)):
        return 0 if q > 0 else nan
    # mpmath's own stops at an absolute error.
    count = int(max(s + 30 - q, 0))
    w = q + count
    rest = w / (s - 1) + 0.5
    factor = s / w / 2
    for j in range(2, 30, 2):
        rest += mpmath.bernoulli(j) * factor
        factor *= (s + j - 1) * (s + j) / (w * w * (j + 1) * (j + 2))
    return mpmath.fsum((q + k) ** -s for k in range(count)) + rest * w**-s


def bessel_i(order, x, scaled):
    if abs(x) > 1e30:
        size = 1 / mpmath.sqrt(2 * mpmath.pi * abs(x)) if scaled else inf
        return size * mpmath.sign(x) ** order
    return mpmath.besseli(order, x) * mpmath.exp(-abs(x) * scaled)


def incomplete_gamma(a, x, upper):
    if min(a, x) < 0 or (a == x and a in (0, inf)):
        return nan
    if {a, x} & {0, inf}:
        return (x > a) != bool(upper)
    if x > 2 * a + 50:
        beyond = mpmath.gammainc(a, x, regularized=True)
        return beyond if upper else 1 - beyond
    with mpmath.extraprec(200 + int(min(max(x - a, 0), 1500))):
        mass = mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1))
        below = mass * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6)
        return 1 - below if upper else below


def incomplete_gamma_bound(share):
    """In ULPs of float64. A far tail is the exponential of a large number."""
    return 100 - 25 * np.log(np.fmax(share, 1e-320))


def _slope(share, a):
    """By a central difference, for which the precision is raised."""
    with mpmath.extraprec(60):
        step = a * mpf(2) ** -45
        return (share(a + step) - share(a - step)) / (2 * step)


def gamma_slope(a, x):
    if x == 0:
        return 0
    density = mpmath.exp((a - 1) * mpmath.log(x) - x - mpmath.loggamma(a))
    return _slope(lambda t: incomplete_gamma(t, x, x > a), a) / density * (1 if x > a else -1)


def beta_slope(x, a, total):
    b = total - a
    if x == 0 or b == 0:
        return 0

    def below(p, q, y):
        series = mpmath.hyp2f1(p + q, 1, p + 1, y, maxterms=10**6)
        return y**p * (1 - y) ** q / (p * mpmath.beta(p, q)) * series

    slope = _slope(lambda t: -below(t, b, x) if x < a / total else below(b, t, 1 - x), a)
    return slope * mpmath.beta(a, b) / (x ** (a - 1) * (1 - x) ** b)


def _polynomial(of_degree):
    def value(x, n, *more):
        return nan if n > 2**20 else 0 if n <= -1 else of_degree(int(n), x, *more)

    return value


def _chebyshev(n, x, first):
    return mpmath.chebyt(n, x) + (first - x) * mpmath.chebyu(n - 1, x) if n else 1


def _hermite(n, x, scale):
    shrink = mpmath.sqrt(2 / scale)
    return mpmath.hermite(n, x / shrink) / shrink**n


# Each with its bound in ULPs, and the least size at which a ULP is taken.
FORMULAS = {
    "sin_pi": (lambda x: mpmath.sinpi(x) if abs(x) < inf else nan, 2, 0),
    "scaled_erfc": (lambda x: erfcx(abs(x)), 3, 0),
    "times_gaussian": (lambda y, x, rate: y * mpmath.exp(rate * min(x * x, 9999)), 3, 0),
    "ndtri": (ndtri, 4, 0),
    "log_gamma": (lgamma, 8, 0),
    "digamma": (digamma, 8, 0),
    "trigamma": (lambda x: zeta(mpf(2), x), 3, 0),
    "i0": (lambda x, scaled: bessel_i(0, x, scaled), 6, 0),
    "i1": (lambda x, scaled: bessel_i(1, x, scaled), 6, 0),
    "zeta": (zeta, 6, 0),
    "incomplete_gamma": (incomplete_gamma, None, 0),
    "gamma_slope": (gamma_slope, 1000, 0),
    "beta_slope": (beta_slope, 10**5, 0),
    "chebyshev": (_polynomial(_chebyshev), 32, 1),
    "hermite": (_polynomial(_hermite), 100, 1),
    "laguerre": (_polynomial(lambda n, x: mpmath.laguerre(n, 0, x)), 32, 1),
    "legendre": (_polynomial(mpmath.legendre), 32, 1),
}
_OF_C = {"asin": (np.arcsin, 2.5), "acos": (np.arccos, 2.5)}
_OF_C |= {"atan2": (np.arctan2, 2), "hypot": (np.hypot, 1.5)}


def _attempts(key, element):
    k0, k1, s0, s1 = key.view("<u4").tolist()
    for attempt in itertools.count():
        w = philox((element, attempt << 16, s0, s1), (k0, k1))
        yield tuple(math.ldexp((high << 32 | low) >> 11, -53) for low, high in (w[:2], w[2:]))


def _gamma(attempts, shape):
    if not shape < math.inf:
        return shape
    d = mpf(shape) - mpf(1) / 3
    for u, v in attempts:
        z = mpf(statistics.NormalDist().inv_cdf(u + 2**-54))
        cube = (1 + z / mpmath.sqrt(9 * d)) ** 3
        if cube > 0 and math.log1p(-v) < z * z / 2 + d * (1 - cube + mpmath.log(cube)):
            return d * cube
    return None


def _count(attempts, mean, mass, hat):
    if mean < 10:
        u, _ = next(attempts)
        totals = itertools.accumulate(map(mass, itertools.count()))
        return next(k for k, total in enumerate(totals) if total >= u)
    a, b, centre, scale = hat()
    for u, v in attempts:
        room = 0.5 - abs(u - 0.5)
        k = int(mpmath.floor(mpf(2 * a / room + b) * (u - 0.5) + centre))
        if k >= 0 and (1 - v) * scale / (a / room**2 + b) <= mass(k):
            return k
    return None


def _poisson(attempts, rate):
    def hat():
        b = 0.931 + 2.53 * math.sqrt(rate)
        return -0.059 + 0.02483 * b, b, rate + 0.43, 1.1239 + 1.1328 / (b - 3.4)

    def mass(k):
        return mpf(rate) ** k * mpmath.exp(-rate) / mpmath.factorial(k)

    return rate if rate == math.inf else _count(attempts, rate, mass, hat)


def _binomial(attempts, trials, p):
    n = int(trials)
    if p > 0.5:
        return n - _binomial(attempts, n, 1 - p)

    def mass(k):
        return mpmath.binomial(n, k) * mpf(p) ** k * (1 - mpf(p)) ** (n - k)

    def hat():
        deviation = math.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * deviation
        scale = (2.83 + 5.1 / b) * deviation * mass(int((n + 1) * p))
        return -0.0873 + 0.0248 * b + 0.01 * p, b, n * p + 0.5, scale

    return _count(attempts, n * p, mass, hat)


@mpmath.workprec(130)
def _check_draw(name, result, key, operands):
    law = {"gamma": _gamma, "poisson": _poisson, "binomial": _binomial}[name]
    rows = zip(*(each.ravel().tolist() for each in operands), strict=True)
    drawn = np.array([float(law(_attempts(key, i), *row)) for i, row in enumerate(rows)])
    if name == "gamma":
        error = 10 * QUANTILE_ERROR["float64"]
        np.testing.assert_allclose(result.ravel(), drawn, rtol=error, atol=error)
    else:
        assert_same(result.ravel(), drawn)


@np.errstate(all="ignore")
def check(case, result):
    name, arguments = case.subject.removeprefix("_"), case.arguments()
    key, *given = arguments[2:] if case.operator == "_map" else arguments[1:]
    operands = np.broadcast_arrays(*(np.asarray(each, case.dtype) for each in given))
    assert (result.dtype, result.shape) == (case.dtype, operands[0].shape)
    assert_canonical_nans(result)
    if key is not None:
        return _check_draw(name, result, key, operands)
    if name in _OF_C:
        function, bound = _OF_C[name]
        exact, least = function(*wide.widened(operands)), 0
        assert np.array_equal(np.signbit(result), np.signbit(exact) & (exact == exact))
    else:
        function, bound, least = FORMULAS[name]
        exact = exactly(function, *operands)
    if name == "incomplete_gamma":
        bound = incomplete_gamma_bound(exact)
    if name == "zeta":  # The terms on the two sides of zero may cancel.
        s, q = operands
        least = np.where(q < 0, abs(q - np.round(q)) ** -s, 0)
    errors = ulps(result, exact, least)
    assert (errors <= bound).all(), [x[errors > bound] for x in (errors, result, *operands)]
    return None
