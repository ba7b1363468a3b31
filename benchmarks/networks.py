"""Networks with the layers of their papers, and random weights."""

import torch
from torch import Tensor, nn


def _unit(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: type[nn.ReLU | nn.ReLU6] | None = nn.ReLU,
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    rest = [activation(inplace=True)] if activation else []
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *rest)


class _Residual(nn.Module):
    def __init__(self, body: list[nn.Module], shortcut: nn.Module, after: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut, self.after = nn.Sequential(*body), shortcut, after

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.after(self.body(x).add_(self.shortcut(x)))
        return result


def _classifier(layers: list[nn.Module], width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def _resnet(depths: tuple[int, ...], bottlenecks: bool) -> nn.Module:
    layers, inputs = [_unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        width = 64 << stage
        outputs = 4 * width if bottlenecks else width
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottlenecks:
                body = [_unit(inputs, width), _unit(width, width, 3, stride)]
            else:
                body = [_unit(inputs, width, 3, stride)]
            body.append(_unit(width, outputs, 1 if bottlenecks else 3, activation=None))
            projection = _unit(inputs, outputs, 1, stride, activation=None)
            shortcut = nn.Identity() if inputs == outputs else projection
            layers.append(_Residual(body, shortcut, nn.ReLU(inplace=True)))
            inputs = outputs
    return _classifier(layers, inputs)


def resnet18() -> nn.Module:
    """For images of 224 × 224."""
    return _resnet((2, 2, 2, 2), bottlenecks=False)


def resnet50() -> nn.Module:
    """With the stride in the 3 × 3 layers, as it is usually trained."""
    return _resnet((3, 4, 6, 3), bottlenecks=True)


def mobilenet_v2() -> nn.Module:
    """Of width 1."""
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    layers, inputs = [_unit(3, 32, 3, 2, activation=nn.ReLU6)], 32
    for outputs, depth, stride in stages:
        for block in range(depth):
            width = inputs if outputs == 16 else 6 * inputs
            body = [] if width == inputs else [_unit(inputs, width, activation=nn.ReLU6)]
            body.append(_unit(width, width, 3, 1 if block else stride, width, nn.ReLU6))
            body.append(_unit(width, outputs, activation=None))
            layers += [_Residual(body, nn.Identity(), nn.Identity())] if block else body
            inputs = outputs
    return _classifier([*layers, _unit(inputs, 1280, activation=nn.ReLU6)], 1280)


class UNet(nn.Module):
    """Three levels, from 32 channels, with max pooling down and transposed convolutions up."""

    def __init__(self) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(_unit(inputs, outputs, 3), _unit(outputs, outputs, 3))

        self.down = nn.ModuleList([twice(3, 32), twice(32, 64), twice(64, 128)])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (64, 32))
        self.up = nn.ModuleList(twice(2 * n, n) for n in (64, 32))
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Two scores for each pixel."""
        skipped: list[Tensor] = []
        for level in self.down:
            x = level(nn.functional.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for grow, level, early in zip(self.grow, self.up, skipped[-2::-1], strict=True):
            x = level(torch.cat([early, grow(x)], 1))
        result: Tensor = self.head(x)
        return result


class WhisperEncoder(nn.Module):
    """That of the tiny model, for 30 seconds of sound."""

    def __init__(self) -> None:
        super().__init__()
        convolutions = nn.Conv1d(80, 384, 3, 1, 1), nn.Conv1d(384, 384, 3, 2, 1)
        self.stem = nn.Sequential(convolutions[0], nn.GELU(), convolutions[1], nn.GELU())
        self.places, self.norm = nn.Parameter(torch.randn(1500, 384)), nn.LayerNorm(384)
        self.blocks = nn.Sequential(*(_Attending(384, 6) for _ in range(4)))

    def forward(self, x: Tensor) -> Tensor:
        """From a spectrogram of (N, 80, 3000)."""
        result: Tensor = self.norm(self.blocks(self.stem(x).transpose(1, 2) + self.places))
        return result


class Gpt(nn.Module):
    """distilgpt2's layers, without dropout."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.blocks = nn.Sequential(*(_Attending(768, 12, is_causal=True) for _ in range(6)))
        self.norm = nn.LayerNorm(768)

    def forward(self, ids: Tensor) -> Tensor:
        """The logits of each next token."""
        x = self.tokens(ids) + self.places(torch.arange(ids.shape[1], device=ids.device))
        return nn.functional.linear(self.norm(self.blocks(x)), self.tokens.weight)


class _Attending(nn.Module):
    def __init__(self, width: int, heads: int, is_causal: bool = False) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.heads, self.norm, self.output = heads, nn.LayerNorm(width), nn.Linear(width, width)
        self.inputs = nn.ModuleList(nn.Linear(width, width) for _ in "qkv")
        layers = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        self.dense = nn.Sequential(nn.LayerNorm(width), *layers)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x)
        q, k, v = (each(y).unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in self.inputs)
        y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)
        x = x + self.output(y.transpose(1, 2).flatten(2))
        result: Tensor = x + self.dense(x)
        return result
