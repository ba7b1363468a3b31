"""Small models in plain torch, built as those for images, sound, diffusion and state spaces are.

Each maps an input to something of a shape that it can be trained toward. Run as a module, this
prints the fingerprint of each one's training.
"""

import json

import torch
from torch import nn
from torch.nn import functional

import samebits

WIDTH = 16


def _unit(inputs, outputs, kernel, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


def _encoder():
    return nn.TransformerEncoderLayer(WIDTH, 2, 24, 0, "gelu", batch_first=True, norm_first=True)


def _waves(places, width):
    angles = places[..., None] / 10000 ** (torch.arange(width // 2, device=places.device) / width)
    return torch.cat([angles.sin(), angles.cos()], -1)


class ResNet(nn.Module):
    """One of its blocks is MobileNet's."""

    shape = 3, 33, 32

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(_unit(3, WIDTH, 7, 2), nn.MaxPool2d(3, 2, 1))
        self.plain = nn.Sequential(_unit(WIDTH, WIDTH, 3, 2), _unit(WIDTH, WIDTH, 3))
        self.inverted = nn.Sequential(
            _unit(WIDTH, 40, 1), _unit(40, 40, 3, 1, 40), _unit(40, WIDTH, 1)
        )
        self.head = nn.Linear(WIDTH, 5)

    def features(self, x):
        x = self.stem(x)
        x = self.plain(x) + functional.avg_pool2d(x, 2, ceil_mode=True)
        return x + self.inverted(x)

    def forward(self, x):
        return self.head(functional.adaptive_avg_pool2d(self.features(x), 1).flatten(1))


class Vit(nn.Module):
    """Its positions are for another size of image, and are resampled."""

    shape = 3, 20, 16

    def __init__(self):
        super().__init__()
        self.patches, self.encoder = nn.Conv2d(3, WIDTH, 4, 4), _encoder()
        self.places = nn.Parameter(torch.randn(1, WIDTH, 3, 3))

    def forward(self, x):
        x = self.patches(x)
        x = x + functional.interpolate(self.places, x.shape[2:], mode="bicubic")
        return self.encoder(x.flatten(2).mT).mean(1)


class Detr(ResNet):
    """Its queries sample the features, as in the deformable kind."""

    def __init__(self):
        super().__init__()
        self.queries, self.points = nn.Parameter(torch.randn(1, 4, WIDTH)), nn.Linear(WIDTH, 2)
        self.decoder = nn.TransformerDecoderLayer(WIDTH, 2, 24, 0, batch_first=True)

    def forward(self, x):
        features = self.features(x)
        mask = functional.interpolate(torch.ones_like(x[:, :1]), features.shape[2:])
        memory = features.flatten(2).mT + _waves(mask.cumsum(2).flatten(1), WIDTH)
        found = self.decoder(self.queries.expand(len(x), -1, -1), memory)
        grid = self.points(found).tanh()[:, None]
        return self.head(
            found + functional.grid_sample(features, grid, align_corners=False)[:, :, 0].mT
        )


class Whisper(nn.Module):
    """With a vocoder's last layer."""

    shape = 10, 60

    def __init__(self):
        super().__init__()
        layers = nn.Conv1d(10, WIDTH, 3, padding=1), nn.GELU(), nn.Conv1d(WIDTH, WIDTH, 3, 2, 1)
        self.stem, self.encoder = nn.Sequential(*layers, nn.GELU()), _encoder()
        self.vocoder = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(WIDTH, 1, 8, 4))

    def forward(self, x):
        x = self.stem(x).mT
        return self.vocoder(self.encoder(x + _waves(torch.arange(30.0, device=x.device), WIDTH)).mT)


class Mamba(nn.Module):
    shape = 12, WIDTH

    def __init__(self):
        super().__init__()
        self.inputs, self.selection = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH + 8)
        self.recent = nn.Conv1d(WIDTH, WIDTH, 4, padding=3, groups=WIDTH)
        self.log_rates = nn.Parameter(torch.arange(1.0, 5).log().repeat(WIDTH, 1))

    def forward(self, x):
        x, gate = self.inputs(x).chunk(2, -1)
        x = functional.silu(self.recent(x.mT)[..., :-3].mT)
        steps, entries, exits = self.selection(x).split([WIDTH, 4, 4], -1)
        steps = functional.softplus(steps)[..., None]
        decays, inflows = (
            (-steps * self.log_rates.exp()).exp(),
            steps * x[..., None] * entries[:, :, None],
        )
        state, outputs = 0, []
        for t in range(x.shape[1]):
            state = decays[:, t] * state + inflows[:, t]
            outputs.append(state @ exits[:, t, :, None])
        return (torch.cat(outputs, -1).mT + x) * functional.silu(gate)


class Diffusion(nn.Module):
    """A U-Net that is told the level of noise."""

    shape = 3, 12, 12

    def __init__(self):
        super().__init__()

        def block(inputs, outputs, stride=1):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
            return nn.Sequential(nn.GroupNorm(4, inputs), nn.SiLU(), convolution)

        self.first, self.time = nn.Conv2d(3, WIDTH, 3, padding=1), nn.Linear(8, WIDTH)
        self.down, self.middle, self.last = block(WIDTH, WIDTH, 2), _encoder(), block(2 * WIDTH, 3)
        self.up = nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), block(WIDTH, WIDTH))

    def forward(self, x):
        levels = _waves(torch.arange(len(x), device=x.device).to(x.dtype) * 250, 8)
        early = self.first(x) + self.time(levels)[..., None, None]
        x = self.down(early)
        x = self.middle(x.flatten(2).mT).mT.reshape(x.shape)
        return self.last(torch.cat([early, self.up(x)], 1))


KINDS = {kind.__name__.lower(): kind for kind in (ResNet, Vit, Detr, Whisper, Mamba, Diffusion)}


def build(kind, device="cpu"):
    """A model, and a batch for it."""
    torch.manual_seed(0)
    with torch.device(device):
        model = KINDS[kind]()
        return model, torch.randn(3, *model.shape)


def train(model, x, steps):
    """Teaches it one random target, and returns the losses."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    target, losses = torch.randn(model(x).shape, device=x.device), []
    for _ in range(steps):
        loss = functional.mse_loss(model(x), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@samebits.reproducible()
def trained_fingerprint(kind, device="cpu", memory_format=torch.preserve_format):
    """From the seed, through 4 steps, to a result in evaluation."""
    model, x = build(kind, device)
    losses = train(model.to(memory_format=memory_format), x, 4)
    assert losses[-1] < losses[0], losses
    return samebits.fingerprint([losses, model.state_dict(), model.eval()(x)])[:16]


if __name__ == "__main__":
    print(json.dumps({kind: trained_fingerprint(kind) for kind in KINDS}))
