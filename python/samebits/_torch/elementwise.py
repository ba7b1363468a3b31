"""The elementwise functions, for torch."""

from typing import Any

import torch

from samebits._functions.calls import call
from samebits._torch.operators import define


def like(input: torch.Tensor, *_: Any) -> torch.Tensor:
    """The fake of an operator whose result has the shape and dtype of its first argument."""
    return input.new_empty(input.shape)


def _define(name: str, kept: str, scalars: str = "") -> None:
    """`kept` is what the derivative is computed from: the input or the result."""
    define(
        name,
        f"(Tensor input{scalars}) -> Tensor",
        like,
        lambda args, result: (result if kept == "result" else args[0], *args[1:]),
        lambda _, saved, grad: [call(f"{name}_backward", grad, *saved)],
    )
    define(f"{name}_backward", f"(Tensor grad, Tensor {kept}{scalars}) -> Tensor", like)


_define("exp", "result")
_define("expm1", "input")
_define("tanh", "result")
_define("sigmoid", "result")
_define("elu", "input", ", float alpha")
_define("log", "input")
_define("erf", "input")
_define("sqrt", "result")
