"""Sums, running products, variances and norms of complex numbers."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadIndexError, BadTypeError
from samebits._lowerings.complex_arithmetic import multiply
from samebits._lowerings.complex_functions import magnitude
from samebits._lowerings.formulas import step
from samebits._lowerings.operands import cast
from samebits._lowerings.pairs import PairFormula, joined, parts
from samebits._lowerings.table import lowering_of, lowers_complex


def _linear(name: str) -> None:
    """An operator that is linear in its first argument takes each part by itself."""

    @lowers_complex(name)
    def run(input: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Any:
        input, real = cast(input, dtype), lowering_of(name)
        if not input.is_complex():
            return real(input, *args, dtype=dtype, **options)  # Which that dtype has made real.
        return joined(*(real(each, *args, **options) for each in parts(input)))


for _name in ("col2im", "cumsum", "mean", "sum", "trace"):
    _linear(_name)


def _running_products(rows: Tensor) -> Tensor:
    """Along the first dim. Neighbours are multiplied, and the running products of those give all.

    So each depends on the factors up to its own alone, and the work grows as their number does.
    """
    found = rows.clone()
    if len(rows) > 1:
        found[1::2] = of_pairs = _running_products(multiply(rows[:-1:2], rows[1::2]))
        found[2::2] = multiply(of_pairs[: (len(rows) - 1) // 2], rows[2::2])
    return found


def _product(rows: Tensor) -> Tensor:
    """The last of those."""
    if len(rows) == 1:
        return rows[0]
    found = _product(multiply(rows[:-1:2], rows[1::2]))
    return multiply(found, rows[-1]) if len(rows) % 2 else found


def _rows(name: str, input: Tensor, dim: int) -> Tensor:
    rank = max(input.dim(), 1)
    if not -rank <= dim < rank:
        raise BadIndexError(f"{name}: dim must lie in [{-rank}, {rank}), got {dim}")
    return input.reshape(input.shape or 1).movedim(dim, 0)


@lowers_complex("cumprod")
def _cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Any:
    if not (input := cast(input, dtype)).is_complex():
        return lowering_of("cumprod")(input, dim, dtype=dtype)
    found = _running_products(_rows("cumprod", input, dim))
    return found.movedim(0, dim).reshape(input.shape).contiguous()


@lowers_complex("prod")
def _prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if not (input := cast(input, dtype)).is_complex():
        return lowering_of("prod")(input, dim, keepdim, dtype=dtype)
    rows = input.reshape(-1) if dim is None else _rows("prod", input, dim)
    found = _product(rows) if len(rows) else rows.new_ones(rows.shape[1:])
    found = found.unsqueeze(dim) if keepdim and dim is not None and input.dim() else found
    return found.clone(memory_format=torch.contiguous_format)


def _spreads(name: str, of_parts: str) -> None:
    @lowers_complex(f"{name}_mean")
    def with_mean(input: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
        real, imag = (lowering_of(f"{name}_mean")(x, *args, **options) for x in parts(input))
        return step(of_parts, real[0], imag[0]), joined(real[1], imag[1])

    lowers_complex(name)(lambda *args, **options: with_mean(*args, **options)[0])


_spreads("var", "add")
_spreads("std", "hypot")


@lowers_complex("linalg_vector_norm norm")
def _norm(
    input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if isinstance(ord, complex) or (dtype is not None and dtype.is_complex != input.is_complex()):
        raise BadTypeError(
            "norm: ord must be real, and dtype complex just if the input is, got"
            f" {ord} and {name_of(dtype or input.dtype)}"
        )
    return lowering_of("norm")(magnitude(cast(input, dtype)).contiguous(), ord, dim, keepdim)


_difference = PairFormula(lambda a, b: a - b)
lowers_complex("dist")(lambda input, other, p=2: _norm(_difference(input, other), p))
