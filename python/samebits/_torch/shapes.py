"""Evaluates the rule that a primitive's declaration gives for its results, on sizes of any kind."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core import native

Shape = Sequence[int]


def _new(
    like: Tensor | None, shape: Shape | None = None, dtype: str | None = None, device: Any = None
) -> Tensor | None:
    """A row-major result, with whatever is not given taken from `like`. None gives None."""
    if like is None:
        return None
    return like.new_empty(
        like.shape if shape is None else shape,
        dtype=getattr(torch, dtype) if dtype else None,
        device=device,
    )


def _image(like: Tensor, shape: Shape, channels_last: bool) -> Tensor:
    """A result of shape (N, C, ...), in either memory format."""
    if not channels_last:
        return like.new_empty(shape)
    return like.new_empty((shape[0], *shape[2:], shape[1])).movedim(-1, 1)


def _convolved(input: Shape, weight: Shape, *options: Any) -> list[int]:
    """The options are those of the primitive, from `stride` to `groups`."""
    stride, padding, dilation, transposed, output_padding, groups = options
    shape = [input[0], weight[1] * groups if transposed else weight[0]]
    for i, (size, taps) in enumerate(zip(input[2:], weight[2:], strict=True)):
        s, p, d, extra = (
            each[i % len(each)] for each in (stride, padding, dilation, output_padding)
        )
        cut = d * (taps - 1) - 2 * p
        shape.append((size - 1) * s + cut + extra + 1 if transposed else (size - cut - 1) // s + 1)
    return shape


def reduced(shape: Shape, dims: Sequence[int], keepdim: bool) -> list[int]:
    """What is left of a shape. No dims means all."""
    gone = [dim % max(len(shape), 1) for dim in dims] or range(len(shape))
    return [1 if i in gone else size for i, size in enumerate(shape) if keepdim or i not in gone]


def _arithmetic(like: Tensor) -> str:
    """The dtype in which a floating tensor's statistics are kept."""
    return "float64" if like.dtype is torch.float64 else "float32"


def _arange_length(*numbers: Any) -> Any:
    start, end, step = numbers
    symbolic = any(isinstance(x, torch.SymInt) for x in numbers)
    if symbolic and all(isinstance(x, int | torch.SymInt) for x in numbers):
        return -((start - end) // step)
    return native.raw["arange_length"](*(x if isinstance(x, int) else float(x) for x in numbers))


def _sequences(
    input: Tensor, batch_sizes: Tensor | None, unsorted_indices: Tensor | None, batch_first: bool
) -> int:
    """How many a padded or packed batch holds."""
    if batch_sizes is None:
        return input.shape[0 if batch_first else -2]
    return int(batch_sizes[0]) if unsorted_indices is None else unsorted_indices.shape[0]


# What a rule may call.
_FUNCTIONS: dict[str, Any] = {
    "arange_length": _arange_length,
    "arithmetic": _arithmetic,
    "broadcast": torch.broadcast_shapes,
    "convolved": _convolved,
    "image": _image,
    "new": _new,
    "prod": math.prod,
    "reduced": reduced,
    "sequences": _sequences,
}


def compiled(parameters: Sequence[str], rule: str) -> Callable[..., Any]:
    """The function from a primitive's arguments to empty results like its own."""
    *assignments, results = rule.split("; ")
    body = "; ".join([*assignments, f"return {results}"])
    scope = dict(_FUNCTIONS)
    exec(f"def rule({', '.join(f'{name}=None' for name in parameters)}): {body}", scope)
    function: Callable[..., Any] = scope["rule"]
    return function
