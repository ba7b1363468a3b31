"""The CTC loss, in logarithms and a frame at a time, for all sequences and states at once.

A sequence's states are its labels, with a blank before, between and after them. A path stays in its
state, takes the next, or skips a blank between two labels that differ.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._lowerings.activations import logaddexp
from samebits._lowerings.comparisons import is_outside
from samebits._lowerings.filling import fill, gathered
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.operands import arithmetic, cast, widened
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import lowers

Lengths = Tensor | Sequence[int]

# So that torch never hands the loss to a GPU's library.
lowers("_use_cudnn_ctc_loss _use_miopen_ctc_loss", moves=True)(lambda *_: False)


class _Lattice(NamedTuple):
    """The paths of a batch. Its shapes are in (frame, sequence, state).

    Attributes:
        frames: (sequence, 1), how many count.
        last: (sequence, 1), the state of the blank at the end.
        classes: (sequence, state).
        skips: (sequence, state + 2), whether a path may come from two states before.
    """

    frames: Tensor
    last: Tensor
    classes: Tensor
    skips: Tensor


def _lengths(name: str, given: Lengths, count: int, most: int) -> list[int]:
    lengths = given.flatten().tolist() if isinstance(given, Tensor) else list(given)
    if len(lengths) != count or not all(type(each) is int for each in lengths):
        raise BadValueError(f"ctc_loss: {name} must be {count} integers, one for each sequence")
    if wrong := [each for each in lengths if not 0 <= each <= most]:
        raise BadValueError(f"ctc_loss: {name} must lie in [0, {most}], got {wrong[0]}")
    return lengths


def _lattice(input: Tensor, targets: Tensor, frames: Lengths, sizes: Lengths, blank: int) -> Any:
    if input.dim() != 3 or not input.numel() or not 0 <= blank < input.size(2):
        raise BadValueError(
            "ctc_loss: log_probs must be (frames, batch, classes) and not empty, and blank one of"
            f" the classes, got shape {tuple(input.shape)} and {blank}"
        )
    if targets.dtype not in (torch.int32, torch.int64):
        raise BadTypeError(
            f"ctc_loss: targets must be int64 or int32, got {name_of(targets.dtype)}"
        )
    batch, device = input.size(1), input.device
    frames = _lengths("input_lengths", frames, batch, len(input))
    sizes = _lengths("target_lengths", sizes, batch, targets.size(-1))
    if targets.shape[:-1] != (batch,) and targets.shape != (sum(sizes),):
        raise BadValueError(
            f"ctc_loss: targets must have {batch} rows, or be one run of {sum(sizes)} labels, got"
            f" shape {tuple(targets.shape)}"
        )
    lengths, longest = torch.tensor([frames, sizes], device=device)[..., None], max(sizes)
    is_label = torch.arange(longest, device=device) < lengths[1]
    labels = targets.to(device, torch.int64)
    labels = labels if labels.dim() == 1 else labels[:, :longest][is_label]
    because = f"ctc_loss: the targets must lie in [0, {input.size(2)})"
    is_outside.refuse(labels, 0, input.size(2), because=because)
    classes = labels.new_full((batch, 2 * longest + 1), blank)
    classes[:, 1::2].masked_scatter_(is_label, labels)
    skips = is_label.new_zeros(batch, 2 * longest + 3)
    skips[:, 2:-2] = classes[:, 2:] != classes[:, :-2]
    return _Lattice(lengths[0], 2 * lengths[1], classes, skips)


def _advanced(same: Value, near: Value, far: Value, skips: Value, emitted: Value) -> Value:
    far = where(skips, far, -math.inf)
    top = same.maximum(near).maximum(far)
    top = where(top.equals(-math.inf), 0, top)
    return ((same - top).exp() + (near - top).exp() + (far - top).exp()).log() + top + emitted


_forward_step = Formula(_advanced)


@Formula
def _backward_step(
    same: Value, near: Value, far: Value, skips: Value, emitted: Value, is_past: Value, end: Value
) -> Value:
    return where(is_past, end, _advanced(same, near, far, skips, emitted))


def _emitted(input: Tensor, lattice: _Lattice) -> Tensor:
    emitted: Tensor = widened(gathered(input, 2, lattice.classes.expand(len(input), -1, -1)))
    return emitted


def _no_paths(emitted: Tensor) -> Tensor:
    """With room for one more frame, and two more states."""
    frames, batch, states = emitted.shape
    return fill(emitted.new_empty(frames + 1, batch, states + 2), -math.inf)


_negated_sum = Formula(lambda a, b: 0 - logaddexp(a, b))


def _losses(before: Tensor, lattice: _Lattice) -> Any:
    ends = before[lattice.frames[:, 0], torch.arange(before.size(1), device=before.device)]
    return _negated_sum(ends.gather(1, lattice.last + 2), ends.gather(1, lattice.last + 1))


@lowers("_ctc_loss", halves=True)
def _ctc_loss(
    input: Tensor,
    targets: Tensor,
    frames: Lengths,
    sizes: Lengths,
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The losses, and for backward the paths' weight up to each frame and state, not rounded."""
    lattice = _lattice(input, targets, frames, sizes, blank)
    emitted = _emitted(input, lattice)
    before = _no_paths(emitted)
    before[0, :, 2].zero_()
    same, skips = before[..., 2:].unbind(), lattice.skips[:, :-2]
    sources = zip(same, before[..., 1:-1], before[..., :-2], strict=True)
    for source, each, target in zip(sources, emitted, same[1:], strict=False):
        _forward_step(*source, skips, each, into=target)
    return cast(_losses(before, lattice)[:, 0], input.dtype), before


_at_end = Formula(lambda is_last, like: where(is_last, 0, -math.inf))


@Formula
def _share(before: Value, after: Value, emitted: Value, loss: Value) -> Value:
    """That of the paths which are in a state at a frame. Both weights hold what it emits."""
    return where(emitted.equals(-math.inf), 0, (before + after + loss - emitted).exp())


@Formula
def _gradient(
    x: Value, share: Value, grad: Value, loss: Value, is_past: Value, forgives: Value
) -> Value:
    """As in torch, that of the logits whose `log_softmax` is x."""
    found = where(loss.equals(math.inf), where(forgives, 0, math.nan), (x.exp() - share) * grad)
    return where(is_past, 0, found)


@lowers("_ctc_loss_backward", halves=True)
def _ctc_loss_backward(
    grad: Tensor,
    input: Tensor,
    targets: Tensor,
    frames: Lengths,
    sizes: Lengths,
    rounded_losses: Tensor,
    before: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Any:
    lattice = _lattice(input, targets, frames, sizes, blank)
    emitted, losses = _emitted(input, lattice), _losses(before, lattice)
    is_past = torch.arange(len(input), device=input.device)[:, None, None] >= lattice.frames
    states = torch.arange(emitted.size(2), device=input.device)
    after = _no_paths(emitted)
    same, skips = after[..., :-2].unbind(), lattice.skips[:, 2:]
    end = _at_end(states == lattice.last, losses, into=same[-1])
    sources = zip(same[1:], after[1:, :, 1:-1], after[1:, :, 2:], strict=True)
    for source, each, past, target in reversed(
        [*zip(sources, emitted, is_past, same, strict=False)]
    ):
        _backward_step(*source, skips, each, past, end, into=target)
    shares = _share(before[1:, :, 2:], after[:-1, :, :-2], emitted, losses, into=emitted)
    total = input.new_zeros(input.shape, dtype=arithmetic(input.dtype))
    write_at("ctc_loss", total, 2, lattice.classes, shares, "sum", total)
    gradient = _gradient.using(total.dtype, input.dtype)
    return gradient(input, total, grad[:, None], losses, is_past, zero_infinity)
