"""The ranges, rearrangements and comparisons, for torch."""

from typing import Any

import torch

from samebits._core import native
from samebits._functions import calls
from samebits._torch.operators import define


def _arange(start: Any, end: Any, step: Any, like: torch.Tensor) -> torch.Tensor:
    numbers = (start, end, step)
    symbolic = any(isinstance(x, torch.SymInt) for x in numbers)
    if symbolic and all(isinstance(x, int | torch.SymInt) for x in numbers):
        return like.new_empty(-((start - end) // step))
    plain = [x if isinstance(x, int) else float(x) for x in numbers]
    return like.new_empty(native.raw["arange_length"](*plain))


def _like(input: torch.Tensor, *_: Any) -> torch.Tensor:
    return input.new_empty(input.shape)


def _isclose(input: torch.Tensor, other: torch.Tensor, *_: Any) -> torch.Tensor:
    shape = torch.broadcast_shapes(input.shape, other.shape)  # type: ignore[no-untyped-call]
    return input.new_empty(shape, dtype=torch.bool)


define(
    "arange",
    "(Scalar start, Scalar end, Scalar step, Tensor like) -> Tensor",
    _arange,
    autocast=False,
)
define(
    "linspace",
    "(Scalar start, Scalar end, SymInt steps, Tensor like) -> Tensor",
    lambda start, end, steps, like: like.new_empty(steps),
    autocast=False,
)
define(
    "flip",
    "(Tensor input, int[] dims) -> Tensor",
    _like,
    lambda args, _: args[1:],
    lambda _, saved, grad: [calls.call("flip", grad, *saved)],
    autocast=False,
)
define(
    "roll",
    "(Tensor input, SymInt[] shifts, int[] dims) -> Tensor",
    _like,
    lambda args, _: ([-shift for shift in args[1]], args[2]),
    lambda _, saved, grad: [calls.call("roll", grad, *saved)],
    autocast=False,
)

_CLOSENESS = "(Tensor input, Tensor other, float rtol, float atol, bool equal_nan) -> Tensor"
define("isclose", _CLOSENESS, _isclose, autocast=False)
define(
    "allclose",
    _CLOSENESS,
    lambda *_: torch.empty((), dtype=torch.bool, device="cpu"),
    autocast=False,
)
