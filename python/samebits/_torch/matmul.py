"""The matrix products, for torch. Their gradients are products too, so any order of them works."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._functions.matmul import matmul
from samebits._torch.operators import define


def _product_of_shape(left: Tensor, right: Tensor, shape: Sequence[int]) -> Tensor:
    """The product, summed over the batch dims that `shape` was broadcast along.

    Those dims join the inner one, so each element is still a single dot product.
    """
    rank = max(left.dim(), right.dim())
    left, right = (each[(None,) * (rank - each.dim())] for each in (left, right))
    padded = [1] * (rank - len(shape)) + list(shape)
    summed = [dim for dim in range(rank - 2) if padded[dim] == 1 and left.shape[dim] != 1]
    if summed:
        rest = [dim for dim in range(rank - 2) if dim not in summed]
        left = left.permute(*rest, -2, *summed, -1).flatten(len(rest) + 1)
        right = right.permute(*rest, *summed, -2, -1).flatten(len(rest), -2)
    return matmul(left, right).reshape(shape)


def _matmul_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, other = saved
    a, b = input, other
    if other.dim() == 1:
        b, grad = other.unsqueeze(-1), grad.unsqueeze(-1)
    if input.dim() == 1:
        a, grad = input.unsqueeze(-2), grad.unsqueeze(-2)
    return [
        _product_of_shape(grad, b.mT, a.shape).reshape(input.shape) if needs[0] else None,
        _product_of_shape(a.mT, grad, b.shape).reshape(other.shape) if needs[1] else None,
    ]


def _linear_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, weight = saved
    if weight.dim() == 1:
        first, *rest = _linear_backward(needs, (input, weight.unsqueeze(0)), grad.unsqueeze(-1))
        return [first, *(None if each is None else each.squeeze(0) for each in rest)]
    count = math.prod(input.shape[:-1])

    def as_rows(x: Tensor) -> Tensor:
        return x if x.dim() == 2 else x.reshape(count, x.shape[-1])

    rows = as_rows(grad)
    return [
        matmul(grad, weight) if needs[0] else None,
        matmul(rows.mT, as_rows(input)) if needs[1] else None,
        matmul(grad.new_ones(count), rows) if needs[2] else None,
    ]


define(
    "matmul",
    "(Tensor input, Tensor other) -> Tensor",
    lambda input, other: input.new_empty(torch.matmul(input, other).shape),
    lambda args, _: args,
    _matmul_backward,
)
define(
    "linear",
    "(Tensor input, Tensor weight, Tensor? bias) -> Tensor",
    lambda input, weight, _: input.new_empty(input.shape[:-1] + weight.shape[:-1]),
    lambda args, _: args[:2],
    _linear_backward,
)
