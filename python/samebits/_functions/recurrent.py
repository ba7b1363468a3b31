"""Stacks of LSTM and GRU layers on torch tensors, for `samebits.nn` and for torch's own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadValueError
from samebits._functions.calls import call
from samebits._functions.random import dropout

HALVES = (torch.float16, torch.bfloat16)
WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
# The arguments between a cell's biases and `keep`: no projection, second direction or layout.
_PLAIN_STEP = (None,) * 9 + (False,)


def _floating(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _floating(each)]
    return [value] if isinstance(value, Tensor) and value.is_floating_point() else []


def _converted(value: Any, dtype: str) -> Any:
    if isinstance(value, list | tuple):
        return type(value)([_converted(each, dtype) for each in value])
    return call("cast", value, dtype) if _floating(value) else value


def is_half(input: Tensor) -> bool:
    """Whether a layer's results are in half precision. Under autocast they are float32."""
    return input.dtype in HALVES and not torch.is_autocast_enabled(input.device.type)


def _are_alike(input: Tensor, rest: Any) -> bool:
    return all(each.dtype is input.dtype for each in _floating(rest))


def rounded_once(run: Callable[..., Any], input: Tensor, *rest: Any) -> Any:
    """The results of run(input, *rest). In half precision, nothing is rounded between layers."""
    if not (is_half(input) and _are_alike(input, rest)):
        return run(input, *rest)
    return _converted(run(*_converted((input, *rest), "float32")), name_of(input.dtype))


def run_layers(
    mode: str,
    input: Tensor,
    layout: tuple[Any, ...],
    h0: Any,
    c0: Any,
    weights: list[list[Any]],
    p: float,
) -> Any:
    """The output and the final state of an "LSTM" or a "GRU", with dropout between its layers."""
    if is_half(input) and _are_alike(input, (h0, c0, weights)):
        return rounded_once(
            lambda x, *rest: run_layers(mode, x, layout, *rest), input, h0, c0, weights, p
        )
    layers, directions = len(weights), 1 if weights[0][len(WEIGHTS)] is None else 2

    def by_layer(name: str, state: Tensor | None) -> Any:
        if state is None:
            return [None] * layers
        if state.shape[0] != layers * directions:
            raise BadValueError(
                f"{mode}: {name} must have {layers * directions} rows in dim 0, one"
                f" for each layer and direction, got shape {tuple(state.shape)}"
            )
        return torch.split(state, directions) if layers > 1 else [state]

    has_c = mode == "LSTM"
    last: list[list[Tensor]] = [[], []]
    for layer, (h, c) in enumerate(zip(by_layer("h0", h0), by_layer("c0", c0), strict=True)):
        input = dropout(input, p) if layer else input
        arguments = (input, h, c, *weights[layer], *layout, False)
        input, h, c, _ = call("lstm" if has_c else "gru", *arguments)
        last[0].append(h)
        last[1].append(c)
    return input, [each[0] if len(each) == 1 else torch.cat(each) for each in last[: 1 + has_c]]


def run_step(operator: str, input: Tensor, h: Any, c: Any, weights: tuple[Any, ...]) -> Any:
    """The next h and c of a batch, given a cell's two weights and two biases."""
    return call(operator, input, h, c, *weights, *_PLAIN_STEP, False)[1:3]
