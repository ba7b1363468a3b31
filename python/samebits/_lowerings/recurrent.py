"""torch's LSTM and GRU, which give the bits of those in `samebits.nn`, and its plain RNN."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from samebits._core.errors import BadValueError
from samebits._functions.random import dropout
from samebits._functions.recurrent import run_layers, run_step
from samebits._lowerings.table import lowers


def _weights(flat: list[Tensor], layers: int, biased: bool, bidirectional: bool) -> list[list[Any]]:
    """Each layer's, with None in the place of those that torch's list leaves out."""
    sets = layers * (1 + bidirectional)
    projected = len(flat) // sets % 2 == 1
    present = (True, True, biased, biased, projected)
    given = iter(flat)
    return [
        [
            next(given) if exists and wanted else None
            for wanted in (True, bidirectional)
            for exists in present
        ]
        for _ in range(layers)
    ]


def _layers(name: str) -> None:
    @lowers(name, early=True)
    def run(input: Tensor, *args: Any) -> tuple[Tensor, ...]:
        is_packed = not isinstance(args[2], bool)
        layout = (None, args[0], None, False) if is_packed else (None, None, None, args[-1])
        state, flat, biased, layers, dropout, training, bidirectional = (
            args[1:] if is_packed else args[:-1]
        )
        h, c = state if name == "lstm" else (state, None)
        weights = _weights(flat, layers, biased, bidirectional)
        output, last = run_layers(
            name.upper(), input, layout, h, c, weights, dropout if training else 0
        )
        if layout[-1]:  # torch lays the steps out first, whatever the order of the dims.
            output = output.transpose(0, 1).contiguous().transpose(0, 1)
        return output, *last

    @lowers(f"{name}_cell", early=True)
    def step(input: Tensor, state: Any, *weights: Tensor | None) -> Any:
        h, c = state if name == "lstm" else (state, None)
        h, c = run_step(name, input, h, c, (*weights, None, None)[:4])
        return (h, c) if name == "lstm" else h


_layers("lstm")
_layers("gru")


def _unrolled(
    activation: Callable[[Tensor], Tensor],
    input: Tensor,
    sizes: list[int],
    h: Tensor,
    weights: list[Any],
    backwards: bool,
) -> tuple[Tensor, Tensor]:
    """One direction of a layer, on packed rows. A step has the bits of `RNNCell`."""
    w_ih, w_hh, b_ih, b_hh, _ = weights
    order, outputs = slice(None, None, -1 if backwards else 1), []
    for x in functional.linear(input, w_ih, b_ih).split_with_sizes(sizes)[order]:
        outputs.append(activation(functional.linear(h[: len(x)], w_hh, b_hh) + x))
        h = outputs[-1] if len(x) == len(h) else torch.cat([outputs[-1], h[len(x) :]])
    return torch.cat(outputs[order]), h


def _plain_layers(name: str, activation: Callable[[Tensor], Tensor]) -> None:
    def packed(input: Tensor, sizes: list[int], state: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
        flat, biased, layers, p, training, bidirectional = args
        if not sizes or state.shape[:-1] != (layers * (1 + bidirectional), sizes[0]):
            raise BadValueError(
                "RNN: there must be a step, and h0 must have a row for each layer and direction and"
                f" for each sequence, got {len(sizes)} steps and shape {tuple(state.shape)}"
            )
        first, last = iter(state), []
        for layer, weights in enumerate(_weights(flat, layers, biased, bidirectional)):
            input = dropout(input, p, training) if layer else input
            sets = [(weights[:5], False), (weights[5:], True)][: 1 + bidirectional]
            found = [_unrolled(activation, input, sizes, next(first), *each) for each in sets]
            input = torch.cat([output for output, _ in found], 1)
            last += [h for _, h in found]
        return input, torch.stack(last)

    @lowers(name, early=True)
    def run(input: Tensor, *args: Any) -> tuple[Tensor, Tensor]:
        if not isinstance(args[2], bool):
            return packed(input, args[0].tolist(), *args[1:])
        steps = input.transpose(0, 1) if args[-1] else input
        output, h = packed(steps.flatten(0, 1), [steps.size(1)] * len(steps), *args[:-1])
        output = torch.unflatten(output, 0, steps.shape[:2])
        return output.transpose(0, 1) if args[-1] else output, h


_plain_layers("rnn_tanh", torch.tanh)
_plain_layers("rnn_relu", torch.relu)
