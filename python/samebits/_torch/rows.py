"""Softmax, layer norm, embeddings and cross-entropy, for torch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from samebits._core.errors import Error
from samebits._functions.calls import call
from samebits._torch.elementwise import like
from samebits._torch.operators import define


def _define_softmax(name: str) -> None:
    define(
        name,
        "(Tensor input, int dim) -> Tensor",
        like,
        lambda args, result: (result, args[1]),
        lambda _, saved, grad: [call(f"{name}_backward", grad, *saved)],
    )
    define(f"{name}_backward", "(Tensor grad, Tensor result, int dim) -> Tensor", like)


_define_softmax("softmax")
_define_softmax("log_softmax")


def _layer_norm_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> list[Any]:
    input, weight, bias = call("layer_norm_backward", grad, *saved, needs[2], needs[3])
    return [input, None, weight, bias]


def _layer_norm_gradients(_: Tensor, input: Tensor, shape: Sequence[int], *rest: Any) -> Any:
    return like(input), *(input.new_empty(shape if wanted else 0) for wanted in rest[-2:])


define(
    "layer_norm",
    "(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> Tensor",
    like,
    lambda args, _: (*args[:3], args[4]),
    _layer_norm_backward,
)
define(
    "layer_norm_backward",
    "(Tensor grad, Tensor input, SymInt[] normalized_shape, Tensor? weight, float eps,"
    " bool for_weight, bool for_bias) -> (Tensor, Tensor, Tensor)",
    _layer_norm_gradients,
)

_PADDING = "SymInt? padding_idx, bool scale_grad_by_freq"
define(
    "embedding",
    f"(Tensor input, Tensor weight, {_PADDING}) -> Tensor",
    lambda input, weight, *_: weight.new_empty((*input.shape, weight.shape[1])),
    lambda args, _: (args[0], args[1].shape[0], *args[2:]),
    lambda _, saved, grad: [None, call("embedding_backward", grad, *saved)],
)
define(
    "embedding_backward",
    f"(Tensor grad, Tensor input, SymInt rows, {_PADDING}) -> Tensor",
    lambda grad, _, rows, *options: grad.new_empty((rows, grad.shape[-1])),
)


def _losses(input: Tensor, *rest: Any) -> Tensor:
    each = rest[3] == "none" and input.dim() > 1
    return input.new_empty((input.shape[0], *input.shape[2:]) if each else ())


def _cross_entropy_backward(needs: Sequence[bool], saved: Sequence[Any], grad: Tensor) -> Any:
    if saved[2] is not None and needs[2]:
        raise Error("cross_entropy: weight has no gradient; detach it")
    return call("cross_entropy_backward", grad, *saved, needs[1])


_LOSS = (
    "Tensor input, Tensor target, Tensor? weight, int ignore_index, str reduction,"
    " float label_smoothing"
)
define(
    "cross_entropy", f"({_LOSS}) -> Tensor", _losses, lambda args, _: args, _cross_entropy_backward
)
define(
    "cross_entropy_backward",
    f"(Tensor grad, {_LOSS}, bool for_target) -> (Tensor, Tensor)",
    lambda _, input, *rest: (like(input), input.new_empty(input.shape if rest[-1] else 0)),
)
