"""Convolutions in the mode: their order, what an output does not depend on, and their errors."""

import copy
import random
import resource
import subprocess
import sys
import types

import pytest
import torch
from torch.nn import functional

import samebits
from samebits._core import native
from tests import bits
from tests.bits import assert_same
from tests.references import convolution as reference

FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def random_call(seed, dtype=torch.float64):
    """The arguments of torch.convolution, with the tensors in either memory format."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    dims, transposed = draw.randint(1, 3), draw.random() < 0.4
    groups, channels, filters = draw.choice(
        [(1, 3, 17), (1, 33, 5), (1, 18, 70), (2, 2, 3), (3, 1, 2), (5, 1, 1), (37, 1, 1)]
    )
    kernel, stride, dilation = ([draw.randint(1, most) for _ in range(dims)] for most in (4, 3, 2))
    padding = [draw.randint(0, 3) for _ in range(dims)]
    extra = [draw.randrange(max(pair)) * transposed for pair in zip(stride, dilation, strict=True)]
    sizes = [draw.randint(7, (300, 30, 9)[dims - 1]) for _ in range(dims)]
    shapes = [
        (draw.randint(1, 3), groups * channels, *sizes),
        (groups * channels, filters, *kernel)
        if transposed
        else (groups * filters, channels, *kernel),
    ]
    x, weight = (
        torch.randn(shape, dtype=dtype).contiguous(
            memory_format=draw.choice(
                [FORMATS.get(dims + 2, torch.contiguous_format), torch.contiguous_format]
            )
        )
        for shape in shapes
    )
    bias = torch.randn(groups * filters, dtype=dtype)
    return [x, weight, bias], [stride, padding, dilation, transposed, extra, groups]


def with_gradients(function, tensors):
    tensors = [each.detach().requires_grad_() for each in tensors]
    result = function(*tensors)
    grad = (torch.arange(result.numel()) % 7 - 2.5).view(result.shape).to(result.dtype)
    return [result, *torch.autograd.grad(result, tensors, grad)]


@pytest.mark.parametrize("seed", range(60))
def test_agrees_with_torch_and_with_the_stated_order(seed):
    tensors, options = random_call(seed)

    def run(dtype):
        given = [each.to(dtype) for each in tensors]
        return with_gradients(lambda *each: torch.convolution(*each, *options), given)

    ours = samebits.reproducible()(run)
    for found, expected in zip(ours(torch.float64), run(torch.float64), strict=True):
        torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
    singles = ours(torch.float32)
    for _ in bits.other_settings():
        assert_same(ours(torch.float32), singles)

    arguments = [*(each.float().numpy() for each in tensors), *options, False]
    case = types.SimpleNamespace(operator="_convolution", arguments=lambda: arguments)
    reference.check(case, singles[0].detach().contiguous().numpy())


@pytest.mark.parametrize("seed", range(100, 120))
@samebits.reproducible()
def test_an_image_is_the_same_alone_and_in_any_format(seed):
    (x, weight, bias), options = random_call(seed, torch.float32)
    together = torch.convolution(torch.cat([x, x.flip(0)]), weight, bias, *options)
    alone = torch.convolution(x[:1].contiguous(), weight.contiguous(), bias, *options)
    assert_same(alone[0], together[0])
    assert_same(alone[0], together[-1])


@pytest.mark.parametrize("channels_last", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize("function", [functional.conv2d, functional.conv_transpose2d])
def test_results_have_torchs_strides(function, channels_last):
    tensors = [torch.randn(2, 4, 9, 8), torch.randn(4, 4, 3, 2)]
    for i in channels_last:
        tensors[i] = tensors[i].contiguous(memory_format=torch.channels_last)
    ours = samebits.reproducible()(with_gradients)(function, tensors)
    assert [x.stride() for x in ours] == [x.stride() for x in with_gradients(function, tensors)]


@pytest.mark.parametrize("groups", [1, 24])
@samebits.reproducible()
def test_a_tile_with_its_halo_equals_that_part_of_the_whole(groups):
    x, weight = torch.randn(1, 24, 40, 44), torch.randn(24, 24 // groups, 5, 5)
    whole = functional.conv2d(x, weight, None, 2, 2, 1, groups)
    padded = functional.pad(x, [2] * 4)
    for top, left in (0, 0), (7, 3), (15, 17):
        tile = padded[..., 2 * top : 2 * top + 13, 2 * left : 2 * left + 13]
        part = functional.conv2d(tile, weight, None, 2, 0, 1, groups)
        assert_same(part, whole[..., top : top + 5, left : left + 5])


@samebits.reproducible()
def test_a_streamed_chunk_of_a_transposed_convolution_equals_that_part_of_the_whole():
    x, weight = torch.randn(1, 70, 50), torch.randn(70, 3, 8)
    whole = functional.conv_transpose1d(x, weight, stride=4)
    chunk = functional.conv_transpose1d(x[..., 19:30], weight, stride=4)
    assert_same(chunk[..., 4:-4], whole[..., 80:120])


@samebits.reproducible()
def test_one_by_one_equals_linear():
    tensors = [torch.randn(3, 150, 40, 40), torch.randn(7, 150), torch.randn(7)]

    def convolved(x, weight, bias):
        return functional.conv2d(x, weight[..., None, None], bias).movedim(1, -1)

    def linear(x, weight, bias):
        return functional.linear(x.movedim(1, -1), weight, bias)

    assert_same(with_gradients(convolved, tensors), with_gradients(linear, tensors))


@samebits.reproducible()
def test_padding_is_a_zero_that_keeps_its_place():
    weight = torch.tensor([[[torch.inf, 1.0, 1.0]]])
    assert functional.conv1d(torch.ones(1, 1, 2), weight, padding=1).isnan().tolist() == [
        [[True, False]]
    ]


@samebits.reproducible()
def test_transposed_with_stride_padding_and_dilation():
    x, weight = torch.tensor([[1.0, 10, 100]]), torch.tensor([[[1.0, 2, 3]]])
    found = functional.conv_transpose1d(x, weight, None, 2, 2, 1, 1, 2)
    assert found.tolist() == [[12, 0, 123, 0, 230, 0]]


@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("shape", [(4, 6, 7), (2, 4, 6, 7), (0, 4, 6, 7)])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_padding_modes_and_batches(mode, shape):
    layer = torch.nn.Conv2d(4, 6, (3, 2), padding="same", padding_mode=mode, groups=2)

    def run(x, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)

    tensors = [torch.randn(shape), layer.weight, layer.bias]
    ours = samebits.reproducible()(with_gradients)(run, tensors)
    torch.testing.assert_close(ours, with_gradients(run, tensors), rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@samebits.reproducible()
def test_a_trace_records_the_layers_and_runs_them_once():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3), torch.nn.BatchNorm2d(3))
    eager, (x, y) = copy.deepcopy(model), torch.randn(2, 2, 3, 6, 6)
    traced = torch.jit.trace(model, x, check_trace=False)
    eager(x)
    assert_same(model[1].running_var, eager[1].running_var)
    assert_same(traced(y), eager(y))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("groups", [1, 4])
@samebits.reproducible()
def test_second_derivatives(transposed, groups):
    shapes = (2, 4, 5, 4), (4, 4 // groups, 3, 2), (4,)
    tensors = [torch.randn(each, dtype=torch.float64, requires_grad=True) for each in shapes]

    def run(*each):
        return torch.convolution(*each, [2, 1], [1, 0], [1, 2], transposed, [0, 0], groups).sin()

    assert torch.autograd.gradgradcheck(run, tensors, fast_mode=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("F.conv2d(x, w[:, :3])", "must have 3 channels, but has 4"),
        ("F.conv2d(x, w[:5, :2], groups=2)", "cannot be cut into 2 groups"),
        ("F.conv2d(x, w, groups=0)", "groups must be positive"),
        ("F.conv2d(x, w, stride=0)", "stride must lie in"),
        ("F.conv2d(x, w, padding=-1)", "padding must lie in"),
        ("F.conv2d(x, w, dilation=0)", "dilation must lie in"),
        ("F.conv2d(x, w, stride=[1, 1, 1])", "one for each of 2 dims"),
        ("F.conv2d(x, w, dilation=3)", "must not be larger than the padded input"),
        ("F.conv2d(x, w[..., :0])", "kernel must not be empty"),
        ("F.conv2d(x[..., :0], w, padding=2)", "only the batch or the channels may be empty"),
        ("F.conv2d(x, w, w[0, 0, 0])", r"bias must have shape \(6,\)"),
        ("F.conv2d(x, w[0])", "must have the 3 dims of weight"),
        ("F.conv2d(x, w.double())", "weight must be float32"),
        ("F.conv_transpose2d(x, w[:4], output_padding=1)", "must be smaller than stride"),
        ("F.conv_transpose2d(x, w[:4], padding=4)", "too small"),
    ],
)
def test_refuses_what_torch_refuses(call, message):
    names = {"F": functional, "x": torch.ones(2, 4, 5, 5), "w": torch.ones(6, 4, 3, 3)}
    with pytest.raises(RuntimeError):
        eval(call, names)
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call, names)


@pytest.mark.parametrize("options", [{"padding": 2**29}, {"stride": 2**62}, {"dilation": 2**40}])
@samebits.reproducible()
def test_refuses_sizes_past_the_limit(options):
    with pytest.raises(RuntimeError, match=r"2\^30"):
        functional.conv1d(torch.ones(1, 1, 5), torch.ones(1, 1, 1), **options)


def test_memory_beyond_the_results_is_bounded():
    """The patches of this input would take 800 MiB."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=True)
    assert float(done.stdout) < 32 + 20


def _mebibytes_of_a_large_call():
    x, weight = torch.ones(1, 32, 512, 512), torch.ones(4, 32, 5, 5)
    options = [1], [2], [1], False, [0], 1, False
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with native.using(threads=2):
        result = native.raw["_convolution"](x, weight, None, *options)
        native.raw["_convolution_backward"](result, x, weight, *options, True, True, True)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


if __name__ == "__main__":
    print(_mebibytes_of_a_large_call())
