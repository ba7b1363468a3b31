"""Sums and means."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._core.dtypes import REALS, name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.types import Array
from samebits._functions.calls import call, call_into


def _is_integral(dtype: Any) -> bool:
    return dtype is not None and name_of(dtype).startswith(("bool", "int", "uint"))


def converted(name: str, input: Any, dtype: Any) -> Any:
    """The input in an operator's `dtype=`, if one is given."""
    if dtype is None or not hasattr(input, "dtype"):
        return input
    wanted = name_of(np.dtype(dtype) if isinstance(dtype, type) else dtype)
    if wanted not in REALS:
        raise BadTypeError(f"{name}: dtype must be a floating one, got {dtype}")
    if name_of(input.dtype) == wanted:
        return input
    if name_of(input.dtype) == "uint64":
        raise BadTypeError(f"{name}: cannot convert uint64 to {wanted}")
    if _is_integral(input.dtype):
        input = input.astype(np.int64) if isinstance(input, np.ndarray) else input.long()
    return call("cast", input, wanted)


def _reduce(name: str, input: Any, dim: Any, keepdim: bool, dtype: Any, out: Any) -> Any:
    dims = () if dim is None else dim if isinstance(dim, (tuple, list)) else (dim,)
    if out is None:
        return call(name, input if dtype is None else converted(name, input, dtype), dims, keepdim)
    dtype = getattr(out, "dtype", None) if dtype is None else dtype
    return call_into(out, name, converted(name, input, dtype), dims, keepdim)


def _sum_integers(input: Any, dim: Any, keepdim: bool, dtype: Any, out: Any) -> Any:
    """Integers add up to the same in any order, so their own library may do it."""
    try:
        if isinstance(input, np.ndarray):
            axis = (tuple(dim) or None) if isinstance(dim, tuple | list) else dim
            return np.asarray(np.sum(input, axis, dtype or np.int64, out, keepdims=keepdim))
        import torch

        return torch.sum(input, dim, keepdim, dtype=dtype, out=out)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise BadValueError(f"sum: {error}") from None


def sum(
    input: Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """The sum over some dims, in one fixed order.

    That order depends only on an element's row-major position within the summed dims. So the other
    dims, the strides and trailing zeros change no bit.

    Args:
        input: Floating. Integers and bools are summed exactly, in int64.
        dim: One or several. None or an empty list means all.
        keepdim: Whether those dims stay, with size 1.
        dtype: What to convert the input to first.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.sum(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), dim=0).tolist()
        [4.0, 6.0]
    """
    given = getattr(input, "dtype", None)
    exact = (
        not getattr(given, "is_floating_point", False)  # A quick way out.
        and _is_integral(given)
        and _is_integral(dtype or getattr(out, "dtype", given))
    )
    result: Array = (
        _sum_integers(input, dim, keepdim, dtype, out)
        if exact
        else _reduce("sum", input, dim, keepdim, dtype, out)
    )
    return result


def mean(
    input: Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """`sum`, divided by its number of terms. The mean of none is NaN. Integers need a `dtype`.

    Example:
        >>> samebits.mean(np.array([[1.0, 2.0], [3.0, 4.0]]), dim=-1, keepdim=True).tolist()
        [[1.5], [3.5]]
    """
    result: Array = _reduce("mean", input, dim, keepdim, dtype, out)
    return result
