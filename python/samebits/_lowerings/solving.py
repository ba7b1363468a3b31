"""Triangular solves, Cholesky, LU and LDLᵀ, and the solutions, inverses and determinants."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.arithmetic import sign
from samebits._lowerings.comparisons import is_outside
from samebits._lowerings.formulas import Formula, where
from samebits._lowerings.matrices import (
    axes,
    by_columns,
    by_rows,
    check_info,
    check_matrices,
    diagonal,
    factorizes,
    first_zero,
    holds_vectors,
    system,
)
from samebits._lowerings.operands import cast
from samebits._lowerings.table import Rule, enter

enter("_linalg_check_errors", Rule(integers=True))


def substituted(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """The X of AX = B, where A is a triangle with the batch dims of B."""
    solution: Tensor = raw["_solve_triangular"](a, b, upper, unit)
    return solution


@factorizes("linalg_solve_triangular")
def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    b = cast(b, a.dtype) if a.is_floating_point() else b  # As torch does.
    check_matrices("linalg.solve_triangular", a, b, square=True)
    a, b = system("linalg.solve_triangular", a, b, left)
    if left:
        return substituted(a, b, upper, unitriangular)
    return by_columns(substituted(a.mT, b.mT, not upper, unitriangular).mT)


@factorizes("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    check_matrices("triangular_solve", a, b, square=True)
    a, b = system("triangular_solve", a, b)
    solution = substituted(a.mT if transpose else a, b, upper != transpose, unitriangular)
    return solution, raw["copy"](a.mT).mT


def _factor_cholesky(name: str, a: Tensor, upper: bool, check: bool) -> Any:
    check_matrices(name, a, square=True)
    lower, info = raw["_cholesky"](a.mT if upper else a)
    if check:
        check_info(name, info)
    return by_columns(lower.mT) if upper else lower, info


@factorizes("linalg_cholesky_ex")
def _cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    return _factor_cholesky("linalg.cholesky" + "_ex" * check_errors, a, upper, check_errors)


@factorizes("cholesky")
def _cholesky(a: Tensor, upper: bool = False) -> Any:
    return _factor_cholesky("cholesky", a, upper, True)[0]


@factorizes("cholesky_solve")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    check_matrices("cholesky_solve", factor, b, square=True)
    lower, b = system("cholesky_solve", factor.mT if upper else factor, b)
    return substituted(lower.mT, substituted(lower, b, False), True)


@factorizes("cholesky_inverse")
def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Any:
    """The product of the factor's inverse with its own transpose, which is exactly symmetric."""
    check_matrices("cholesky_inverse", factor, square=True)
    check_info("cholesky_inverse", first_zero(diagonal(factor)))
    inverse = substituted(factor.mT if upper else factor, axes(factor, *factor.shape[-2:]), False)
    return raw["matmul"](inverse.mT, inverse).mT


@factorizes("linalg_lu_factor_ex")
def _lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    check_matrices("linalg.lu_factor", a)
    lu, pivots, info = raw["_lu"](a, pivot)
    if check_errors:
        check_info("torch.linalg.lu_factor_ex", info)
    return lu, pivots, info


def _check_pivots(name: str, lu: Tensor, pivots: Tensor) -> None:
    if pivots.dtype is not torch.int32:
        raise BadTypeError(f"{name}: pivots must be int32, got {name_of(pivots.dtype)}")
    if pivots.shape != (wanted := diagonal(lu).shape):
        raise BadValueError(
            f"{name}: pivots must have shape {tuple(wanted)}, got {tuple(pivots.shape)}"
        )
    rows = lu.shape[-2]
    is_outside.refuse(pivots, 1, rows + 1, because=f"{name}: pivots must lie in [1, {rows}]")


def _permutation(lu: Tensor, pivots: Tensor) -> Any:
    return raw["_exchange_rows"](axes(lu, lu.shape[-2], lu.shape[-2]), pivots, True)


def _triangles(lu: Tensor) -> tuple[Tensor, Tensor]:
    lu, size = by_rows(lu), min(lu.shape[-2:])
    lower = lu[..., :size].tril(-1)
    diagonal(lower).copy_(lu.new_ones(()))
    return lower, lu[..., :size, :].triu()


@factorizes("lu_unpack")
def _lu_unpack(
    lu: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Any:
    check_matrices("lu_unpack", lu)
    if unpack_pivots:
        _check_pivots("lu_unpack", lu, pivots)
    triangles = _triangles(lu) if unpack_data else (lu.new_empty(0), lu.new_empty(0))
    return _permutation(lu, pivots) if unpack_pivots else lu.new_empty(0), *triangles


@factorizes("linalg_lu")
def _lu(a: Tensor, *, pivot: bool = True) -> Any:
    check_matrices("linalg.lu", a)
    lu, pivots, _ = raw["_lu"](a, pivot)
    return _permutation(lu, pivots) if pivot else a.new_empty(0), *_triangles(lu)


def _solved(lu: Tensor, pivots: Tensor, b: Tensor, left: bool, adjoint: bool = False) -> Tensor:
    """`lu` has the batch dims of `b`, and `pivots` broadcasts to them."""
    b, pivots = b if left else b.mT, pivots.expand(lu.shape[:-1])
    if left != adjoint:
        x = substituted(lu, raw["_exchange_rows"](b, pivots, False), False, unit=True)
        x = substituted(lu, x, True)
    else:
        x = substituted(lu.mT, substituted(lu.mT, b, False), True, unit=True)
        x = by_columns(raw["_exchange_rows"](x, pivots, True))
    return x if left else x.mT


@factorizes("linalg_lu_solve")
def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    check_matrices("linalg.lu_solve", lu, b, square=True)
    _check_pivots("linalg.lu_solve", lu, pivots)
    lu, b = system("linalg.lu_solve", lu, b, left)
    return _solved(lu, pivots, b, left, adjoint)


@factorizes("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    is_vector = holds_vectors(a, b)
    b = b.unsqueeze(-1) if is_vector else b
    check_matrices("linalg.solve", a, b, square=True)
    if is_vector and not left:
        raise BadValueError("linalg.solve: with left=False, B must hold matrices, not vectors")
    _, b = system("linalg.solve", a, b, left)
    lu, pivots, info = raw["_lu"](a, True)
    if check_errors:
        check_info("torch.linalg.solve_ex", info)
    x = _solved(lu.expand(*b.shape[:-2], -1, -1), pivots, b, left)
    if is_vector:
        x = by_columns(x[..., 0]) if x.dim() > 2 else x[..., 0]
    return x, lu, pivots, info


@factorizes("linalg_inv_ex")
def _inverse(a: Tensor, *, check_errors: bool = False) -> Any:
    check_matrices("linalg.inv", a, square=True)
    lu, pivots, info = raw["_lu"](a, True)
    if check_errors:
        check_info("linalg.inv_ex", info)
    return _solved(lu, pivots, axes(a, *a.shape[-2:]), left=True), info


@factorizes("linalg_ldl_factor_ex")
def _ldl_factor(a: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> Any:
    check_matrices("linalg.ldl_factor", a, square=True)
    factors, pivots, info = raw["_ldl"](a)
    if check_errors:  # torch has no message of its own for this.
        is_outside.refuse(info, 0, 1, because="linalg.ldl_factor_ex: the matrix is singular")
    return factors, pivots, info


@factorizes("linalg_ldl_solve")
def _ldl_solve(factors: Tensor, pivots: Tensor, b: Tensor, *, hermitian: bool = False) -> Any:
    check_matrices("linalg.ldl_solve", factors, b, square=True)
    if pivots.dtype is torch.int64:
        pivots = pivots.clamp(-(2**31), 2**31 - 1).int()
    _check_pivots("linalg.ldl_solve", factors, abs(pivots))  # Those of a 2×2 block are negative.
    factors, b = system("linalg.ldl_solve", factors, b)
    return raw["_ldl_solve"](factors, pivots.expand(factors.shape[:-1]), b)


_signed = Formula(lambda x, is_exchanged: where(is_exchanged, -x, x))
_sign = Formula(sign)
_log_magnitude = Formula(lambda x: abs(x).log())
_without_minus_zero = Formula(lambda x: x + 0)


# New arguments, above autograd. torch's derivatives take another path for a contiguous matrix.
PREPARED: dict[str, Callable[..., tuple[Any, ...]]] = dict.fromkeys(
    ("aten::_linalg_det", "aten::_linalg_slogdet"), lambda a: (a.contiguous(),)
)


def _determinant(name: str, a: Tensor) -> Any:
    """Its factors, and the LU and the pivots that torch's derivatives expect.

    Those are of the transpose if `a` is contiguous, as PREPARED makes it.
    """
    check_matrices(name, a, square=True)
    lu, pivots, _ = raw["_lu"](a.mT, True)
    rows = torch.arange(1, a.shape[-1] + 1, dtype=torch.int32, device=a.device)
    factors = _signed(diagonal(lu), pivots != rows)
    return factors, *((lu, pivots) if a.is_contiguous() else raw["_lu"](a, True)[:2])


@factorizes("_linalg_det")
def _det(a: Tensor) -> Any:
    factors, *kept = _determinant("linalg.det", a)
    return _without_minus_zero(raw["_product"](factors, -1, False)), *kept


@factorizes("_linalg_slogdet")
def _slogdet(a: Tensor) -> Any:
    factors, *kept = _determinant("linalg.slogdet", a)
    signs = _without_minus_zero(raw["_product"](_sign(factors), -1, False))
    return signs, by_rows(_log_magnitude.sum(factors, dim=[-1])), *kept
