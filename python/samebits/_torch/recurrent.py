"""The recurrent operators, for torch.

A forward operator takes (input, h, c, weights…, layout…, keep) and returns (output, h, c, saved).
`saved` counts as differentiable, which ties a backward call to every input of the forward one: a
second derivative then raises, where it would otherwise come out as zero.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from samebits._functions.calls import call
from samebits._torch.operators import Arguments, define

_LAYOUT = "Tensor? lengths, Tensor? batch_sizes, Tensor? unsorted_indices, bool batch_first"
_NO_LAYOUT = (None, None, None, False)
_RESULTS = "(Tensor, Tensor, Tensor, Tensor)"
_LLTM_WEIGHTS = ["Tensor weights", "Tensor bias"]
_RNN_WEIGHTS = [
    f"Tensor{'' if name in ('weight_ih', 'weight_hh') and not suffix else '?'} {name}{suffix}"
    for suffix in ("", "_reverse")
    for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
]
# Gates, and values that backward keeps, for each unit. The tests hold these to the core's.
_CELLS = {"lltm": (3, 4), "lstm": (4, 6), "gru": (3, 5)}


class _Shapes(NamedTuple):
    """Those of a forward call's results, which tracing needs for symbolic sizes."""

    output: Sequence[int]
    h: Sequence[int]
    c: Sequence[int]
    saved: Sequence[int]


def _is_step(input: Tensor, layout: Sequence[Any]) -> bool:
    return input.dim() == 2 and layout[1] is None


def _shapes(cell: str, input: Tensor, weights: Sequence[Any], layout: Sequence[Any]) -> _Shapes:
    _, batch_sizes, unsorted_indices, batch_first = layout
    gates, values = _CELLS[cell]
    units = weights[0].shape[0] // gates
    width = units if cell == "lltm" else weights[1].shape[1]
    directions = 1 if cell == "lltm" or weights[5] is None else 2
    projected = units if cell == "lstm" and weights[4] is not None else 0
    if batch_sizes is None:
        batch = input.shape[0 if batch_first else -2]
    else:
        batch = int(batch_sizes[0]) if unsorted_indices is None else unsorted_indices.shape[0]
    step = _is_step(input, layout)
    state = (batch,) if step or cell == "lltm" else (directions, batch)
    return _Shapes(
        (0,) if step else (*input.shape[:-1], directions * width),
        (*state, width),
        (0,) if cell == "gru" else (*state, units),
        (directions, math.prod(input.shape[:-1]), values * units + width + projected),
    )


def _define_forward(name: str, cell: str, schema: str, count: int) -> None:
    """`count` is the number of weights."""

    def split(args: Arguments) -> tuple[Tensor, Arguments, Arguments]:
        return args[0], args[3 : 3 + count], args[3 + count : -1] or _NO_LAYOUT

    def fake(*args: Any) -> tuple[Tensor, ...]:
        shapes = _shapes(cell, *split(args))
        return tuple(
            args[0].new_empty(each) for each in (*shapes[:3], shapes.saved if args[-1] else 0)
        )

    def save(args: Arguments, result: Sequence[Tensor]) -> Arguments:
        input, weights, layout = split(args)
        return (result[3], input, *weights, *layout)

    def backward(needs: Sequence[bool], kept: Sequence[Any], *grads: Any) -> Any:
        saved, input, *rest = kept
        d_output = None if _is_step(input, rest[count:]) else grads[0]
        wanted = needs[0], any(needs[3 : 3 + count])
        return call(f"{cell}_backward", d_output, grads[1], grads[2], saved, *wanted, input, *rest)

    define(name, f"({schema}, bool keep) -> {_RESULTS}", fake, save, backward)


def _define_cell(cell: str, weights: list[str]) -> None:
    count = len(weights)
    shared = f"{', '.join(weights)}, {_LAYOUT}"
    _define_forward(cell, cell, f"Tensor input, Tensor? h0, Tensor? c0, {shared}", count)

    def fake(*args: Any) -> tuple[Tensor, ...]:
        for_input, for_weights, input, *rest = args[4:]
        shapes = _shapes(cell, input, rest[:count], rest[count:])
        of_weights = [w.shape if for_weights and w is not None else 0 for w in rest[:count]]
        of_input = input.shape if for_input else 0
        return tuple(input.new_empty(each) for each in (of_input, shapes.h, shapes.c, *of_weights))

    define(
        f"{cell}_backward",
        "(Tensor? grad_output, Tensor? grad_h, Tensor? grad_c, Tensor saved, bool for_input,"
        f" bool for_weights, Tensor input, {shared}) -> ({', '.join(['Tensor'] * (3 + count))})",
        fake,
    )


_define_forward(
    "lltm_cell",
    "lltm",
    f"Tensor input, Tensor old_h, Tensor old_cell, {', '.join(_LLTM_WEIGHTS)}",
    len(_LLTM_WEIGHTS),
)
_define_cell("lltm", _LLTM_WEIGHTS)
_define_cell("lstm", _RNN_WEIGHTS)
_define_cell("gru", _RNN_WEIGHTS)
