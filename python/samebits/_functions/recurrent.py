"""Stacks of LSTM and GRU layers on torch tensors, for `samebits.nn` and for torch's own."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._functions.calls import call
from samebits._functions.random import dropout

WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
# The arguments between a cell's biases and `keep`: no projection, second direction or layout.
_PLAIN_STEP = (None,) * 9 + (False,)


def run_layers(
    mode: str,
    input: Tensor,
    layout: tuple[Any, ...],
    h0: Any,
    c0: Any,
    weights: list[list[Any]],
    p: float,
) -> tuple[Tensor, list[Tensor]]:
    """The output and the final state of an "LSTM" or a "GRU", with dropout between its layers."""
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
