"""QR, and products of Householder's reflections."""

from typing import Any

from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.matrices import axes, by_columns, check_matrices, factorizes


@factorizes("geqrf")
def _geqrf(a: Tensor) -> Any:
    check_matrices("geqrf", a)
    return raw["_qr"](a)


def _first_columns(stored: Tensor, scales: Tensor, count: int) -> Any:
    return raw["_reflect"](stored, scales, axes(stored, stored.shape[-2], count), False, True)


@factorizes("linalg_qr")
def _qr(a: Tensor, mode: str = "reduced") -> Any:
    check_matrices("linalg.qr", a)
    if mode not in ("reduced", "complete", "r"):
        raise BadValueError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    stored, scales = raw["_qr"](a)
    size = a.shape[-2] if mode == "complete" else scales.shape[-1]
    q = a.new_empty(0) if mode == "r" else _first_columns(stored, scales, size)
    return q, stored.mT[..., :size].tril().mT


@factorizes("linalg_householder_product")
def _householder_product(stored: Tensor, scales: Tensor) -> Any:
    check_matrices("linalg.householder_product", stored)
    if stored.shape[-2] < stored.shape[-1]:
        raise BadValueError(
            "linalg.householder_product: input must have at least as many rows as columns, got"
            f" shape {tuple(stored.shape)}"
        )
    return _first_columns(stored, scales, stored.shape[-1])


@factorizes("ormqr")
def _ormqr(
    stored: Tensor, scales: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Any:
    check_matrices("ormqr", stored, other)
    if left:
        return raw["_reflect"](stored, scales, other, transpose, False)
    return by_columns(raw["_reflect"](stored, scales, other.mT, not transpose, False).mT)
