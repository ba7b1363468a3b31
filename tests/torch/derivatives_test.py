"""Higher derivatives, forward mode and vmap through the primitives."""

import functools
import math

import pytest
import torch
from torch import func
from torch.nn import functional
from torch.nn.utils import rnn

import samebits
from samebits._catalogue.inputs import Inputs
from samebits._core import native
from tests.bits import assert_same

_CLASSES, _LENGTHS = torch.tensor([[2, 0], [1, 1], [0, 2]]), [2, 3, 1]
_MASK = torch.tensor([[1, 0, 1], [0, 0, 0], [1, 1, 0]], dtype=torch.bool)


def _attention(*args, **options):
    torch.manual_seed(0)
    with samebits.reproducible():
        return functional.scaled_dot_product_attention(*args, **options)


def _layer(kind, x, w, *state, packed=False, options=(), **given):
    """Its parameters are pieces of w."""
    layer = getattr(samebits.nn, kind)(2, 3, **dict(options), device="meta")
    pieces = torch.cat([w.flatten()] * 9)
    params = {
        name: pieces[i : i + each.numel()].view(each.shape)
        for i, (name, each) in enumerate(layer.named_parameters())
    }
    if packed:  # By hand, as torch's packing has no forward mode outside the mode.
        rows = rnn.pack_padded_sequence(torch.arange(9).view(3, 3), _LENGTHS, enforce_sorted=False)
        x = rows._replace(data=x.flatten(0, 1)[rows.data])
    results = torch.utils._pytree.tree_leaves(
        func.functional_call(layer, params, (x, *state), given)
    )
    return torch.cat([each.flatten() for each in results if torch.is_floating_point(each)])


# Of x, which is (3, 3, 2), and w, which is (3, 3).
_CALLS = {
    **{
        name: lambda x, w, name=name: getattr(samebits, name)(x)
        for name in ("elu", "erf", "exp", "expm1", "mean", "sigmoid", "tanh")
    },
    "log and sqrt": lambda x, w: samebits.log(x * x) * samebits.sqrt(x * x + 1),
    "moves": lambda x, w: samebits.roll(samebits.flip(x, [0]), 1, 1),
    "sum": lambda x, w: samebits.sum(x, (0, 2)),
    "softmax": lambda x, w: samebits.softmax(x, 1),
    "log_softmax": lambda x, w: samebits.log_softmax(x, 0),
    "matmul": lambda x, w: samebits.matmul(w[0], samebits.matmul(w, x)),
    "linear": lambda x, w: samebits.linear(x, w[:, :2], w[0]),
    "layer_norm": lambda x, w: samebits.layer_norm(x, (3, 2), w[:, :2], w[:, 1:]),
    "embedding": lambda x, w: samebits.embedding(_CLASSES, w),
    "dropout": lambda x, w: samebits.dropout(x, generator=samebits.Generator()),
    "classes": lambda x, w: samebits.cross_entropy(
        x, _CLASSES, torch.arange(1, 4).to(x.dtype), ignore_index=0, label_smoothing=0.2
    ),
    "probabilities": lambda x, w: samebits.cross_entropy(x[..., 0], w * w, reduction="none"),
    "attention": lambda x, w: _attention(x, x.flip(0), w, w, scale=0.7),
    "masked attention": lambda x, w: _attention(x, x.flip(0), w, _MASK),
    "attention with dropout": lambda x, w: _attention(x, x, w, is_causal=True, dropout_p=0.3),
    "LSTM": lambda x, w: _layer(
        "LSTM", x, w, options={"num_layers": 2, "bidirectional": True, "proj_size": 2}
    ),
    "padded LSTM": lambda x, w: _layer("LSTM", x, w, (w[None], w.T[None]), lengths=[2, 3, 0]),
    "LSTMCell": lambda x, w: _layer("LSTMCell", x[0], w, (w, w.T), options={"bias": False}),
    "GRU": lambda x, w: _layer("GRU", x, w, w[None], options={"batch_first": True}),
    "packed GRU": lambda x, w: _layer("GRU", x, w, packed=True, options={"bidirectional": True}),
    "GRUCell": lambda x, w: _layer("GRUCell", x[0], w, w),
    "LLTM": lambda x, w: _layer("LLTM", x, w, (w, w.T), lengths=_LENGTHS),
    "LLTMCell": lambda x, w: _layer("LLTMCell", x[0], w, (w, w.T)),
}
each_call = pytest.mark.parametrize("name", _CALLS)


def _inputs(dtype=torch.float64):
    new = Inputs("derivatives", "float32")
    return tuple(torch.tensor(new.uniform(*s), dtype=dtype) for s in ((3, 3, 2), (3, 3)))


def _loss(name, x, w):
    result = _CALLS[name](x, w)
    return samebits.sum(samebits.tanh(result) * result)


def _along(function, point, direction, is_forward):
    """The function's derivative in a direction, as a function."""
    if is_forward:
        return func.jvp(function, point, direction)[1]
    grads = func.grad(function, (0, 1))(*point)
    return sum(samebits.sum(g * d) for g, d in zip(grads, direction, strict=True))


def _derivatives(name, point, direction, count):
    """Those of orders 0 to `count`, by autograd alone."""
    point = [each.detach().requires_grad_() for each in point]
    found = [_loss(name, *point)]
    for _ in range(count):
        grads = torch.autograd.grad(found[-1], point, create_graph=True, materialize_grads=True)
        found.append(sum(samebits.sum(g * d) for g, d in zip(grads, direction, strict=True)))
    return torch.stack(found).detach()


@each_call
def test_each_order_is_the_slope_of_the_one_before(name):
    point, step = _inputs(), 1e-6
    direction = tuple(each.flip(0) for each in point)
    after, before = (
        _derivatives(name, [p + h * d for p, d in zip(point, direction, strict=True)], direction, 2)
        for h in (step, -step)
    )
    found = _derivatives(name, point, direction, 3)
    torch.testing.assert_close(found[1:], (after - before) / (2 * step), rtol=1e-6, atol=1e-7)

    for outer, inner in ((False, False), (False, True), (True, False), (True, True)):
        first = functools.partial(_along, functools.partial(_loss, name))
        second = _along(lambda *p, f=first, i=inner: f(p, direction, i), point, direction, outer)
        assert second.item() == pytest.approx(found[2].item(), rel=1e-9), (outer, inner)


@each_call
def test_gradients_keep_their_bits_when_they_are_recorded_or_mapped(name):
    x, w = _inputs(torch.float32)
    xs = torch.stack([x, x.flip(1)])
    gradient = func.grad(functools.partial(_loss, name), (0, 1))
    for dim in (None, 0):
        ws = w if dim is None else torch.stack([w, w])
        mapped = func.vmap(gradient, (0, dim), randomness="same")(xs, ws)
        for i, each in enumerate(xs):
            point = each.clone().requires_grad_(), w.clone().requires_grad_()
            alone = torch.autograd.grad(_loss(name, *point), point, materialize_grads=True)
            assert_same([part[i] for part in mapped], alone)


def test_second_derivatives_keep_their_bits():
    point = _inputs(torch.float32)
    with samebits.reproducible():
        found = {name: _derivatives(name, point, point, 2) for name in _CALLS}
    assert samebits.fingerprint(found)[:16] == "0d8336fd9a36f358"
    with native.using(isa="scalar", threads=3):
        for name in (each for each in _CALLS if "attention" not in each):  # These need no block.
            assert_same(_derivatives(name, point, point, 2), found[name])


@pytest.mark.parametrize("is_causal", [False, True])
def test_tangent_of_attention_drops_what_a_long_forward_pass_did(is_causal):
    query, value = torch.randn(2, 2, 300, 2, dtype=torch.float64)
    run = functools.partial(_attention, query, query, is_causal=is_causal, dropout_p=0.5)
    torch.testing.assert_close(*func.jvp(run, (value,), (value,)))


def test_a_state_may_change_before_the_first_derivative_alone():
    x, w = _inputs()
    state = w.clone()
    loss = _layer("GRUCell", x[0], w.requires_grad_(), state).sum()
    expected = torch.autograd.grad(loss, w, retain_graph=True)
    state.zero_()
    assert_same(torch.autograd.grad(loss, w, retain_graph=True), expected)
    with pytest.raises(samebits.Error, match="changed in place"):
        torch.autograd.grad(loss, w, create_graph=True)


def test_what_is_masked_or_padded_may_hold_nan():
    x, w = _inputs()
    x[2, 0] = math.nan
    x.requires_grad_()
    for result in (
        _attention(x[0], x[:, 0], x[:, 0], torch.tensor([True, True, False])),
        _layer("LSTM", x, w, lengths=_LENGTHS),
    ):
        (slopes,) = torch.autograd.grad(result.square().sum(), x, create_graph=True)
        assert torch.autograd.grad(slopes.square().sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("name", ["LSTM", "attention", "layer_norm"])
def test_second_derivative_in_half_precision(name):
    point = _inputs(torch.bfloat16)
    wide = [each.double() for each in point]
    found, expected = (_derivatives(name, each, each, 2) for each in (point, wide))
    torch.testing.assert_close(found.double(), expected, rtol=0.05, atol=0.05)
