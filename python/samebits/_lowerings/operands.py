"""The dtypes that are covered, and conversions between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.native import raw
from samebits._lowerings.formulas import identity
from samebits._lowerings.table import NotCoveredError

# The floating dtypes that are covered, and the integers that hold their bits.
WORDS = {torch.float32: torch.int32, torch.float64: torch.int64}


def is_inexact(dtype: torch.dtype) -> bool:
    """Whether a dtype is floating or complex."""
    return dtype.is_floating_point or dtype.is_complex


def require(dtype: torch.dtype) -> torch.dtype:
    """The dtype, if it is float32 or float64."""
    if dtype not in WORDS:
        raise NotCoveredError(f"for {name_of(dtype)}")
    return dtype


def as_words(tensor: Tensor) -> Tensor:
    """A floating tensor's bits as integers, which torch can move without converting them."""
    return tensor.view(WORDS[require(tensor.dtype)])


def word_of(number: Any, dtype: torch.dtype) -> int:
    """The bits of a number, rounded to a floating dtype."""
    if isinstance(number, complex):
        raise NotCoveredError("for a complex number")
    is_long = isinstance(number, int) and -(1 << 63) <= number < 1 << 63
    exact = np.array(number, np.int64 if is_long else np.float64)
    rounded = raw["cast"](exact, name_of(require(dtype)))
    return int(rounded.view(f"i{rounded.itemsize}"))


def cast(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """The tensor in a dtype, which is the tensor itself if it has that one or none is given."""
    if dtype is None or tensor.dtype is dtype:
        return tensor
    if tensor.is_meta or not (is_inexact(tensor.dtype) or is_inexact(dtype)):
        return tensor.to(dtype)
    if tensor.layout is not torch.strided or not (tensor.is_cpu or tensor.is_cuda):
        raise NotCoveredError(f"for a {tensor.layout} tensor on {tensor.device.type}")
    widens = tensor.dtype in (torch.float16, torch.bfloat16) and dtype in WORDS
    for each in (dtype,) if widens else (tensor.dtype, dtype):
        if is_inexact(each) or each is torch.uint64:
            require(each)
    result: Tensor = identity.using(dtype if dtype in WORDS else tensor.dtype, dtype)(tensor)
    return result


def floating(tensor: Tensor) -> Tensor:
    """The tensor, with integers converted to the default dtype."""
    return tensor if tensor.is_floating_point() else cast(tensor, torch.get_default_dtype())


def promoted(operands: Sequence[Any]) -> list[Any]:
    """With the tensors in the floating dtype and on the device that torch would compute in."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    floating = [each for each in tensors if each.is_floating_point()]
    deciding = [each.dtype for each in floating if each.dim()] or [each.dtype for each in floating]
    dtype = max(deciding, key=lambda each: each.itemsize, default=torch.get_default_dtype())
    device = next((each.device for each in tensors if not each.is_cpu), None)

    def convert(each: Any) -> Any:
        if not isinstance(each, Tensor):
            return int(each) if isinstance(each, bool) else each
        each = cast(each, require(dtype))
        return each.to(device) if device is not None and each.is_cpu and not each.dim() else each

    return [convert(each) for each in operands]
