"""Rows that plain formulas get wrong, and derivatives beyond the second.

A hard row is small integers, moved and scaled exactly. Stock torch, in float64 on those integers,
then says what is right.
"""

import functools
import math

import pytest
import torch
from torch.nn import functional

import samebits
from tests.bits import assert_same

SINGLE, DOUBLE = torch.float32, torch.float64
SIZE = 42
BASE = (torch.arange(SIZE, dtype=DOUBLE) ** 2 * 7 % 23 - 11.5) * 2
WEIGHTS = (torch.arange(SIZE, dtype=DOUBLE) % 7 - 2.5) / 4

_NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=_NO_GPU)])
both_dtypes = pytest.mark.parametrize("dtype", [SINGLE, DOUBLE], ids=str)
# Of the exponent at which numbers overflow.
shares = pytest.mark.parametrize("share", [-0.875, -0.55, -0.4, 0.4, 0.55, 0.875])


def power(dtype, share):
    return math.ldexp(1, int(math.frexp(torch.finfo(dtype).max)[1] * share))


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    result = function(x)
    weights = WEIGHTS.to(x) if result.shape[-1:] == (SIZE,) else torch.tensor(0.75).to(x)
    return result.detach(), torch.autograd.grad(result, x, weights.expand_as(result))[0]


def assert_near(found, expected, dtype, roundings=32):
    limit = roundings * torch.finfo(dtype).eps * expected.abs().max().item()
    torch.testing.assert_close(found.cpu().double(), expected, rtol=0, atol=limit)


def check(function, row, dtype, device, factor, degree=0, roundings=32):
    """For f(row) = factor^degree · f(BASE). An ordinary row beside it must keep its bits."""
    ordinary = (BASE / 3 + 1).to(device, dtype)
    rows = torch.stack([row.to(device, dtype), ordinary])
    with samebits.reproducible():
        result, grad = with_gradient(function, rows)
        assert_same([result[1:], grad[1:]], with_gradient(function, ordinary[None]))
    expected, slopes = with_gradient(function, BASE[None])
    assert_near(result[:1].double() / factor**degree, expected, dtype, roundings)
    assert_near(grad[:1].double() * factor ** (1 - degree), slopes, dtype, roundings)


def _affine(x, count):
    return (WEIGHTS[:count] + 2).to(x), WEIGHTS[:count].to(x)


def _group_norm(x, *affine, eps=0.0):
    return functional.group_norm(x.view(-1, 6, 7), 1, *affine, eps=eps).flatten(1)


CENTRED = {
    "layer_norm": lambda x, eps=0.0: functional.layer_norm(x, [SIZE], *_affine(x, SIZE), eps),
    "group_norm": _group_norm,
    "weighted group_norm": lambda x, eps=0.0: _group_norm(x, *_affine(x, 6), eps=eps),
}
NORMALISED = CENTRED | {
    "rms_norm": lambda x: functional.rms_norm(x, [SIZE], _affine(x, SIZE)[0], 0.0),
    "weight_norm": lambda x: torch._weight_norm(x, x.new_full((len(x), 1), 1.5), 0),
    "normalize": lambda x: functional.normalize(x, eps=0),
    "normalize, p=3": lambda x: functional.normalize(x, 3, eps=0),
    "cosine_similarity": lambda x: functional.cosine_similarity(x, WEIGHTS.to(x)[None], eps=0),
}
SPREADS = {"std": lambda x: x.std(1), "std_mean": lambda x: torch.std_mean(x, 1, correction=0)[0]}
NORMS = SPREADS | {
    **{
        f"vector_norm, p={p}": functools.partial(torch.linalg.vector_norm, ord=p, dim=1)
        for p in (2, 1, 1.5, 3, 7.5, 40, math.inf, -1, -2, -3.5)
    },
    "norm of columns": lambda x: x.T.contiguous().norm(dim=0),
    "dist": lambda x: torch.stack([torch.dist(row * 2, row, 3) for row in x]),
    "pairwise_distance": lambda x: functional.pairwise_distance(x * 2, x, eps=0),
    "pairwise_distance, p=3": lambda x: functional.pairwise_distance(x * 2, x, 3, eps=0),
}


@both_dtypes
@shares
@pytest.mark.parametrize("name", [*NORMALISED, *NORMS])
def test_powers_that_leave_the_range(name, share, dtype, device):
    factor = power(dtype, share)
    # The error of a power grows with its logarithm.
    roundings = 4096 if "p=" in name or name == "dist" else 32
    function = (NORMALISED | NORMS)[name]
    check(function, BASE * factor, dtype, device, factor, name in NORMS, roundings)


@both_dtypes
@pytest.mark.parametrize("share", [-0.7, 0, 0.7])
@pytest.mark.parametrize("name", [*CENTRED, *SPREADS])
def test_nearly_constant_rows(name, share, dtype, device):
    factor, level = power(dtype, share), round(1.2345678901 / torch.finfo(dtype).eps)
    check(
        (CENTRED | SPREADS)[name], (BASE + level) * factor, dtype, device, factor, name in SPREADS
    )


@both_dtypes
@pytest.mark.parametrize("name", [*CENTRED, *SPREADS])
def test_sums_and_deviations_that_overflow(name, dtype, device):
    factor = power(dtype, 0.5) / 32 * power(dtype, 0.5)
    rows = ((BASE + 8) * factor).to(device, dtype)[None]
    function = (CENTRED | SPREADS)[name]
    with samebits.reproducible():
        result, grad = with_gradient(function, rows)
    expected, slopes = with_gradient(function, BASE[None])
    assert_near(result.double() / factor ** (name in SPREADS), expected, dtype)
    assert_near(grad.double() * factor ** (name in CENTRED), slopes, dtype, 1024)  # Subnormals.


@both_dtypes
@pytest.mark.parametrize("eps", [1e-5, 1e-12])
@pytest.mark.parametrize("size", [3, 10, 768, 5000])
def test_constant_rows(size, eps, dtype, device):
    generator = torch.Generator().manual_seed(size)
    levels = torch.randn(50, generator=generator, dtype=DOUBLE) * 10.0 ** torch.arange(-25, 25)
    named = [1000.1, 1234.567, 1e10 / 3, 0, torch.finfo(dtype).max]
    levels = torch.cat([levels, torch.tensor(named, dtype=DOUBLE)]).to(device, dtype)
    x = levels[:, None].repeat(1, size).requires_grad_()
    weight, bias = (torch.full_like(x[0], each).requires_grad_() for each in (1.7, 0.3))
    grad = torch.randn(x.shape, generator=generator, dtype=dtype).to(device)
    expected = (grad.double() - grad.double().mean(1, keepdim=True)).cpu() * 1.7 / eps**0.5
    by_name = samebits.layer_norm(x, [size], weight, bias, eps)
    with samebits.reproducible():
        assert not functional.layer_norm(x, [size], eps=eps).any()
        assert not functional.group_norm(x, 1, eps=eps).any()
        for y in (
            by_name,
            functional.layer_norm(x, [size], weight, bias, eps),
            functional.group_norm(x, 1, weight, bias, eps),
        ):
            assert_same(y.detach(), bias.detach().expand_as(y))
            of_input, of_weight = torch.autograd.grad(y, (x, weight), grad)
            assert_near(of_input, expected, dtype, 1024)
            assert of_weight.abs().max() < 1024 * torch.finfo(dtype).eps
        variance, mean = torch.var_mean(x, 1)
        assert_same([variance.detach(), mean.detach()], [torch.zeros_like(levels), levels])
        assert not torch.autograd.grad(variance.sum(), x)[0].any()


@both_dtypes
def test_a_variance_that_fits_though_its_squares_do_not(dtype, device):
    factor = power(dtype, 0.5) / 16
    with samebits.reproducible():
        result, grad = with_gradient(torch.var, (BASE * factor).to(device, dtype))
    expected, slopes = with_gradient(torch.var, BASE)
    assert_near(result.double() / factor / factor, expected, dtype)
    assert_near(grad.double() / factor, slopes, dtype)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([3e19], SINGLE, 3e19),
        ([3e19, 4e19], SINGLE, 5e19),
        ([1e-30], SINGLE, 1e-30),
        ([3e-30, 4e-30], SINGLE, 5e-30),
        ([3 * 2.0**70, 4 * 2.0**70], SINGLE, 5 * 2.0**70),
        ([3 * 2.0**-149, 4 * 2.0**-149], SINGLE, 5 * 2.0**-149),
        ([3e-200, 4e-200], DOUBLE, 5e-200),
        ([3e38, 3e38], SINGLE, math.inf),
        ([math.inf, 1], SINGLE, math.inf),
        ([0, 0], SINGLE, 0),
    ],
)
def test_two_norms(values, dtype, expected, device):
    weight = torch.zeros(len(values), dtype=dtype, device=device, requires_grad=True)
    x = torch.tensor(values, dtype=dtype, device=device)
    close = pytest.approx(expected, rel=torch.finfo(dtype).eps, abs=0)
    with samebits.reproducible():
        assert torch.linalg.norm(x).item() == close
        for clip in (torch.nn.utils.clip_grad_norm_, samebits.nn.utils.clip_grad_norm_):
            weight.grad = x.clone()
            assert clip([weight], 1.0).item() == close
            if 1 < expected < math.inf:
                assert weight.grad.norm().item() == pytest.approx(1)


def test_layer_norm_of_two_huge_numbers(device):
    x = torch.tensor([3e19, -3e19], device=device)
    with samebits.reproducible():
        for y in (functional.layer_norm(x, (2,)), samebits.layer_norm(x, (2,))):
            assert y.tolist() == pytest.approx([1, -1], abs=2**-23)


@both_dtypes
def test_a_row_whose_mean_was_right_keeps_the_plain_formula(dtype, device):
    x = torch.tensor(
        [499, 500, 501, 502 + 256 * torch.finfo(dtype).eps], dtype=dtype, device=device
    )
    deviations = x - ((x[0] + x[2]) + (x[1] + x[3])) / 4
    assert deviations.sum() != 0
    squares = deviations * deviations
    variance = ((squares[0] + squares[2]) + (squares[1] + squares[3])) / 4
    assert_same(samebits.layer_norm(x, [4], eps=0), deviations * (1 / samebits.sqrt(variance)))


def test_the_third_derivative_of_layer_norm(device):
    t = torch.tensor(0.75, dtype=DOUBLE, device=device, requires_grad=True)

    def first(t):
        return functional.layer_norm(torch.stack([t, t * 0]), [2], eps=0.25)[0]

    with samebits.reproducible():
        found = first(t)
        for _ in range(3):
            (found,) = torch.autograd.grad(found, t, create_graph=True)
        assert found.item() == pytest.approx(0.786432, rel=1e-12)
        thrice = torch.func.grad(torch.func.grad(torch.func.grad(first)))
        assert thrice(t.detach()).item() == pytest.approx(0.786432, rel=1e-12)


@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
def test_second_derivatives_of_layer_norm_in_either_mode(outer, inner, device):
    x = BASE[:4].to(device)

    def loss(x):
        return (functional.layer_norm(x, [4], *_affine(x, 4)) + 0.3).sin().sum()

    expected = torch.autograd.functional.hessian(loss, x)
    with samebits.reproducible():
        torch.testing.assert_close(outer(inner(loss))(x), expected, rtol=1e-9, atol=0)


_SMOOTH = {
    "layer_norm": lambda x, w: functional.layer_norm(x, [4], w, w * w, 0.1),
    "plain layer_norm": lambda x, w: functional.layer_norm(x, [2, 4]) * w,
    "group_norm": lambda x, w: functional.group_norm(x, 1, w, w * w, 0.1),
    "rms_norm": lambda x, w: functional.rms_norm(x, [4], w, 0.1),
    "weight_norm": lambda x, w: torch._weight_norm(x, w[None], 1),
    "norms": lambda x, w: x.norm(3, 0) * w.norm() * x.std(0) * x.var(),
}


@pytest.mark.parametrize("name", _SMOOTH)
@pytest.mark.parametrize("order", [3, 4])
def test_higher_derivatives(order, name, device):
    generator = torch.Generator().manual_seed(order)
    x, w = (torch.randn(each, generator=generator, dtype=DOUBLE) for each in ((2, 4), (4,)))

    def lower_order(*inputs):
        results = [_SMOOTH[name](*inputs)]
        for _ in range(order - 1):
            total = sum((each + 0.3).sin().sum() for each in results) / 16
            results = torch.autograd.grad(total, inputs, create_graph=True)
        return results

    inputs = [each.to(device).requires_grad_() for each in (x, w)]
    with samebits.reproducible():
        assert torch.autograd.gradcheck(lower_order, inputs, atol=1e-9, rtol=1e-4, fast_mode=True)


@pytest.mark.parametrize("name", ["sum", "nansum", "mean", "cumsum", "cumprod", "prod"])
def test_a_float64_out_is_the_dtype_of_the_arithmetic(name, device):
    x = torch.tensor([1 + 2**-23, 2**-30 + 2**-53], device=device)
    function, out = getattr(torch, name), torch.empty(0, dtype=DOUBLE, device=device)
    expected = function(x.double(), 0)
    with samebits.reproducible():
        assert_same(function(x, 0, out=out), expected)
        with pytest.raises(RuntimeError, match="dtype"):
            function(x, 0, dtype=SINGLE, out=out)


@pytest.mark.parametrize(
    ("value", "arguments", "place"),
    [
        (0.1, (1, 0, 0.1), 0),
        (0.7, (1, 0.7, 1), 0),
        (0.7, (10, 0, 1), 7),
        (1e10, (4, 0, 0), 2),
        (2e38, (4, -3e38, 3e38), 3),
        (1.0, (4, -1e50, 3e50), 1),
    ],
)
def test_histc_rounds_its_ends_as_it_does_its_input(value, arguments, place, device):
    with samebits.reproducible():
        counts = torch.histc(torch.tensor([value], device=device), *arguments)
    assert counts.tolist() == [i == place for i in range(arguments[0])]


@pytest.mark.parametrize("smoothing", [0.0, 0.25])
@pytest.mark.parametrize("soft", [False, True])
def test_a_class_of_no_weight_adds_nothing_to_cross_entropy(soft, smoothing, device):
    target = torch.tensor([[0.5, 0.25, 0.25], [0, 1, 0]] if soft else [0, 1], device=device)
    weight = torch.tensor([2.0, 0, 1], device=device)

    def loss(x):
        return samebits.cross_entropy(x, target, weight, label_smoothing=smoothing, reduction="sum")

    x = torch.tensor([[0.5, -math.inf, 1], [2, -math.inf, 0]], device=device)
    for found, expected in zip(
        *(with_gradient(loss, each) for each in (x, x.clamp(-1e4))), strict=True
    ):
        assert torch.equal(found, expected)
