"""Convolutions. torch's own formula for second derivatives is made of these."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.formats import is_channels_last
from samebits._lowerings.table import lowers
from samebits._torch import private

Sizes = Sequence[int]


@lowers("convolution _convolution", integers=True, halves=True)
def _convolution(input: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
    """The options end with `groups`, and then any settings for cuDNN."""
    channels_last = is_channels_last(input) or is_channels_last(weight)
    result = raw["_convolution"](input, weight, bias, *options[:6], channels_last)
    if private.is_tracing():  # The tracer passes over `convolution`, to record what that calls.
        recorded = torch.convolution(input, weight, bias, *options[:6])
        private.set_traced_value(result, private.traced_value_of(recorded))
    return result


@lowers("convolution_backward", halves=True)
def _backward(grad: Tensor, input: Tensor, weight: Tensor, bias_shape: Any, *options: Any) -> Any:
    channels_last = is_channels_last(input) or is_channels_last(weight)
    return raw["_convolution_backward"](
        grad, input, weight, *options[:6], channels_last, *options[6]
    )


@lowers("conv_tbc", halves=True)
def _time_first(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Any:
    if (input.dim(), weight.dim()) != (3, 3):
        raise BadValueError(
            "conv_tbc: input must be (time, batch, channels) and weight (width, channels, filters),"
            f" got shapes {tuple(input.shape)} and {tuple(weight.shape)}"
        )
    options = [1], [pad], [1], False, [0], 1, True
    result = raw["_convolution"](input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, *options)
    return result.permute(2, 0, 1).contiguous()
