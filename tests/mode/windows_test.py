"""Pooling, `interpolate` and `grid_sample`: what they promise, beyond their samples."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import samebits
from samebits._catalogue.inputs import Inputs
from tests.bits import assert_same

FRACTIONS = torch.tensor([0.3, 0.8]).expand(9, 19, 2)
GRID = (torch.arange(60.0).view(1, 5, 6, 2) * 7 % 23 - 11) / 9

LAYERS = {
    "max": lambda x: F.max_pool2d(x, 3, 2, 1),
    "dilated max": lambda x: F.max_pool2d(x, 2, 3, 1, 2, ceil_mode=True),
    "average": lambda x: F.avg_pool2d(x, 3, 2, 1, True, False),
    "adaptive max": lambda x: F.adaptive_max_pool2d(x, (4, 11)),
    "adaptive average": lambda x: F.adaptive_avg_pool2d(x, (4, 11)),
    "fractional": lambda x: F.fractional_max_pool2d(
        x, 2, 3, _random_samples=FRACTIONS[:, : x.shape[1]].to(x.dtype)
    ),
    "unpool": lambda x: F.max_unpool2d(*F.max_pool2d_with_indices(x, 2), 2),
    "local response": lambda x: F.local_response_norm(x, 3, 0.5),
    "fold": lambda x: F.fold(F.unfold(x, 3, padding=1).sin(), x.shape[2:], 3, padding=1),
    **{
        mode: lambda x, mode=mode: F.interpolate(x, (4, 13), mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
    },
    **{
        f"antialiased {mode}": lambda x, mode=mode: F.interpolate(
            x, (4, 13), mode=mode, antialias=True
        )
        for mode in ("bilinear", "bicubic", "lanczos")
    },
    **{
        f"{mode} grid": lambda x, mode=mode: F.grid_sample(
            x, GRID.to(x.dtype).expand(len(x), -1, -1, -1), mode, "reflection", False
        )
        for mode in ("nearest", "bilinear", "bicubic")
    },
}
LAST = torch.channels_last


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def with_gradient(layer, x):
    """The gradient that is passed back is the result's sine, so it follows the image."""
    x = x.detach().requires_grad_()
    y = layer(x)
    return y.detach(), torch.autograd.grad(y, x, y.detach().sin())[0]


def strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def assert_like_torch(layer, x):
    """In values, gradient and the result's strides, or in raising an error."""
    try:
        expected = with_gradient(layer, x)
    except RuntimeError:
        with samebits.reproducible(), pytest.raises(RuntimeError, match=r"^((?!not covered).)*$"):
            with_gradient(layer, x)
        return False
    with samebits.reproducible():
        found = with_gradient(layer, x)
    torch.testing.assert_close(found, expected, rtol=1e-11, atol=1e-11)
    assert not x.numel() or strides(found[0]) == strides(expected[0])
    return True


@pytest.mark.parametrize("channels", [1, 3, 19])
@pytest.mark.parametrize("name", LAYERS)
def test_company_and_memory_format_change_nothing(name, channels):
    x = torch.randn(9, channels, 10, 8)
    with samebits.reproducible():
        whole = with_gradient(LAYERS[name], x)
        assert_same(with_gradient(LAYERS[name], x.contiguous(memory_format=LAST)), whole)
        assert_same(with_gradient(LAYERS[name], x[7:8]), [each[7:8] for each in whole])


@pytest.mark.parametrize("name", LAYERS)
def test_formats_and_an_empty_batch_are_torchs(name):
    x = torch.randn(2, 5, 10, 8, dtype=torch.float64)
    for each in (x, x.contiguous(memory_format=LAST), x[:0]):
        assert assert_like_torch(LAYERS[name], each) or not len(each)


@pytest.mark.parametrize("name", LAYERS)
def test_second_derivatives(name):
    x = torch.randn(1, 2, 6, 5, dtype=torch.float64, requires_grad=True)
    with samebits.reproducible():
        assert torch.autograd.gradgradcheck(lambda x: LAYERS[name](x).sin(), x, fast_mode=True)


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (13, 1)])
def test_a_tile_with_its_halo_is_part_of_the_whole(pool, kernel, stride):
    x, padding = torch.randn(2, 5, 40, 40), kernel // 2
    rows, columns = (slice(at * stride - padding, (at + 5) * stride + padding + 1) for at in (6, 9))
    with samebits.reproducible():
        whole = pool(x, kernel, stride, padding)
        assert_same(pool(x[..., rows, columns], kernel, stride), whole[..., 6:12, 9:15])
        corner = pool(x[..., :20, :20], kernel, stride, padding)
        assert_same(corner[..., :9, :9], whole[..., :9, :9])


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_any_window_is_torchs_or_its_error(dims):
    rng, accepted = random.Random(dims), 0

    def some(low, high):
        return [rng.randint(low, high) for _ in range(dims)]

    for _ in range(60):
        x = torch.randn(*rng.choice([(3,), (2, 3)]), *some(3, 7), dtype=torch.float64).round()
        window, ceil_mode = (some(1, 4), some(1, 3), some(0, 1)), rng.random() < 0.5
        divisor = [rng.choice([None, 0, -3])] * (dims > 1)
        for name, options in (
            ("max_pool", (*window, some(1, 2), ceil_mode)),
            ("avg_pool", (*window, ceil_mode, rng.random() < 0.5, *divisor)),
            ("adaptive_max_pool", [some(1, 9)]),
            ("adaptive_avg_pool", [some(1, 9)]),
        ):
            pool = getattr(F, f"{name}{dims}d")
            accepted += assert_like_torch(lambda x, f=pool, o=options: f(x, *o), x)
    assert 150 < accepted < 240


def test_a_last_window_that_overhangs():
    x = torch.arange(1.0, 9).view(1, 8).requires_grad_()
    with samebits.reproducible():
        y = F.avg_pool1d(x, 3, ceil_mode=True)
        y.sum().backward()
    assert_same(
        [y.detach(), x.grad], [torch.tensor([[2, 5, 7.5]]), 1 / torch.tensor([[3.0] * 6 + [2] * 2])]
    )


def test_nan_wins_and_then_the_first():
    nan, inf = torch.nan, torch.inf
    x = torch.tensor([[inf, -nan, nan, -0.0, 0, -1, -inf, -inf, -inf, 1, 2, 2]])
    with samebits.reproducible():
        values, indices = F.max_pool1d_with_indices(x, 3)
        assert_same([values, F.max_pool1d(x, 3)], [torch.tensor([[nan, -0.0, -inf, 2]])] * 2)
    assert indices.tolist() == [[1, 3, 6, 10]]


def test_gradients_that_meet_are_added_as_an_embeddings():
    x = torch.zeros(1, 1, 70, 70).index_fill(2, torch.tensor(35), 1).requires_grad_()
    one, table = (torch.ones(each, requires_grad=True) for each in ((1, 1, 1, 1), (1, 1)))
    grad = torch.randn(1, 1, 70, 70)
    rows = samebits.embedding(torch.zeros(4900, dtype=torch.int64), table)
    expected = torch.autograd.grad(rows, table, grad.view(-1, 1))[0].view(())
    with samebits.reproducible():
        chosen = torch.autograd.grad(F.max_pool2d(x, 139, 1, 69), x, grad)[0][0, 0, 35, 0]
        for y in (
            F.interpolate(one, 70),
            F.adaptive_avg_pool2d(one, 70),
            F.grid_sample(one, torch.zeros(1, 70, 70, 2), align_corners=True),
        ):
            assert_same([chosen, torch.autograd.grad(y, one, grad)[0].view(())], [expected] * 2)


def test_adaptive_pooling_to_one_value_is_the_mean():
    x = torch.randn(2, 3, 30, 30)
    with samebits.reproducible():
        assert_same(F.adaptive_avg_pool2d(x, 1), x.mean((2, 3), keepdim=True))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_chooses_torchs_sources(mode):
    """Those of its channels-last kernel and of its backward pass. Its others differ in places."""
    for length in range(1, 48):
        x = torch.arange(length).to(torch.uint8).expand(1, 4, 1, -1).contiguous(memory_format=LAST)
        factors = [{"scale_factor": (1, each)} for each in (1.01, 1.1, 1.7, 2.01, 3.3)]
        for options in [{"size": (1, size)} for size in range(1, 90, 3)] + factors:
            with samebits.reproducible():
                found = F.interpolate(x, mode=mode, **options)
            assert_same(found, F.interpolate(x, mode=mode, **options))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_any_scaling_is_torchs(mode):
    x = torch.randn(1, 2, 9, 7, dtype=torch.float64)
    sizes = [{"size": each} for each in ((1, 2), (9, 30), (4, 7))] + [
        {"scale_factor": (0.6, 2.3), "recompute_scale_factor": each} for each in (False, True)
    ]
    for size, corners, smooth in itertools.product(sizes, (False, True), (False, True)):
        options = size | {"mode": mode, "align_corners": corners, "antialias": smooth}
        assert assert_like_torch(lambda x, options=options: F.interpolate(x, **options), x)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_bytes_are_within_two_of_torchs(mode):
    x = torch.randint(256, (1, 3, 40, 30), dtype=torch.uint8)
    with samebits.reproducible():
        found = F.interpolate(x, (17, 44), mode=mode, antialias=True)
    error = (found.int() - F.interpolate(x, (17, 44), mode=mode, antialias=True)).abs()
    assert (found.dtype, error.max() <= 2, error.float().mean() < 0.1) == (torch.uint8, True, True)


def test_what_deterministic_cuda_takes_has_the_cpus_bits():
    decomposed = torch._decomp.decompositions
    for shape, mode in (((2, 3, 5, 4), "bilinear"), ((2, 3, 5, 4, 3), "trilinear")):
        x, factors = torch.randn(shape), [1.7] * (len(shape) - 2)
        with samebits.reproducible():
            found = decomposed._upsample_linear_vec(x, None, False, factors)
            assert_same(found, F.interpolate(x, None, factors, mode))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "dims"),
    [("nearest", 2), ("bilinear", 2), ("bicubic", 2), ("nearest", 3), ("bilinear", 3)],
)
def test_grids_are_torchs_to_the_second_derivative(mode, dims, padding):
    x = torch.randn(2, 3, *(4, 5, 1)[:dims], dtype=torch.float64, requires_grad=True)
    theta = torch.randn(2, dims, dims + 1, dtype=torch.float64, requires_grad=True)

    def derivatives(corners):
        grid = F.affine_grid(theta, (2, 3, *(3, 6, 2)[:dims]), corners)
        y = F.grid_sample(x, grid, mode, padding, corners)
        first = torch.autograd.grad(y.sin().sum(), (x, theta), create_graph=True)
        total = sum(each.square().sum() for each in first)
        return y, *first, *torch.autograd.grad(total, (x, theta))

    for corners in (False, True):
        found = samebits.reproducible()(derivatives)(corners)
        torch.testing.assert_close(found, derivatives(corners), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("F.max_pool2d(x, 5)", "max_pool2d: an input of shape .* is too small"),
        ("F.max_pool2d(x, 2, padding=2)", "at most half of the kernel"),
        ("F.max_pool2d(x, (2, 2, 2))", "kernel_size must be one number or 2"),
        ("F.max_pool2d(x, 2, 2**31)", r"below 2\^31"),
        ("F.avg_pool2d(x[:, :0], 2)", "dims that are not empty"),
        ("F.avg_pool2d(x, 2, divisor_override=0)", "must not be zero"),
        ("F.adaptive_avg_pool2d(x, (2, -1))", "at least|greater"),
        ("F.max_unpool2d(x, x.long() * 64, 2)", r"must lie in \[0, 64\), got 64"),
        ("F.fractional_max_pool2d(x, 2, 2, _random_samples=x[..., 0, :2] * 2)", r"in \[0, 1\]"),
        ("F.fold(x[0], 4, 2)", "a column for each of 3 × 3 blocks"),
        ("F.interpolate(x, (0, 3))", "interpolate: the size must be"),
        ("F.interpolate(x.long(), 3)", "cannot take int64"),
        ("F.grid_sample(x, x, align_corners=True)", r"^grid_sample.*grid \(N, H', W', 2\)"),
        ("F.grid_sample(x, x[..., :2].double(), align_corners=True)", "grid must be float32"),
        ("aten.avg_pool2d_backward(x, x, [2], [2], [0], False, True, None)", "gradient must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call, {"F": F, "aten": torch.ops.aten, "x": torch.ones(1, 2, 4, 4)})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact(name, dtype):
    new = Inputs("fmod", dtype)
    values = np.concatenate([new.bits(150), new.subnormal(10), new.uniform(40), new.specials()])
    with samebits.reproducible():
        found = getattr(torch, name)(torch.tensor(values)[:, None], torch.tensor(values))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values[:, None], values)
    # A zero has the dividend's sign, as in torch.
    expected = np.where(expected == 0, np.copysign(expected, values[:, None]), expected)
    assert_same(found, np.where(np.isnan(expected), np.nan, expected))
