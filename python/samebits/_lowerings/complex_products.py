"""Products of complex matrices, as one real product that is twice as tall and twice as wide.

Each pairing of the factors' parts has a dot product of its own. So the bits are the same for the
transposes in the other order, which torch takes in a gradient if the layout suits.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._core.native import raw
from samebits._lowerings import products
from samebits._lowerings.complex_arithmetic import multiply
from samebits._lowerings.pairs import Pair, PairFormula, is_complex, resolved
from samebits._lowerings.table import lowers_complex
from samebits._torch.calls import call


def _pairings(a: Tensor, b: Tensor, matmul: Callable[..., Tensor]) -> list[Tensor]:
    """The products of a's real part with each of b's parts, and then those of its imaginary one."""
    # The gradient of a plain view refuses some of the strides that an empty tensor may have.
    rows = torch.stack([a.real, a.imag], -2)
    columns = torch.view_as_real(b) if b.numel() else torch.stack([b.real, b.imag], -1)
    found = matmul(
        rows.flatten(-3, -2) if a.dim() > 1 else rows,
        columns.flatten(-2) if b.dim() > 1 else columns,
    )
    if a.dim() > 1:
        found = torch.unflatten(found, -2, (a.shape[-2], 2))
    halves = found.unbind(-2)
    if b.dim() > 1:
        halves = tuple(torch.unflatten(each, -1, (b.shape[-1], 2)) for each in halves)
    return [part for each in halves for part in each.unbind(-1)]


_joined = PairFormula(lambda ac, ad, bc, bd: Pair(ac.real - bd.real, ad.real + bc.real))


def _product(a: Tensor, b: Tensor) -> Any:
    """`matmul`, for a lowering that runs outside the mode."""
    return _joined(*_pairings(resolved(a), resolved(b), raw["matmul"]))


@lowers_complex("matmul")
def _any_product(input: Tensor, other: Tensor) -> Tensor:
    if input.dtype is not other.dtype:  # Python's `@` would replace a TypeError with its own.
        raise Error(
            f"matmul: the factors must have one dtype, got {name_of(input.dtype)} and"
            f" {name_of(other.dtype)}"
        )
    if not (input.dim() and other.dim()) or input.shape[-1] != other.shape[-min(other.dim(), 2)]:
        raise BadValueError(
            f"matmul: shapes {tuple(input.shape)} and {tuple(other.shape)} cannot be multiplied"
        )
    a, b = input.resolve_conj().resolve_neg(), other.resolve_conj().resolve_neg()
    ac, ad, bc, bd = _pairings(a, b, functools.partial(call, "matmul"))
    return torch.complex(ac - bd, ad + bc)


@lowers_complex("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    found = _any_product(input, weight.t())
    return found if bias is None else found + bias


@lowers_complex("tensordot")
def _tensordot(a: Tensor, b: Tensor, a_dims: list[int], b_dims: list[int]) -> Any:
    return products.contracted(_any_product, a, b, a_dims, b_dims)


lowers_complex("linalg_vecdot")(lambda a, b, *, dim=-1: (a.conj() * b).sum(dim))

_sum_of_multiples = PairFormula(lambda a, alpha, b, beta: a * alpha + b * beta)


def _onto(name: str, input: Tensor, found: Tensor, beta: Any, alpha: Any) -> Any:
    """Beta · input + alpha · found. A factor of 0 drops its term, even an infinite or NaN one."""
    if not found.is_complex() and (is_complex(beta) or is_complex(alpha)):
        raise BadTypeError(f"{name}: beta and alpha must be real for real tensors")
    products.check_broadcasts(name, input, found)
    found = torch.zeros_like(found) if alpha == 0 else found
    if beta == 0:
        return found if alpha == 1 else multiply(found, alpha)
    return _sum_of_multiples(found, alpha, input, beta)


def _plain(name: str, dims: tuple[int, int], a: Tensor, b: Tensor, out_dtype: Any = None) -> Any:
    products.check_factors(name, a, b, dims, out_dtype)
    if name == "addbmm":
        a, b = a.transpose(0, 1).flatten(1), b.flatten(0, 1)
    return _product(a, b) if a.is_complex() else raw["matmul"](a, b)


def _with_addend(
    name: str, dims: tuple[int, int], input: Tensor, *factors: Any, beta: Any = 1, alpha: Any = 1
) -> Any:
    products.check_addend(name, input, factors[0], None)
    return _onto(name, input, _plain(name, dims, *factors), beta, alpha)


for _name, _dims in {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}.items():
    lowers_complex(_name)(functools.partial(_plain, _name, _dims))
for _name, _dims in {"addmm": (2, 2), "baddbmm": (3, 3), "addbmm": (3, 3), "addmv": (2, 1)}.items():
    lowers_complex(_name)(functools.partial(_with_addend, _name, _dims))
lowers_complex("vdot")(lambda a, b: _plain("vdot", (1, 1), a.conj(), b))


@lowers_complex("addr")
def _addr(input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    products.check_dims("addr", a, b, (1, 1))
    return _onto("addr", input, products.laid_out_as(input, multiply(a[:, None], b)), beta, alpha)
