"""A small denoiser, trained on a multi-resolution spectrogram loss, for real_models.py."""

import torch
from torch import nn

import samebits

# How each fingerprint starts, with the pinned torch.
EXPECTED = {"spectrogram loss": "4994141d8f8a7b5a"}

# The transform's length, the hop and the window's length. 334 is twice a large prime.
_RESOLUTIONS = [(512, 50, 240), (1024, 120, 600), (400, 160, 400), (334, 64, 334)]


class Denoiser(nn.Module):
    """Predicts a complex mask for the noisy spectrogram, and has a complex gain for each bin."""

    def __init__(self):
        super().__init__()
        self.mask = nn.Sequential(
            nn.Conv1d(129, 32, 3, padding=1), nn.GELU(), nn.Conv1d(32, 258, 1)
        )
        self.gain = nn.Parameter(1 + 0.1 * torch.randn(129, 1, dtype=torch.complex64))
        self.register_buffer("window", torch.hann_window(256))

    def forward(self, noisy):
        spectra = torch.stft(noisy, 256, 64, window=self.window, return_complex=True)
        size, angle = self.mask(spectra.abs().log1p()).chunk(2, 1)
        masked = spectra * torch.polar(size.sigmoid(), angle) * self.gain
        return torch.istft(masked, 256, 64, window=self.window, length=noisy.shape[-1])


def _magnitudes(signal, size, hop, length):
    window = torch.hann_window(length, device=signal.device)
    return torch.stft(signal, size, hop, length, window, return_complex=True).abs().clamp(min=1e-4)


def spectrogram_loss(found, wanted):
    """Spectral convergence and the distance of log magnitudes, at each resolution."""
    total = 0
    for resolution in _RESOLUTIONS:
        a, b = _magnitudes(found, *resolution), _magnitudes(wanted, *resolution)
        total = total + (a - b).norm() / b.norm() + nn.functional.l1_loss(a.log(), b.log())
    return total / len(_RESOLUTIONS)


def _batch(device):
    """Two tones in a little noise, and the same in much more."""
    time = torch.arange(4096, device=device)
    tones = (time * (0.1 + 0.3 * torch.rand(4, 2, 1, device=device))).sin().sum(1)
    clean = tones + 0.02 * torch.randn_like(tones)
    return clean, clean + 0.5 * torch.randn_like(tones)


def train(steps, device="cpu"):
    """The losses and the weights."""
    with samebits.reproducible():
        torch.manual_seed(0)
        model, losses = Denoiser().to(device), []
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
        for _ in range(steps):
            clean, noisy = _batch(device)
            loss = spectrogram_loss(model(noisy), clean)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.item())
    return losses, model.state_dict()


def checks():
    """Pairs of a name and a result."""
    losses, weights = train(40)
    assert losses[-1] < 0.6 * losses[0], losses
    model, (clean, noisy) = Denoiser(), samebits.reproducible()(_batch)("cpu")
    model.load_state_dict(weights)

    def evaluate():
        return spectrogram_loss(model(noisy), clean)

    torch.testing.assert_close(samebits.reproducible()(evaluate)(), evaluate())
    yield "spectrogram loss", (losses, weights)
