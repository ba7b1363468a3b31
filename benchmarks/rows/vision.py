"""Convolutions and the networks made of them, under `reproducible()` and outside it.

Our two memory formats have a row each, against the faster of torch's two.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import samebits
from benchmarks import networks
from benchmarks.row import Contest, Row

Work = Callable[[], Any]
Shape = tuple[int, ...]

_FORMATS = {"row-major": torch.contiguous_format, "channels-last": torch.channels_last}


def _inference(model: nn.Module, x: Tensor) -> Work:
    return torch.inference_mode()(partial(model.eval(), x))


def _both_passes(layer: nn.Module, x: Tensor) -> Work:
    inputs = [x.requires_grad_(), *layer.parameters()]
    grad = layer(x).detach()
    return lambda: torch.autograd.grad(layer(x), inputs, grad)


def _training_step(model: nn.Module, x: Tensor) -> Work:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9, fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = model(x).square().mean()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss

    return step


def _contest(
    job: Callable[[nn.Module, Tensor], Work],
    make: Callable[[], nn.Module],
    shape: Shape,
    our_format: str,
    device: str,
) -> Contest:
    model, x = make().to(device), torch.randn(shape, device=device)

    def way(name: str) -> Work:
        form = _FORMATS[name]
        return job(copy.deepcopy(model).to(memory_format=form), x.clone(memory_format=form))  # type: ignore[call-overload]

    formats = _FORMATS if len(shape) == 4 else ["row-major"]
    peers = {f"torch, {name}": way(name) for name in formats}
    return Contest(samebits.reproducible()(way(our_format)), peers)


_LAYERS: dict[str, tuple[Callable[[], nn.Module], Shape]] = {
    "1×1, 256 to 64": (partial(nn.Conv2d, 256, 64, 1), (8, 256, 56, 56)),
    "3×3, 128 to 128": (partial(nn.Conv2d, 128, 128, 3, padding=1), (8, 128, 28, 28)),
    "7×7/2, 3 to 64": (partial(nn.Conv2d, 3, 64, 7, 2, 3), (8, 3, 224, 224)),
    "5×5/2, 128 to 128": (partial(nn.Conv2d, 128, 128, 5, 2, 2), (4, 128, 64, 64)),
    "5×5/2 transposed": (partial(nn.ConvTranspose2d, 128, 128, 5, 2, 2, 1), (4, 128, 32, 32)),
    "3×3 depthwise": (partial(nn.Conv2d, 144, 144, 3, padding=1, groups=144), (8, 144, 56, 56)),
    "3 dilated by 64, 64 to 64": (partial(nn.Conv1d, 64, 64, 3, dilation=64), (4, 64, 16000)),
}

_NETWORKS: list[tuple[str, Callable[[], nn.Module], Callable[..., Work], Shape, float]] = [
    ("ResNet-18, inference", networks.resnet18, _inference, (1, 3, 224, 224), 1),
    ("ResNet-18, inference", networks.resnet18, _inference, (16, 3, 224, 224), 1),
    ("ResNet-18, a training step", networks.resnet18, _training_step, (8, 3, 224, 224), 1),
    ("ResNet-50, inference", networks.resnet50, _inference, (1, 3, 224, 224), 1),
    ("ResNet-50, inference", networks.resnet50, _inference, (16, 3, 224, 224), 1),
    ("ResNet-50, a training step", networks.resnet50, _training_step, (8, 3, 224, 224), 1),
    ("MobileNetV2, inference", networks.mobilenet_v2, _inference, (1, 3, 224, 224), 0.9),
    ("U-Net, a training step", networks.UNet, _training_step, (4, 3, 128, 128), 0.9),
    ("Whisper's encoder, inference", networks.WhisperEncoder, _inference, (1, 80, 3000), 0.9),
]


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    layers = [
        (f"convolution {name}, forward and backward", make, _both_passes, shape, 0.9)
        for name, (make, shape) in _LAYERS.items()
    ]
    for name, make, job, shape, target in (*layers, *_NETWORKS):
        for form in _FORMATS if len(shape) == 4 else ["row-major"]:
            prepare = partial(_contest, job, make, shape, form, device)
            yield Row(f"{name}, {shape}, {form}", prepare, target if device == "cpu" else None)
