"""Matrix products. Every element is one dot product, with anything else added after it.

Factors in half precision go to the kernels as they are, and the result is rounded once, at the end.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._core.native import raw
from samebits._lowerings.arithmetic import multiply, weighed
from samebits._lowerings.formulas import Formula, step
from samebits._lowerings.operands import HALVES, arithmetic, cast, require
from samebits._lowerings.table import NotCoveredError, lowers
from samebits._torch.calls import call


@lowers("matmul", early=True, integers=True, halves=True)
def _any_product(input: Tensor, other: Tensor) -> Any:
    try:
        return call("matmul", input, other)
    except BadTypeError as error:  # Python's `@` would replace a TypeError with its own.
        raise Error(*error.args) from None


@lowers("linear", early=True, integers=True, halves=True)
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if bias is None or bias.shape == weight.shape[:-1]:
        return call("linear", input, weight, bias)
    if input.dtype in HALVES:
        return (call("_unrounded_matmul", input, weight.t()) + bias).to(input.dtype)
    return call("linear", input, weight, None) + bias


def contracted(matmul: Any, a: Tensor, b: Tensor, a_dims: list[int], b_dims: list[int]) -> Any:
    """`tensordot`, by one product of matrices."""
    count = len(a_dims)
    a, b = a.movedim(a_dims, list(range(-count, 0))), b.movedim(b_dims, list(range(count)))
    kept = a.shape[: a.dim() - count], b.shape[count:]
    shared = torch.broadcast_shapes(a.shape[len(kept[0]) :], b.shape[:count])  # type: ignore[no-untyped-call]
    a = a.expand((*kept[0], *shared)).reshape(kept[0].numel(), shared.numel())
    b = b.expand((*shared, *kept[1])).reshape(shared.numel(), kept[1].numel())
    return matmul(a, b).view((*kept[0], *kept[1]))


@lowers("tensordot", early=True, integers=True, halves=True)
def _tensordot(a: Tensor, b: Tensor, a_dims: list[int], b_dims: list[int]) -> Any:
    return contracted(functools.partial(call, "matmul"), a, b, a_dims, b_dims)


@lowers("linalg_vecdot", early=True)
def _vecdot(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    return (a * b).sum(dim)


def check_dims(name: str, a: Tensor, b: Tensor, dims: tuple[int, int]) -> None:
    """Raises unless the factors have so many dims."""
    if not a.is_complex():
        require(a.dtype)
    if (a.dim(), b.dim()) != dims or a.shape[:-2] != b.shape[:-2]:
        raise BadValueError(
            f"{name}: the factors must have {dims[0]} and {dims[1]} dims, and any batch in common,"
            f" got shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )


def check_factors(name: str, a: Tensor, b: Tensor, dims: tuple[int, int], out_dtype: Any) -> None:
    """Raises unless they can be multiplied, too."""
    check_dims(name, a, b, dims)
    if out_dtype not in (None, a.dtype, arithmetic(a.dtype)):
        raise BadTypeError(
            f"{name}: factors in {name_of(a.dtype)} cannot give the out_dtype {name_of(out_dtype)}"
        )
    if a.dtype is not b.dtype:
        raise BadTypeError(
            f"{name}: the factors must have one dtype, got {name_of(a.dtype)} and"
            f" {name_of(b.dtype)}"
        )
    if a.shape[-1] != b.shape[max(b.dim() - 2, 0)]:
        raise BadValueError(
            f"{name}: shapes {tuple(a.shape)} and {tuple(b.shape)} cannot be multiplied"
        )


_weighed = Formula(weighed)


def check_broadcasts(name: str, input: Tensor, product: Tensor) -> None:
    """Raises unless adding the input keeps the product's shape."""
    sizes = zip(reversed(input.shape), reversed(product.shape), strict=False)
    if input.dim() > product.dim() or any(size not in (1, wanted) for size, wanted in sizes):
        raise BadValueError(
            f"{name}: input must broadcast to {tuple(product.shape)}, got {tuple(input.shape)}"
        )


def _onto(name: str, input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """Beta · input + alpha · product. A factor of 0 drops its term, even an infinite or NaN one."""
    check_broadcasts(name, input, product)
    if alpha != 1:
        (_weighed if alpha == 0 else multiply)(product, alpha, into=product)
    return product if beta == 0 else step("multiply_add", input, beta, product, into=product)


def check_addend(name: str, input: Tensor, a: Tensor, out_dtype: Any) -> None:
    """Raises unless the input has the dtype of a factor or of the result."""
    if input.dtype not in (a.dtype, out_dtype):
        raise BadTypeError(
            f"{name}: the tensors must have one dtype, got {name_of(input.dtype)} and"
            f" {name_of(a.dtype)}"
        )


def _product_onto(
    name: str, input: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any, dtype: torch.dtype
) -> Tensor:
    return cast(_onto(name, input, raw["_unrounded_matmul"](a, b), beta, alpha), dtype)


def _products(name: str, with_addend: str, dims: tuple[int, int]) -> None:
    @lowers(name, integers=True, halves=True)
    def run(a: Tensor, b: Tensor, out_dtype: Any = None) -> Any:
        check_factors(name, a, b, dims, out_dtype)
        return raw["_unrounded_matmul" if out_dtype is torch.float32 else "matmul"](a, b)

    @lowers(with_addend, integers=True, halves=True)
    def run_onto(
        input: Tensor, a: Tensor, b: Tensor, out_dtype: Any = None, *, beta: Any = 1, alpha: Any = 1
    ) -> Any:
        check_factors(with_addend, a, b, dims, out_dtype)
        check_addend(with_addend, input, a, out_dtype)
        if dims == (2, 2) and beta == alpha == 1 and input.shape == b.shape[1:] and not out_dtype:
            return raw["linear"](a, b.t(), input)  # The same bits, in one pass.
        return _product_onto(with_addend, input, a, b, beta, alpha, out_dtype or a.dtype)


_products("mm", "addmm", (2, 2))
_products("bmm", "baddbmm", (3, 3))
_products("mv", "addmv", (2, 1))


def _dot(name: str, a: Tensor, b: Tensor) -> Any:
    check_factors(name, a, b, (1, 1), None)
    return raw["matmul"](a, b)


for _name in ("dot", "vdot"):
    lowers(_name, integers=True, halves=True)(functools.partial(_dot, _name))


def laid_out_as(input: Tensor, product: Tensor) -> Tensor:
    """An outer product in the layout of an addend that has its shape, as `addr`'s result is."""
    if input.shape != product.shape or input.is_contiguous():
        return product
    return torch.empty_like(input, dtype=product.dtype).copy_(product)


@lowers("addr", integers=True)
def _addr(input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    check_dims("addr", a, b, (1, 1))
    product = laid_out_as(input, step("multiply", a.unsqueeze(1), b))
    if alpha == 0:  # As in torch, this one keeps an infinite or NaN term.
        product, alpha = multiply(product, alpha, into=product), 1
    return _onto("addr", input, product, beta, alpha)


@lowers("addbmm", integers=True, halves=True)
def _addbmm(input: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    check_factors("addbmm", a, b, (3, 3), None)
    check_addend("addbmm", input, a, None)
    a, b = a.transpose(0, 1).flatten(1), b.flatten(0, 1)
    return _product_onto("addbmm", input, a, b, beta, alpha, a.dtype)


_determinant = Formula(lambda a, b, c, d: a * b - c * d)


@lowers("linalg_cross", integers=True, halves=True)
def _cross(a: Tensor, b: Tensor, *, dim: int = -1) -> Tensor:
    """Both products are rounded, so that of a vector and itself is 0."""
    if a.dim() != b.dim() or (a.size(dim), b.size(dim)) != (3, 3):
        raise BadValueError(
            f"cross: the factors must have as many dims, and size 3 in dim {dim}, got shapes"
            f" {tuple(a.shape)} and {tuple(b.shape)}"
        )
    check_addend("cross", a, b, None)
    result = a.new_empty(torch.broadcast_shapes(a.shape, b.shape))  # type: ignore[no-untyped-call]
    x, y = a.unbind(dim), b.unbind(dim)
    for i, out in enumerate(result.unbind(dim)):
        _determinant(x[i - 2], y[i - 1], x[i - 1], y[i - 2], into=out)
    return result


def _contracted(a: Tensor, b: Tensor, summed: Sequence[int]) -> Tensor:
    """The sum of a · b over some dims, which are kept. Each element is one dot product."""
    dims = range(a.dim())
    inner = [i for i in dims if i in summed]
    batch = [i for i in dims if i not in summed and a.size(i) != 1 != b.size(i)]
    rows = [i for i in dims if i not in inner + batch and b.size(i) == 1]
    columns = [i for i in dims if i not in inner + batch + rows]
    sizes = torch.broadcast_shapes(a.shape, b.shape)  # type: ignore[no-untyped-call]

    def matrices(x: Tensor, first: list[int], second: list[int], unit: list[int]) -> Tensor:
        x = x.expand([1 if i in unit else sizes[i] for i in dims])
        shape = [math.prod(sizes[i] for i in each) for each in (batch, first, second)]
        return x.permute(batch + first + second + unit).reshape(shape)

    product = raw["matmul"](matrices(a, rows, inner, columns), matrices(b, inner, columns, rows))
    order = batch + rows + columns + inner
    result: Tensor = product.view([1 if i in inner else sizes[i] for i in order])
    return result.movedim(list(dims), order)


# About this many elements of the first two factors' product are held at a time.
_PIECE = 1 << 20


@lowers("_trilinear")
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *lists: Any) -> Tensor:
    """`bilinear` and its gradients: the first two factors are multiplied, and then the third."""
    count = a.dim() + len(lists[0])
    *added, summed = (sorted(dim % count for dim in each) for each in lists[:4])
    pairs = zip((a, b, c), added, strict=True)
    factors = [functools.reduce(torch.unsqueeze, dims, each) for each, dims in pairs]
    sizes = torch.broadcast_shapes(*(each.shape for each in factors))  # type: ignore[no-untyped-call]
    early = [dim for dim in summed if dim in added[2]]
    late = [dim for dim in summed if dim not in early]
    result = a.new_empty([1 if dim in summed else size for dim, size in enumerate(sizes)])
    # The pieces lie along a dim of the result that the first product has.
    along = [
        dim
        for dim in range(count)
        if dim not in summed and not all(dim in each for each in added[:2])
    ]
    dim = along[0] if along else 0
    held = math.prod(size for i, size in enumerate(sizes) if i not in early and i != dim)
    step_size = max(_PIECE // max(held, 1), 16) if along else sizes[0]
    for first in range(0, result.size(dim), max(step_size, 1)):
        piece = (slice(None),) * dim + (slice(first, first + step_size),)
        x, y, z = (each[piece] if each.size(dim) > 1 else each for each in factors)
        result[piece] = _contracted(_contracted(x, y, early), z, late)
    return result.squeeze(summed)


@lowers("_grouped_mm", halves=True)
def _grouped(
    a: Tensor, b: Tensor, ends: Tensor | None = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    """One product for each expert. A factor of 2 dims is cut at `ends`."""
    if bias is not None or out_dtype not in (None, a.dtype):
        raise NotCoveredError("with a bias or out_dtype")
    if ends is None:
        check_factors("grouped_mm", a, b, (3, 3), None)
        return raw["matmul"](a, b)
    cuts = [slice(*each) for each in itertools.pairwise([0, *ends.tolist()])]
    dims = a.dim(), b.dim()
    if dims == (2, 2):
        return torch.stack([raw["matmul"](a[:, cut], b[cut]) for cut in cuts])
    if dims == (3, 2):
        return _grouped(b.mT, a.mT, ends).mT.contiguous()
    if dims != (2, 3) or len(cuts) != len(b):
        raise BadValueError(
            f"grouped_mm: {tuple(a.shape)} and {tuple(b.shape)} do not make {len(cuts)} groups"
        )
    result = a.new_zeros(len(a), b.shape[-1])
    for cut, each in zip(cuts, b, strict=True):
        raw["matmul"](a[cut], each, result[cut])
    return result
