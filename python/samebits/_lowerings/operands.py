"""The dtypes that are covered, and conversions between them."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import identity
from samebits._lowerings.pairs import PairFormula, joined, part_dtype, parts
from samebits._lowerings.table import NotCoveredError

# The floating dtypes that are covered, and the integers that hold their bits.
HALVES = {torch.float16: torch.int16, torch.bfloat16: torch.int16}
WORDS = HALVES | {torch.float32: torch.int32, torch.float64: torch.int64}


def arithmetic(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which elements of this one are computed."""
    return torch.float32 if dtype in HALVES else dtype


def is_inexact(dtype: torch.dtype) -> bool:
    """Whether a dtype is floating or complex."""
    return dtype.is_floating_point or dtype.is_complex


def require(dtype: torch.dtype) -> torch.dtype:
    """The dtype, if it is a floating one that is covered."""
    if dtype not in WORDS:
        raise NotCoveredError(f"for {name_of(dtype)}")
    return dtype


def as_words(tensor: Tensor) -> Tensor:
    """A floating tensor's bits as integers, which torch can move without converting them."""
    return tensor.view(WORDS[require(tensor.dtype)])


def _rounded(number: Any, dtype: torch.dtype) -> Any:
    if isinstance(number, complex):
        if number.imag:
            raise BadValueError(f"the value {number} does not fit {name_of(dtype)}")
        number = number.real
    is_long = isinstance(number, int) and -(1 << 63) <= number < 1 << 63
    exact = np.array(number, np.int64 if is_long else np.float64)
    return raw["cast"](exact, name_of(require(dtype)))


def word_of(number: Any, dtype: torch.dtype) -> int:
    """The bits of a number, rounded to a floating dtype."""
    return int(_rounded(number, dtype).view(f"i{dtype.itemsize}"))


def nearest(number: Any, dtype: torch.dtype) -> float:
    """The number of a floating dtype that is nearest to this one."""
    return float(raw["cast"](_rounded(number, dtype), "float64"))


_is_nonzero = PairFormula(lambda z: ~z.equals(0))


def _cast_complex(tensor: Tensor, dtype: torch.dtype) -> Any:
    if dtype.is_complex:
        return joined(*(*parts(tensor), 0)[:2], dtype=part_dtype(dtype))
    if dtype is torch.bool:
        return _is_nonzero(tensor)
    warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=1)
    real = parts(tensor)[0]
    return identity(real) if real.dtype is dtype else cast(real, dtype)


def cast(tensor: Tensor, dtype: torch.dtype | None) -> Tensor:
    """The tensor in a dtype, which is the tensor itself if it has that one or none is given."""
    if dtype is None or tensor.dtype is dtype:
        return tensor
    if tensor.is_meta or not (is_inexact(tensor.dtype) or is_inexact(dtype)):
        return tensor.to(dtype)
    if tensor.layout is not torch.strided or not (tensor.is_cpu or tensor.is_cuda):
        raise NotCoveredError(f"for a {tensor.layout} tensor on {tensor.device.type}")
    for each in (tensor.dtype, dtype):
        if each.is_floating_point or each is torch.uint64:
            require(each)
    if dtype.is_complex or tensor.is_complex():
        return _cast_complex(tensor, dtype)  # type: ignore[no-any-return]
    through = dtype if dtype in WORDS else tensor.dtype
    if dtype in HALVES and tensor.dtype is not torch.float32 and tensor.itemsize > 2:
        through = torch.float64  # float32 would round a first time.
    result: Tensor = identity.using(through, dtype)(tensor)
    return result


def widened(value: Any) -> Any:
    """A tensor in half precision as float32, and anything else as it is."""
    return cast(value, arithmetic(value.dtype)) if isinstance(value, Tensor) else value


def common_dtype(tensors: Sequence[Tensor]) -> torch.dtype:
    """The floating dtype that torch would compute in."""
    floating = [each for each in tensors if each.is_floating_point()]
    deciding = {each.dtype for each in floating if each.dim()} or {each.dtype for each in floating}
    return functools.reduce(torch.promote_types, deciding or {torch.get_default_dtype()})


def floating(tensor: Tensor) -> Tensor:
    """The tensor, with integers converted to the default dtype."""
    return tensor if tensor.is_floating_point() else cast(tensor, torch.get_default_dtype())


def promoted(operands: Sequence[Any]) -> list[Any]:
    """With the tensors in the floating dtype and on the device that torch would compute in."""
    tensors = [each for each in operands if isinstance(each, Tensor)]
    dtype = common_dtype(tensors)
    device = next((each.device for each in tensors if not each.is_cpu), None)

    def convert(each: Any) -> Any:
        if not isinstance(each, Tensor):
            return int(each) if isinstance(each, bool) else each
        each = cast(each, require(dtype))
        return each.to(device) if device is not None and each.is_cpu and not each.dim() else each

    return [convert(each) for each in operands]
