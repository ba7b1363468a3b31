"""What the lowerings of linear algebra share: checks, batch dims and layouts."""

import functools

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import Formula
from samebits._lowerings.operands import HALVES
from samebits._lowerings.table import lowers

# These get half precision as it is, to refuse it. torch does too, even within their derivatives.
factorizes = functools.partial(lowers, halves=True)

is_zero = Formula(lambda x: x.equals(0))


def check_matrices(name: str, *tensors: Tensor, square: bool = False) -> None:
    """They must be float32 or float64 matrices of one dtype, and with `square` the first square."""
    first = tensors[0]
    for each in tensors:
        if each.dim() < 2:
            raise BadValueError(
                f"{name}: the tensors must have at least 2 dimensions, got shape"
                f" {tuple(each.shape)}"
            )
        if not each.is_floating_point() or each.dtype in HALVES:
            raise BadTypeError(f"{name}: expected float32 or float64, got {name_of(each.dtype)}")
        if each.dtype is not first.dtype:
            raise BadTypeError(
                f"{name}: the tensors must have one dtype, got {name_of(first.dtype)} and"
                f" {name_of(each.dtype)}"
            )
    if square and first.shape[-1] != first.shape[-2]:
        raise BadValueError(
            f"{name}: A must be batches of square matrices, got shape {tuple(first.shape)}"
        )


def system(name: str, a: Tensor, b: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
    """A and B of the equation AX = B or XA = B, with their batch dims broadcast."""
    side = -2 if left else -1
    pairs = zip(reversed(a.shape[:-2]), reversed(b.shape[:-2]), strict=False)
    if a.shape[side] != b.shape[side] or any(1 != i != j != 1 for i, j in pairs):
        raise BadValueError(
            f"{name}: incompatible shapes of A and B for the equation"
            f" {'AX = B' if left else 'XA = B'}: {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if a.shape[:-2] == b.shape[:-2]:
        return a, b
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # type: ignore[no-untyped-call]
    return a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether torch takes the B of AX = B for vectors."""
    return b.dim() == 1 or b.shape == a.shape[:-1]


def check_info(name: str, info: Tensor) -> None:
    """Raises torch's own error for the first matrix that failed. A GPU waits for the stream."""
    torch.ops.aten._linalg_check_errors(info, name, is_matrix=not info.dim())


def first_zero(pivots: Tensor) -> Tensor:
    """LAPACK's `info` for a triangle: the place of its first zero pivot, from 1, or else 0."""
    before = (is_zero(pivots).cumsum(-1) == 0).sum(-1)
    info: Tensor = ((before + 1) % (pivots.shape[-1] + 1)).int()
    return info


def by_rows(matrices: Tensor) -> Tensor:
    """The same values, row-major."""
    return matrices if matrices.is_contiguous() else raw["copy"](matrices)


def by_columns(matrices: Tensor) -> Tensor:
    """The same values with each column contiguous, as LAPACK leaves them."""
    return by_rows(matrices.mT).mT


def axes(like: Tensor, rows: int, columns: int) -> Tensor:
    """The identity matrix, for each matrix of `like`."""
    eye = torch.eye(columns, rows, dtype=like.dtype, device=like.device).mT
    return eye.expand(*like.shape[:-2], rows, columns)


def diagonal(matrices: Tensor) -> Tensor:
    """That of each."""
    return matrices.diagonal(0, -2, -1)
