"""Training steps under `torch.compile`: our backend against eager torch and its own compiler."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import samebits
from benchmarks import networks, peers, pretrained
from benchmarks.row import Contest, Row

# What gives the loss, and the optimizer.
Training = tuple[Callable[[], Any], torch.optim.Optimizer]


def _small(device: str) -> Training:
    layers = nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    model = nn.Sequential(*layers).to(device)
    x, target = torch.randn(64, 8, device=device), torch.randn(64, 2, device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)
    return lambda: nn.functional.mse_loss(model(x), target), optimizer


def _resnet(device: str) -> Training:
    model = networks.resnet18().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    x = torch.randn(8, 3, 224, 224, device=device).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9, fused=True)
    return lambda: model(x).square().mean(), optimizer


def _gpt(device: str) -> Training:
    model, ids = pretrained.language_model(256, device)
    ids = ids.view(2, 128)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-6, fused=True)
    return lambda: model(ids, labels=ids, use_cache=False).loss, optimizer


def _contest(make: Callable[[str], Training], steps: int, device: str) -> Contest:
    def way(backend: str | None) -> Callable[[], Tensor]:
        torch.manual_seed(0)
        loss_of, optimizer = make(device)
        if backend is not None:
            with samebits.reproducible() if backend == "samebits" else torch.enable_grad():
                loss_of = torch.compile(loss_of, backend=backend, dynamic=False)

        def run() -> Any:
            for _ in range(steps):
                optimizer.zero_grad()
                (loss := loss_of()).backward()
                optimizer.step()
            return loss

        return run

    torch.compiler.reset()
    others = {"torch": way(None)}
    if peers.options.compile:
        others["torch.compile"] = way("inductor")

    def check(loss: Tensor) -> None:  # The two drop out different elements.
        torch.testing.assert_close(loss, others["torch"](), rtol=0.05, atol=0)

    return Contest(samebits.reproducible()(way("samebits")), others, check)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    target = 1 if device == "cpu" else None
    name = "compiled, 10 times: a step of an 8-64-64-2 network on 64 rows"
    yield Row(name, partial(_contest, _small, 10, device), target)
    name = "compiled ResNet-18, a training step on 8 images"
    yield Row(name, partial(_contest, _resnet, 1, device), target)
    if pretrained.are_available():
        name = "compiled distilgpt2, a training step on 2 × 128 tokens"
        yield Row(name, partial(_contest, _gpt, 1, device), target)
