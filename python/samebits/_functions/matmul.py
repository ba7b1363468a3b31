"""Matrix products."""

from samebits._core.types import Array
from samebits._functions.calls import call, call_into


def matmul(input: Array, other: Array, *, out: Array | None = None) -> Array:
    """The matrix product, with the batching and broadcasting of `torch.matmul`.

    Each element is a dot product in one fixed order: chains of 128 fused multiply-adds, added in
    groups of 32. So it has the same bits whatever the other rows, columns and batches are.
    float16 and bfloat16 are computed in float32, and rounded once.

    Args:
        input: (..., M, K) or (K,), of a floating dtype.
        other: (..., K, N) or (K,), of the same dtype.
        out: Where to write the result, instead of a new array.

    Returns:
        (..., M, N), without the dim that a vector lacks.

    Raises:
        Error: If the sizes, dtypes or devices do not match.

    Example:
        >>> samebits.matmul(torch.tensor([[1.0, 2.0], [3.0, 4.0]]), torch.tensor([1.0, 10.0]))
        tensor([21., 43.])
    """
    result: Array = (
        call("matmul", input, other) if out is None else call_into(out, "matmul", input, other)
    )
    return result


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """Computes input · weightᵀ + bias, in the order of `matmul`, with the bias added last.

    Args:
        input: (..., in_features), of a floating dtype.
        weight: (out_features, in_features), or (in_features,) to drop the last dim.
        bias: (out_features,), or 0-dim for a 1-dim weight.

    Returns:
        (..., out_features).

    Raises:
        Error: If the sizes, dtypes or devices do not match.

    Example:
        >>> samebits.linear(torch.ones(2, 3), torch.ones(1, 3), torch.tensor([0.5]))
        tensor([[3.5000],
                [3.5000]])
    """
    result: Array = call("linear", input, weight, bias)
    return result
