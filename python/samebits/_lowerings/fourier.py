"""The three operators by which torch defines all of `torch.fft`, `stft` and `istft`.

A transform of several dims takes one at a time, from the last dim to the first, and scales each by
its own length. A real input's dim goes before the others, and a real result's after them.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadIndexError, BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.operands import HALVES
from samebits._lowerings.table import NotCoveredError, lowers


def _checked(name: str, input: Tensor, dim: Sequence[int], from_real: bool) -> list[int]:
    """The dims, counted from 0."""
    if input.dtype in HALVES:
        raise NotCoveredError(f"for {name_of(input.dtype)}")
    if not (input.is_floating_point() if from_real else input.is_complex()):
        wanted = "floating" if from_real else "complex"
        raise BadTypeError(f"{name}: input must be {wanted}, got {name_of(input.dtype)}")
    rank = input.dim()
    if not all(-rank <= each < rank for each in dim):
        raise BadIndexError(f"{name}: each dim must lie in [{-rank}, {rank}), got {list(dim)}")
    dims = [each % rank for each in dim]
    if len(set(dims)) < len(dims) or not (dims or name == "fft_c2c"):
        raise BadValueError(f"{name}: needs dims that differ, got {list(dim)}")
    return dims


def _transform(
    input: Tensor, free: list[int], halved: list[int], size: int, inverse: bool, normalization: int
) -> Any:
    """Along the one dim in `halved`, if any, the real side has or gets `size` elements.

    As in torch, the result has the batch outermost and `halved` innermost, and its other dims in
    the order of the input's strides.
    """
    batch = [each for each in range(input.dim()) if each not in free and each not in halved]
    strides = input.stride()
    order = [
        each for some in (batch, free, halved) for each in sorted(some, key=lambda i: -strides[i])
    ]
    is_permuted = order != sorted(order)
    found = input.permute(order) if is_permuted else input
    for dim in (*halved, *sorted(free, reverse=True)):
        length = size if dim in halved else input.shape[dim]
        to_real = inverse and dim in halved
        found = raw["_fft"](found, order.index(dim), length, inverse, to_real, normalization)
    return (
        found.permute([order.index(each) for each in range(len(order))]) if is_permuted else found
    )


@lowers("_fft_c2c", halves=True, complex=True)
def _complex_to_complex(input: Tensor, dim: list[int], normalization: int, forward: bool) -> Any:
    dims = _checked("fft_c2c", input, dim, from_real=False)
    return _transform(input, dims, [], 0, not forward, normalization) if dims else input.clone()


@lowers("_fft_r2c", halves=True, complex=True)
def _real_to_complex(input: Tensor, dim: list[int], normalization: int, onesided: bool) -> Any:
    *free, last = _checked("fft_r2c", input, dim, from_real=True)
    size = input.shape[last] // 2 + 1 if onesided else input.shape[last]
    return _transform(input, free, [last], size, False, normalization)


@lowers("_fft_c2r", halves=True, complex=True)
def _complex_to_real(input: Tensor, dim: list[int], normalization: int, size: int) -> Any:
    *free, last = _checked("fft_c2r", input, dim, from_real=False)
    spectra = _transform(input, free, [], 0, True, normalization) if free else input
    return _transform(spectra, [], [last], size, True, normalization)
