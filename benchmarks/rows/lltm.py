"""The LLTM, against the plain PyTorch of its tutorial."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import samebits
from benchmarks import peers
from benchmarks.row import Contest, Row


def _cell(x: Tensor, weights: Tensor, bias: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    z = functional.linear(torch.cat([h, x], dim=1), weights, bias).chunk(3, dim=1)
    c = c + functional.elu(z[2]) * torch.sigmoid(z[0])
    return torch.tanh(c) * torch.sigmoid(z[1]), c


def _loop(xs: Tensor, weights: Tensor, bias: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    outputs = []
    for x in xs:
        h, c = _cell(x, weights, bias, h, c)
        outputs.append(h)
    return torch.stack(outputs), h, c


def _contest(shape: tuple[int, ...], size: int, backward: bool, device: str) -> Contest:
    """`shape` is the input's: (B, F) for the cell, and (T, B, F) for a sequence."""
    batch, features = shape[-2:]
    layer = samebits.nn.LLTMCell(features, size, device=device)
    x, h, c = (torch.randn(s, device=device) for s in (shape, (batch, size), (batch, size)))
    inputs = [t.detach().requires_grad_(backward) for t in (x, layer.weights / 4, layer.bias, h, c)]
    ours: Any
    ours, theirs = (samebits.lltm_cell, _cell) if len(shape) == 2 else (samebits.lltm, _loop)
    others: peers.Peers = {"torch": partial(theirs, *inputs)}
    if len(shape) == 2:
        others |= peers.compiled(theirs, *inputs)
    if not backward:
        return Contest(partial(ours, *inputs), others)

    grads = [torch.randn_like(each) for each in ours(*inputs)]

    def train(forward: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(forward(), inputs, grads)

    return Contest(train(partial(ours, *inputs)), {name: train(f) for name, f in others.items()})


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    for name, shape, size, targets, shares in [
        ("cell", (16, 32), 128, (2.5, 1.5) if on_cpu else (2, 2), (None, None)),
        ("", (100, 16, 32), 128, (4, 4) if on_cpu else (10, 10), (None, None)),
        ("", (100, 64, 256), 256, (1, 1), (0.75, 0.6)),
    ]:
        work = torch.Size(shape[:-1]).numel() * 3 * size * (size + shape[-1])
        for backward in (False, True):
            yield Row(
                f"LLTM {name} {(*shape, size)}{', with backward' * backward}".replace("  ", " "),
                partial(_contest, shape, size, backward, device),
                targets[backward],
                against="torch",
                multiply_adds=work * (3 if backward else 1),
                target_share=shares[backward],
            )
