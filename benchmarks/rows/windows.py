"""Pooling and resampling under `reproducible()`, against stock torch in both memory formats."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import samebits
from benchmarks.row import Contest, Row

Layer = Callable[[Tensor], Tensor]

_STEM = 8, 64, 112, 112
_MAPS = 4, 64, 64, 64
_PHOTO = 1, 3, 768, 1024


def _resized(size: int, mode: str, antialias: bool = False) -> Layer:
    return partial(functional.interpolate, size=size, mode=mode, antialias=antialias)


@cache
def _turned_grid(shape: tuple[int, ...], device: torch.device) -> Tensor:
    theta = torch.tensor([[0.9, 0.2, 0.05], [-0.2, 0.9, 0]], device=device)
    return functional.affine_grid(theta.expand(shape[0], 2, 3), list(shape), align_corners=False)


def _warp(x: Tensor) -> Tensor:
    return functional.grid_sample(x, _turned_grid(x.shape, x.device), align_corners=False)


def _patchwork(x: Tensor) -> Tensor:
    return functional.fold(functional.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1)


# Each with its input's shape, and whether its gradient is timed too.
_LAYERS: dict[str, tuple[Layer, tuple[int, ...], bool]] = {
    "max pool 3×3/2": (torch.nn.MaxPool2d(3, 2, 1), _STEM, True),
    "max pool 3×3/2, one image": (torch.nn.MaxPool2d(3, 2, 1), (1, *_STEM[1:]), False),
    "max pool 2×2": (torch.nn.MaxPool2d(2), (4, 64, 128, 128), True),
    "average pool 3×3/1": (torch.nn.AvgPool2d(3, 1, 1), _MAPS, True),
    "adaptive average pool to 7×7": (torch.nn.AdaptiveAvgPool2d(7), _MAPS, False),
    "nearest ×2": (_resized(128, "nearest"), _MAPS, True),
    "bilinear ×2": (_resized(128, "bilinear"), _MAPS, True),
    "bicubic ×2": (_resized(128, "bicubic"), _MAPS, False),
    "bilinear to 224×224": (_resized(224, "bilinear"), _PHOTO, False),
    "antialiased bicubic to 224×224": (_resized(224, "bicubic", True), _PHOTO, False),
    "grid_sample": (_warp, _MAPS, True),
    "grid_sample of a picture": (_warp, _PHOTO, True),
    "unfold and fold 3×3": (_patchwork, (4, 16, 64, 64), False),
}


def _way(layer: Layer, x: Tensor, backward: bool, last: bool) -> Callable[[], Any]:
    layout = torch.channels_last if last else torch.contiguous_format
    x = x.clone(memory_format=layout).requires_grad_(backward)
    if not backward:
        return partial(layer, x)
    grad = layer(x.detach()).contiguous(memory_format=layout)
    return lambda: torch.autograd.grad(layer(x), x, grad)


def _contest(
    layer: Layer, shape: tuple[int, ...], backward: bool, last: bool, device: str
) -> Contest:
    torch.manual_seed(0)
    way = partial(_way, layer, torch.randn(shape, device=device), backward)
    peers = {"torch": way(False), "torch, channels last": way(True)}
    return Contest(samebits.reproducible()(way(last)), peers)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, (layer, shape, has_gradient) in _LAYERS.items():
        for backward in (False, True)[: 1 + has_gradient]:
            for last in (True, False):
                label = f"{name}, {'×'.join(map(str, shape))}"
                label += ", channels last" * last + ", with backward" * backward
                prepare = partial(_contest, layer, shape, backward, last, device)
                yield Row(label, prepare, (1.0 if last else 0.33) if device == "cpu" else None)
