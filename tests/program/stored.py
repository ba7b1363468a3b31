"""The models behind the files in files/, which between them call every operation of the format.

tools/bazel run //tests/program:stored

That writes any file that is missing. One that has been released stays as it is, for good.
"""

import os
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import samebits
from samebits._torch.calls import call

FOLDER = Path(__file__).with_name("files")


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.rms = nn.Embedding(5, 8), nn.LayerNorm(8), nn.RMSNorm(8)
        self.up, self.down = nn.Linear(8, 33), nn.Linear(33, 8)

    def forward(self, ids):
        x = self.norm(self.table(ids) + self.table((ids != 0).cumsum(1) % 5))
        x = functional.scaled_dot_product_attention(x, x, x, (ids == 0)[:, None])
        x = self.rms(self.down(functional.gelu(self.up(x)))).bfloat16()
        return (x @ x.mT).log_softmax(-1), x.softmax(1).mean(1)


class Cache(nn.Module):
    def forward(self, x, keys, values):
        keys, values = torch.cat([keys, x], 2), torch.cat([values, -x], 2)
        return functional.scaled_dot_product_attention(x, keys, values), keys, values


class Image(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(2, 32, 3, padding=1), nn.BatchNorm2d(32)
        self.second = nn.ConvTranspose2d(32, 4, 2, 2, groups=4)

    def forward(self, image):
        x = functional.max_pool2d(self.norm(self.first(image)).relu(), 3, 2, 1)
        x = functional.instance_norm(functional.avg_pool2d(self.second(x), 3, 1, 1))
        x = functional.interpolate(x, scale_factor=1.5, mode="bicubic")
        grid = image.permute(0, 2, 3, 1)
        return functional.grid_sample(x, grid, align_corners=False), x.amax((2, 3))


class Unit(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(32, 32, 1), nn.BatchNorm2d(32))

    def forward(self, image):
        return (self.layers(image) + image).relu()


class Moves(nn.Module):
    def forward(self, x, index):
        y = x.clone()
        y[1::2, :2] = x[1::2, 2:].flip(0).roll(1, 1)
        y[index, index + 1] += 1
        z = torch.cat([y, x.tril()]).unfold(1, 2, 2).view(torch.int32) >> 3
        return (
            z.sum(1),
            y.half().t()[index],
            torch.arange(x.shape[0] // 2) * torch.linspace(0, 1, 3)[1],
        )


class Statistics(nn.Module):
    def forward(self, x, index):
        ordered = x.sort(1)[0]
        return (
            *(x.topk(2)[1], x.argmax(0), torch.searchsorted(ordered, x), x.cumsum(0), x.prod(1)),
            *(x.nansum(), x.sum(0), x.norm(dim=1), x.var(0), torch.cdist(x, x, 1)),
            torch.view_as_real(torch.fft.rfft(x)),
            torch.addmm(x[:, :1], x, x.T, beta=0.5),
            functional.embedding_bag(index[None], x, mode="sum"),
            functional.binary_cross_entropy(x.sigmoid(), x.sigmoid()),
        )


class ByName(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.LSTM(4, 3), nn.GRU(3, 2), samebits.nn.LLTM(2, 2)])
        self.cell = samebits.nn.LLTMCell(2, 2)

    def forward(self, x):
        x = x[:, None]
        for layer in self.layers:
            x = layer(x)[0]
        y = self.cell(x[0], (x[0], x[0]))[0]
        for name in ("elu", "erf", "expm1", "tanh", "sigmoid", "exp", "log", "sqrt"):
            x = getattr(samebits, name)(x)
        x = call("divide", call("multiply", call("add", x, y), x), y)
        x = samebits.layer_norm(call("cast", x, "float64"), (2,))
        return x, samebits.isclose(x, x.flip(0))


_ANY = Dim.DYNAMIC
# Each with its inputs' dtypes and shapes, in which None is a size that varies.
MODELS = {
    "text": (Text, [("int64", (2, None))]),
    "cache": (Cache, [("float32", (1, 2, None, 4))] * 3),
    "image": (Image, [("float32", (2, 2, None, None))]),
    "unit": (Unit, [("float32", (2, 32, None, 3))]),
    "moves": (Moves, [("float32", (None, 4)), ("int64", (3,))]),
    "statistics": (Statistics, [("float32", (5, 4)), ("int64", (3,))]),
    "by_name": (ByName, [("float32", (None, 4))]),
}


@samebits.reproducible()
def build(name, size):
    """A model, and inputs with this size wherever one varies."""
    torch.manual_seed(0)
    kind, ports = MODELS[name]
    model, args = kind().eval(), []
    for dtype, shape in ports:
        values = torch.rand([size if each is None else each for each in shape])
        args.append((values * 3).long() if dtype == "int64" else values - 0.5)
    return model, tuple(args)


if __name__ == "__main__":
    folder = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "tests/program/files")
    for name, (_, ports) in MODELS.items():
        if not (path := folder / f"{name}.safetensors").exists():
            sizes = [{i: _ANY for i, n in enumerate(shape) if n is None} for _, shape in ports]
            samebits.export(*build(name, 8), path, sizes)
