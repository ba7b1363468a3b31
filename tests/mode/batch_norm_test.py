"""Batch norm and instance norm in the mode."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional

import samebits
from tests import bits
from tests.bits import assert_same


def normalised(x, eps=1e-5):
    return functional.batch_norm(x, None, None, training=True, eps=eps)


def steps(layer, x):
    """Two of training and one of evaluation: every result, gradient and statistic."""
    layer, found = copy.deepcopy(layer), []
    for step in range(3):
        given = (x * (step + 1) + step).requires_grad_()
        result = layer.train(step < 2)(given)
        grad = (torch.arange(x.numel()) % 7 - 2.5).view(x.shape).to(x.dtype)
        found += [result, *torch.autograd.grad(result, [given, *layer.parameters()], grad)]
    return [*found, *layer.buffers()]


LAYERS = [
    (nn.BatchNorm1d(5), (70, 5)),
    (nn.BatchNorm1d(5, affine=False, momentum=None), (3, 5, 1500)),
    (nn.BatchNorm2d(19), (3, 19, 7, 7)),
    (nn.BatchNorm2d(70), (2, 70, 48, 47)),
    (nn.BatchNorm3d(3, track_running_stats=False), (2, 3, 4, 5, 6)),
    (nn.InstanceNorm2d(4, affine=True, track_running_stats=True), (3, 4, 6, 5)),
    (nn.InstanceNorm1d(4), (4, 33)),
]


@pytest.mark.parametrize(("layer", "shape"), LAYERS)
def test_agrees_with_torch_in_any_layout(layer, shape):
    torch.manual_seed(0)
    for each in layer.parameters():
        nn.init.normal_(each)
    x, ours = torch.randn(shape), samebits.reproducible()(steps)
    found = ours(layer, x)
    for mine, exact in zip(found, steps(copy.deepcopy(layer).double(), x.double()), strict=True):
        assert (mine - exact).abs().max() <= 2e-5 * exact.abs().max() + 1e-5
    for other in x.movedim(1, -1).contiguous().movedim(-1, 1), x.mT.contiguous().mT:
        assert_same(ours(layer, other), found)
        assert ours(layer, other)[0].stride() == steps(layer, other)[0].stride()
    for _ in bits.other_settings():
        assert_same(ours(layer, x), found)


@samebits.reproducible()
def test_evaluation_depends_on_the_element_alone():
    layer, x = nn.BatchNorm2d(20).eval(), torch.randn(3, 20, 30, 30)
    for each in *layer.parameters(), layer.running_mean, layer.running_var:
        nn.init.uniform_(each, 0.5, 2)
    assert_same(layer(x[1:2, :, 5:12, 9:]), layer(x)[1:2, :, 5:12, 9:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@samebits.reproducible()
def test_a_constant_channel_gives_zero(dtype):
    levels = torch.randn(200, dtype=dtype) * 10 ** torch.linspace(-36, 37, 200, dtype=dtype)
    assert not normalised(levels[:, None].expand(3, 200, 257)[:, 100:], eps=1e-12).any()
    assert normalised(levels[:, None].expand(3, 200, 257), eps=1e-12).abs().max() < 1e-6


@pytest.mark.parametrize(
    ("centre", "spread", "eps"),
    [(0, 3e19, 1e-5), (0, 1e37, 1e-5), (0, 1e-30, 1e-80), (4e5, 1, 1e-5)],
)
def test_ill_conditioned_channels_are_right_and_leave_the_others_alone(centre, spread, eps):
    torch.manual_seed(0)
    x, grad = torch.randn(4, 2, 300), torch.randn(4, 2, 300)
    x[:, 0] = x[:, 0] * spread + centre

    def run(x):
        result = normalised(x.requires_grad_(), eps)
        return result, *torch.autograd.grad(result, x, grad[:, -x.shape[1] :].to(x.dtype))

    ours = samebits.reproducible()(run)
    for mine, exact, alone in zip(
        ours(x.clone()), run(x.double()), ours(x[:, 1:].clone()), strict=True
    ):
        assert (mine - exact)[:, 0].abs().max() < 1e-5 * exact[:, 0].abs().max()
        assert_same(mine[:, 1:], alone)


@samebits.reproducible()
def test_higher_derivatives():
    x, weight = (torch.randn(n, dtype=torch.float64, requires_grad=True) for n in ((3, 2, 2), 2))

    def function(x, weight):
        return functional.batch_norm(x, None, None, weight, weight, True).sin()

    def gradient(x, weight):
        return torch.autograd.grad(function(x, weight).sum(), (x, weight), create_graph=True)

    def tangent(x, weight):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(
                function(forward_ad.make_dual(x, x.cos()), weight)
            ).tangent

    assert torch.autograd.gradgradcheck(function, (x, weight), fast_mode=True)
    assert torch.autograd.gradgradcheck(gradient, (x, weight), fast_mode=True)
    assert torch.autograd.gradcheck(tangent, (x, weight))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "F.batch_norm(x, mean, mean[:2], training=True)",
            "running_var must have an element for each of 3",
        ),
        ("F.batch_norm(x, mean, variance, mean[:1], training=True)", "weight must have an element"),
        ("F.batch_norm(x, mean, variance, mean.double(), training=True)", "weight must be float32"),
        ("F.batch_norm(x, None, None)", "evaluation needs them"),
        ("F.batch_norm(x, mean, None, training=True)", "go together"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    names = {
        "F": functional,
        "x": torch.randn(4, 3),
        "mean": torch.ones(3),
        "variance": torch.ones(3),
    }
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call, names)
    assert_same([names["mean"], names["variance"]], [torch.ones(3)] * 2)
