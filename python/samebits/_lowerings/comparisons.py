"""Comparisons, and the operators that ask of a number only whether it is zero."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.native import raw
from samebits._lowerings.formulas import Formula, Value
from samebits._lowerings.operands import as_words, cast
from samebits._lowerings.table import lowers


def is_nan(x: Value) -> Value:
    """Whether a value is NaN."""
    return ~x.equals(x)


def is_infinite(x: Value) -> Value:
    """Whether a value is +∞ or −∞."""
    return abs(x).equals(math.inf)


lowers("lt", integers=True)(Formula(lambda a, b: a < b))
lowers("le", integers=True)(Formula(lambda a, b: a <= b))
lowers("gt", integers=True)(Formula(lambda a, b: a > b))
lowers("ge", integers=True)(Formula(lambda a, b: a >= b))
lowers("eq", integers=True)(Formula(Value.equals))
differs = lowers("ne", integers=True)(Formula(lambda a, b: ~a.equals(b)))
lowers("isnan", integers=True)(Formula(is_nan))
lowers("isinf", integers=True)(Formula(is_infinite))
lowers("isposinf", integers=True)(Formula(lambda x: x.equals(math.inf)))
lowers("isneginf", integers=True)(Formula(lambda x: x.equals(-math.inf)))
lowers("signbit", integers=True)(lambda input: as_words(input) < 0)


@lowers("equal", integers=True)
def _equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and not as_words(differs.sum(input, other))


@lowers("allclose")
def _allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return raw["allclose"](input, other, rtol, atol, equal_nan)


def _on_truth(name: str, operands: int) -> None:
    @lowers(name, integers=True)
    def run(*args: Any, **kwargs: Any) -> Any:
        truths = (cast(each, torch.bool) for each in args[:operands])
        return getattr(torch.ops.aten, name)(*truths, *args[operands:], **kwargs)


for _name in ("all", "any", "count_nonzero", "logical_not", "nonzero"):
    _on_truth(_name, 1)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _on_truth(_name, 2)
