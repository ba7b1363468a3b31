"""What each primitive keeps for backward, and how it turns that into gradients."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import Error
from samebits._torch.calls import Arguments, call, needs_grad
from samebits._torch.shapes import reduced


class Derivative(NamedTuple):
    """That of one primitive. Differentiating a primitive that has none raises.

    Attributes:
        save: Picks what backward needs from the arguments and the result.
        backward: Takes which arguments need a gradient, what `save` picked, and then the results'
            gradients, with None for zeros. Returns the gradients of the leading arguments.
    """

    save: Callable[[Arguments, Any], Sequence[Any]]
    backward: Callable[..., Sequence[Tensor | None]]


def _by(name: str, save: Callable[[Arguments, Any], Sequence[Any]]) -> Derivative:
    """The first argument's gradient is a primitive of the result's, and of what was saved."""
    return Derivative(save, lambda _, saved, grad: [call(name, grad, *saved)])


def _arguments(args: Arguments, _: Any) -> Arguments:
    return args


def _options(args: Arguments, _: Any) -> Arguments:
    return args[1:]


def _result(args: Arguments, result: Any) -> Arguments:
    return result, *args[1:]


def _matmul(left: Tensor, right: Tensor) -> Any:
    return call("matmul", left, right)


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
    product: Tensor = _matmul(left, right)
    return product.reshape(shape)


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


def _unrounded_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    """The result is rounded after a sum, so its gradient fits the operands' dtype exactly."""
    return _matmul_backward(needs, saved, call("cast", grad, name_of(saved[0].dtype)))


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
        _matmul(grad, weight) if needs[0] else None,
        _matmul(rows.mT, as_rows(input)) if needs[1] else None,
        _matmul(grad.new_ones(count), rows) if needs[2] else None,
    ]


class _Expand(torch.autograd.Function):
    """`expand`, whose own backward would add in torch's order."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, shape: Sequence[int], dims: Sequence[int]) -> Tensor:
        ctx.dims = dims
        return input.expand(shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return call("sum", grad, ctx.dims, True), None, None


def _sum_backward(_: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    shape, dims = saved
    grad = grad.reshape(reduced(shape, dims, True))
    return [_Expand.apply(grad, shape, dims) if needs_grad([grad]) else grad.expand(shape)]  # type: ignore[no-untyped-call]


def _mean_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    shape, dims = saved
    summed = [shape[dim] for dim in dims] if dims and shape else shape
    return _sum_backward(needs, saved, call("divide_by_count", grad, math.prod(summed)))


def _layer_norm_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, weight, bias = call("layer_norm_backward", grad, *saved, needs[2], needs[3])
    return [input, None, weight, bias]


def _cross_entropy_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> Any:
    if saved[2] is not None and needs[2]:
        raise Error("cross_entropy: weight has no gradient; detach it")
    return call("cross_entropy_backward", grad, *saved, needs[1])


def _attention_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> Any:
    return call("_attention_backward", grad, *saved, saved[3] is not None and needs[3])


def _recurrent(cell: str, weights: int) -> Derivative:
    """For (input, h, c, weights…, layout…, keep) to (output, h, c, saved).

    `saved` counts as differentiable, which ties a backward call to every input of the forward one:
    a second derivative then raises, where it would otherwise come out as zero.
    """

    def save(args: Arguments, result: Sequence[Tensor]) -> Arguments:
        layout = args[3 + weights : -1] or (None, None, None, False)
        return result[3], args[0], *args[3 : 3 + weights], *layout

    def backward(needs: Sequence[bool], kept: Sequence[Any], *grads: Any) -> Any:
        saved, input, *rest = kept
        is_step = input.dim() == 2 and rest[weights + 1] is None
        wanted = needs[0], any(needs[3 : 3 + weights])
        output = None if is_step else grads[0]
        return call(f"{cell}_backward", output, *grads[1:3], saved, *wanted, input, *rest)

    return Derivative(save, backward)


DERIVATIVES = {
    **{name: _by(f"{name}_backward", _arguments) for name in ("elu", "erf", "expm1", "log")},
    **{
        name: _by(f"{name}_backward", _result)
        for name in ("exp", "log_softmax", "sigmoid", "softmax", "sqrt", "tanh")
    },
    **{name: _by(name, _options) for name in ("divide_by_count", "dropout", "flip")},
    "roll": _by("roll", lambda args, _: ([-shift for shift in args[1]], args[2])),
    "cast": _by("cast", lambda args, _: [name_of(args[0].dtype)]),
    # The gradients of products are products too, so they can be differentiated again.
    "matmul": Derivative(_arguments, _matmul_backward),
    "_unrounded_matmul": Derivative(_arguments, _unrounded_backward),
    "linear": Derivative(lambda args, _: args[:2], _linear_backward),
    "sum": Derivative(lambda args, _: (args[0].shape, args[1]), _sum_backward),
    "mean": Derivative(lambda args, _: (args[0].shape, args[1]), _mean_backward),
    "layer_norm": Derivative(lambda args, _: (*args[:3], args[4]), _layer_norm_backward),
    "embedding": Derivative(
        lambda args, _: (args[0], args[1].shape[0], *args[2:]),
        lambda _, saved, grad: [None, call("embedding_backward", grad, *saved)],
    ),
    "cross_entropy": Derivative(_arguments, _cross_entropy_backward),
    "_attention": Derivative(_arguments, _attention_backward),
    "lltm_cell": _recurrent("lltm", 2),
    "lltm": _recurrent("lltm", 2),
    "lstm": _recurrent("lstm", 10),
    "gru": _recurrent("gru", 10),
}
