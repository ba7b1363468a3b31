"""The LSTM and the GRU, with the constructors and the parameters of torch's."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadTypeError, BadValueError
from samebits._functions.recurrent import WEIGHTS, run_layers, run_step
from samebits.nn._frozen import Freezable
from samebits.nn._layers import draw_parameters
from samebits.nn._sequences import Lengths, Sequences, check_tensor, split_state, with_batch


# torch.compile refuses a subclass of torch.nn.LSTM or GRU, but takes one of their base.
class _Stack(Freezable, torch.nn.RNNBase):
    def __init__(self, mode: str, *args: Any) -> None:
        try:
            super().__init__(mode, *args)
        except (TypeError, ValueError) as error:
            kind = BadTypeError if isinstance(error, TypeError) else BadValueError
            raise kind(f"{mode}: {error}") from None

    def reset_parameters(self) -> None:
        """Draws the weights and the biases uniformly from ±1/√hidden_size."""
        draw_parameters(self, self.hidden_size)

    def flatten_parameters(self) -> None:
        """Does nothing: the weights may lie anywhere."""

    def _weights(self, layer: int) -> list[Tensor | None]:
        """Both directions', as the operator takes them."""
        present = (True, True, self.bias, self.bias, self.proj_size > 0)
        return [
            getattr(self, f"{name}_l{layer}{suffix}") if exists and wanted else None
            for suffix, wanted in (("", True), ("_reverse", self.bidirectional))
            for name, exists in zip(WEIGHTS, present, strict=True)
        ]

    def _run(self, input: Any, hx: Any, lengths: Lengths) -> tuple[Any, list[Tensor]]:
        has_c = self.mode == "LSTM"
        batch = Sequences(self.mode, input, lengths, self.batch_first)
        h0, c0 = split_state(self.mode, hx, has_c, 3 if batch.batched else 2)
        if not batch.batched:
            h0, c0 = with_batch(h0, 1), with_batch(c0, 1)

        weights = [self._weights(layer) for layer in range(self.num_layers)]
        p = self.dropout if self.training else 0
        output, state = run_layers(self.mode, batch.data, batch.layout, h0, c0, weights, p)
        return batch.like_input(output), state if batch.batched else [s.squeeze(1) for s in state]


class LSTM(_Stack):
    """`torch.nn.LSTM`, with the same bits everywhere. State dicts load both ways.

        i, f, g, o = the blocks of (x · W_ihᵀ + b_ih) + (h · W_hhᵀ + b_hh)
        c' = sigmoid(f) · c + sigmoid(i) · tanh(g)
        h' = sigmoid(o) · tanh(c'), times W_hrᵀ if there is a projection

    A sequence's outputs, final state and input gradients are the same alone or in any batch, padded
    or packed, and (in one direction) whole or in chunks or through `LSTMCell`.

    Example:
        >>> layer = samebits.nn.LSTM(10, 20, num_layers=2)
        >>> x = torch.randn(5, 3, 10)
        >>> output, (h, c) = layer(x)
        >>> torch.equal(output[:, 1], layer(x[:, 1])[0])
        True
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__("LSTM", input_size, hidden_size, *options)

    def forward(
        self, input: Any, hx: tuple[Tensor, Tensor] | None = None, *, lengths: Lengths = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        """Returns `(output, (h_n, c_n))`, with the shapes of `torch.nn.LSTM`.

        Args:
            input: (T, B, F), or (B, T, F) if `batch_first`; a PackedSequence; or a lone (T, F).
            hx: `(h_0, c_0)`. Zeros by default.
            lengths: For a padded batch, each sequence's length, from 0 to T and in any order.
                Padding is never read, and its outputs are zero.
        """
        output, (h, c) = self._run(input, hx, lengths)
        return output, (h, c)


class GRU(_Stack):
    """`torch.nn.GRU`, with the same bits everywhere. State dicts load both ways.

        zx = x · W_ihᵀ + b_ih and zh = h · W_hhᵀ + b_hh, in blocks 0, 1 and 2
        r = sigmoid(zx0 + zh0)    u = sigmoid(zx1 + zh1)    n = tanh(zx2 + r · zh2)
        h' = n + u · (h − n)

    A sequence's outputs, final state and input gradients are the same alone or in any batch, padded
    or packed, and (in one direction) whole or in chunks or through `GRUCell`.

    Example:
        >>> layer = samebits.nn.GRU(10, 20)
        >>> x = torch.randn(6, 3, 10)
        >>> _, h = layer(x[:2])
        >>> torch.equal(layer(x[2:], h)[0], layer(x)[0][2:])
        True
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype
        super().__init__("GRU", input_size, hidden_size, *options)

    def forward(
        self, input: Any, hx: Tensor | None = None, *, lengths: Lengths = None
    ) -> tuple[Any, Tensor]:
        """Returns `(output, h_n)`, with the shapes of `torch.nn.GRU`. `LSTM` has the arguments."""
        output, (h,) = self._run(input, hx, lengths)
        return output, h


def _step(cell: Any, name: str, operator: str, input: Tensor, hx: Any) -> tuple[Tensor, Tensor]:
    check_tensor(name, "input", input, (1, 2))
    h, c = split_state(name, hx, operator == "lstm", input.dim())
    lone = input.dim() == 1
    if lone:
        input, h, c = input.unsqueeze(0), with_batch(h, 0), with_batch(c, 0)
    weights = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
    h, c = run_step(operator, input, h, c, weights)
    return (h[0], c[0] if operator == "lstm" else c) if lone else (h, c)


class LSTMCell(Freezable, torch.nn.LSTMCell):
    """`torch.nn.LSTMCell`, with the bits of one step of `LSTM`.

    Example:
        >>> h, c = samebits.nn.LSTMCell(10, 20)(torch.randn(3, 10))
        >>> h.shape
        torch.Size([3, 20])
    """

    def reset_parameters(self) -> None:
        """Draws the weights and the biases uniformly from ±1/√hidden_size."""
        draw_parameters(self, self.hidden_size)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Takes (B, F) or (F,) and a state `(h, c)`, zeros by default, to the next state."""
        return _step(self, "LSTMCell", "lstm", input, hx)


class GRUCell(Freezable, torch.nn.GRUCell):
    """`torch.nn.GRUCell`, with the bits of one step of `GRU`.

    Example:
        >>> samebits.nn.GRUCell(10, 20)(torch.randn(3, 10)).shape
        torch.Size([3, 20])
    """

    def reset_parameters(self) -> None:
        """Draws the weights and the biases uniformly from ±1/√hidden_size."""
        draw_parameters(self, self.hidden_size)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """Takes (B, F) or (F,) and a state, zeros by default, to the next state."""
        return _step(self, "GRUCell", "gru", input, hx)[0]
