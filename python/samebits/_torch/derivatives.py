"""What each primitive keeps for backward, and its derivatives in both directions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import Error
from samebits._torch import composed, higher
from samebits._torch.calls import Arguments, call, needs_grad
from samebits._torch.shapes import reduced

Save = Callable[[Arguments, Any], Sequence[Any]]


class Derivative(NamedTuple):
    """That of one primitive. Differentiating a primitive that has none raises.

    Attributes:
        save: Picks what backward needs from the arguments and the result.
        backward: Takes which arguments need a gradient, what `save` picked, and then the results'
            gradients, with None for zeros. Returns the gradients of the leading arguments.
        tangents: For forward mode, takes the arguments, the result, and then the arguments'
            tangents, with None for zeros. Returns those of the leading results.
    """

    save: Save
    backward: Callable[..., Sequence[Tensor | None]]
    tangents: Callable[..., Sequence[Tensor | None]]


def _total(*terms: Any) -> list[Any]:
    return [functools.reduce(operator.add, [each for each in terms if each is not None])]


def _by(name: str, save: Save, tangents: Any = None) -> Derivative:
    """The first argument's gradient is a primitive of the result's, and of what was saved.

    Without `tangents`, the Jacobian is symmetric, and so that primitive serves forward mode too.
    """
    return Derivative(
        save,
        lambda _, saved, grad: [call(name, grad, *saved)],
        tangents or (lambda args, result, tangent, *_: [call(name, tangent, *save(args, result))]),
    )


def _linear_in(name: str, place: int = 0) -> Callable[..., list[Any]]:
    """The tangents of a primitive that is linear in its one differentiable argument."""
    return lambda args, _, *given: [call(name, *higher.replaced(args, [place], [given[place]]))]


def _bilinear(name: str) -> Callable[..., list[Any]]:
    return lambda args, _, a, b: _total(
        None if a is None else call(name, a, args[1]), None if b is None else call(name, args[0], b)
    )


def _of_slope(name: str, bend: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Derivative:
    """For a primitive (grad, x, options…) to grad · slope(x).

    `bend` takes grad, x and the result to the result's derivative in x.
    """

    def backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
        result, *args = saved
        return [
            call(name, grad, *args[1:]) if needs[0] else None,
            grad * bend(args[0], args[1], result) if needs[1] else None,
        ]

    def tangents(args: Arguments, result: Tensor, of_grad: Any, of_x: Any, *_: Any) -> list[Any]:
        return _total(
            None if of_grad is None else call(name, of_grad, *args[1:]),
            None if of_x is None else of_x * bend(args[0], args[1], result),
        )

    return Derivative(lambda args, result: (result, *args), backward, tangents)


_BENDS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "elu": lambda grad, x, result: result.masked_fill(x > 0, 0),
    "erf": lambda grad, x, result: result * x * -2,
    "exp": lambda grad, y, result: grad,
    "expm1": lambda grad, x, result: result,
    "log": lambda grad, x, result: -result / x,
    "sigmoid": lambda grad, y, result: grad * (1 - (y + y)),
    "sqrt": lambda grad, y, result: -result / y,
    "tanh": lambda grad, y, result: grad * y * -2,
}


def _as(form: Callable[..., Any]) -> Derivative:
    """That of a primitive's composed form."""

    def backward(needs: Sequence[bool], args: Sequence[Any], *grads: Any) -> list[Any]:
        places = [place for place, need in enumerate(needs) if need]
        found = higher.gradients(form, args, places, grads)
        return higher.replaced([None] * len(needs), places, found)

    return Derivative(_arguments, backward, functools.partial(higher.tangents, form))


def _fused(form: Callable[..., Any], backward: Any, save: Save | None = None) -> Derivative:
    """The same, but that the first derivative has a backward of its own."""
    return Derivative(
        save or _arguments,
        higher.differentiable(backward, form),
        functools.partial(higher.tangents, form),
    )


def _arguments(args: Arguments, _: Any) -> Arguments:
    return args


def _with_aside(args: Arguments, *places: int) -> list[Any]:
    values = list(args)
    for place in places:
        values[place] = None if args[place] is None else higher.Aside(args[place])
    return values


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


def _linear_tangents(args: Arguments, result: Tensor, input: Any, weight: Any, bias: Any) -> Any:
    return _total(
        None if input is None else call("linear", input, args[1], None),
        None if weight is None else call("linear", args[0], weight, None),
        None if bias is None else composed.spread(bias, result.shape),
    )


def _multiply_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    def summed(terms: Tensor, shape: Sequence[int]) -> Any:
        padded = [1] * (terms.dim() - len(shape)) + list(shape)
        dims = [dim for dim, size in enumerate(padded) if size == 1]
        return call("sum", terms, dims, True).reshape(shape) if dims else terms

    a, b = saved
    return [
        summed(call("multiply", grad, other), own.shape) if need else None
        for need, own, other in zip(needs, (a, b), (b, a), strict=True)
    ]


def _sum_backward(_: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    shape, dims = saved
    grad = grad.reshape(reduced(shape, dims, True))
    return [composed.spread(grad, shape) if needs_grad([grad]) else grad.expand(shape)]


def _mean_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    shape, dims = saved
    summed = [shape[dim] for dim in dims] if dims and shape else shape
    return _sum_backward(needs, saved, call("divide_by_count", grad, math.prod(summed)))


def _layer_norm_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, weight, bias = call("layer_norm_backward", grad, *saved[:3], saved[4], *needs[2:4])
    return [input, None, weight, bias]


def _log_softmax_tangents(args: Arguments, result: Tensor, tangent: Tensor, _: None) -> list[Any]:
    change = call("sum", call("exp", result) * tangent, [args[1]], True)
    return [tangent - composed.spread(change, result.shape)]


def _through_embedding_backward(_: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, rows, padding, by_frequency = saved
    found = call("embedding", input, grad, None, False)
    if by_frequency:
        counts = call("embedding_backward", torch.ones_like(found), input, rows, None, False)
        found = found / call("embedding", input, counts, None, False)
    if padding is not None:
        found = found.masked_fill((input == padding % rows).unsqueeze(-1), 0)
    return [found]


def _cross_entropy_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> Any:
    if saved[2] is not None and needs[2]:
        raise Error("cross_entropy: weight has no gradient; detach it")
    return call("cross_entropy_backward", grad, *saved, needs[1])


def _attention_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> Any:
    for_mask = saved[3] is not None and needs[3]
    *found, of_scores = call("_attention_backward", grad, *saved, for_mask)
    return *found, of_scores.sum_to_size(saved[3].shape) if for_mask else None


def _recurrent(cell: str, weights: int, form: Callable[..., Any]) -> Derivative:
    """For (input, h, c, weights…, layout…, keep) to (output, h, c, saved)."""

    def backward(needs: Sequence[bool], kept: Sequence[Any], *grads: Any) -> Any:
        input, saved = kept[0], kept[-1]
        layout = kept[3 + weights : -2] or (None, None, None, False)
        wanted = needs[0], any(needs[3 : 3 + weights])
        output = None if input.dim() == 2 and layout[1] is None else grads[0]
        rest = *kept[3 : 3 + weights], *layout
        return call(f"{cell}_backward", output, *grads[1:3], saved, *wanted, input, *rest)

    return _fused(form, backward, lambda args, result: _with_aside((*args, result[3]), 1, 2))


def _sizes(args: Arguments, _: Any) -> Arguments:
    return args[0].shape, args[1]


DERIVATIVES = {
    **{name: _by(f"{name}_backward", _arguments) for name in ("elu", "erf", "expm1", "log")},
    **{
        name: _by(f"{name}_backward", _result)
        for name in ("exp", "sigmoid", "softmax", "sqrt", "tanh")
    },
    **{f"{name}_backward": _of_slope(f"{name}_backward", bend) for name, bend in _BENDS.items()},
    "log_softmax": _by("log_softmax_backward", _result, _log_softmax_tangents),
    "softmax_backward": _as(composed.softmax_backward),
    "log_softmax_backward": _as(composed.log_softmax_backward),
    **{name: _by(name, _options) for name in ("divide_by_count", "dropout", "flip")},
    "roll": _by(
        "roll", lambda args, _: ([-shift for shift in args[1]], args[2]), _linear_in("roll")
    ),
    "cast": _by("cast", lambda args, _: [name_of(args[0].dtype)], _linear_in("cast")),
    "multiply": Derivative(_arguments, _multiply_backward, _bilinear("multiply")),
    # The gradients of products are products too, so they can be differentiated again.
    "matmul": Derivative(_arguments, _matmul_backward, _bilinear("matmul")),
    "_unrounded_matmul": Derivative(
        _arguments, _unrounded_backward, _bilinear("_unrounded_matmul")
    ),
    "linear": Derivative(lambda args, _: args[:2], _linear_backward, _linear_tangents),
    "sum": Derivative(_sizes, _sum_backward, _linear_in("sum")),
    "mean": Derivative(_sizes, _mean_backward, _linear_in("mean")),
    "embedding": Derivative(
        lambda args, _: (args[0], args[1].shape[0], *args[2:]),
        lambda _, saved, grad: [None, call("embedding_backward", grad, *saved)],
        _linear_in("embedding", 1),
    ),
    "embedding_backward": Derivative(
        _options, _through_embedding_backward, _linear_in("embedding_backward")
    ),
    "layer_norm": _fused(
        composed.layer_norm, _layer_norm_backward, lambda args, _: _with_aside(args, 3)
    ),
    "cross_entropy": _fused(composed.cross_entropy, _cross_entropy_backward),
    "_attention": _fused(composed.attention, _attention_backward),
    "lltm_cell": _recurrent("lltm", 2, composed.lltm),
    "lltm": _recurrent("lltm", 2, composed.lltm),
    "lstm": _recurrent("lstm", 10, composed.lstm),
    "gru": _recurrent("gru", 10, composed.gru),
}
