"""Pooling in two and three dims, unpooling and folding. torch pools one dim as two."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import Formula, Value
from samebits._lowerings.images import (
    are_channels_last,
    check_gradient,
    check_images,
    check_sizes,
    for_each_dim,
)
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import lowers

Sizes = Sequence[int]

# No kernel, stride, padding or dilation.
_ADAPTIVE: tuple[Sizes, ...] = ((), (), (), ())


def _sliding(
    name: str, dims: int, input: Tensor, given: tuple[Sizes, Sizes, Sizes, Sizes], ceil_mode: bool
) -> tuple[Sizes, ...]:
    """The result's size, and then the kernel, stride, padding and dilation of each dim."""
    check_images(name, input, dims)
    window = (
        for_each_dim(name, "kernel_size", given[0], dims),
        for_each_dim(name, "stride", given[1] or given[0], dims),
        for_each_dim(name, "padding", given[2], dims, least=0),
        for_each_dim(name, "dilation", given[3], dims),
    )
    size = []
    for length, kernel, stride, padding, dilation in zip(input.shape[-dims:], *window, strict=True):
        if padding > kernel // 2:
            raise BadValueError(
                f"{name}: padding must be at most half of the kernel size {kernel}, got {padding}"
            )
        room = length + 2 * padding - dilation * (kernel - 1) - 1
        last = -(-room // stride) if ceil_mode else room // stride
        # No window starts in the padding beyond the image.
        size.append(last if last * stride >= length + padding else last + 1)
    if any(each < 1 for each in size):
        raise BadValueError(
            f"{name}: an input of shape {tuple(input.shape)} is too small for the kernel, and would"
            f" give a result of size {tuple(size)}"
        )
    return size, *window


def _maximum(dims: int) -> None:
    name = f"max_pool{dims}d"

    @lowers(f"{name}_with_indices", integers=True)
    def forward(
        input: Tensor,
        kernel: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        dilation: Sizes = (1,),
        ceil_mode: bool = False,
    ) -> Any:
        window = _sliding(name, dims, input, (kernel, stride, padding, dilation), ceil_mode)
        return raw["_max_pool"](input, *window, are_channels_last(input, dims))

    @lowers(f"{name}_with_indices_backward")
    def backward(grad: Tensor, input: Tensor, *rest: Any) -> Any:
        size, *window = _sliding(name, dims, input, rest[:4], ceil_mode=rest[4])
        check_gradient(name, grad, input, size)
        last = are_channels_last(input, dims)
        return raw["_max_pool_backward"](grad, rest[5], input.shape[-dims:], *window, last)


def _keeps_channels_last(input: Tensor, dims: int) -> bool:
    """In three dims, only torch's plain max pooling does."""
    return dims == 2 and are_channels_last(input, dims)


def _average(dims: int) -> None:
    name = f"avg_pool{dims}d"

    def options(
        input: Tensor,
        kernel: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor: int | None = None,
    ) -> tuple[Any, ...]:
        size, kernel, stride, padding, _ = _sliding(
            name, dims, input, (kernel, stride, padding, (1,)), ceil_mode
        )
        if divisor == 0:
            raise BadValueError(f"{name}: divisor_override must not be zero")
        if dims == 3 and any(a < b for a, b in zip(input.shape[-3:], kernel, strict=True)):
            raise BadValueError(
                f"{name}: an input of shape {tuple(input.shape)} is smaller than the kernel"
            )
        return size, kernel, stride, padding, count_include_pad, divisor or 0

    @lowers(name, integers=True)
    def forward(input: Tensor, *rest: Any) -> Any:
        last = _keeps_channels_last(input, dims)
        return raw["_mean_pool"](input, *options(input, *rest), False, last)

    @lowers(f"{name}_backward")
    def backward(grad: Tensor, input: Tensor, *rest: Any) -> Any:
        size, *others = options(input, *rest)
        check_gradient(name, grad, input, size)
        last = _keeps_channels_last(input, dims)
        return raw["_mean_pool"](grad, input.shape[-dims:], *others, True, last)


def _adaptive(dims: int) -> None:
    largest, mean = f"adaptive_max_pool{dims}d", f"adaptive_avg_pool{dims}d"

    def empty_result(name: str, input: Tensor, size: Sizes) -> Tensor | None:
        check_sizes(name, "output_size", size, dims, least=0)
        # torch lets a batch have no channels for the mean in two dims, and an image for the rest.
        may_be_empty = 2 if name == "adaptive_avg_pool2d" else 1
        if (
            input.dim() - dims not in (1, 2)
            or 0 in input.shape[-dims:] + input.shape[may_be_empty:]
        ):
            check_images(name, input, dims)
        return input.new_empty((*input.shape[:-dims], *size)) if 0 in size else None

    @lowers(largest, integers=True)
    def maximum(input: Tensor, size: Sizes) -> Any:
        if (empty := empty_result(largest, input, size)) is not None:
            return empty, torch.empty_like(empty, dtype=torch.int64)
        return raw["_max_pool"](input, size, *_ADAPTIVE, _keeps_channels_last(input, dims))

    @lowers(f"{largest}_backward")
    def maximum_backward(grad: Tensor, input: Tensor, indices: Tensor) -> Any:
        check_gradient(largest, grad, input, grad.shape[-dims:])
        last = _keeps_channels_last(input, dims)
        return raw["_max_pool_backward"](grad, indices, input.shape[-dims:], *_ADAPTIVE, last)

    def average(terms: Tensor, size: Sizes, input: Tensor, backward: bool) -> Any:
        last = _keeps_channels_last(input, dims)
        return raw["_mean_pool"](terms, size, *_ADAPTIVE[:3], False, 0, backward, last)

    # The one without an underscore is torch's `out=` form. Its others end up here too.
    @lowers(f"_{mean} {mean}", integers=True)
    def forward(input: Tensor, size: Sizes) -> Any:
        empty = empty_result(mean, input, size)
        return average(input, size, input, backward=False) if empty is None else empty

    @lowers(f"_{mean}_backward")
    def backward(grad: Tensor, input: Tensor) -> Any:
        check_gradient(mean, grad, input, grad.shape[-dims:])
        return average(grad, input.shape[-dims:], input, backward=True)


def _start(index: Value, sample: Value, room: Value, last: Value) -> Value:
    spacing = room / last
    return ((index + sample) * spacing).floor() - (sample * spacing).floor()


_fractional_start = Formula(_start, result=torch.int64)
_is_no_sample = Formula(lambda x: ~((x >= 0) & (x <= 1)), result=torch.float32)


def _fractional(dims: int) -> None:
    name = f"fractional_max_pool{dims}d"

    @lowers(name)
    def forward(input: Tensor, kernel: Sizes, size: Sizes, samples: Tensor) -> Any:
        check_images(name, input, dims)
        check_sizes(name, "kernel_size", kernel, dims)
        check_sizes(name, "output_size", size, dims, least=0)
        lead, lengths = input.shape[:-dims], input.shape[-dims:]
        places = [length - width + 1 for length, width in zip(lengths, kernel, strict=True)]
        # In three dims, torch wants a place to spare.
        if any(count + (dims == 3) > most for count, most in zip(size, places, strict=True)):
            raise BadValueError(
                f"{name}: an input of shape {tuple(input.shape)} is too small for {tuple(size)}"
                f" windows of size {tuple(kernel)}"
            )
        if samples.dtype is not input.dtype:
            raise BadTypeError(f"{name}: the samples must be {input.dtype}, got {samples.dtype}")
        batch = math.prod(lead[:-1])
        if samples.shape[1:] != (lead[-1], dims) or len(samples) < batch:
            raise BadValueError(
                f"{name}: the samples must have shape {(batch, lead[-1], dims)}, got"
                f" {tuple(samples.shape)}"
            )
        samples = samples[:batch].reshape(*lead, dims)
        _is_no_sample.refuse(samples, because=f"{name}: the samples must lie in [0, 1]")

        # Every window's maximum is taken, and those that the samples choose are kept.
        chosen: Any = 0
        for dim, (count, most) in enumerate(zip(size, places, strict=True)):
            sample = samples[..., dim if dims == 3 else 1 - dim, None]
            index = torch.arange(count, device=input.device)
            starts = _fractional_start(index, sample, most - 1, max(count - 1, 1))
            starts[..., -1:] = most - 1
            shape = [count if each == dim else 1 for each in range(dims)]
            chosen = chosen * most + starts.view(*lead, *shape)
        ones, zeros = [1] * dims, [0] * dims
        every = raw["_max_pool"](input, places, kernel, ones, zeros, ones, False)
        kept = (each.flatten(-dims).gather(-1, chosen.flatten(-dims)) for each in every)
        return tuple(each.view(*lead, *size) for each in kept)

    @lowers(f"{name}_backward")
    def backward(grad: Tensor, input: Tensor, kernel: Sizes, size: Sizes, indices: Tensor) -> Any:
        check_gradient(name, grad, input, size)
        return _at_pixels(name, grad.new_zeros(input.shape), dims, indices, grad, "sum")


def _at_pixels(
    name: str, images: Tensor, dims: int, indices: Tensor, values: Tensor, reduce: str
) -> Tensor:
    """Sends each value to the pixel of its image that its index names, in place."""
    if indices.dtype is not torch.int64 or indices.shape != values.shape:
        raise BadValueError(
            f"{name}: indices must be int64 of shape {tuple(values.shape)}, got {indices.dtype} of"
            f" shape {tuple(indices.shape)}"
        )
    terms = indices.flatten(-dims), values.flatten(-dims)
    return write_at(name, images, images.dim() - dims, *terms, reduce, images, span=dims)


def _unpooling(dims: int) -> None:
    name = f"max_unpool{dims}d"

    @lowers(name, moves=True)
    def forward(input: Tensor, indices: Tensor, size: Sizes, *window: Sizes) -> Tensor:
        check_images(name, input, dims)
        check_sizes(name, "output_size", size, dims, least=0)
        if window:
            check_sizes(name, "stride", window[0], dims)
            check_sizes(name, "padding", window[1], dims, least=0)
        last = _keeps_channels_last(input, dims)
        images = torch.empty(
            (*input.shape[:-dims], *size),
            dtype=input.dtype,
            device=input.device,
            memory_format=torch.channels_last if last else torch.contiguous_format,
        ).zero_()
        return images if input.is_meta else _at_pixels(name, images, dims, indices, input, "last")


for _dims in (2, 3):
    for _enter in (_maximum, _average, _adaptive, _fractional, _unpooling):
        _enter(_dims)


@lowers("col2im", integers=True)
def _fold(
    input: Tensor, size: Sizes, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Tensor:
    """The terms that meet are added in the row-major order of the kernel."""
    check_images("fold", input, 1)
    for argument, values in (("kernel_size", kernel), ("dilation", dilation), ("stride", stride)):
        check_sizes("fold", argument, values, 2)
    check_sizes("fold", "output_size", size, 2)
    check_sizes("fold", "padding", padding, 2, least=0)
    height, width = padded = [size[i] + 2 * padding[i] for i in (0, 1)]
    blocks = [(padded[i] - dilation[i] * (kernel[i] - 1) - 1) // stride[i] + 1 for i in (0, 1)]
    channels, extra = divmod(input.shape[-2], math.prod(kernel))
    if extra or min(blocks) < 1 or input.shape[-1] != math.prod(blocks):
        raise BadValueError(
            f"fold: input must have a multiple of {math.prod(kernel)} rows, and a column for each"
            f" of {blocks[0]} × {blocks[1]} blocks, got shape {tuple(input.shape)}"
        )
    steps = dilation[0] * width, dilation[1], stride[0] * width, stride[1]
    # On the CPU, where the primitive reads it whatever the device.
    pixels = torch.arange(height * width, device="cpu").as_strided((*kernel, *blocks), steps)
    terms = input.reshape(*input.shape[:-2], channels, pixels.numel())
    total = input.new_zeros((*terms.shape[:-1], height, width))
    write_at("fold", total, -1, pixels.flatten(), terms, "sum", total, span=2)
    return total.narrow(-2, padding[0], size[0]).narrow(-1, padding[1], size[1]).contiguous()
