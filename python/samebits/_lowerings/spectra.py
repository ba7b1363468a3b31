"""Eigenvalues of symmetric matrices, singular values, pseudoinverses and least squares."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.arithmetic import magnitude
from samebits._lowerings.formulas import Formula, step, where
from samebits._lowerings.matrices import (
    axes,
    by_columns,
    check_info,
    check_matrices,
    diagonal,
    factorizes,
    first_zero,
    holds_vectors,
    system,
)
from samebits._lowerings.reductions import extreme
from samebits._lowerings.solving import substituted

_LinAlgError: Any = torch.linalg.LinAlgError  # type: ignore[attr-defined]


def _converged(name: str, values: Tensor, info: Tensor, *vectors: Any) -> Any:
    """A primitive's results, less its `info`, which is negative if the input was not finite."""
    try:
        check_info("linalg.eigh" if len(vectors) == 1 else "linalg.svd", info.abs())
    except _LinAlgError:
        if (info < 0).any():
            raise _LinAlgError(
                f"{name}: The algorithm failed to converge because the input matrix contained"
                " non-finite values."
            ) from None
        raise
    return values, *(values.new_empty(0) if each is None else each for each in vectors)


@factorizes("_linalg_eigh")
def _eigh(a: Tensor, triangle: str = "L", compute_v: bool = True) -> Any:
    check_matrices("linalg.eigh", a, square=True)
    if triangle.upper() not in ("L", "U"):
        raise BadValueError(f"linalg.eigh: UPLO must be 'L' or 'U', got {triangle!r}")
    lower = a if triangle.upper() == "L" else a.mT
    return _converged("linalg.eigh", *raw["_eigh"](lower, compute_v))


@factorizes("_linalg_svd")
def _svd(
    a: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None
) -> Any:
    """Every driver gives the same bits."""
    check_matrices("linalg.svd", a)
    if driver not in (None, "gesvd", "gesvdj", "gesvda"):
        raise BadValueError(f"linalg.svd: there is no driver {driver!r}")
    values, u, v = _converged("linalg.svd", *raw["_svd"](a, compute_uv, full_matrices))
    if not compute_uv:
        return u, values, v
    if full_matrices and not values.shape[-1]:
        u, v = (raw["copy"](axes(a, size, size)).mT for size in a.shape[-2:])
    return u, values, by_columns(v.mT)


_counts = Formula(lambda x, top, atol, rtol: abs(x) > (top * rtol).maximum(atol), torch.float64)
_over = Formula(lambda x, value, counts: where(counts, x / value, 0))
_unless_positive = Formula(lambda atol, rtol: where(atol > 0, 0, rtol), torch.float64)


def _usual_tolerance(a: Tensor) -> float:
    return torch.finfo(a.dtype).eps * max(a.shape[-2:])


def _significant(values: Tensor, atol: Any, rtol: Any) -> Any:
    """Which values lie above both tolerances."""
    top = extreme("amax", magnitude(values), [-1], True) if values.shape[-1] else values
    return _counts(values, top, atol, rtol)


@factorizes("linalg_pinv")
def _pinv(
    a: Tensor, *, atol: Tensor | None = None, rtol: Tensor | None = None, hermitian: bool = False
) -> Any:
    check_matrices("linalg.pinv", a, square=hermitian)
    if hermitian:
        values, v = _converged("linalg.pinv", *raw["_eigh"](a, True))
        u = v
    else:
        values, u, v = _converged("linalg.pinv", *raw["_svd"](a, True, False))
    absolute = 0 if atol is None else atol.to(a.device).unsqueeze(-1)
    relative = _usual_tolerance(a) if rtol is None else rtol.to(a.device).unsqueeze(-1)
    if rtol is None and atol is not None:
        relative = _unless_positive(absolute, relative)
    counts = _significant(values, absolute, relative)
    return raw["matmul"](_over(v, values.unsqueeze(-2), counts.unsqueeze(-2)), u.mT)


def _by_qr(stored: Tensor, scales: Tensor, b: Tensor, is_wide: bool) -> Any:
    """The least-squares solution, or the shortest one from the QR of a wide matrix's transpose."""
    size, stored = scales.shape[-1], stored.expand(*b.shape[:-2], -1, -1)
    scales, r = scales.expand(*b.shape[:-2], -1), stored[..., :size, :]
    if not is_wide:
        return substituted(r, raw["_reflect"](stored, scales, b, True, False)[..., :size, :], True)
    x = b.new_zeros(*stored.shape[:-1], b.shape[-1])
    x[..., :size, :] = substituted(r.mT, b, False)
    return raw["_reflect"](stored, scales, x, False, False)


def _by_svd(a: Tensor, b: Tensor, rcond: float) -> Any:
    """The shortest least-squares solution, the rank and the singular values."""
    values, u, v = _converged("linalg.lstsq", *raw["_svd"](a, True, False))
    counts = _significant(values, 0, rcond)
    weights = _over(raw["matmul"](u.mT, b), values.unsqueeze(-1), counts.unsqueeze(-1))
    return raw["matmul"](v, weights), counts.sum(-1), values


_is_below = Formula(lambda norm, of_inverse, rcond: norm * of_inverse * rcond < 0.5, torch.float64)


def _has_full_rank(stored: Tensor, rcond: float) -> Any:
    """Where that is sure. The Frobenius norms of R and its inverse bound the singular values."""
    size = stored.shape[-1]
    r = stored[..., :size, :].triu()
    inverse = substituted(r, axes(r, size, size), True)
    norms = (raw["norm"](each, 2.0, (-2, -1), False) for each in (r, inverse))
    return _is_below(*norms, max(rcond, torch.finfo(r.dtype).eps))


def _least_squares(a: Tensor, b: Tensor, rcond: float, driver: str) -> Any:
    """As `_by_svd`, with empty tensors for what the driver does not give."""
    if driver in ("gelsd", "gelss"):
        return _by_svd(a, b, rcond)
    is_wide, nothing = a.shape[-2] < a.shape[-1], a.new_empty(0)
    stored, scales = raw["_qr"](a.mT if is_wide else a)
    x = _by_qr(stored, scales, b, is_wide)
    if driver == "gels":
        check_info("torch.linalg.lstsq", first_zero(diagonal(stored)))
        return x, a.new_empty(0, dtype=torch.int64), nothing
    is_sure, size = _has_full_rank(stored, rcond), scales.shape[-1]
    if is_sure.all():
        return x, a.new_full(a.shape[:-2], size, dtype=torch.int64), nothing
    shortest, rank, _ = _by_svd(a, b, rcond)
    x = step("where", is_sure[..., None, None], x, shortest)
    return x, rank.masked_fill_(is_sure, size), nothing


_squared_gap = Formula(lambda a, b: (gap := a - b) * gap)


@factorizes("linalg_lstsq")
def _lstsq(a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The default is the CPU's on every device."""
    name, driver = "linalg.lstsq", (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise BadValueError(f"{name}: driver must be gels, gelsy, gelsd or gelss, got {driver!r}")
    if a.dim() - b.dim() not in (0, 1):
        raise BadValueError(f"{name}: B must have as many dims as A or one fewer, got {b.dim()}")
    is_vector = holds_vectors(a, b)
    b = b.unsqueeze(-1) if is_vector else b
    check_matrices(name, a, b)
    _, b = system(name, a, b)
    m, n = a.shape[-2:]
    rcond = _usual_tolerance(a) if rcond is None else rcond
    rcond = torch.finfo(a.dtype).eps if rcond < 0 else rcond
    (x, rank, values), residuals = _least_squares(a, b, rcond, driver), a.new_empty(0)
    # The shape of the residuals depends on the ranks.
    if m > n and driver != "gelsy" and (rank == n).all():
        residuals = raw["copy"](_squared_gap.sum(raw["matmul"](a, x), b, dim=[-2]))
    # LAPACK leaves the solution in the place of B.
    x = x.new_zeros(*b.shape[:-2], b.shape[-1], max(m, n)).mT[..., :n, :].copy_(x)
    return x[..., 0] if is_vector else x, residuals, rank, values
