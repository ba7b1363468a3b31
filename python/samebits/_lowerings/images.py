"""The shapes and memory formats of images: (batch,) channels, and then one to three dims."""

from collections.abc import Sequence

from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._lowerings.formats import is_channels_last


def are_channels_last(tensor: Tensor, dims: int) -> bool:
    """Whether it is a batch of images, and channels-last. One image is never taken for that."""
    return tensor.dim() == dims + 2 and is_channels_last(tensor)


def for_each_dim(
    name: str, argument: str, values: Sequence[int], dims: int, least: int = 1
) -> Sequence[int]:
    """One number for each dim, from as many or from one for all."""
    if len(values) not in (1, dims) or min(values) < least:
        raise BadValueError(
            f"{name}: {argument} must be one number or {dims}, of at least {least}, got {values}"
        )
    return values if len(values) == dims else [*values] * dims


def check_sizes(name: str, argument: str, sizes: Sequence[int], dims: int, least: int = 1) -> None:
    """Raises unless there is a size for each dim."""
    if len(sizes) != dims or any(size < least for size in sizes):
        raise BadValueError(
            f"{name}: {argument} must be {dims} sizes of at least {least}, got {tuple(sizes)}"
        )


def check_images(name: str, input: Tensor, dims: int) -> None:
    """Raises unless it is an image or a batch of them. Only the batch may be empty."""
    if input.dim() - dims not in (1, 2) or 0 in input.shape[-dims - 1 :]:
        raise BadValueError(
            f"{name}: input must have {dims + 1} dims that are not empty, after any batch, got"
            f" shape {tuple(input.shape)}"
        )


def check_gradient(name: str, grad: Tensor, input: Tensor, size: Sequence[int]) -> None:
    """Raises unless it could be that of a result of this size."""
    shape = (*input.shape[: -len(size)], *size)
    if grad.shape != shape or grad.dtype is not input.dtype:
        raise BadValueError(
            f"{name}: the gradient must be {input.dtype} of shape {shape}, got {grad.dtype} of"
            f" shape {tuple(grad.shape)}"
        )
