"""Python's own arithmetic inside the mode."""

import cmath
import math
import random
import statistics
import threading
from fractions import Fraction
from math import cos

import mpmath
import pytest
import torch

import samebits
from samebits._core import exact

_EDGES = [0.0, 5e-324, 3e-310, 1e-200, 0.5, 1 - 2**-53, 1.0, 1 + 2**-52, 2.0, 3.0, 709.7, 710.4]
_EDGES += [745.0, 746.0, 1075.0, 1e22, 1.7e308, math.inf, math.nan]
_EDGES += [-each for each in _EDGES]

_REFERENCES = {
    **{
        name: getattr(mpmath, name)
        for name in """
            acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p sin sinh tan
            tanh
        """.split()  # noqa: SIM905
    },
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "erfc": lambda x: mpmath.erfc(max(min(x, 30), -30)),
    "exp2": lambda x: mpmath.mpf(2) ** x,
    "log2": lambda x: mpmath.log(x, 2),
}


def _outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)


def _nearest(reference, *args):
    with mpmath.workprec(200):
        value = reference(*map(mpmath.mpf, args))
        if abs(value) < mpmath.ldexp(1, -1100):
            return 0.0
        return exact.nearest(int(mpmath.sign(value)) * value.man * Fraction(2) ** value.exp)


def _check(function, reference, arguments):
    """Python's exceptions and special values stay, and all else is correctly rounded."""
    with samebits.reproducible():
        found = [_outcome(function, *args) for args in arguments]
    for args, ours in zip(arguments, found, strict=True):
        stock = _outcome(function, *args)
        if isinstance(stock, complex):
            assert ours == pytest.approx(stock, rel=1e-15, nan_ok=True), args
        elif isinstance(stock, float) and all(map(math.isfinite, (stock, *args))) and all(args):
            assert ours == _nearest(reference, *args), args
            assert math.copysign(1, ours) == math.copysign(1, stock), args
        else:
            assert repr(ours) == repr(stock), args


def _numbers(count, seed=0):
    draw = random.Random(seed)
    reaches = draw.choices([1, 1, 4, 30, 750], k=count)
    ordinary = [draw.uniform(-reach, reach) for reach in reaches]
    return ordinary + [math.ldexp(x, draw.randint(-1070, 1010)) for x in ordinary[: count // 4]]


@pytest.mark.parametrize("name", _REFERENCES)
def test_function_is_correctly_rounded(name):
    near_zeros = [math.pi, math.pi / 2, math.ldexp(6381956970095103, 797), 26.6, 27.2]
    arguments = [(x,) for x in (*_EDGES, *near_zeros, *_numbers(400))]
    _check(getattr(math, name), _REFERENCES[name], arguments)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (pow, mpmath.power),
        (math.pow, mpmath.power),
        (math.atan2, mpmath.atan2),
        (lambda x, y: abs(complex(x, y)), mpmath.hypot),
    ],
)
def test_function_of_two_is_correctly_rounded(function, reference):
    arguments = [(x, y) for x in _EDGES for y in _EDGES]
    arguments.remove((1 - 2**-53, -1 - 2**-52))  # Whose power is within 2⁻¹⁰⁴ of a tie.
    arguments += zip(_numbers(400), _numbers(400, 1), strict=True)
    arguments += [(beta, float(step)) for beta in (0.9, -0.999) for step in range(1, 9000, 71)]
    ties = [(10.0, 23.0), (3.0, 34.0), (9.0, 17.0), (208067.0**2, 1.5), (0.5, 1075.0)]
    _check(function, reference, arguments + ties)


def _where_libm_errs(function, reference):
    draw = random.Random(0)
    for _ in range(50_000):
        x = draw.uniform(1, 3)
        if function(x) != (right := _nearest(reference, x)):
            return x, function(x), right
    pytest.skip("this libm rounds correctly")


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (cos, mpmath.cos),
        (lambda x: x**1.7, lambda x: x**1.7),
        (lambda x: 3**x, lambda x: 3**x),
        (lambda x: int(x * 1e6) ** -3, lambda x: mpmath.mpf(int(float(x) * 1e6)) ** -3),
        ((0.9).__pow__, lambda x: 0.9**x),
        (lambda x: cmath.exp(x * 1j).imag, mpmath.sin),
    ],
)
def test_every_way_in_changes_on_this_thread_alone(function, reference):
    x, libms, right = _where_libm_errs(function, reference)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(function(x)))
    with samebits.reproducible():
        thread.start()
        thread.join()
        assert function(x) == right
    assert seen == [libms] == [function(x)]


def test_gradient_of_a_numbers_power():
    base, _, right = _where_libm_errs(math.log, mpmath.log)
    exponent = torch.zeros((), dtype=torch.float64, requires_grad=True)
    with samebits.reproducible():
        assert torch.autograd.grad(base**exponent, exponent)[0].item() == right


def test_what_python_builds_on_libm_stays_right():
    def values():
        draw, law = random.Random(0), statistics.NormalDist()
        return [
            math.lgamma(7.3),
            math.gamma(-2.5),
            math.log(10**400, 3),
            law.inv_cdf(1e-3),
            draw.gauss(),
        ]

    with samebits.reproducible():
        found = values()
    assert found == pytest.approx(values(), rel=1e-14)
