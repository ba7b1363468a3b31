"""Per-sample gradients and gradient penalties under `reproducible()`, against stock torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, func, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import samebits
from benchmarks.row import Contest, Row


class _Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(64, 64, batch_first=True)

    def forward(self, x: Tensor) -> Any:
        return self.lstm(x)[0]


def _convolutions() -> nn.Module:
    layers = nn.Conv1d(32, 64, 3, padding=1), nn.Tanh(), nn.Conv1d(64, 32, 3, padding=1)
    return nn.Sequential(*layers)


def _transformer() -> nn.Module:
    return nn.TransformerEncoderLayer(64, 4, 256, 0, "gelu", batch_first=True)


def _per_sample(model: nn.Module, batch: Tensor) -> Any:
    def loss(params: Any, sample: Tensor) -> Any:
        return func.functional_call(model, params, sample[None]).sin().mean()

    params = {name: each.detach() for name, each in model.named_parameters()}
    return list(func.vmap(func.grad(loss), (None, 0))(params, batch).values())


def _penalty(model: nn.Module, batch: Tensor) -> Any:
    x = batch.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(model(x).sin().sum(), x, create_graph=True)
    return torch.autograd.grad(slopes.square().mean(), next(model.parameters()))


def _contest(work: Callable[..., Any], make: Callable[[], nn.Module], device: str) -> Contest:
    torch.manual_seed(0)
    way = partial(work, make().to(device), torch.randn(32, 32, 64, device=device))

    def stock() -> Any:
        # Its fused attention and cuDNN's LSTM have no second derivative.
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.cudnn.flags(enabled=make is not _Recurrent),
        ):
            return way()

    return Contest(samebits.reproducible()(way), {"torch": stock})


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, work, make in (
        ("per-sample gradients of convolutions", _per_sample, _convolutions),
        ("per-sample gradients of a transformer layer", _per_sample, _transformer),
        ("gradient penalty of convolutions", _penalty, _convolutions),
        ("gradient penalty of a transformer layer", _penalty, _transformer),
        ("gradient penalty of an LSTM", _penalty, _Recurrent),
    ):
        target = 0.2 if device == "cpu" else None
        yield Row(f"{name}, 32 × 32 × 64", partial(_contest, work, make, device), target)
