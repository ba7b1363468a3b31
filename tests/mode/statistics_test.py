"""Order statistics, sets, histograms and the parts of floats, on ties and special values."""

import math

import numpy as np
import pytest
import torch

import samebits
from samebits._catalogue.inputs import Inputs
from samebits._cli.selftest import to_torch
from tests.bits import assert_same

each_float = pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16"])


def specials(dtype):
    new = Inputs("statistics", dtype)
    return torch.cat([to_torch(each, "cpu") for each in (new.specials(), new.bits(99))])


def tied(*shape):
    """Few values, with both zeros, infinities and NaNs of both signs."""
    values = torch.tensor([0.0, -0.0, 1, -1, 2, math.inf, -math.inf, math.nan, -math.nan])
    return values[torch.randint(9, shape, generator=torch.Generator().manual_seed(0))]


def assert_equals_torch(function):
    with samebits.reproducible():
        ours = function()
    torch.testing.assert_close(ours, function(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("size", [1, 2, 5, 40])
def test_a_chosen_element_is_that_of_a_stable_sort(size):
    x = tied(200, size)
    counts = (~x.isnan()).sum(1, keepdim=True)
    with samebits.reproducible():
        values, order = x.sort(stable=True)
        for k in {1, size // 2 + 1, size}:
            assert_same(list(x.kthvalue(k)), [values[:, k - 1], order[:, k - 1]])
        found = x.nanmedian(1, keepdim=True)
    middle = order.gather(1, (counts - 1).clamp(min=0) // 2)
    assert torch.equal(found.indices[counts > 0], middle[counts > 0])
    assert found.values[counts == 0].isnan().all()
    assert_equals_torch(lambda: (*x.median(1), *x.cummax(1), *x.cummin(1), x.nanmedian()))


def test_mode_is_the_least_of_the_commonest_at_its_last_index():
    x = torch.tensor([[2, 1, 2, 1, 3], [math.nan, math.nan, math.nan, 0.0, -0.0]]).repeat(1, 9)
    with samebits.reproducible():
        assert_same(list(x.mode()), [torch.tensor([1.0, -0.0]), torch.tensor([43, 44])])


def test_no_nan_equals_another():
    x = tied(60)
    assert_equals_torch(lambda: x.unique(return_counts=True))
    assert_equals_torch(lambda: x.unique_consecutive(True, True))
    assert_equals_torch(lambda: x.view(30, 2)[:, :1].unique_consecutive(True, True, 0))
    assert_equals_torch(lambda: (torch.isin(x, x[:9]), torch.isin(x, x, invert=True)))
    with samebits.reproducible():
        values, inverse = x.unique(return_inverse=True)
    torch.testing.assert_close(values[inverse], x, equal_nan=True)


@each_float
def test_parts_of_floats(dtype):
    x = specials(dtype) * 1  # torch's fmax leaves a signalling NaN to libm.
    assert_equals_torch(lambda: (x.nextafter(x[:, None]), x.fmax(x[:, None]), x.fmin(x[:, None])))
    assert_equals_torch(lambda: (*x.frexp(), x.heaviside(x[:, None])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ldexp_rounds_once(dtype):
    x, shifts = specials(dtype), torch.arange(-2200, 2200, 3, dtype=torch.int32)[:, None]
    with samebits.reproducible():
        found = x.ldexp(shifts)
    with np.errstate(all="ignore"):
        expected = torch.from_numpy(np.ldexp(x.numpy(), shifts.numpy()))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def test_logspace_gives_whole_powers_exactly():
    with samebits.reproducible():
        assert torch.logspace(0, 15, 16, dtype=torch.int64).tolist() == [10**i for i in range(16)]


def test_a_running_logarithm_depends_on_its_prefix_alone():
    x = torch.cat([torch.full((3,), -math.inf), torch.linspace(-300, 300, 97).flip(0).roll(40)])
    with samebits.reproducible():
        whole = x.logcumsumexp(0)
        for size in range(len(x)):
            assert_same(x[:size].logcumsumexp(0), whole[:size])
    torch.testing.assert_close(whole, x.logcumsumexp(0))


def test_a_histogram_counts_its_edges_as_torch_does():
    edges = torch.tensor([-1, 0, 0.1, 2])
    x = torch.cat([edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1), tied(30)])
    assert_equals_torch(lambda: torch.histogram(x, edges))
    assert_equals_torch(lambda: torch.histogram(x, 3, range=(-1, 2), weight=x.isfinite() * 3.0))
    assert_equals_torch(lambda: torch.histogram(torch.ones(3), 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("x.kthvalue(4)", ValueError, r"k must lie in \[1, 3\]"),
        ("x[:0].median(0)", IndexError, "there must be an element"),
        ("x[:0].mode()", IndexError, "there must be an element"),
        ("(x / 0).histogram(3)", ValueError, "must be finite"),
        ("x.histogram(x[:1])", ValueError, "two edges"),
        ("x.histogram(2, weight=x[:2])", ValueError, "weight must have shape"),
        ("x.long().bincount(x[:2])", ValueError, "weights must have the shape"),
    ],
)
def test_bad_input(call, error, message):
    with samebits.reproducible(), pytest.raises(error, match=message):
        eval(call, {"x": torch.ones(3)})


def test_histograms_of_one_huge_value():
    x = torch.full((2,), 1e20)
    with samebits.reproducible():
        assert x.histc(3).tolist() == torch.histogram(x, 3).hist.tolist() == [0, 2, 0]
