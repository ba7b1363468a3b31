"""A matrix's exponential: Taylor's series of the matrix over a power of two, and then squares."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.native import raw
from samebits._lowerings.arithmetic import magnitude
from samebits._lowerings.formulas import Formula, Value, step, where
from samebits._lowerings.matrices import axes, by_rows, check_matrices
from samebits._lowerings.reductions import extreme
from samebits._lowerings.table import lowers

# At a norm of 1, the first term left out is far below a rounding.
_DEGREES = {torch.float32: 12, torch.float64: 20}
_COEFFICIENTS = [1 / math.factorial(degree) for degree in range(21)]


def _four_terms(first: int, is_last: bool) -> Formula:
    """Those from the power `first`, over that power. `rest` is the later ones, or else A⁴."""

    def terms(one: Value, a: Value, square: Value, cube: Value, rest: Value) -> Value:
        total = rest * _COEFFICIENTS[first + 4] if is_last else rest
        for power, term in zip((3, 2, 1, 0), (cube, square, a, one), strict=True):
            total = term.multiply_add(_COEFFICIENTS[first + power], total)
        return total

    return Formula(terms)


_TERMS = {
    dtype: [_four_terms(first, first + 4 == degree) for first in range(degree - 4, -1, -4)]
    for dtype, degree in _DEGREES.items()
}
_halvings = Formula(
    lambda norm: where((norm > 1) & ((norm * 0).equals(0)), norm.log2().floor() + 1, 0),
    result=torch.int64,
)
_shrinking = Formula(lambda norm, times: (-times).exp2() + norm * 0)


@lowers("linalg_matrix_exp")
def _matrix_exp(a: Tensor) -> Any:
    """A matrix whose norm is not finite gives NaN throughout."""
    check_matrices("linalg.matrix_exp", a, square=True)
    if a.shape[-1] <= 1 or not a.numel():
        return step("exp", a)
    norm = extreme("amax", magnitude.sum(a, dim=[-2], keepdim=True), [-1], True)
    times = _halvings(norm)
    a = by_rows(step("multiply", a, _shrinking(norm, times)))
    square = raw["matmul"](a, a)
    powers = axes(a, *a.shape[-2:]), a, square, raw["matmul"](square, a)
    fourth = raw["matmul"](square, square)
    last, *earlier = _TERMS[a.dtype]
    total = last(*powers, fourth)
    for terms in earlier:
        total = terms(*powers, raw["matmul"](fourth, total))
    return raw["_square"](total, times[..., 0, 0])
