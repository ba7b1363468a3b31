"""Softmax and layer norm."""

from collections.abc import Sequence
from typing import Any

from samebits._core.types import Array
from samebits._functions.calls import call, call_into
from samebits._functions.reductions import converted


def _along(name: str, input: Any, dim: int, dtype: Any, out: Any) -> Any:
    input = converted(name, input, dtype)
    return call(name, input, dim) if out is None else call_into(out, name, input, dim)


def softmax(input: Array, dim: int, dtype: Any = None, *, out: Array | None = None) -> Array:
    """eˣ / Σ eˣ along a dim. Other rows, and trailing elements of −inf, change no bit.

    Args:
        input: Floating. A row with a NaN, with +inf or with only −inf gives NaNs.
        dim: The dim that the rows lie along.
        dtype: What to convert the input to first.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.softmax(torch.tensor([3.0, 3.0, -torch.inf]), dim=0).tolist()
        [0.5, 0.5, 0.0]
    """
    result: Array = _along("softmax", input, dim, dtype, out)
    return result


def log_softmax(input: Array, dim: int, dtype: Any = None, *, out: Array | None = None) -> Array:
    """The logarithm of `softmax`, which keeps its digits where that would underflow.

    Example:
        >>> samebits.log_softmax(np.array([1000.0, 0.0]), dim=0).tolist()
        [0.0, -1000.0]
    """
    result: Array = _along("log_softmax", input, dim, dtype, out)
    return result


def layer_norm(
    input: Array,
    normalized_shape: int | Sequence[int],
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    """(x − mean) / √(variance + eps) · weight + bias, over the last dims.

    Args:
        input: Floating, with a shape that ends in `normalized_shape`.
        normalized_shape: The dims that the mean and the biased variance are taken over.
        weight: Of that shape. Ones by default.
        bias: Of that shape. Zeros by default.
        eps: Rounded to the input's dtype, or to float32 for half precision.

    Example:
        >>> samebits.layer_norm(torch.tensor([[1.0, 5.0]]), [2], eps=0.0).tolist()
        [[-1.0, 1.0]]
    """
    shape = [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape
    result: Array = call("layer_norm", input, shape, weight, bias, eps)
    return result
