"""Distinct values and membership, which torch finds among integers that stand for the numbers.

The two zeros are one value, which is +0, and no NaN equals another.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.comparisons import nans
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import step
from samebits._lowerings.operands import WORDS, as_words, promoted, word_of
from samebits._lowerings.ordering import ranks, reflected
from samebits._lowerings.table import lowers


def _distinct(name: str, input: Tensor, *args: Any) -> tuple[Tensor, ...]:
    # NaN has the highest rank, so there is room above it for one to each.
    places = torch.arange(input.numel(), device=input.device).view(input.shape)
    keys, *rest = getattr(torch.ops.aten, name)(places.mul_(nans(input)).add_(ranks(input)), *args)
    words = keys.clamp_(max=word_of(math.nan, input.dtype)).to(WORDS[input.dtype])
    return reflected(words).view(input.dtype), *rest


for _name in ("_unique", "_unique2", "unique_dim", "unique_dim_consecutive"):
    lowers(_name, integers=True, halves=True)(functools.partial(_distinct, _name))


@lowers("unique_consecutive", integers=True, halves=True)
def _runs(input: Tensor, inverts: bool = False, counts: bool = False, dim: Any = None) -> Any:
    if dim is not None:
        return _distinct("unique_consecutive", input, inverts, counts, dim)
    x = step("add", input.contiguous(), 0)  # Which leaves one zero and one NaN.
    every_other = x.view(-1)[::2]
    as_words(every_other).add_(nans(every_other))  # Now no two NaNs in a row are the same.
    words, *rest = torch.ops.aten.unique_consecutive(as_words(x), inverts, counts)
    values = words.view(input.dtype)
    return step("add", values, 0, into=values), *rest


@lowers("isin", integers=True, halves=True)
def _isin(
    elements: Any, tests: Any, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    both = promoted([elements, tests])
    like = next(filter(torch.is_tensor, both))
    elements, tests = (x if torch.is_tensor(x) else fill(like.new_empty(()), x) for x in both)
    found = torch.isin(ranks(elements), ranks(tests)).bitwise_and_(~nans(elements))
    return found.bitwise_not_() if invert else found
