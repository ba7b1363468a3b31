"""Half precision is storage: an operator gives its float32 result, rounded once."""

import contextlib
import functools
import math
from unittest import mock

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map

import samebits
from samebits._catalogue.inputs import Inputs
from samebits._cli.selftest import to_torch
from samebits._core.dtypes import name_of
from samebits._lowerings.table import TABLE
from samebits._mode import keys, running
from samebits._torch import private
from tests import bits
from tests.mode import models, samples, settings
from tests.mode.halves import HALVES, each_half, same
from tests.mode.spy import Spy

# A number that these compare with is rounded to the storage type first, and `rand` stays below 1.
# They have tests of their own below.
_COMPARE_A_NUMBER = ("eq", "ne", "lt", "le", "gt", "ge", "searchsorted", "bucketize")
_STAY_BELOW = ("rand", "rand_like", "uniform_")
# These stay inside their support, as distributions_test.py checks.
_STAY_INSIDE = ("_standard_gamma", "_sample_dirichlet")


def is_half(value):
    return getattr(value, "dtype", value) in HALVES


def widened(value):
    if torch.is_tensor(value):
        return value.float() if is_half(value) else value.clone()
    return torch.float32 if is_half(value) else value


def agrees(found, wide):
    """By stock torch's rounding, in which any NaN stands for any other."""
    if not torch.is_tensor(found):
        return found == wide or (found != found and wide != wide)
    if found.is_meta or found._is_zerotensor():  # Forward mode makes these, which hold no data.
        return found.shape == wide.shape
    if found.is_complex():
        return agrees(found.real, wide.real) and agrees(found.imag, wide.imag)
    if not found.is_floating_point():
        return same(found, wide)
    return same(*(x.masked_fill(x.isnan(), math.nan) for x in (found, wide.to(found.dtype))))


@functools.cache
def extreme_inputs(dtype):
    """The samples' own, with subnormals, the largest numbers, infinities and NaNs among them."""
    new = Inputs("extreme", name_of(dtype))

    def spiked(x):
        odd = to_torch(new.spiked(new.subnormal(*x.shape), 2), "cpu")
        return torch.where(torch.tensor(new.words(*x.shape) % (x.shape[-1] * 2) == 0), odd, x)

    given = samples.inputs(dtype)
    return {name: spiked(x) if x.is_floating_point() else x for name, x in given.items()}


class Rule:
    """Takes the place of `running.run`, and makes each call in half precision in float32 too."""

    def __init__(self):
        self.run, self.checked, self.broken, self.is_busy = running.run, set(), set(), False

    def __call__(self, overload, *args, **kwargs):
        is_lowered = overload.rule is not None and overload.rule.run is not None
        if self.is_busy or not is_lowered or not any(map(is_half, tree_leaves((args, kwargs)))):
            return self.run(overload, *args, **kwargs)
        name = overload.name.removeprefix("aten.")
        with private.without_dispatch_modes(), torch.no_grad():
            wide = tree_map(widened, (args, kwargs))
            if name in _COMPARE_A_NUMBER and not torch.is_tensor(args[1]):
                wide = (wide[0][0], args[0].new_tensor(args[1]).item(), *wide[0][2:]), wide[1]
        self.is_busy = True
        try:
            with torch.random.fork_rng(devices=[]):
                expected = self.run(overload, *wide[0], **wide[1])
            found = self.run(overload, *args, **kwargs)
        finally:
            self.is_busy = False
        with private.without_dispatch_modes(), torch.no_grad():
            # What a call writes is among its arguments.
            pairs = tree_leaves((found, args)), tree_leaves((expected, wide[0]))
            results = len(tree_leaves(found))
            for place, (ours, theirs) in enumerate(zip(*pairs, strict=True)):
                if name in _STAY_BELOW and torch.is_tensor(ours):
                    theirs = theirs.minimum(ours.max())
                if name in _STAY_INSIDE and place < results:
                    theirs = theirs.clamp(*ours[~ours.isnan()].aminmax())
                if (place < results or torch.is_tensor(ours)) and not agrees(ours, theirs):
                    self.broken.add(name)
        self.checked.add(id(overload.rule))
        return found


# For the operators that the samples call with no argument in half precision.
_MORE = """
    torch.full((2,), 0.1, dtype=dtype); torch.scalar_tensor(0.1, dtype=dtype)
    torch.arange(0.1, 7, 0.3, dtype=dtype); torch.linspace(-1, 0.7, 9, dtype=dtype)
    torch.rand(999, dtype=dtype); torch.randn(999, dtype=dtype); torch.randperm(99, dtype=dtype)
    torch.randint(99, (99,), dtype=dtype); torch.empty(99, dtype=dtype).random_(99)
    torch._grouped_mm(*[torch.rand(2, 8, 8, dtype=dtype)] * 2)
    x = torch.rand(99, dtype=dtype) + 2
    x.mvlgamma(3); x.clone().polygamma_(2); torch.special.zeta(x, x); x.hash_tensor()
    torch.ops.aten._conj_physical(x); torch._use_cudnn_ctc_loss(x, x.long(), [1], [1], 0)
"""


def is_factorization(rule):
    """These refuse half precision, as linalg_test.py checks."""
    return getattr(rule.run, "__module__", "").endswith((".reflections", ".solving", ".spectra"))


@each_half
def test_every_operator_gives_its_float32_result_rounded_once(dtype):
    rule = Rule()
    with settings.intercepting("dispatch mode"), mock.patch.object(running, "run", rule):
        for given in (samples.inputs(dtype), extreme_inputs(dtype)):
            refusals = [] if given is samples.inputs(dtype) else [ValueError]
            for sample in samples.IN_HALF:
                with samebits.reproducible(), contextlib.suppress(*refusals):
                    samples.evaluate(sample, given)
                    # Without autograd or the upper key, the early ones arrive whole.
                    with torch.inference_mode():
                        keys.include(upper=False, lower=False)
                        samples.evaluate(sample, given, gradients=False)
        with samebits.reproducible():
            exec(_MORE.replace("\n    ", "\n"))
    assert rule.broken == {"nextafter"}  # Whose step is that of the storage type.
    unchecked = [name for name, r in TABLE.items() if r.run and id(r) not in rule.checked]
    # A scale is float32, and no complex dtype has parts in half precision.
    beyond = {"_amp_update_scale_", "complex", "polar", "_fft_c2c", "_fft_c2r", "_fft_r2c"}
    assert {name for name in unchecked if not is_factorization(TABLE[name])} == beyond


@each_half
@pytest.mark.parametrize("sample", samples.IN_HALF)
def test_results_have_torchs_dtypes_and_shapes(sample, dtype):
    with samebits.reproducible():
        ours = samples.evaluate(sample, samples.inputs(dtype))
    try:
        stock = samples.evaluate(sample, samples.inputs(dtype))
    except NotImplementedError:
        pytest.skip("torch lacks it in half precision")
    forms = [[(x.dtype, x.shape) for x in each if torch.is_tensor(x)] for each in (ours, stock)]
    assert forms[0] == forms[1]


def everything(dtype):
    with samebits.reproducible():
        results = [samples.evaluate(sample, samples.inputs(dtype)) for sample in samples.IN_HALF]
    return dict(zip(samples.IN_HALF, map(samebits.fingerprint, results), strict=True))


@each_half
def test_settings_and_the_way_in_change_nothing(dtype):
    expected = everything(dtype)
    for _ in bits.other_settings():
        assert everything(dtype) == expected
    with settings.intercepting("dispatch mode"):
        assert everything(dtype) == expected


def test_torch_is_left_no_arithmetic():
    with settings.intercepting("dispatch mode"), Spy() as spy:
        everything(torch.bfloat16)
    assert spy.arithmetic <= {"_local_scalar_dense", "item"}


@each_half
@pytest.mark.parametrize(
    "sample",
    [
        "a @ m",
        "F.linear(a, m.T, v[:4])",
        "sdpa(a, b, c, is_causal=True)",
        "F.rms_norm(a, [5], v)",
        "F.dropout(a, 0.3)",
        "torch.linalg.vecdot(a, v)",
        "torch._weight_norm(m, v[:, None], 0)",
        "torch.lstm(a, [b[:2, :, :1], pos[:2, :, :1]], [c[0], c[1, :, :1], c[2, :, :1], m[:4, :1]],"
        " False, 2, 0, False, False, False)",
    ],
)
def test_gradients_above_autograd_are_rounded_once_too(sample, dtype):
    given = samples.inputs(dtype)
    with (
        samebits.reproducible(),
        mock.patch.dict(samples._CODE, {sample: sample}),
    ):
        found, wide = (samples.evaluate(sample, x) for x in (given, tree_map(widened, given)))
    assert all(map(is_half, found))
    assert all(map(agrees, found, wide))


@each_half
@pytest.mark.parametrize(
    "call",
    [
        "h + s",
        "h * s[0]",
        "h[0] * s",
        "h[0] * s[0]",
        "h * d[0]",
        "h + other",
        "h[0] * i",
        "h.clone().add_(d)",
        "s.clone().mul_(h)",
        "torch.add(h, h, out=s.clone())",
        "torch.where(i > 0, h, other)",
        "torch.cat([h, other])",
        "h.sum(dtype=s.dtype)",
        "s.sum(dtype=h.dtype)",
        "i.mean(dtype=h.dtype)",
        "h.cumsum(0, dtype=d.dtype)",
        "h.softmax(0, dtype=s.dtype)",
        "h.norm(dtype=s.dtype)",
        "torch.sum(h, 0, out=s[0].clone())",
        "h.dist(s)",
        "F.mse_loss(h, s)",
        "F.binary_cross_entropy_with_logits(h, s.sigmoid())",
        "F.layer_norm(h, [4], s, s)",
        "F.group_norm(h[None], 2, s, s)",
        "F.rms_norm(h, [4], s)",
        "F.rms_norm(h / 64, [4])",
    ],
)
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_mixed_operands_follow_torch(call, dtype):
    s = torch.tensor([0.3, -1.7, 2.9, 0.6])
    names = {"torch": torch, "F": functional, "i": torch.arange(4), "s": s, "d": s.double()}
    names |= {"h": s.flip(0).to(dtype), "other": s.to(HALVES[dtype is HALVES[0]])}
    with samebits.reproducible():
        found = eval(call, names)
    torch.testing.assert_close(found, eval(call, names), rtol=0.02, atol=0.02)


@each_half
@pytest.mark.parametrize("norm", [functional.layer_norm, functional.group_norm])
def test_a_norm_keeps_float32_parameters_and_statistics(norm, dtype):
    def run(x):
        leaves = [each.clone().requires_grad_() for each in (x, v[:4], v[1:])]
        y = norm(leaves[0], [4] if norm is functional.layer_norm else 2, *leaves[1:])
        assert y.grad_fn._saved_result1.dtype is y.grad_fn._saved_result2.dtype is torch.float32
        return y, *torch.autograd.grad(y, leaves, x.flip(0))

    v, x = samples.inputs(torch.float32)["v"], samples.inputs(dtype)["m"]
    with samebits.reproducible():
        found, wide = run(x), run(x.float())
    assert [each.dtype for each in found] == [dtype, dtype, torch.float32, torch.float32]
    assert all(map(agrees, found, wide))


@each_half
@pytest.mark.parametrize(
    "call", ["layer_norm(x, [5])", "group_norm(x, 2)", "batch_norm(x, None, None, training=True)"]
)
def test_a_norms_tangent_has_its_results_dtype(call, dtype):
    def tangent():
        with forward_ad.dual_level():
            x = forward_ad.make_dual(given["a"], given["b"])
            return forward_ad.unpack_dual(eval(call, vars(functional) | {"x": x})).tangent

    given = samples.inputs(dtype)
    torch.testing.assert_close(samebits.reproducible()(tangent)(), tangent(), rtol=0.05, atol=0.05)


def test_layer_norms_third_derivative_follows_its_statistics():
    x = torch.tensor([0.75, 0], dtype=torch.float16, requires_grad=True)
    with samebits.reproducible():
        y = functional.layer_norm(x, [2], eps=0.25)
        for _ in range(3):
            (y,) = torch.autograd.grad(y[0], x, create_graph=True)
    assert y[0].item() == pytest.approx(0.786432, abs=0.01)


def test_a_mean_loss_counts_more_rows_than_float16_can():
    x = torch.zeros(70_000, 2, dtype=torch.float16, requires_grad=True)
    with samebits.reproducible():
        loss = functional.cross_entropy(x, torch.zeros(70_000, dtype=torch.int64))
        (loss * 1024).backward()
    assert loss.item() == pytest.approx(math.log(2), rel=1e-3)
    assert x.grad[0, 1].item() == pytest.approx(512 / 70_000, rel=2e-3)


@each_half
def test_what_depends_on_the_dtype_comes_from_the_storage_type(dtype):
    x, limits = torch.tensor([0.1, math.inf, -math.inf], dtype=dtype), torch.finfo(dtype)
    with samebits.reproducible():
        assert (x == 0.1)[0] and (x <= 0.1)[0] and (x >= torch.tensor(0.1))[0]
        assert not ((x != 0.1) | (x < 0.1) | (x > 0.1))[0]
        assert [torch.searchsorted(x[:1], 0.1, right=each) for each in (False, True)] == [0, 1]
        assert x.nan_to_num()[1:].tolist() == [limits.max, limits.min]
        soft = torch.tensor([1.0, 0.0], dtype=dtype)
        assert functional.cross_entropy(x.new_tensor([99, -math.inf]), soft) == 0


def test_float64_and_integers_are_rounded_once():
    above_a_tie = 1 + 2**-11 + 2**-40
    x = torch.tensor([above_a_tie], dtype=torch.float64)
    with samebits.reproducible():
        half = torch.zeros(1, dtype=torch.float16)
        for found in (x.half(), half.clone().add_(x), half.clone().fill_(above_a_tie)):
            assert found.item() == 1 + 2**-10
        assert torch.tensor(2**24 + 2**16 + 1).int().bfloat16().item() == 2**24 + 2**17


@each_half
def test_arithmetic_stores_one_nan_and_moves_keep_every_bit(dtype):
    x = torch.tensor([-1, 0x7FFF], dtype=torch.int16).view(dtype)
    with samebits.reproducible():
        stored = [x * 1, x.sum().expand(2), x.softmax(0), x.cumsum(0), x.float().to(dtype)]
        moved = [
            torch.where(x.isnan(), x, 0),
            x.sort().values,
            x.gather(0, torch.arange(2)),
            x.masked_fill(x < 0, 1),
        ]
    nan = 0x7FC0 if dtype is torch.bfloat16 else 0x7E00
    assert [each.view(torch.int16).tolist() for each in stored] == [[nan, nan]] * len(stored)
    assert all(same(each, x) for each in moved)


@each_half
def test_random_numbers_stay_within_their_bounds(dtype):
    torch.manual_seed(0)
    x = torch.empty(20_000, dtype=dtype)
    with samebits.reproducible():
        unit, between = torch.rand_like(x), x.clone().uniform_(-0.7, 0.7)
        whole = [torch.randint(2049, 4096, x.shape, dtype=dtype), x.clone().random_(2049, 4096)]
    assert unit.max().item() == 1 - torch.finfo(dtype).eps / 2
    assert unit.double().mean().item() == pytest.approx(0.5, abs=0.01)
    assert between.min() >= -0.7 and between.max().item() < 0.7 and between.max() < 0.7
    for each in whole:
        assert 2049 <= each.min().item() < 2070 and 4070 < each.max().item() < 4096


@each_half
def test_half_precision_may_be_the_default(dtype):
    torch.set_default_dtype(dtype)
    try:
        with samebits.reproducible():
            i = torch.arange(1, 5)
            found = [i / 3, i.sqrt(), i.logsumexp(0), torch.randn(2), torch.full((2,), 0.1)]
            found += [torch.linspace(0, 1, 3), torch.nn.Linear(2, 2).weight]
    finally:
        torch.set_default_dtype(torch.float32)
    assert {each.dtype for each in found} == {dtype}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "h.masked_fill_(h > 0, -1e9)",
            "masked_fill_: the value -1000000000.0 does not fit float16",
        ),
        ("h.fill_(70000)", "does not fit float16"),
        ("h.uniform_(0, 1e5)", "a finite float16 apart"),
        ("h.random_(4097, 4099)", "hold one of its numbers"),
        ("torch.randperm(2050, dtype=h.dtype)", "float16 lacks some numbers"),
        ("h.dot(h.float())", "one dtype"),
        ("h.scatter_add_(0, h.long(), h.bfloat16())", "one dtype"),
        ("F.layer_norm(h.float(), [2], h)", "weight must be float32"),
        ("F.group_norm(h[None].float(), 1, h)", "one dtype"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    h = torch.ones(2, dtype=torch.float16)
    with samebits.reproducible(), pytest.raises(samebits.Error, match=message):
        eval(call, {"torch": torch, "F": functional, "h": h})
    assert h.tolist() == [1, 1]


@each_half
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW, samebits.optim.Adam])
def test_a_step_is_that_of_float32_rounded_once(kind, dtype):
    def stepped(param, grad, state):
        param = torch.nn.Parameter(param.clone())
        optimizer = kind([param], lr=0.1, **({"momentum": 0.9} if kind is torch.optim.SGD else {}))
        param.grad, optimizer.state[param] = grad, state
        with samebits.reproducible():
            optimizer.step()
        return param.detach(), state

    a, b, c = (samples.inputs(dtype)[name] for name in "abc")
    param, state = stepped(a, b, {})
    wide = stepped(*tree_map(widened, (param, c, state)))
    found = stepped(param, c, state)
    assert not same(found[0], param)
    assert all(is_half(x) for x in tree_leaves(found) if x.dim())
    assert all(map(agrees, tree_leaves(found), tree_leaves(wide)))


@each_half
@pytest.mark.parametrize("storage", ["half precision", "float32 under autocast"])
@pytest.mark.parametrize("kind", ["gpt", "llama"])
@samebits.reproducible()
def test_sampled_log_probabilities_are_those_of_one_training_pass(kind, storage, dtype):
    model = models.build(kind).eval()  # For its dropout alone.
    model = model.to(dtype) if storage == "half precision" else model
    tokens, present = torch.randint(models.SYMBOLS, (3, 125)), torch.ones(3, 125, dtype=torch.bool)
    present[1, :7] = present[2, :120] = False
    new, cache, one_by_one = tokens, {}, []
    with torch.autocast("cpu", dtype, enabled=storage != "half precision"):
        with torch.no_grad():
            for _ in range(6):
                one_by_one.append(model(new, present, cache)[:, -1].log_softmax(-1))
                new = one_by_one[-1].exp().multinomial(1)
                tokens = torch.cat([tokens, new], 1)
                present = functional.pad(present, (0, 1), value=True)
        at_once = model(tokens, present)[:, -7:-1].log_softmax(-1)
    assert at_once.requires_grad and at_once.isfinite().all()
    assert same(torch.stack(one_by_one, 1), at_once)


@each_half
@pytest.mark.parametrize("parameters", [None, torch.float32])
def test_running_statistics_are_written_back(parameters, dtype):
    def run(x, dtype):
        layer = torch.nn.BatchNorm1d(4, dtype=dtype)
        layer(x).backward(x)
        return layer.running_mean, layer.running_var, layer.weight.grad

    x = samples.inputs(dtype)["a"]
    with samebits.reproducible():
        found, wide = run(x, parameters or dtype), run(x.float(), torch.float32)
    assert {each.dtype for each in found} == {parameters or dtype}
    assert all(map(agrees, found, wide))
