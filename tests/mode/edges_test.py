"""Infinities, NaN, zero weights, numbers that would wrap, and the arguments that torch refuses."""

import math

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right

import samebits
from tests.bits import assert_same

inf, nan = math.inf, math.nan
_NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_NO_GPU)])
def device(request):
    with torch.device(request.param):
        yield request.param


def grad(function, *values):
    """The gradient of the sum of a function's result."""
    x = torch.tensor(values, requires_grad=True)
    return torch.autograd.grad(function(x).sum(), x)[0]


def names():
    """What an expression may use, on the default device."""
    functional = torch.nn.functional
    return {
        "torch": torch,
        "F": functional,
        "T": torch.tensor,
        "logistic": functional.binary_cross_entropy_with_logits,
        "grad": grad,
        "inf": inf,
        "nan": nan,
        "x": torch.tensor([0.25, 0.5, 0.75]),
        "square": torch.ones(3, 3),
        "i": torch.tensor([0, 1, 2]),
        "mask": torch.tensor([True, False, True]),
        "byte": torch.tensor([156], dtype=torch.uint8),
    }


VALUES = [
    # A byte is never the default ignore_index of −100.
    ("F.cross_entropy(torch.zeros(1, 157), byte)", math.log(157)),
    ("F.nll_loss(-torch.ones(1, 157), byte, reduction='sum')", 1),
    ("grad(lambda v: F.nll_loss(v[None], byte, reduction='sum'), *[-1.0] * 157)[155:]", [0, -1]),
    ("F.nll_loss(-torch.ones(1, 157), byte, reduction='sum', ignore_index=156)", 0),
    # NaN reaches the gradient.
    ("grad(lambda v: F.smooth_l1_loss(v, x * 0, reduction='sum'), nan, inf, 0.5)", [nan, 1, 0.5]),
    ("grad(lambda v: v.logit(0.1), nan, 0.0, 0.5)", [nan, 0, 4]),
    # Limits.
    ("F.mish(T([-inf, inf, nan]))", [0, inf, nan]),
    ("grad(F.mish, -inf, inf, nan)", [0, 1, nan]),
    ("F.hardswish(T([-inf, inf, nan]))", [0, inf, nan]),
    ("F.leaky_relu(T([-inf, inf, nan]), 0.0)", [0, inf, nan]),
    ("F.prelu(T([[-inf, -inf, nan]]), T([0.0, 0.5, 0.0]))", [[0, -inf, nan]]),
    ("F.softplus(T([800.0, inf]), threshold=1000)", [800, inf]),
    ("grad(lambda v: F.softplus(v, threshold=1000), 800.0)", [1]),
    ("logistic(T([-inf] * 4), T([0.9, 0, 1, nan]), reduction='none')", [inf, 0, inf, nan]),
    ("logistic(T([inf, inf, inf, nan]), T([0.9, 0, 1, 1]), reduction='none')", [inf, inf, 0, nan]),
    ("logistic(T([-inf, inf]), T([0.0, 1.0]).double())", 0),
    ("grad(lambda v: logistic(v, T([0.75, 0.75]), reduction='sum'), -inf, inf)", [-0.75, 0.25]),
    # A term with weight 0 contributes 0.
    ("logistic(T([-inf, nan, 0]), x, T([0.0, 0, 1]), reduction='sum')", math.log(2)),
    (
        "logistic(T([-inf, -inf, inf]), x, pos_weight=T([0.0, 2, 0]), reduction='none')",
        [0, inf, inf],
    ),
    ("F.nll_loss(T([[-inf, 0], [0, -3], [nan, 0]]), T([0, 1, 0]), T([0.0, 2]))", 3),
    ("F.cross_entropy(T([[-inf, 0], [0, 0]]), T([0, 1]), T([0.0, 2]))", math.log(2)),
    ("grad(lambda v: F.nll_loss(v[None], i[:1], T([0.0, 1])), -1.0, -1.0)", [0, 0]),
    (
        "grad(lambda v: F.binary_cross_entropy(v, x[:1], x[:1] * 0, reduction='none') * inf, 0.5)",
        [0],
    ),
    ("F.cross_entropy(T([[-inf, 0, 0]]), T([[0, 0.5, 0.5]]))", math.log(2)),
    ("F.cross_entropy(T([[-inf, 0, 0]]), T([[0.5, 0.5, 0]]))", inf),
    ("F.cross_entropy(T([-inf, 0, 0]), x, T([0.0, 2, 0]))", math.log(2)),
    ("grad(lambda v: F.cross_entropy(v, T([0.0, 1, 0])), -inf, 0, 0)", [0, -0.5, 0.5]),
    ("F.cross_entropy(T([[[-inf], [0]]]), i[None, 1:2], T([0.0, 1]), label_smoothing=0.5)", 0),
    ("F.cross_entropy(T([[-inf, 0]]), i[1:2], label_smoothing=0.5)", inf),
    ("F.cross_entropy(torch.zeros(1, 157), byte, label_smoothing=0.5)", math.log(157)),
    ("F.kl_div(T([-inf, -inf, -2]), T([0.0, 1, 1]), reduction='none')", [0, inf, 2]),
    ("F.kl_div(T([-inf, -1, -2]), T([-inf, -inf, 0]), reduction='sum', log_target=True)", 2),
    ("torch.vmap(F.cross_entropy)(T([[-inf, 0, 0]]), T([[0.0, 1, 0]]))", [math.log(2)]),
    ("torch.addmm(T([[1.0]]), T([[nan]]), T([[1.0]]), alpha=0)", [[1]]),
    ("torch.addmv(x, square * inf, x, alpha=0, beta=4)", [1, 2, 3]),
    ("torch.addr(x[:1], T([nan]), T([1.0]), alpha=0)", [[nan]]),
    ("torch.addbmm(x[:1], T([[[nan]]]), T([[[1.0]]]), alpha=0)", [[0.25]]),
    ("torch.baddbmm(x[:1] * nan, T([[[inf]]]), T([[[1.0]]]), alpha=0, beta=0)", [[[0]]]),
    # Rounding would make these exponents even.
    ("T([-1.0, 1, -2, -inf, nan]) ** 16777217", [-1, 1, -inf, -inf, nan]),
    ("1 / T([-0.0, -0.5, 0.5]) ** 16777217.0", [-inf, -inf, inf]),
    ("T([-1.0]).pow_(-16777217)", [-1]),
    ("T([-1.0]).double() ** (2**53 + 1)", [-1]),
    ("T([-1.0]) ** T([16777217, 16777218, -16777217])", [-1, 1, -1]),
    ("(-1.0) ** T([16777217, 2], dtype=torch.int32)", [-1, 1]),
    ("T([-1.0]) ** T(16777217.0, dtype=torch.float64)", [-1]),
    ("grad(lambda v: v**16777218, -1.0)", [-16777218]),
    # Overloads that torch does not break up.
    ("torch.softmax(torch.zeros(2), 0, out=torch.empty(2))", [0.5, 0.5]),
    ("torch.log_softmax(i * 0, 0, torch.float64, out=torch.empty(0).double())", [-math.log(3)] * 3),
    # Each is next to a call that is refused.
    ("torch.full((1,), 1e50, dtype=torch.float64)", [1e50]),
    ("x.fill_(-inf)[0]", -inf),
    ("x + 1e50", [inf] * 3),
    ("i.add(0.5, alpha=0.5)", [0.25, 1.25, 2.25]),
    ("x.add_(x)", [0.5, 1, 1.5]),
    ("x[None].mul_(x)", [[0.0625, 0.25, 0.5625]]),
    ("square[0].add_(square[1])", [2] * 3),
    ("square[:, 0].add_(square[:, 1])", [2] * 3),
    ("torch.sum(square, 0, out=square[0])", [3] * 3),
    ("torch.mul(x, 4, out=x.double())", [1, 2, 3]),
    ("x.lerp(x * 3, T(0.5).double())", [0.5, 1, 1.5]),
    ("mask.bernoulli_().ge(0)", [1] * 3),
    ("grad(lambda v: F.leaky_relu(v, -0.5), -2.0)", [-0.5]),
    ("grad(lambda v: F.elu(v, -1.0), -1.0)", [-math.exp(-1)]),
]


@pytest.mark.parametrize(("call", "expected"), VALUES)
def test_value(device, call, expected):
    given = names()
    with samebits.reproducible():
        found = eval(call, given)
    assert found.device.type == device
    expected = torch.tensor(expected, dtype=torch.float64)
    torch.testing.assert_close(found.double(), expected, rtol=2e-7, atol=0, equal_nan=True)


REFUSED = [
    # Options.
    (
        "grad(lambda v: F.leaky_relu_(v.clone(), -0.5), -2.0)",
        "leaky_relu_: .* at least 0, got -0.5",
    ),
    ("grad(lambda v: F.elu_(v.clone(), -1.0), -1.0)", "elu_: .* alpha to be at least 0, got -1.0"),
    ("F.smooth_l1_loss(x, x, beta=-1.0)", "smooth_l1_loss: beta must be at least 0, got -1.0"),
    ("F.celu(x, 0.0)", "celu: alpha must not be 0"),
    ("i.add(i, alpha=0.5)", "add: alpha must be an integer for integer tensors, got 0.5"),
    ("i.sub(i, alpha=1.0)", "sub: alpha must be an integer"),
    ("x.add(x, alpha=True)", "add: alpha must be a number, got True"),
    ("x.uniform_(3, -1)", "uniform: the bounds must be in order"),
    ("x.normal_(0, -1)", "normal: the mean and the standard deviation"),
    # Numbers that overflow.
    ("torch.full((2,), 1e50)", r"full: the value 1e\+50 does not fit float32"),
    ("torch.full_like(i, -1e39, dtype=x.dtype)", "full_like: .* does not fit"),
    ("x.fill_(1e50)", "fill_: .* does not fit"),
    ("x.masked_fill_(mask, 1e50)", "masked_fill_: .* does not fit"),
    ("x.index_fill_(0, i, 1e50)", "index_fill_: .* does not fit"),
    ("x.scatter_(0, i, 1e50)", "scatter_: .* does not fit"),
    ("F.pad(x, (1, 1), value=1e50)", "constant_pad_nd: .* does not fit"),
    ("x.clamp_(min=1e50)", "clamp_: .* does not fit"),
    ("x.add_(x, alpha=1e50)", "add: .* does not fit"),
    # Dtypes.
    ("F.gelu(i)", "gelu: input must be floating, got int64"),
    ("F.leaky_relu(i, 0.1)", "leaky_relu: input must be floating"),
    ("F.logsigmoid(i)", "log_sigmoid: input must be floating"),
    ("F.prelu(i, i[:1])", "prelu: input must be floating"),
    ("F.mse_loss(i, i)", "mse_loss: expected a floating tensor, got int64"),
    ("logistic(x, i)", "with_logits: expected a floating tensor"),
    ("x.addcdiv(i, i)", "addcdiv: expected a floating tensor"),
    ("torch.bernoulli(i // 2)", "bernoulli: expected a floating tensor"),
    (
        "F.binary_cross_entropy(x, x.double())",
        "cross_entropy: .* one dtype, got float32 and float64",
    ),
    ("F.nll_loss(square, i, x.double())", "nll_loss: .* one dtype"),
    ("x.double().addmm(square, square)", "addmm: .* one dtype"),
    ("x.dot(x.double())", "dot: .* one dtype"),
    ("x.lerp(x, x.double())", "lerp: .* one dtype"),
    ("torch.allclose(x, i)", "allclose: .* one dtype"),
    ("torch.mm(square, square, out=square.double())", "mm: a float32 result cannot be stored as"),
    ("torch.multinomial(x, 3, out=x)", "multinomial: .*int64 result cannot be stored as float32"),
    ("torch.aminmax(x, out=(x[0].clone(), x[0].double()))", "aminmax: .* cannot be stored"),
    # Python would try another method after a TypeError.
    ("x - mask", "sub: the operands must be numbers, got bool"),
    ("1.0 - mask", "sub: the operands must be numbers"),
    ("x -= True", "sub_?: the operands must be numbers"),
    ("i += 0.5", "add_: a float32 result cannot be stored as int64"),
    ("i /= 2", "div_: .* cannot be stored"),
    ("x @ x.double()", "matmul: other must be float32"),
    # Shapes.
    ("x.masked_fill_(mask, x)", "masked_fill_: the value to fill with must have no dims, got 1"),
    ("x.vdot(x[:2])", r"vdot: shapes \(3,\) and \(2,\) cannot be multiplied"),
    ("x[:2].addmm(square, square, beta=0)", r"addmm: input must broadcast to \(3, 3\)"),
    # Memory that is both read and written.
    ("x[1:].add_(x[:-1])", "add_: .* shares memory with an input"),
    ("x.div_(x[1])", "div_: .* shares memory"),
    ("square.mul_(square.T)", "mul_: .* shares memory"),
    ("torch.exp(x[1:], out=x[:-1])", "exp: .* shares memory"),
    ("torch.cumsum(x[1:], 0, out=x[:-1])", "cumsum: .* shares memory"),
    ("torch.cat([x[:1], x[2:]], out=x[:2])", "cat: .* shares memory"),
    ("torch.cat([x[:0], x], out=x)", "cat: out must not be one of the inputs"),
    ("x[:1].expand(3).scatter_add_(0, i, square[0])", "scatter_add_: several elements"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_refused_as_in_torch(device, call, message):
    with pytest.raises(RuntimeError):
        exec(call, names())
    given, before = names(), names()
    with samebits.reproducible(), pytest.raises(samebits.Error, match=message):
        exec(call, given)
    assert_same(*([each[name] for name in ("x", "square", "i")] for each in (given, before)))


@pytest.mark.parametrize("weight", [None, torch.ones(3)])
@pytest.mark.parametrize("target", [3, -1])
@pytest.mark.parametrize("rest", [(), (2, 2)])
def test_a_target_out_of_range_is_an_index_error(weight, target, rest):
    """A GPU fails an assertion instead, as it does in torch."""
    message = rf"target {target} is out of bounds: it must lie in \[0, 3\)"
    with samebits.reproducible(), pytest.raises(IndexError, match=message):
        torch.nn.functional.cross_entropy(
            torch.zeros(1, 3, *rest), torch.full((1, *rest), target), weight
        )


def test_a_weight_of_zero_is_never_drawn(device):
    weights = torch.tensor([0.0, 10, 3, 0])
    # Most quotients of the smallest weight by a waiting time round to 0 or to itself.
    tiny = torch.tensor([0, 5e-324, 0, 1], dtype=torch.float64).expand(200, 4)
    torch.manual_seed(0)
    with samebits.reproducible():
        state = torch.get_rng_state()
        for each in (weights, torch.stack([weights + 1, weights])):
            with pytest.raises(ValueError, match="cannot draw 3 without replacement"):
                each.multinomial(3)
        assert_same(torch.get_rng_state(), state)
        assert sorted(weights.multinomial(2).tolist()) == [1, 2]
        assert set(weights.multinomial(500, replacement=True).tolist()) == {1, 2}
        assert tiny.multinomial(2).tolist() == [[3, 1]] * 200


def attend_to_the_lower_right():
    ones, values = (
        torch.ones(1, 1, 3, 8),
        torch.tensor([1.0, 3, 8]).view(1, 1, 3, 1).repeat(1, 1, 1, 8),
    )
    mask = causal_lower_right(2, 3)
    return torch.nn.functional.scaled_dot_product_attention(ones[:, :, :2], ones, values, mask)


def test_a_causal_bias_can_be_made_inside(device):
    with samebits.reproducible():
        found = attend_to_the_lower_right()
    assert found[0, 0, :, 0].tolist() == pytest.approx([2, 4])
    report = samebits.audit(attend_to_the_lower_right)
    assert not report.gaps
    assert_same(report.result, found)


def test_no_error_names_a_private_operator():
    with samebits.reproducible():
        with pytest.raises(samebits.Error, match=r"^exp: .* at most 16 dims"):
            torch.ones([1] * 17).exp()
        with pytest.raises(samebits.Error, match=r"^prelu: .* do not broadcast"):
            torch.ops.aten._prelu_kernel(torch.ones(2), torch.ones(3))
