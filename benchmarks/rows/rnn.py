"""The LSTM and the GRU. A shape is (steps, batch, input size, hidden size)."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import samebits
from benchmarks import peers
from benchmarks.row import Contest, Row

Shape = tuple[int, int, int, int]

_SHAPES: list[Shape] = [
    (1, 1, 128, 128),
    (100, 1, 64, 128),
    (100, 16, 32, 128),
    (100, 64, 256, 256),
    (100, 1, 256, 512),
    (50, 32, 512, 512),
]
_ODD_SHAPES: list[Shape] = [(50, 3, 100, 100), (50, 17, 257, 257)]
# torch's gates, in ONNX's order.
_ONNX_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


def _layers(cell: str, shape: Shape, device: str) -> tuple[Any, Any, Tensor, list[Tensor]]:
    steps, batch, features, hidden = shape
    theirs = getattr(torch.nn, cell)(features, hidden, device=device)
    ours = getattr(samebits.nn, cell)(features, hidden, device=device)
    ours.load_state_dict(theirs.state_dict())
    state = [torch.randn(1, batch, hidden, device=device) for _ in range(1 + (cell == "LSTM"))]
    return ours, theirs, torch.randn(steps, batch, features, device=device), state


def _onnx(cell: str, layer: Any, x: Tensor, state: list[Tensor]) -> peers.Peers:
    def reorder(name: str) -> Tensor:
        gates = getattr(layer, f"{name}_l0").chunk(len(_ONNX_ORDER[cell]))
        return torch.cat([gates[i] for i in _ONNX_ORDER[cell]])[None]

    constants = {"W": reorder("weight_ih"), "R": reorder("weight_hh")}
    constants["B"] = torch.cat([reorder("bias_ih"), reorder("bias_hh")], 1)
    named = dict(zip("hc", state, strict=False))
    extra = {"linear_before_reset": 1} if cell == "GRU" else {}
    order = ["X", *constants, "", *named]
    return peers.onnx_runtime(
        cell,
        {"X": x, **named},
        constants,
        order,
        1 + len(state),
        hidden_size=layer.hidden_size,
        **extra,
    )


def _inference(cell: str, shape: Shape, device: str) -> Contest:
    ours, theirs, x, state = _layers(cell, shape, device)
    hx = tuple(state) if cell == "LSTM" else state[0]
    eager = torch.inference_mode()(partial(theirs.eval(), x, hx))
    others = {"torch": eager} | peers.with_tf32(eager, device) | _onnx(cell, theirs, x, state)
    return Contest(partial(ours.freeze(), x, hx), others)


def _training(cell: str, shape: Shape, device: str) -> Contest:
    ours, theirs, x, state = _layers(cell, shape, device)
    hx = tuple(state) if cell == "LSTM" else state[0]
    grad = torch.randn(*shape[:2], shape[3], device=device)

    def step(layer: Any) -> Callable[[], Any]:
        leaves = [x.requires_grad_(), *layer.parameters()]
        return lambda: torch.autograd.grad(layer(x, hx)[0], leaves, grad)

    return Contest(step(ours), {"torch": step(theirs)} | peers.with_tf32(step(theirs), device))


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    for cell, training_target in (("LSTM", 1.2), ("GRU", 1.5)):
        for shape in _SHAPES + _ODD_SHAPES:
            steps, batch, features, hidden = shape
            work = steps * batch * len(_ONNX_ORDER[cell]) * hidden * (features + hidden)
            large = batch >= 16 and hidden >= 256 and shape in _SHAPES
            target = 1 if on_cpu or (batch <= 32 and hidden <= 256) else None
            yield Row(
                f"{cell} {shape}, frozen",
                partial(_inference, cell, shape, device),
                target,
                against=None if on_cpu else "torch",
                multiply_adds=work,
                target_share=0.75 if large else None,
            )
            yield Row(
                f"{cell} {shape}, with backward",
                partial(_training, cell, shape, device),
                training_target if on_cpu and shape in _SHAPES else target,
                against="torch",
                multiply_adds=3 * work,
                target_share=0.6 if large else None,
            )
