"""Embeddings."""

from typing import Any

import numpy as np

from samebits._core.errors import BadIndexError, BadValueError
from samebits._core.types import Array
from samebits._functions.calls import call

# Keeps a row of zeros from 0 / 0 where the limit is zero too.
_LEAST_NORM = float.fromhex("0x1p-126")


def _renormalize(input: Any, weight: Any, max_norm: float, norm_type: float) -> None:
    table = weight if isinstance(weight, np.ndarray) else weight.detach()
    rows = call("embedding", input, table, None, False)
    scale = call("clip_scale", call("norm", rows, norm_type, [-1], True), max_norm, _LEAST_NORM)
    table[input] = call("multiply", rows, scale)  # A repeated index writes the same bits again.


def embedding(
    input: Array,
    weight: Array,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    """The rows of `weight` that `input` names. Backward adds repeated ones in a fixed order.

    Args:
        input: int64 or int32 indices, of any shape (...).
        weight: Floating, (num_embeddings, embedding_dim).
        padding_idx: A row that gets no gradient.
        max_norm: If given, each named row with a larger norm is first scaled to this, in place.
        norm_type: The order of that norm: positive, or infinite.
        scale_grad_by_freq: Whether a row's gradient is divided by how often the row is named.
        sparse: Must be False.

    Returns:
        (..., embedding_dim).

    Raises:
        Error: An IndexError too, for an index out of range. To check them, a call on a GPU waits
            for the stream.

    Example:
        >>> samebits.embedding(np.array([1, 1, 0]), np.array([[0.0, 1.0], [2.0, 3.0]])).tolist()
        [[2.0, 3.0], [2.0, 3.0], [0.0, 1.0]]
    """
    if sparse:
        raise BadValueError("embedding: sparse gradients are not implemented; pass sparse=False")
    if padding_idx is not None and getattr(weight, "ndim", 0) == 2:
        rows = weight.shape[0]
        if not -rows <= padding_idx < rows:
            raise BadIndexError(
                f"embedding: padding_idx must lie in [{-rows}, {rows - 1}], got {padding_idx}"
            )
        padding_idx %= rows
    if max_norm is not None:
        _renormalize(input, weight, max_norm, norm_type)
    result: Array = call("embedding", input, weight, padding_idx, scale_grad_by_freq)
    return result
