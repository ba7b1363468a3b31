"""The forms that a recurrent layer's input and state can take, brought to one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from samebits._core.errors import BadTypeError, BadValueError

Lengths = Tensor | Sequence[int] | None


def check_tensor(name: str, argument: str, value: Any, dims: tuple[int, ...]) -> None:
    """Raises unless `value` is a tensor with one of these numbers of dims."""
    if not isinstance(value, Tensor):
        raise BadTypeError(f"{name}: {argument} must be a tensor, got {type(value).__name__}")
    if value.dim() not in dims:
        raise BadValueError(
            f"{name}: {argument} must have {' or '.join(map(str, dims))} dims,"
            f" got shape {tuple(value.shape)}"
        )


def split_state(name: str, state: Any, has_c: bool, dims: int) -> tuple[Any, Any]:
    """The h and c of a caller's state, with None for what is absent."""
    if state is None:
        return None, None
    if not has_c:
        check_tensor(name, "the state", state, (dims,))
        return state, None
    if not isinstance(state, tuple | list) or len(state) != 2:
        raise BadTypeError(f"{name}: the state must be a pair (h, c), got {type(state).__name__}")
    check_tensor(name, "h", state[0], (dims,))
    check_tensor(name, "c", state[1], (dims,))
    return state[0], state[1]


def with_batch(tensor: Any, dim: int) -> Any:
    """Gives a tensor, if there is one, a batch of one."""
    return None if tensor is None else tensor.unsqueeze(dim)


def _lengths_on_cpu(name: str, lengths: Lengths) -> Tensor | None:
    if lengths is None:
        return None
    try:
        tensor = torch.as_tensor(lengths, device="cpu")
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadTypeError(
            f"{name}: lengths must be a list or tensor of integers: {error}"
        ) from None
    if tensor.numel() and (
        tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool
    ):
        raise BadTypeError(f"{name}: lengths must be integers, got {tensor.dtype}")
    return tensor.to(torch.int64)


class Sequences:
    """A padded batch, a PackedSequence or a single sequence, as the operators take it.

    Attributes:
        data: The values.
        layout: The operators' (lengths, batch_sizes, unsorted_indices, batch_first).
        batched: False for a single sequence, which has been given a batch of one.
    """

    def __init__(self, name: str, input: Any, lengths: Lengths, batch_first: bool) -> None:
        self._packed = input if isinstance(input, PackedSequence) else None
        self.layout: tuple[Any, ...]
        on_cpu = _lengths_on_cpu(name, lengths)
        if self._packed is not None:
            places = input.unsorted_indices
            self.data, self.batched = input.data, True
            self.layout = (
                on_cpu,
                input.batch_sizes,
                None if places is None else places.cpu(),
                False,
            )
            return
        check_tensor(name, "input", input, (2, 3))
        self.batched = input.dim() == 3
        self.data = input if self.batched else input.unsqueeze(1)
        self.layout = (on_cpu, None, None, batch_first and self.batched)

    def like_input(self, output: Tensor) -> Any:
        """An operator's output, in the form that the input had."""
        if self._packed is not None:
            return PackedSequence(output, *self._packed[1:])
        return output if self.batched else output.squeeze(1)
