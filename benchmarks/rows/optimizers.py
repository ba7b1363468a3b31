"""A step of each of torch's optimizers under `reproducible()`, against its paths outside."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import samebits
from benchmarks.row import Contest, Row

_NAMES = "SGD Adam AdamW Adadelta Adafactor Adagrad Adamax ASGD NAdam RAdam RMSprop Rprop"
# By its count of parameters, in 12 tensors: a transformer layer's width, and the steps to take.
_SIZES = {"3 million": (512, 1), "50 thousand": (64, 10)}


def _contest(kind: Any, width: int, steps: int, device: str) -> Contest:
    def way(**options: bool) -> Callable[[], Any]:
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(width, 1, 4 * width, device=device)
        params = list(layer.parameters())
        for param in params:
            param.grad = torch.randn_like(param)
        optimizer = kind(params, lr=1e-6, **options)

        def step() -> Any:
            for _ in range(steps):
                optimizer.step()
            return params[0].detach()

        return step

    paths = [each for each in ("foreach", "fused") if each in inspect.signature(kind).parameters]
    peers = {"torch": way()} | {f"torch, {path}": way(**{path: True}) for path in paths}
    return Contest(samebits.reproducible()(way()), peers)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for size, options in _SIZES.items():
        for name in _NAMES.split():
            prepare = partial(_contest, getattr(torch.optim, name), *options, device)
            yield Row(f"{name}.step, {size} parameters", prepare, 1 if device == "cpu" else None)
