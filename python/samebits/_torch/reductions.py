"""Sums and the plain arithmetic around them, for torch."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._functions.calls import call
from samebits._torch.elementwise import like
from samebits._torch.operators import define, needs_grad


def _reduced(shape: Sequence[int], dims: Sequence[int], keepdim: bool) -> list[int]:
    gone = [dim % max(len(shape), 1) for dim in dims] or range(len(shape))
    return [1 if i in gone else size for i, size in enumerate(shape) if keepdim or i not in gone]


class _Expand(torch.autograd.Function):
    """`expand`, whose own backward would add in torch's order."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, shape: Sequence[int], dims: Sequence[int]) -> Tensor:
        ctx.dims = dims
        return input.expand(shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return call("sum", grad, ctx.dims, True), None, None


def _define_reduction(name: str) -> None:
    def backward(_: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
        shape, dims = saved
        if name == "mean":
            summed = [shape[dim] for dim in dims] if dims and shape else shape
            grad = call("divide_by_count", grad, math.prod(summed))
        grad = grad.reshape(_reduced(shape, dims, True))
        return [_Expand.apply(grad, shape, dims) if needs_grad([grad]) else grad.expand(shape)]  # type: ignore[no-untyped-call]

    define(
        name,
        "(Tensor input, int[] dim, bool keepdim) -> Tensor",
        lambda input, dims, keepdim: input.new_empty(_reduced(input.shape, dims, keepdim)),
        lambda args, _: (args[0].shape, args[1]),
        backward,
    )


_define_reduction("sum")
_define_reduction("mean")
define(
    "divide_by_count",
    "(Tensor input, SymInt count) -> Tensor",
    like,
    lambda args, _: args[1:],
    lambda _, saved, grad: [call("divide_by_count", grad, *saved)],
)
define(
    "cast",
    "(Tensor input, str dtype) -> Tensor",
    lambda input, dtype: input.new_empty(input.shape, dtype=getattr(torch, dtype)),
    lambda args, _: [name_of(args[0].dtype)],
    lambda _, saved, grad: [call("cast", grad, *saved)],
)

# These only ever run on values that need no gradient.
define(
    "norm",
    "(Tensor input, float p, int[] dim, bool keepdim) -> Tensor",
    lambda input, _, dims, keepdim: input.new_empty(_reduced(input.shape, dims, keepdim)),
)
define("clip_scale", "(Tensor norm, float limit, float guard) -> Tensor", like)
for _name in ("add", "multiply", "divide"):
    define(
        _name,
        "(Tensor input, Tensor other) -> Tensor",
        lambda input, other: input.new_empty(torch.broadcast_tensors(input, other)[0].shape),  # type: ignore[no-untyped-call]
    )
