"""Comparisons, and the operators that ask of a number only whether it is zero."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.native import raw
from samebits._lowerings.formulas import Formula, Value
from samebits._lowerings.operands import as_words, cast, nearest
from samebits._lowerings.table import lowers


def is_nan(x: Value) -> Value:
    """Whether a value is NaN."""
    return ~x.equals(x)


def is_infinite(x: Value) -> Value:
    """Whether a value is +∞ or −∞."""
    return abs(x).equals(math.inf)


def _compares(name: str, function: Callable[[Value, Value], Value]) -> Formula:
    formula = Formula(function)

    def as_stored(a: Any, b: Any) -> Any:
        """Both sides are rounded to their common dtype, so that a 0.1 in bfloat16 equals 0.1."""
        dtype = torch.result_type(a, b)
        return formula(
            *(cast(x, dtype) if torch.is_tensor(x) else nearest(x, dtype) for x in (a, b))
        )

    return lowers(name, integers=True, halves=as_stored)(formula)


_compares("lt", lambda a, b: a < b)
_compares("le", lambda a, b: a <= b)
_compares("gt", lambda a, b: a > b)
_compares("ge", lambda a, b: a >= b)
_compares("eq", Value.equals)
differs = _compares("ne", lambda a, b: ~a.equals(b))
nans = lowers("isnan", integers=True)(Formula(is_nan))
# For indices, which float32 would round.
is_outside = Formula(lambda index, least, end: (index < least) | (index >= end), torch.float64)
lowers("isinf", integers=True)(Formula(is_infinite))
lowers("isposinf", integers=True)(Formula(lambda x: x.equals(math.inf)))
lowers("isneginf", integers=True)(Formula(lambda x: x.equals(-math.inf)))
lowers("signbit", integers=True, halves=True)(lambda input: as_words(input) < 0)


@lowers("equal", integers=True, halves=True)
def _equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and not as_words(differs.sum(input, other))


@lowers("allclose", halves=True)
def _allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return raw["allclose"](input, other, rtol, atol, equal_nan)


def _on_truth(name: str, operands: int) -> None:
    @lowers(name, integers=True, halves=True)
    def run(*args: Any, **kwargs: Any) -> Any:
        truths = (cast(each, torch.bool) for each in args[:operands])
        return getattr(torch.ops.aten, name)(*truths, *args[operands:], **kwargs)


for _name in ("all", "any", "count_nonzero", "logical_not", "nonzero", "nonzero_static"):
    _on_truth(_name, 1)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _on_truth(_name, 2)
