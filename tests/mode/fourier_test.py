"""`torch.fft`, `stft` and the windows: what they promise, beyond their samples."""

import itertools

import numpy as np
import pytest
import torch
from torch import fft

import samebits
from samebits._catalogue.inputs import Inputs
from tests import bits
from tests.bits import assert_same

_TRANSFORMS = ("fft", "ifft", "rfft", "irfft")


def values(name, dtype, *shape):
    """An input for the transform of that name."""
    parts = torch.tensor(Inputs(f"{shape}", dtype).uniform(*shape, 2))
    return parts[..., 0].contiguous() if name == "rfft" else torch.view_as_complex(parts)


def error(found, exact):
    """That of the whole, in the 2-norm, as a multiple of the dtype's epsilon."""
    return np.linalg.norm(found - exact) / np.linalg.norm(exact) / np.finfo(found.dtype).eps


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", _TRANSFORMS)
def test_every_length_is_accurate(name, dtype):
    for length in (*range(1, 131), 343, 509, 1024, 2 * 1021, 6720, 2**15, 30_011):
        x = values(name, dtype, 4, length // 2 + 1 if name == "irfft" else length)
        with samebits.reproducible():
            found = getattr(fft, name)(x, length).numpy()
        wide = x.numpy().astype(np.longdouble if name == "rfft" else np.clongdouble)
        assert error(found, getattr(np.fft, name)(wide, length)) < 3, length


@pytest.mark.parametrize("name", _TRANSFORMS)
@pytest.mark.parametrize("length", [6, 35, 46, 300, 1024, 1031])
def test_a_row_is_the_same_in_any_company(name, length):
    x, transform = values(name, "float32", 37, length), getattr(fft, name)
    x[5] = torch.nan
    with samebits.reproducible():
        alone = torch.stack([transform(row) for row in x])
        for _ in bits.other_settings():
            assert_same([transform(x), transform(x.T.contiguous(), dim=0).T], [alone, alone])


def test_several_dims_go_from_the_last_to_the_first():
    z = values("fft", "float32", 6, 300, 20)
    with samebits.reproducible():
        assert_same(fft.fftn(z, dim=(2, 0, 1)), fft.fftn(z))
        assert_same(fft.fftn(z), fft.fft(fft.fft(fft.fft(z), dim=1), dim=0))


def test_results_have_torchs_strides():
    z = values("fft", "float32", 3, 4, 5, 6)
    for order, dim in itertools.product([(3, 1, 0, 2), (1, 2, 3, 0)], [(0,), (3, 1), (0, 2, 1)]):
        for transform in (fft.fftn, fft.rfftn, fft.irfftn):
            x = (z.real if transform is fft.rfftn else z).permute(order)
            with samebits.reproducible():
                found = transform(x, dim=dim)
            assert found.stride() == transform(x, dim=dim).stride()


@pytest.mark.parametrize("length", [8, 9, 22, 23])
def test_the_spectrum_of_reals_is_exactly_symmetric(length):
    x = values("rfft", "float32", length) - 1
    with samebits.reproducible():
        whole, half = fft.fft(x), fft.rfft(x)
        assert torch.equal(whole[1:], whole[1:].flip(0).conj())
        assert_same(half, whole[: len(half)])
        assert half[0].angle() == torch.pi  # Not −π, as it would be below a negative zero.
        # An imaginary part that a real signal cannot have is not read.
        spoilt = half.clone()
        spoilt.imag[[0, -1] if length % 2 == 0 else [0]] = torch.nan
        assert_same(fft.irfft(spoilt, length), fft.irfft(half, length))


def test_istft_undoes_stft():
    x = values("rfft", "float32", 2, 4000)
    with samebits.reproducible():
        options = {"n_fft": 400, "hop_length": 160, "window": torch.hann_window(400)}
        back = torch.istft(torch.stft(x, **options, return_complex=True), **options, length=4000)
    torch.testing.assert_close(back, x, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows_are_symmetric_and_agree_with_torch(name):
    window = getattr(torch, f"{name}_window")
    for length, periodic in itertools.product([0, 1, 2, 5, 400], [False, True]):
        with samebits.reproducible():
            found = window(length, periodic)
        exact = window(length, periodic, dtype=torch.float64)
        torch.testing.assert_close(found, exact.float(), rtol=2e-7, atol=1e-15)
        assert_same(found[int(periodic) :], found[int(periodic) :].flip(0))


def test_a_steep_kaiser_window_does_not_overflow():
    with samebits.reproducible():
        assert torch.kaiser_window(3, False, 900).tolist() == [0, 1, 0]


@pytest.mark.parametrize("name", sorted(set(torch.signal.windows.__all__)))
def test_the_windows_of_torch_signal_are_covered(name):
    window = getattr(torch.signal.windows, name)
    options = {"a": [0.4, 0.5, 0.1]} if name == "general_cosine" else {}
    with samebits.reproducible():
        found = window(33, **options)
    torch.testing.assert_close(found, window(33, **options))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        ("aten._fft_c2c(z, [2], 0, True)", IndexError, r"must lie in \[-2, 2\)"),
        ("aten._fft_c2c(z, [1, -1], 0, True)", RuntimeError, "dims that differ"),
        ("aten._fft_c2c(z, [1], 3, True)", RuntimeError, "normalization must be 0, 1 or 2"),
        ("aten._fft_c2c(z.real, [1], 0, True)", RuntimeError, "must be complex"),
        ("aten._fft_c2c(z[:, :0], [1], 0, True)", RuntimeError, "length must lie in"),
        ("aten._fft_r2c(z, [1], 0, True)", RuntimeError, "must be floating"),
        ("aten._fft_r2c(z.real, [], 0, True)", RuntimeError, "needs dims"),
        ("aten._fft_c2r(z, [1], 0, 9)", RuntimeError, "3 points cannot give 9"),
        ("fft.fft(z[0, :1].expand(2**29 + 1))", RuntimeError, "length must lie in"),
        ("torch.hann_window(-1)", RuntimeError, "at least 0"),
        ("torch.hann_window(4, dtype=torch.int64)", RuntimeError, "floating"),
        ("fft.rfftfreq(-1)", RuntimeError, "at least 0"),
    ],
)
def test_bad_input(call, kind, message):
    names = {"aten": torch.ops.aten, "z": values("fft", "float32", 2, 3)}
    with samebits.reproducible(), pytest.raises(kind, match=message):
        eval(call, globals() | names)
