"""Orthogonal polynomials, by their recurrences in float64."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.formulas import Formula, Value, iterate
from samebits._lowerings.operands import cast, common_dtype
from samebits._lowerings.table import lowers

_HIGHEST_DEGREE = 1 << 20  # As in cc/numerics/orthogonal.h.
_too_high = Formula(lambda n: n >= _HIGHEST_DEGREE + 1, torch.float64)


def _family(name: str, evaluate: Callable[[Any, Any], Tensor]) -> None:
    @lowers(f"special_{name}")
    def run(x: Any, n: Any) -> Tensor:
        _too_high.refuse(n, because=f"{name}: the degree must be at most {_HIGHEST_DEGREE}")
        return cast(evaluate(x, n), common_dtype([t for t in (x, n) if isinstance(t, Tensor)]))


def _chebyshev(kind: str, slope: int, offset: int) -> None:
    """Its polynomial of degree 1 is slope · x + offset."""

    def start(x: Value) -> tuple[Value, Value]:
        return x, x.multiply_add(slope, offset)

    def with_start(formula: Formula) -> Callable[[Any, Any], Tensor]:
        def evaluate(x: Any, n: Any) -> Tensor:
            point, first = formula(x)
            return iterate("chebyshev", point, n, first)

        return evaluate

    shifted = Formula(lambda x: start(x.multiply_add(2, -1)), torch.float64)
    _family(f"chebyshev_polynomial_{kind}", with_start(Formula(start, torch.float64)))
    _family(f"shifted_chebyshev_polynomial_{kind}", with_start(shifted))


_chebyshev("t", 1, 0)
_chebyshev("u", 2, 0)
_chebyshev("v", 2, -1)
_chebyshev("w", 2, 1)
_family("hermite_polynomial_h", lambda x, n: iterate("hermite", x, n, 2))
_family("hermite_polynomial_he", lambda x, n: iterate("hermite", x, n, 1))
_family("laguerre_polynomial_l", lambda x, n: iterate("laguerre", x, n))
_family("legendre_polynomial_p", lambda x, n: iterate("legendre", x, n))
