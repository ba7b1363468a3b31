"""torch's rules of promotion and layout, around our own conversions and formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.native import raw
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


def _in_memory_order(name: str, operands: Sequence[Any]) -> Any:
    """Runs an elementwise operator so that the result is laid out as the first whole operand is.

    Code that calls `view` on a result can depend on that.
    """
    tensors = torch.broadcast_tensors(*(each for each in operands if isinstance(each, Tensor)))  # type: ignore[no-untyped-call]
    strides = next((each.stride() for each in tensors if 0 not in each.stride()), ())
    order = sorted(range(len(strides)), key=lambda dim: -strides[dim])
    if order == sorted(order):
        return raw[name](*operands)
    permuted = (each.permute(order) for each in tensors)
    result = raw[name](*(next(permuted) if isinstance(each, Tensor) else each for each in operands))
    return result.movedim(sorted(order), order)


def _widened(half: Tensor) -> Tensor:
    """float16 or bfloat16 as float32, which is exact."""
    words = half.view(torch.int16).to(torch.int32)
    if half.dtype is torch.bfloat16:
        return (words << 16).view(torch.float32)
    magnitude = words & 0x7FFF
    finite = as_words(pointwise("multiply", (magnitude << 13).view(torch.float32), float(1 << 112)))
    top = torch.where(magnitude >= 0x7C00, finite | 0x7F800000, finite)
    return (top | words >> 15 << 31).view(torch.float32)


def cast(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """The tensor in a dtype, which is the tensor itself if it has that one or none is given."""
    if dtype is None or tensor.dtype is dtype:
        return tensor
    if tensor.is_meta or not (is_inexact(tensor.dtype) or is_inexact(dtype)):
        return tensor.to(dtype)
    if tensor.layout is not torch.strided or not (tensor.is_cpu or tensor.is_cuda):
        raise NotCoveredError(f"for a {tensor.layout} tensor on {tensor.device.type}")
    if tensor.dtype in (torch.float16, torch.bfloat16) and dtype in WORDS:
        return cast(_widened(tensor), dtype)
    source, target = (
        require(each)
        if is_inexact(each) or each is torch.uint64
        else (each if each is torch.bool else torch.int64)
        for each in (tensor.dtype, dtype)
    )
    operands = tensor if source is tensor.dtype else tensor.to(source), name_of(target)
    dense = tensor.is_contiguous()
    result: Tensor = raw["_convert"](*operands) if dense else _in_memory_order("_convert", operands)
    return result if target is dtype else result.to(dtype)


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


def pointwise(name: str, *operands: Any, into: Tensor | None = None) -> Tensor:
    """An elementwise operator of the core, on tensors and numbers. It writes `into`, if it can."""
    first: Any = None
    plain = dense = True
    for each in operands:
        if isinstance(each, Tensor):
            if first is None:
                first = each
            elif each.dtype is not first.dtype or each.is_cpu is not first.is_cpu:
                plain = False
            dense = dense and each.is_contiguous()
        elif isinstance(each, bool):
            plain = False
    if first is None:  # torch passes a number in place of a tensor that it made from one.
        first = torch.empty((), device="cpu")
        as_words(first).fill_(word_of(operands[0], first.dtype))
        return pointwise(name, first, *operands[1:])
    if not plain or first.dtype not in WORDS:
        operands = tuple(promoted(operands))
        first = next(each for each in operands if isinstance(each, Tensor))
    if into is not None and into.dtype is first.dtype:
        raw[name](*operands, into)
        return into
    result: Tensor = raw[name](*operands) if dense else _in_memory_order(name, operands)
    return result
