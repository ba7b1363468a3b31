"""The LLTM, as layers."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._functions.calls import call
from samebits.nn._frozen import Freezable
from samebits.nn._layers import draw_parameters
from samebits.nn._sequences import Lengths, Sequences, check_tensor, split_state, with_batch


class _LLTMBase(Freezable, torch.nn.Module):
    def __init__(self, input_features: int, state_size: int, device: Any, dtype: Any) -> None:
        super().__init__()
        if input_features < 0 or state_size < 1:
            raise BadValueError(
                f"{type(self).__name__}: input_features must be at least 0 and state_size at least"
                f" 1, got {input_features} and {state_size}"
            )
        self.input_features = input_features
        self.state_size = state_size
        shape = (3 * state_size, state_size + input_features)
        self.weights = torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.bias = torch.nn.Parameter(torch.empty(shape[0], device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weights and the bias uniformly from ±1/√state_size."""
        draw_parameters(self, self.state_size)

    def extra_repr(self) -> str:
        return f"{self.input_features}, {self.state_size}"

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # torch hands each module a copy of the caller's dict.
        bias = state_dict.get(prefix + "bias")
        if isinstance(bias, Tensor) and bias.shape == (1, *self.bias.shape):
            state_dict[prefix + "bias"] = bias[0]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class LLTMCell(_LLTMBase):
    """One step of the LLTM, whose formula `samebits.lltm_cell` gives.

    It loads the state dict of the module in PyTorch's C++ extension tutorial, with a bias of either
    shape.

    Attributes:
        weights: (3 · state_size, state_size + input_features), with the state's columns first.
        bias: (3 · state_size,).

    Example:
        >>> cell = samebits.nn.LLTMCell(32, 128)
        >>> h, c = cell(torch.ones(16, 32), (torch.zeros(16, 128), torch.zeros(16, 128)))
        >>> h.shape
        torch.Size([16, 128])
    """

    def __init__(
        self, input_features: int, state_size: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_features, state_size, device, dtype)

    def forward(
        self, input: Tensor, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Takes (B, F) and a state `(h, c)` of two (B, S), zeros by default, to the next state.

        Without the B in each, it takes a single row.
        """
        check_tensor("LLTMCell", "input", input, (1, 2))
        h, c = split_state("LLTMCell", state, True, input.dim())
        if input.dim() == 1:
            h, c = self.forward(input[None], None if h is None else (h[None], c[None]))
            return h[0], c[0]
        if state is None:
            h = c = self.weights.new_zeros(input.shape[0], self.state_size)
        _, h, c, _ = call("lltm_cell", input, h, c, self.weights, self.bias, False)
        return h, c


class LLTM(_LLTMBase):
    """The LLTM over whole sequences, with the parameters of `LLTMCell` and the same bits.

    Example:
        >>> layer = samebits.nn.LLTM(32, 128, batch_first=True)
        >>> output, (h, c) = layer(torch.ones(4, 100, 32), lengths=[100, 7, 0, 50])
        >>> output.shape, torch.equal(h[1], output[1, 6])
        (torch.Size([4, 100, 128]), True)
    """

    def __init__(
        self,
        input_features: int,
        state_size: int,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_features, state_size, device, dtype)
        self.batch_first = batch_first

    def extra_repr(self) -> str:
        """The constructor's arguments."""
        return super().extra_repr() + (", batch_first=True" if self.batch_first else "")

    def forward(
        self, input: Any, state: tuple[Tensor, Tensor] | None = None, *, lengths: Lengths = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        """Returns `(output, (h, c))`: h at every step, and the state after the last.

        Args:
            input: (T, B, F), or (B, T, F) if `batch_first`; a PackedSequence; or a lone (T, F).
            state: `(h, c)`, each (B, S), or (S,) for one sequence. Zeros by default.
            lengths: For a padded batch, each sequence's length, from 0 to T and in any order.
                Padding is never read, and its outputs are zero.
        """
        batch = Sequences("LLTM", input, lengths, self.batch_first)
        h, c = split_state("LLTM", state, True, 2 if batch.batched else 1)
        if not batch.batched:
            h, c = with_batch(h, 0), with_batch(c, 0)
        output, h, c, _ = call(
            "lltm", batch.data, h, c, self.weights, self.bias, *batch.layout, False
        )
        return batch.like_input(output), ((h, c) if batch.batched else (h[0], c[0]))
