"""Wasserstein GANs with a gradient penalty, whose steps take the critic's second derivatives."""

import math

import torch
from torch import nn

import samebits

# How each fingerprint starts, with the pinned packages.
EXPECTED = {"wgan-gp, images": "bf3649e84670fa54", "wgan-gp, sequences": "ab4371d7c1c865a8"}

_BATCH, _NOISE = 32, 16


def _blobs():
    """16×16 images of a spot, which lies anywhere on a circle."""
    angle = 2 * math.pi * torch.rand(_BATCH, 1, 1, 1)
    axis = torch.linspace(-1, 1, 16)
    squares = (axis[:, None] - angle.sin() / 2).square() + (axis - angle.cos() / 2).square()
    return 2 * (-8 * squares).exp() - 1


def _for_images():
    generator = nn.Sequential(
        nn.Unflatten(1, (_NOISE, 1, 1)),
        *(nn.ConvTranspose2d(_NOISE, 32, 4), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.ConvTranspose2d(16, 1, 4, 2, 1), nn.Tanh()),
    )
    critic = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(16, 32, 4, 2, 1), nn.InstanceNorm2d(32, affine=True), nn.LeakyReLU(0.2)),
        *(nn.Flatten(), nn.Linear(32 * 16, 1)),
    )
    return generator, critic, _blobs


def _waves():
    """12 steps of a noisy sine, above zero."""
    phase = 2 * math.pi * torch.rand(_BATCH, 1, 1)
    return 1 + (torch.arange(12.0)[:, None] / 2 + phase).sin() / 2 + torch.randn(_BATCH, 12, 1) / 50


class _SequenceCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 8, batch_first=True, bidirectional=True)
        self.attention = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.gru = nn.GRU(16, 16, batch_first=True)
        self.score = nn.Linear(16, 1)

    def forward(self, x):
        return self.score(self.gru(self.attention(self.lstm(x)[0]))[1][0])


def _for_sequences():
    layers = nn.Linear(_NOISE, 64), nn.GELU(), nn.Linear(64, 12), nn.Unflatten(1, (12, 1))
    return nn.Sequential(*layers), _SequenceCritic(), _waves


def _penalty(critic, real, fake):
    share = torch.rand(_BATCH, *[1] * (real.dim() - 1))
    between = (share * real + (1 - share) * fake).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slopes.flatten(1).norm(2, dim=1) - 1).square().mean()


def _train(make, steps):
    torch.manual_seed(0)
    generator, critic, draw = make()
    of_generator, of_critic = (
        torch.optim.Adam(each.parameters(), 2e-3, (0.0, 0.9)) for each in (generator, critic)
    )
    penalties, gaps = [], []
    for _ in range(steps):
        for _ in range(3):
            real, fake = draw(), generator(torch.randn(_BATCH, _NOISE)).detach()
            penalty = _penalty(critic, real, fake)
            of_critic.zero_grad()
            (critic(fake).mean() - critic(real).mean() + 10 * penalty).backward()
            of_critic.step()
        penalties.append(penalty.item())
        gaps.append((real.mean(0) - fake.mean(0)).abs().mean().item())
        of_generator.zero_grad()
        (-critic(generator(torch.randn(_BATCH, _NOISE))).mean()).backward()
        of_generator.step()
    # The penalty holds the critic's slope near 1, and the generator nears the data.
    assert sum(penalties[-5:]) / 5 < 0.5, penalties
    assert gaps[-1] < gaps[0] * 0.9, gaps
    return penalties, generator.state_dict(), critic.state_dict()


def checks():
    for name, make, steps in (("images", _for_images, 30), ("sequences", _for_sequences, 10)):
        with samebits.reproducible():
            result = _train(make, steps)
        yield f"wgan-gp, {name}", result
