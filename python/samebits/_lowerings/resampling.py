"""`interpolate`, but for its mode "area", which torch turns into adaptive pooling."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import Formula
from samebits._lowerings.images import are_channels_last, check_images, check_sizes
from samebits._lowerings.operands import cast
from samebits._lowerings.table import lowers

Sizes = Sequence[int]

_NAME = "interpolate"
_to_byte = Formula(lambda x: (x + 0.5).floor().maximum(0).minimum(255))


def _options(filter: str, rest: Sequence[Any]) -> tuple[bool, Sequence[float | None]]:
    """`align_corners`, which the nearest filters lack, and the factors."""
    return (False, rest) if filter.startswith("nearest") else (rest[0], rest[1:])


def _in_bytes(
    input: Tensor, size: Sizes, filter: str, align_corners: bool, factors: Sequence[float | None]
) -> Tensor:
    """As in torch and Pillow, the rows are resampled and rounded, and then the columns."""
    last = are_channels_last(input, 2)
    high, wide = (*factors, None, None)[:2]
    x = cast(input, torch.float32)
    x = raw["_resample"](x, (x.shape[2], size[1]), filter, align_corners, False, last, None, wide)
    x = raw["_resample"](_to_byte(x, into=x), size, filter, align_corners, False, last, high)
    result: Tensor = _to_byte.using(torch.float32, torch.uint8)(x)
    return result


def _resampling(operator: str, dims: int, filter: str) -> None:
    moves = filter.startswith("nearest")
    # torch gives the others a row-major gradient.
    keeps_format = filter.endswith("linear") or (moves and dims == 2)

    @lowers(operator, moves=moves)
    def forward(input: Tensor, size: Sizes, *rest: Any) -> Any:
        check_sizes(_NAME, "the size", size, dims)
        if input.dim() != dims + 2:
            raise BadValueError(
                f"{_NAME}: input must have {dims + 2} dims, got shape {tuple(input.shape)}"
            )
        check_images(_NAME, input, dims)
        if input.is_meta:
            return input.new_empty((*input.shape[:2], *size))
        align_corners, factors = _options(filter, rest)
        if not input.is_floating_point():
            if input.dtype is not torch.uint8 or not (moves or dims == 2):
                raise BadTypeError(f"{_NAME}: this mode cannot take {name_of(input.dtype)}")
            if not moves:
                return _in_bytes(input, size, filter, align_corners, factors)
        last = are_channels_last(input, dims)
        return raw["_resample"](input, size, filter, align_corners, False, last, *factors)

    @lowers(f"{operator}_backward")
    def backward(grad: Tensor, size: Sizes, shape: Sizes, *rest: Any) -> Any:
        if len(size) != dims or len(shape) != dims + 2 or grad.shape != (*shape[:2], *size):
            raise BadValueError(
                f"{_NAME}: a gradient of shape {tuple(grad.shape)} is not that of an input of shape"
                f" {tuple(shape)}, resampled to {tuple(size)} in {dims} dims"
            )
        align_corners, factors = _options(filter, rest)
        last = keeps_format and are_channels_last(grad, dims)
        return raw["_resample"](grad, shape[2:], filter, align_corners, True, last, *factors)


for _dims, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _resampling(f"upsample_nearest{_dims}d", _dims, "nearest")
    _resampling(f"_upsample_nearest_exact{_dims}d", _dims, "nearest-exact")
    _resampling(f"upsample_{_linear}{_dims}d", _dims, "linear")
_resampling("upsample_bicubic2d", 2, "cubic")
_resampling("_upsample_bilinear2d_aa", 2, "smooth-linear")
_resampling("_upsample_bicubic2d_aa", 2, "smooth-cubic")
_resampling("_upsample_lanczos2d_aa", 2, "smooth-lanczos")
