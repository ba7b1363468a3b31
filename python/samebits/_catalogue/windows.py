"""Pooling and resampling: each kind of window, in each way that a device can lay its work out."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Sizes = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class _Images:
    """A batch of images.

    Attributes:
        shape: The input's.
        size: That of an image of the result.
        last: Whether the channels are innermost.
        layout: That of the input, if it is not dense.
        spikes: One element in about this many is special, if any is.
    """

    shape: Sizes
    size: Sizes
    last: bool = False
    layout: str = "plain"
    spikes: int = 40

    @property
    def sources(self) -> Sizes:
        return self.shape[-len(self.size) :]

    @property
    def result(self) -> Sizes:
        return self.shape[: -len(self.size)] + self.size

    def arranged(self, array: Array) -> Array:
        channels = -len(self.size) - 1
        if self.last:
            array = np.moveaxis(np.moveaxis(array, channels, -1).copy(), -1, channels)
        return laid_out(array, self.layout)

    def values(self, new: Inputs, shape: Sizes) -> Array:
        values = new.uniform(*shape)
        return self.arranged(new.spiked(values, self.spikes) if self.spikes else values)

    def operands(self, new: Inputs, backward: bool) -> tuple[Array, Sizes]:
        """The input and the size that a primitive takes."""
        if backward:
            return self.values(new, self.result), self.sources
        return self.values(new, self.shape), self.size


def _window(kernel: Sizes, stride: int, padding: int, dilation: int = 1) -> tuple[Sizes, ...]:
    return kernel, *((each,) * len(kernel) for each in (stride, padding, dilation))


_ADAPTIVE = _window((), 0, 0)
_POOLS = {
    "planes": (_Images((2, 35, 9, 8), (5, 5)), _window((3, 3), 2, 1)),
    "channels last": (_Images((2, 83, 5, 6), (3, 3), last=True), _window((2, 2), 2, 0)),
    "few channels last": (_Images((17, 3, 4, 5), (4, 5), last=True), _window((3, 3), 1, 1)),
    "one line": (_Images((1, 23), (8,)), _window((4,), 3, 2)),
    "volumes": (_Images((5, 4, 5, 6), (2, 3, 4), layout="gapped"), _window((3, 2, 2), 2, 1)),
    "across channels": (_Images((2, 1, 6, 3, 7), (4, 3, 7)), _window((3, 1, 1), 1, 0)),
    "adaptive": (_Images((3, 7, 10, 4), (4, 7), layout="transposed"), _ADAPTIVE),
    "leaves": (_Images((2, 2, 13, 14), (13, 14), True, spikes=0), _window((25, 25), 1, 12)),
    "no images": (_Images((0, 3, 4, 4), (2, 2)), _window((2, 2), 2, 0)),
}
_LARGE_POOLS = {
    "bands": (_Images((1, 20, 23, 140), (12, 70), spikes=900), _window((3, 3), 2, 1)),
    "bands, channels last": (_Images((2, 32, 24, 90), (12, 45), True), _window((2, 2), 2, 0)),
    "groups": (_Images((2, 8300), (1,), spikes=0), _ADAPTIVE),
    "groups of gradients": (_Images((2, 1), (8300,), spikes=0), _ADAPTIVE),
}
_DILATED = {
    "dilated": (_Images((2, 9, 11, 12), (4, 6)), _window((3, 2), 2, 1, dilation=3)),
    "dilated by the stride": (_Images((19, 30), (12,)), _window((4,), 2, 0, dilation=2)),
    "empty windows": (_Images((5, 2, 2), (2, 1)), _window((2, 2), 1, 1, dilation=3)),
}


def _max_pool(images: _Images, window: tuple[Sizes, ...], new: Inputs) -> tuple[Any, ...]:
    ties = new.words(*images.shape) % 3 == 0
    x = np.where(ties, new.dtype.type(0.75), images.values(new, images.shape))
    return images.arranged(x), images.size, *window, images.last


def _chosen(images: _Images, window: tuple[Sizes, ...], new: Inputs) -> Array:
    """A pixel of each window, or -1. Most windows that hold their image's middle choose that."""
    pixels = np.zeros(images.result, np.int64)
    is_empty = np.zeros(images.result, bool)
    is_random = new.words(*images.result) % 8 == 0
    for dim, (length, count) in enumerate(zip(images.sources, images.size, strict=True)):
        at = np.arange(count).reshape(-1, *[1] * (len(images.size) - dim - 1))
        if window[0]:
            kernel, stride, padding, step = (each[dim] for each in window)
            start = at * stride - padding
            low = np.maximum(-(start // step), 0)
            high = np.minimum((length - 1 - start) // step, kernel - 1)
        else:
            start, step, low, high = (
                0 * at,
                1,
                at * length // count,
                ((at + 1) * length - 1) // count,
            )
        drawn = (new.words(*images.result) % 64).astype(np.int64)
        tap = np.where(is_random, low + drawn % 3, (length // 2 - start) // step)
        pixels = pixels * length + start + np.clip(tap, low, high) * step
        is_empty |= low > high
    return np.where(is_empty, -1, pixels)


def _max_pool_backward(images: _Images, window: tuple[Sizes, ...], new: Inputs) -> tuple[Any, ...]:
    grad, size = images.operands(new, backward=True)
    return grad, images.arranged(_chosen(images, window, new)), size, *window, images.last


def _mean_pool(
    images: _Images, window: tuple[Sizes, ...], divisor: int, backward: bool, new: Inputs
) -> tuple[Any, ...]:
    options = not images.last, divisor, backward, images.last
    return *images.operands(new, backward), *window[:3], *options


_SCALINGS: dict[str, tuple[_Images, bool, tuple[float | None, ...]]] = {
    "doubled": (_Images((2, 9, 5, 6), (10, 12)), False, (2.0, 2.0)),
    "by factors": (_Images((2, 21, 11, 4), (3, 6), last=True), False, (0.3, 1.7)),
    "two dims at once": (_Images((2, 70, 2, 3, 4), (3, 7, 5), last=True), False, ()),
    "same size": (_Images((3, 5, 4), (5, 4), layout="reversed"), False, (1.1, None)),
    "corners": (_Images((2, 3, 7, 3, 4), (1, 8, 4), last=True), True, ()),
    "volumes": (_Images((2, 9, 3, 14), (4, 7, 5)), False, ()),
    "leaves": (_Images((3, 700), (2,), spikes=0), False, ()),
    "leaves of gradients": (_Images((3, 2), (700,), spikes=0), False, ()),
}
_LARGE_SCALINGS: dict[str, tuple[_Images, bool, tuple[float | None, ...]]] = {
    "threaded": (_Images((1, 8, 70, 90), (200, 170), spikes=900), False, ()),
    "groups": (_Images((2, 9000), (1,), spikes=0), False, ()),
    "groups of gradients": (_Images((2, 1), (9000,), spikes=0), False, ()),
    "no images": (_Images((0, 2, 3), (4,)), False, ()),
}
_FILTERS = "nearest nearest-exact linear cubic smooth-linear smooth-cubic smooth-lanczos"


def _resample(filter: str, scaling: Any, backward: bool, new: Inputs) -> tuple[Any, ...]:
    images, align_corners, factors = scaling
    if filter.startswith("nearest") and not backward:
        operands = images.arranged(new.bits(*images.shape)), images.size
    else:
        operands = images.operands(new, backward)
    align_corners = align_corners and not filter.startswith("nearest")
    return *operands, filter, align_corners, backward, images.last, *factors


def _pooling_cases(dtype: str) -> Iterator[Case]:
    pools = _POOLS | (_LARGE_POOLS if dtype == "float32" else {})
    for variant, pool in (pools | _DILATED).items():
        yield Case("_max_pool", dtype, variant, partial(_max_pool, *pool))
        yield Case("_max_pool_backward", dtype, variant, partial(_max_pool_backward, *pool))
    for backward, way in enumerate(("", ", backward")):
        for variant, pool in pools.items():
            build = partial(_mean_pool, *pool, -7 if variant == "volumes" else 0, bool(backward))
            yield Case("_mean_pool", dtype, variant + way, build)


def _resampling_cases(dtype: str) -> Iterator[Case]:
    for filter in _FILTERS.split():
        is_thorough = dtype == "float32" and filter in ("nearest", "smooth-linear")
        for variant, scaling in (_SCALINGS | (_LARGE_SCALINGS if is_thorough else {})).items():
            for backward, way in enumerate(("", ", backward")):
                build = partial(_resample, filter, scaling, bool(backward))
                yield Case("_resample", dtype, f"{filter}, {variant}{way}", build)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        yield from _pooling_cases(dtype)
        yield from _resampling_cases(dtype)
    for dtype in ("uint8", "bfloat16", "complex128"):
        for variant in ("doubled", "by factors"):
            build = partial(_resample, "nearest", _SCALINGS[variant], False)
            yield Case("_resample", dtype, f"nearest, {variant}", build)
