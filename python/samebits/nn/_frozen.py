"""Inference-only snapshots of the recurrent layers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._functions import calls
from samebits._functions.recurrent import HALVES, is_half, rounded_once
from samebits._torch.calls import needs_grad
from samebits.nn._sequences import Lengths, Sequences, check_tensor, split_state, with_batch

_RNN_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
# What a model may ask its layer for.
_SIZES = (
    *("input_size", "hidden_size", "num_layers", "bidirectional", "proj_size", "batch_first"),
    *("input_features", "state_size"),
)


def _in_half(packed: Callable[..., Any], dtype: torch.dtype, input: Tensor, *rest: Any) -> Any:
    """Packed weights are float32. None leaves a call to the operators."""
    return rounded_once(packed, input, *rest) if input.dtype is dtype and is_half(input) else None


class Frozen(torch.nn.Module):
    """What `freeze()` returns: a snapshot of a recurrent layer or cell, for inference.

    It is called like the layer, and gives the bits that the layer gives in eval mode, sooner: its
    weights are packed once, not on every call. Threads may share it, and later changes to the layer
    do not reach it. Hooks are not carried over.

    Its state dict has the layer's keys. `load_state_dict` and `to` take a new snapshot, but writing
    to its buffers in place is not supported.

    Raises:
        Error: If an input needs a gradient.

    Example:
        >>> layer = samebits.nn.LSTM(10, 20)
        >>> frozen, x = layer.freeze(), torch.randn(5, 3, 10)
        >>> torch.equal(frozen(x)[0], layer(x)[0])
        True
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        if not isinstance(layer, Freezable):
            raise BadTypeError(
                f"Frozen: layer must be a recurrent layer of samebits.nn, got {type(layer)}"
            )
        self._describe(layer)
        with torch.inference_mode(False):
            for key in self._keys():
                # By attribute, which applies any parametrization.
                if (weight := getattr(layer, key, None)) is not None:
                    self.register_buffer(key, weight.detach().clone())
        self._packed: Callable[..., Any] | None = None
        self._pack()
        self.eval()

    def _describe(self, layer: Any) -> None:
        for size in _SIZES:
            if hasattr(layer, size):
                setattr(self, size, getattr(layer, size))
        is_lltm = hasattr(layer, "state_size")
        is_lstm = isinstance(layer, torch.nn.LSTMCell) or getattr(layer, "mode", "") == "LSTM"
        self._cell = "lltm" if is_lltm else "lstm" if is_lstm else "gru"
        self._is_cell = not hasattr(layer, "batch_first")
        self._name = self._cell.upper() + ("Cell" if self._is_cell else "")
        self._batch_first: bool = getattr(layer, "batch_first", False)
        # The state has a dim for the layers and directions, in front of the batch's.
        self._stacked = not (is_lltm or self._is_cell)
        self._suffixes = [f"_l{i}" for i in range(layer.num_layers)] if self._stacked else [""]

    def _layer_keys(self, suffix: str) -> list[str]:
        """The weights that the operator takes for one layer, whether or not there are such."""
        if self._cell == "lltm":
            return ["weights", "bias"]
        return [name + suffix + way for way in ("", "_reverse") for name in _RNN_WEIGHTS]

    def _keys(self) -> list[str]:
        return [key for suffix in self._suffixes for key in self._layer_keys(suffix)]

    def _pack(self) -> Callable[..., Any] | None:
        weights: dict[str, Any] = dict(self._buffers)
        kinds = {(weight.dtype, weight.device) for weight in weights.values()}
        # The operators say what is wrong with any other weights, or let autocast widen them.
        if len(kinds) == 1 and (dtype := kinds.pop()[0]) in (torch.float32, torch.float64, *HALVES):
            packed = native.module().freeze(weights)
            if packed is not NotImplemented:
                self._packed = (
                    functools.partial(_in_half, packed, dtype) if dtype in HALVES else packed
                )
        return self._packed

    def forward(
        self, input: Any, hx: Any = None, *, state: Any = None, lengths: Lengths = None
    ) -> Any:
        """Takes and returns what the layer does. `state` is the LLTM's name for `hx`."""
        name, has_c = self._name, self._cell != "gru"
        if hx is None:
            hx = state
        elif state is not None:
            raise BadTypeError(f"{name}: the state was given twice")
        if self._is_cell:
            if lengths is not None:
                raise BadTypeError(f"{name}: a cell takes no lengths")
            return self._step(input, hx)

        # A plain padded batch needs no conversion, which would show in the time of a single step.
        dim = 1 if self._stacked else 0
        if lengths is None and type(input) is Tensor and input.dim() == 3:
            h, c = split_state(name, hx, has_c, dim + 2)
            output, h, c = self._run(input, h, c, None, None, None, self._batch_first)
            return output, ((h, c) if has_c else h)

        batch = Sequences(name, input, lengths, self._batch_first)
        h, c = split_state(name, hx, has_c, dim + (2 if batch.batched else 1))
        if not batch.batched:
            h, c = with_batch(h, dim), with_batch(c, dim)
        output, h, c = self._run(batch.data, h, c, *batch.layout)
        if not batch.batched:
            h, c = h.squeeze(dim), (c.squeeze(dim) if has_c else None)
        return batch.like_input(output), ((h, c) if has_c else h)

    def _step(self, input: Any, hx: Any) -> Any:
        has_c = self._cell != "gru"
        check_tensor(self._name, "input", input, (1, 2))
        dims = input.dim()
        h, c = split_state(self._name, hx, has_c, dims)
        if dims == 1:
            input, h, c = input.unsqueeze(0), with_batch(h, 0), with_batch(c, 0)
        _, h, c = self._run(input, h, c, None, None, None, False)
        if dims == 1:
            return (h[0], c[0]) if has_c else h[0]
        return (h, c) if has_c else h

    def _run(self, *args: Any) -> Any:
        """Takes (input, h, c, *layout) to (output, h, c)."""
        if not is_dynamo_compiling():
            packed = self._packed or self._pack()
            if packed is not None and type(result := packed(*args)) is tuple:
                return result
        if needs_grad(args):
            raise Error(
                f"{self._name}: a frozen layer has no gradients, but an input needs one; detach it,"
                " or call under torch.no_grad()"
            )
        weights = [
            [getattr(self, key, None) for key in self._layer_keys(each)] for each in self._suffixes
        ]
        return rounded_once(self._run_operators, args[0], weights, *args[1:])

    def _run_operators(self, input: Tensor, weights: Any, h: Any, c: Any, *layout: Any) -> Any:
        """The way that torch can trace."""
        if self._cell == "lltm" and self._is_cell:
            output, h, c, _ = calls.call("lltm", input[None], h, c, *weights[0], *layout, False)
            return output, h, c
        count = len(self._suffixes)
        for name, given in (("h", h), ("c", c)):
            if given is not None and given.shape[0] % count != 0:
                raise BadValueError(
                    f"{self._name}: {name} must have a row for each layer and direction, got shape"
                    f" {tuple(given.shape)}"
                )
        first = [[None] * count if each is None else each.chunk(count) for each in (h, c)]
        last = []
        for own, *state in zip(weights, *first, strict=True):
            input, h, c, _ = calls.call(self._cell, input, *state, *own, *layout, False)
            last.append((h, c))
        if count > 1:
            h = torch.cat([each[0] for each in last])
            c = None if self._cell == "gru" else torch.cat([each[1] for each in last])
        return input, h, c

    def flatten_parameters(self) -> None:
        """Does nothing, as in the layer."""

    def extra_repr(self) -> str:
        """The kind of layer, and its sizes."""
        sizes = [f"{size}={value}" for size in _SIZES if (value := getattr(self, size, None))]
        return ", ".join([self._name, *sizes])

    # Each of these can change the weights, so the next call packs them anew.

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]
        self._packed = None
        return self

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._packed = None

    def _replicate_for_data_parallel(self) -> Any:
        replica = super()._replicate_for_data_parallel()  # type: ignore[no-untyped-call]
        replica._packed = None
        return replica

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_packed": None}


class Freezable:
    """Gives a recurrent layer or cell its `freeze`."""

    def freeze(self) -> Frozen:
        """Returns an inference-only snapshot with packed weights, which is called like this layer.

        Threads may share it, and later changes to this layer do not reach it.
        """
        return Frozen(self)
