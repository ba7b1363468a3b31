"""A Gaussian process, fitted by its marginal likelihood and then asked for predictions."""

import math

import torch

import samebits

EXPECTED = {
    "gaussian process, float32": "ded28bb78b71355a",
    "gaussian process, float64": "af5211b46beb92b0",
}


def _covariance(a, b, log_lengths, log_scale):
    gaps = (a[:, None] - b) / log_lengths.exp()
    return (2 * log_scale - gaps.square().sum(-1) / 2).exp()


def _fit(dtype, points=300, steps=25):
    torch.manual_seed(0)
    x, held_out = torch.rand(points, 2, dtype=dtype) * 4, torch.rand(50, 2, dtype=dtype) * 4
    y = x[:, 0].sin() * (x[:, 1] / 2).cos() + 0.1 * torch.randn(points, dtype=dtype)
    *kernel, log_noise = (torch.zeros(n, dtype=dtype, requires_grad=True) for n in (2, 1, 1))
    optimizer, losses = torch.optim.Adam([*kernel, log_noise], lr=0.1), []
    for _ in range(steps):
        noise = (2 * log_noise).exp() * torch.eye(points, dtype=dtype)
        covariance = _covariance(x, x, *kernel) + noise
        prior = torch.distributions.MultivariateNormal(torch.zeros_like(y), covariance)
        loss = -prior.log_prob(y) / points
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    with torch.no_grad():
        weights = torch.cholesky_solve(y[:, None], prior.scale_tril)[:, 0]
        predicted = _covariance(held_out, x, *kernel) @ weights
        # The same likelihood by LU, as a check.
        fit = y @ torch.linalg.solve(covariance, y) + covariance.logdet()
        by_lu = (fit / points + math.log(2 * math.pi)) / 2
    assert abs(by_lu - losses[-1]) < 1e-3
    assert losses[-1] < losses[0] - 1
    assert (predicted - held_out[:, 0].sin() * (held_out[:, 1] / 2).cos()).abs().max() < 0.2
    return losses, kernel, log_noise, predicted


def checks():
    for dtype in (torch.float32, torch.float64):
        with samebits.reproducible():
            result = _fit(dtype)
        yield f"gaussian process, {str(dtype).removeprefix('torch.')}", result
