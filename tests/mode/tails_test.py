"""The bounds that docs/numerics.md gives for the negative tail of gelu, and for erfinv near ±1."""

import mpmath
import pytest
import torch

import samebits


def errors(function, exact, x):
    """The absolute ones and the relative ones."""
    with samebits.reproducible():
        found = function(x).tolist()
    with mpmath.workprec(100):
        truths = [exact(mpmath.mpf(each)) for each in x.tolist()]
        pairs = [(abs(a - b), abs(a / b - 1)) for a, b in zip(found, truths, strict=True)]
    return torch.tensor([[float(each) for each in pair] for pair in pairs], dtype=torch.float64).T


@pytest.mark.parametrize(
    ("dtype", "absolute", "relative", "zero_from"),
    [
        (torch.float32, 9e-8, {-1: 3e-7, -2: 1.2e-6, -3: 1.3e-5, -4: 5e-4, -5: 0.05}, -5.55),
        (torch.float64, 3e-16, {-1: 6e-16, -2: 3e-15, -3: 4e-14, -4: 2e-12, -5: 2e-10}, -8.38),
    ],
)
def test_gelu(dtype, absolute, relative, zero_from):
    gelu = torch.nn.functional.gelu
    x = torch.linspace(-10, -0.01, 4001, dtype=dtype)
    found = errors(gelu, lambda v: v * mpmath.ncdf(v), x)
    assert absolute / 2 < found[0].max() < absolute
    for lowest, bound in relative.items():
        assert bound / 4 < found[1][x >= lowest].max() < bound
    with samebits.reproducible():
        assert not gelu(x[x <= zero_from]).any()
        assert gelu(x[x > zero_from + 0.01]).all()


@pytest.mark.parametrize(
    ("dtype", "absolute", "relative"), [(torch.float32, 5e-6, 2e-6), (torch.float64, 4e-11, 1e-11)]
)
def test_erfinv(dtype, absolute, relative):
    last = torch.tensor(torch.finfo(dtype).eps / 2).log2()
    x = (1 - torch.linspace(last, -1, 300, dtype=torch.float64).exp2()).to(dtype)
    x[1::2] *= -1
    found = errors(torch.erfinv, mpmath.erfinv, x)
    assert absolute / 4 < found[0].max() < absolute
    assert relative / 4 < found[1].max() < relative
