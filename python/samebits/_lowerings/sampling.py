"""`grid_sample` and `affine_grid`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import Formula
from samebits._lowerings.table import lowers


@lowers("grid_sampler", early=True, halves=True)
def _by_dims(input: Tensor, *rest: Any) -> Tensor:
    """On a GPU, torch would hand some of these to cuDNN."""
    sampler = torch.grid_sampler_2d if input.dim() == 4 else torch.grid_sampler_3d
    return sampler(input, *rest)


def _sampler(dims: int) -> None:
    @lowers(f"grid_sampler_{dims}d")
    def forward(input: Tensor, *rest: Any) -> Any:
        if input.dim() != dims + 2:
            raise BadValueError(
                f"grid_sample: input must have {dims + 2} dims, got shape {tuple(input.shape)}"
            )
        return raw["_sample"](input, *rest)

    @lowers(f"grid_sampler_{dims}d_backward")
    def backward(grad: Tensor, input: Tensor, grid: Tensor, *rest: Any) -> Any:
        *options, wanted = rest
        return raw["_sample_backward"](grad, input, grid, *options, *wanted)


_sampler(2)
_sampler(3)

_centre = Formula(lambda index, size, span: (index * 2 + 1 - size) / span)


@lowers("affine_grid_generator")
def _affine_grid(theta: Tensor, shape: Sequence[int], align_corners: bool) -> Any:
    """Each pixel's centre in [-1, 1], with a 1 appended, times the transposed matrix."""
    sizes = shape[2:]
    dims = len(sizes)
    if dims not in (2, 3) or theta.shape != (shape[0], dims, dims + 1) or any(n < 0 for n in sizes):
        raise BadValueError(
            "affine_grid: theta must be (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for"
            f" (N, C, D, H, W), got {tuple(theta.shape)} and {tuple(shape)}"
        )
    centres = theta.new_ones((*sizes, dims + 1))
    for dim, size in enumerate(reversed(sizes)):
        index = torch.arange(size, device=theta.device).view(size, *[1] * dim)
        centres[..., dim] = _centre.using(theta.dtype)(index, size, max(size - align_corners, 1))
    points = raw["matmul"](centres.view(-1, dims + 1), theta.mT)
    return points.view(shape[0], *sizes, dims)
