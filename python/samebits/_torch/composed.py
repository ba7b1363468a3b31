"""The fused primitives again, in steps that have derivatives of every order.

Each takes its primitive's arguments. Only its derivatives are used, and never its values.
They leave torch moves and single operations on equal shapes, which round alike everywhere.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._torch.calls import call

# Attention's dropout takes the next stream for each run of this many queries.
_RUN = 128


def spread(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`expand`, whose own backward would add in torch's order."""
    result: Tensor = call(
        "multiply", x, torch.ones((), dtype=x.dtype, device=x.device).expand(shape)
    )
    return result


def _along(name: str, x: Tensor, dims: Sequence[int]) -> Tensor:
    """A sum or a mean, in the place of each of its terms."""
    return spread(call(name, x, dims, True), x.shape)


def softmax_backward(grad: Tensor, result: Tensor, dim: int) -> Tensor:
    """The gradient of `softmax`."""
    return result * (grad - _along("sum", grad * result, [dim]))


def log_softmax_backward(grad: Tensor, result: Tensor, dim: int) -> Any:
    """The gradient of `log_softmax`."""
    return grad - call("exp", result) * _along("sum", grad, [dim])


def layer_norm(input: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    """The same as the primitive, but for ill-conditioned rows."""
    dims = list(range(-len(shape), 0))
    centred = input - _along("mean", input, dims)
    result = centred / call("sqrt", _along("mean", centred * centred, dims) + eps)
    result = result if weight is None else result * spread(weight, input.shape)
    return result if bias is None else result + spread(bias, input.shape)


def cross_entropy(
    input: Tensor, target: Tensor, weight: Any, ignored: int, reduction: str, smoothing: float
) -> Any:
    """With a class as a row of probabilities."""
    dim = min(input.dim() - 1, 1)
    classes, shape = input.shape[dim], (-1, *[1] * (input.dim() - dim - 1))
    weight = torch.ones_like(input) if weight is None else spread(weight.view(shape), input.shape)
    shares = target
    if not target.is_floating_point():
        target = target.unsqueeze(dim)
        shares = (target == torch.arange(classes, device=input.device).view(shape)).to(input.dtype)
        weight = weight.masked_fill(target == ignored, 0)
    smoothed = (shares * (1 - smoothing) + smoothing / classes) * weight
    logs = call("log_softmax", input, dim)
    terms = -logs.masked_fill((smoothed == 0) & logs.isinf(), 0) * smoothed
    total = call("sum", terms, [dim] if reduction == "none" else [], False)
    if reduction != "mean":
        return total
    if shares is target:
        return call("divide_by_count", total, input.numel() // classes)
    return total / call("sum", shares * weight, [], False)


def _dropped(weights: Tensor, is_causal: bool, p: float, key: Tensor) -> Tensor:
    runs = []
    for index, run in enumerate(torch.split(weights, _RUN, -2)):
        end = index * _RUN + run.shape[-2] if is_causal else None
        seen = call("dropout", run[..., :end], key + torch.tensor([0, index], device="cpu"), p)
        runs.append(torch.nn.functional.pad(seen, (0, run.shape[-1] - seen.shape[-1])))
    return torch.cat(runs, -2)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Any,
    is_causal: bool,
    scale: float,
    p: float,
    random_key: Any,
) -> Any:
    """It holds the whole matrix of weights."""
    masked = None if bias is None else bias <= torch.finfo(bias.dtype).min
    if is_causal:
        shape = query.shape[-2], key.shape[-2]
        later = torch.ones(shape, dtype=torch.bool, device=query.device).triu(1)
        masked = later if masked is None else masked | later
    if masked is not None:  # What takes no part may hold NaN.
        masked = torch.atleast_2d(masked)  # type: ignore[no-untyped-call]
        is_blind, is_unseen = masked.all(-1, keepdim=True), masked.all(-2).unsqueeze(-1)
        query = query.masked_fill(is_blind, 0)
        key, value = key.masked_fill(is_unseen, 0), value.masked_fill(is_unseen, 0)
    scores = call("matmul", query * scale, key.mT)
    if bias is not None:
        scores = scores + spread(bias, scores.shape)
    if masked is None:
        weights = call("softmax", scores, -1)
    else:
        lowest = scores.new_full((), -math.inf).masked_fill(is_blind, 0)
        weights = call("softmax", torch.where(masked, lowest, scores), -1).masked_fill(masked, 0)
    return call("matmul", _dropped(weights, is_causal, p, random_key) if p else weights, value)


_sigmoid, _tanh = (functools.partial(call, name) for name in ("sigmoid", "tanh"))


def _lltm(zx: Tensor, zh: Tensor, _: Tensor, c: Tensor) -> Any:
    i, o, g = (zx + zh).tensor_split(3, -1)
    c = c + call("elu", g, 1.0) * _sigmoid(i)
    return _tanh(c) * _sigmoid(o), c


def _lstm(zx: Tensor, zh: Tensor, _: Tensor, c: Tensor) -> Any:
    i, f, g, o = (zx + zh).tensor_split(4, -1)
    c = _sigmoid(f) * c + _sigmoid(i) * _tanh(g)
    return _tanh(c) * _sigmoid(o), c


def _gru(zx: Tensor, zh: Tensor, h: Tensor, c: Tensor) -> Any:
    (rx, ux, nx), (rh, uh, nh) = zx.tensor_split(3, -1), zh.tensor_split(3, -1)
    n = _tanh(nx + _sigmoid(rx + rh) * nh)
    return n + _sigmoid(ux + uh) * (h - n), c


def _direction(
    cell: Callable[..., Any], x: Tensor, live: Any, state: Any, weights: Any, is_reverse: bool
) -> Any:
    """The output, h and c, for a (T, B, F) input. `live`, if given, marks its real steps."""
    weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = weights
    h, c = state
    steps = list(enumerate(call("linear", x, weight_ih, bias_ih).unbind()))
    outputs = [h] * len(steps)
    for t, zx in reversed(steps) if is_reverse else steps:
        new_h, new_c = cell(zx, call("linear", h, weight_hh, bias_hh), h, c)
        outputs[t] = new_h = new_h if weight_hr is None else call("linear", new_h, weight_hr, None)
        h = new_h if live is None else torch.where(live[t], new_h, h)
        c = new_c if live is None else torch.where(live[t], new_c, c)
    output = torch.stack(outputs) if steps else h.new_zeros(0, *h.shape)
    return output if live is None else output.masked_fill(~live, 0), h, c


def _unpacked(data: Tensor, batch_sizes: Tensor, places: Any) -> Any:
    """A packed sequence as (T, B, F), with its lengths, and the step and sequence of each row."""
    is_live = torch.arange(int(batch_sizes[0]), device="cpu") < batch_sizes.unsqueeze(1)
    lengths, (steps, sequences) = is_live.sum(0), is_live.nonzero(as_tuple=True)
    if places is not None:
        lengths, sequences = lengths[places], places.argsort()[sequences]
    rows = steps.to(data.device), sequences.to(data.device)
    return data.new_zeros(*is_live.shape, data.shape[1]).index_put(rows, data), lengths, rows


def _layer(
    cell: Callable[..., Any], gates: int, input: Tensor, h0: Any, c0: Any, *rest: Any
) -> Any:
    *weights, lengths, batch_sizes, places, batch_first, _ = rest
    directions = [weights[:5]] if weights[5] is None else [weights[:5], weights[5:]]
    is_step = input.dim() == 2 and batch_sizes is None
    if batch_sizes is not None:
        x, lengths, rows = _unpacked(input, batch_sizes, places)
    else:
        x = input.unsqueeze(0) if is_step else input.transpose(0, 1) if batch_first else input
    live = None
    if lengths is not None:
        live = (torch.arange(len(x), device="cpu").unsqueeze(1) < lengths).unsqueeze(2).to(x.device)
        x = x.masked_fill(~live, 0)
    units, width = weights[1].shape[0] // gates, weights[1].shape[1]
    shapes = [(len(directions), x.shape[1], size) for size in (width, units)]
    hs, cs = (
        x.new_zeros(shape) if each is None else each.reshape(shape)
        for each, shape in zip((h0, c0), shapes, strict=True)
    )
    results = [
        _direction(cell, x, live, (hs[i], cs[i]), each, i == 1) for i, each in enumerate(directions)
    ]
    if is_step:
        return None, *results[0][1:]
    outputs, h, c = zip(*results, strict=True)
    output = torch.cat(outputs, -1)
    if batch_sizes is not None:
        output = output[rows]
    elif batch_first:
        output = output.transpose(0, 1)
    return output, torch.stack(h), torch.stack(c)


lstm = functools.partial(_layer, _lstm, 4)


def gru(*args: Any) -> Any:
    """It has no c."""
    return _layer(_gru, 3, *args)[:2]


def lltm(input: Tensor, h0: Any, c0: Any, weights: Tensor, bias: Tensor, *rest: Any) -> Any:
    """A step or whole sequences."""
    of_state, of_input = weights.tensor_split([weights.shape[0] // 3], 1)
    layout = rest if len(rest) > 1 else (None, None, None, False, *rest)
    direction = of_input, of_state, bias.flatten(), None, None
    output, h, c = _layer(_lltm, 3, input, h0, c0, *direction, None, *layout)
    return (None, h, c) if output is None else (output, h[0], c[0])
