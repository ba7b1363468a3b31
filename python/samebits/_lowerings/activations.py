"""Activations, and the operators that autograd calls for their derivatives."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._lowerings.arithmetic import Target, clamp, direct
from samebits._lowerings.operands import pointwise
from samebits._lowerings.table import replaces

direct("silu", "_silu")
direct("silu_backward", "_silu_backward")
direct("threshold_backward", "_threshold_backward")


@replaces("hardtanh")
def _hardtanh(input: Tensor, low: Any = -1, high: Any = 1) -> Any:
    return (clamp if input.is_floating_point() else torch.ops.aten.hardtanh)(input, low, high)


def _from_result(name: str) -> None:
    @replaces(name)
    def run(grad: Tensor, result: Tensor) -> Tensor:
        return pointwise(name, *torch.broadcast_tensors(grad, result))  # type: ignore[no-untyped-call]


_from_result("tanh_backward")
_from_result("sigmoid_backward")


@replaces("relu", integers=True)
def _relu(input: Tensor, *, into: Target = None) -> Tensor:
    return pointwise("_maximum", input, 0, into=into)


def _gelu_named(approximate: str) -> str:
    if approximate not in ("none", "tanh"):
        raise BadValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return "_gelu" if approximate == "none" else "_gelu_tanh"


@replaces("gelu")
def _gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    return pointwise(_gelu_named(approximate), input)


@replaces("gelu_backward")
def _gelu_backward(grad: Tensor, input: Tensor, *, approximate: str = "none") -> Tensor:
    return pointwise(f"{_gelu_named(approximate)}_backward", grad, input)


@replaces("leaky_relu", composed=True)
def _leaky_relu(input: Tensor, slope: Any = 0.01) -> Tensor:
    return torch.where(input > 0, input, input * slope)


@replaces("elu", composed=True)
def _elu(input: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    return torch.where(input > 0, input, torch.expm1(input * input_scale) * alpha) * scale


@replaces("elu_backward", composed=True)
def _elu_backward(
    grad: Tensor, alpha: Any, scale: Any, input_scale: Any, is_result: bool, kept: Tensor
) -> Any:
    slope = kept / scale + alpha if is_result else torch.exp(kept * input_scale) * alpha
    return torch.where(kept > 0, grad, grad * slope * input_scale) * scale
