"""torch's LSTM and GRU, which give the bits of those in `samebits.nn`."""

from typing import Any

from torch import Tensor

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
