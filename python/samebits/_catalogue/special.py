"""The special functions' formulas, and those that loop."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.formulas import Arguments, formula_case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Build = Callable[[Inputs], Arguments]


def _sizes(new: Inputs, exponents: tuple[int, ...] = (-30, -3, 0, 2, 4, 7, 19)) -> Array:
    return np.concatenate([new.uniform(9, exponent=each) for each in exponents])


def _any(new: Inputs) -> Array:
    whole = np.array([0.5, -1.5, 2, -3, 8], new.dtype)
    return np.concatenate([_sizes(new), new.specials(), whole, new.subnormal(3), new.bits(20)])


def _pairs(new: Inputs) -> Arguments:
    values = np.concatenate([new.specials(), new.uniform(6, exponent=2), new.bits(6)])
    return values[:, None], values


def _sines(new: Inputs) -> Arguments:
    near_one = 1 - abs(_sizes(new, (-12, -1)))
    return (np.concatenate([_any(new), near_one, -near_one]),)


def _chances(new: Inputs) -> Arguments:
    small = abs(np.concatenate([_sizes(new, (-90, -20, -7, -4, 0)), new.subnormal(3)]))
    return (np.concatenate([small, 1 - small[9:36], new.specials()]),)


def _bessel(new: Inputs) -> Arguments:
    return _any(new), np.array([[0], [1]], new.dtype)


_FORMULAS: dict[str, Build] = {
    "asin": _sines,
    "acos": _sines,
    "atan2": _pairs,
    "hypot": _pairs,
    "sin_pi": lambda new: (_any(new),),
    "scaled_erfc": lambda new: (_any(new),),
    "times_gaussian": lambda new: (1.5, _any(new), np.array([[-1], [-0.5], [1]], new.dtype)),
    "ndtri": _chances,
    "log_gamma": lambda new: (np.append(abs(_any(new)), new.uniform(9, exponent=-4)),),
    "digamma": lambda new: (abs(_any(new)),),
    "trigamma": lambda new: (abs(_any(new)),),
    "i0": _bessel,
    "i1": _bessel,
}


def _shapes_and_points(new: Inputs) -> tuple[Array, Array]:
    """Each method's shapes, with points far below, around and far above the mean."""
    shapes = abs(_sizes(new, (-9, 0, 3, 6, 10)))
    return shapes, np.resize([0.01, 0.7, 1.1, 2.5], shapes.size) * (shapes + abs(new.uniform(45)))


def _beta(new: Inputs) -> Arguments:
    shapes, points = _shapes_and_points(new)
    totals = shapes + np.ldexp(0.125, (new.words(45) % 12).astype(int))
    return np.minimum(points / totals, 0.99), shapes, totals


def _edges() -> Array:
    return np.array([0, 0.5, 1, 3, -1, -2.5, np.inf, -np.inf, np.nan])


def _degrees(new: Inputs, *more: Any) -> Arguments:
    degrees = np.array([-1, -0.5, 0, 1, 2, 3.7, 11, 2**21, np.nan])
    return new.uniform(5, 1, exponent=1), degrees, *more


def _repeated(*values: float) -> Array:
    return np.repeat(np.array(values, np.float64), 24)


_LOOPS: dict[tuple[str, str], Build] = {
    ("zeta", "positive"): lambda new: (
        abs(_sizes(new, (0, 2, 5))) + 1,
        abs(_sizes(new, (5, -2, 2))),
    ),
    ("zeta", "negative"): lambda new: (np.arange(2.0, 5)[:, None], new.uniform(7, exponent=3)),
    ("zeta", "edges"): lambda _: (_edges()[:6, None], _edges()[:6]),
    ("zeta", "subnormal"): lambda new: (1.5, abs(new.subnormal(3))),
    ("zeta", "underflow"): lambda _: (300, np.array([9, 1e3, np.inf, np.nan])),
    ("zeta", "empty"): lambda new: (2, new.uniform(0, 3)),
    ("incomplete_gamma", "lower"): lambda new: (*_shapes_and_points(new), 0),
    ("incomplete_gamma", "upper"): lambda new: (*_shapes_and_points(new), 1),
    ("incomplete_gamma", "edges"): lambda _: (
        _edges()[:, None],
        _edges(),
        np.eye(2)[0, :, None, None],
    ),
    ("gamma_slope", "shapes"): _shapes_and_points,
    ("gamma_slope", "at zero"): lambda new: (abs(new.uniform(3)), 0),
    ("beta_slope", "shapes"): _beta,
    ("beta_slope", "no room"): lambda _: (np.array([0, 0.5]), 2, np.array([3.0, 2])),
    ("chebyshev", "degrees"): lambda new: _degrees(new, new.uniform(5, 1)),
    ("hermite", "degrees"): lambda new: _degrees(new, np.array([[[1.0]], [[2]]])),
    ("laguerre", "degrees"): _degrees,
    ("legendre", "degrees"): _degrees,
    ("legendre", "transposed"): lambda new: (laid_out(new.uniform(3, 700), "transposed"), 2),
}

_DRAWS: dict[tuple[str, str], Build] = {
    ("gamma", "shapes"): lambda _: (_repeated(1, 1.5, 7, 1e4, 1e20, np.inf, np.nan),),
    # Enough for several threads, and for a normal number that leaves the method's range.
    ("gamma", "transposed"): lambda _: (laid_out(np.ones((3, 700)), "transposed"),),
    ("poisson", "rates"): lambda _: (_repeated(0, 0.1, 3, 9.9, 10, 10.5, 500, 1e12, np.inf),),
    # Enough for counts that are proposed beyond the ends.
    ("poisson", "least mean"): lambda _: (np.full(600, 10.0),),
    ("binomial", "least mean"): lambda _: (np.full(600, 20.0), 0.5),
    ("binomial", "trials"): lambda _: (
        np.array([[0], [1], [7.5], [21], [1000], [1e12]]),
        _repeated(0, 0.003, 0.5, 0.8, 1)[::2],
    ),
}


def _loop(name: str, draws: bool, build: Build, new: Inputs) -> Arguments:
    return name, OnHost(new.words(2).view(np.int64)) if draws else None, *build(new)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for name, build in _FORMULAS.items():
            yield formula_case(name, dtype, "ranges and edges", build)
    for (name, variant), build in (_LOOPS | _DRAWS).items():
        arguments = partial(_loop, name, (name, variant) in _DRAWS, build)
        yield Case("_iterate", "float64", variant, arguments, subject=f"_{name}")
