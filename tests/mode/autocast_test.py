"""Autocast has CUDA's policy on every device, and GradScaler takes the same steps everywhere."""

import itertools
import math
import threading

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import samebits
from samebits._mode import autocast
from samebits._torch import private
from tests import bits
from tests.mode import samples, settings
from tests.mode.halves import each_half, same

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="torch has a GPU")

# A call under autocast, and the same outside. h and k are in half precision, and a and m are not.
_MEANINGS = {
    "a @ m": "a.to(half) @ m.to(half)",
    "F.linear(a, weight=m.T, bias=v[:4])": "F.linear(*(x.to(half) for x in (a, m.T, v[:4])))",
    "a[0].mm(m)": "a[0].to(half).mm(m.to(half))",
    "torch.einsum('bij,jk', a, m)": "torch.einsum('bij,jk', a.to(half), m.to(half))",
    "F.scaled_dot_product_attention(a, h, k)": "F.scaled_dot_product_attention(a.to(half), h, k)",
    "torch.gru_cell(m, v[:, None], m[:3], v[:3, None])": (
        "torch.gru_cell(*(x.to(half) for x in (m, v[:, None], m[:3], v[:3, None])))"
    ),
    "a.double() @ m.double()": "a.double() @ m.double()",
    "h.exp()": "h.float().exp()",
    "h**2": "h.float()**2",
    "h.softmax(1)": "h.float().softmax(1)",
    "h.softmax(1, half)": "h.softmax(1)",
    "h.sum()": "h.float().sum()",
    "h.sum(1, dtype=half)": "h.sum(1)",
    "h.prod(1)": "h.float().prod(1)",
    "h.norm()": "h.norm(dtype=torch.float32)",
    "torch.ops.aten.norm(h, 2)": "h.float().norm()",
    "index.sum()": "index.sum()",
    "F.layer_norm(h, [5], v)": "F.layer_norm(h.float(), [5], v)",
    "F.rms_norm(h, [5], v)": "F.rms_norm(h.float(), [5], v)",
    "F.cross_entropy(h[0], rows[:4])": "F.cross_entropy(h[0].float(), rows[:4])",
    "h.addcmul(k, v)": "h.float().addcmul(k.float(), v)",
    "h.addcmul(k, k)": "h.addcmul(k, k)",
    "h[0, 0].dot(v)": "h[0, 0].float().dot(v)",
    "h.clone().exp_()": "h.exp()",
    "torch.exp(h.detach(), out=k.detach().clone())": "h.detach().exp()",
    "F.dropout(h)": "F.dropout(h)",
    # The CPU's own lists widen these.
    "h[0].trace()": "h[0].trace()",
    "F.pad(h, (1, 1), 'reflect')": "F.pad(h, (1, 1), 'reflect')",
    # Those called by name widen.
    "samebits.linear(h, m.T)": "samebits.linear(h.float(), m.T)",
    "samebits.tanh(h)": "samebits.tanh(h.float())",
}


@each_half
@pytest.mark.parametrize("way", settings.WAYS_IN)
@pytest.mark.parametrize("call", _MEANINGS)
def test_the_policy(call, way, dtype):
    def run(code, is_on):
        given = samples.inputs(torch.float32)
        given = given | {"h": given["b"].to(dtype), "k": given["c"].to(dtype)}
        given = {name: x.clone().requires_grad_(x.is_floating_point()) for name, x in given.items()}
        names = {"torch": torch, "F": functional, "samebits": samebits, "half": dtype}
        torch.manual_seed(0)
        with torch.autocast("cpu", dtype, enabled=is_on):
            result = eval(code, names | given)
        if result.requires_grad:
            result.backward(result.detach())
        return result, [each.grad for each in given.values()]

    with settings.intercepting(way), samebits.reproducible():
        assert same(run(call, True), run(_MEANINGS[call], False))


@pytest.mark.skipif(not torch.__version__.startswith("2.13"), reason="the policy is frozen")
def test_the_policy_is_cudas():
    listed = {name for names in autocast.POLICY.values() for name in names.split()}
    cudas = {
        name.removeprefix("aten::").partition(".")[0]
        for name in private.all_operator_names()
        if name.startswith("aten::") and private.has_kernel_for(name, "AutocastCUDA")
    }
    fused = ("cudnn_", "_cudnn_", "_thnn_", "_scaled_dot_product_")
    assert not {name for name in cudas - listed if not name.startswith(fused)}
    # torch reaches these through cuDNN, or through their parts.
    assert listed - cudas == {"cross_entropy_loss", "gru", "lstm", "rnn_relu", "rnn_tanh"}


def test_it_holds_in_any_order_of_entry_and_nowhere_else():
    h, found = torch.ones(2, dtype=torch.bfloat16), []

    def elsewhere():
        with torch.autocast("cpu"):
            found.append(h.exp().dtype)

    with torch.autocast("cpu"):
        with samebits.reproducible():
            assert h.exp().dtype is torch.float32
            with torch.autocast("cpu", enabled=False):
                assert h.exp().dtype is torch.bfloat16
            with torch.inference_mode():
                assert h.exp().dtype is torch.float32
            assert torch.vmap(torch.exp)(h).dtype is torch.float32
            assert samebits.audit(h.exp).result.dtype is torch.float32
            thread = threading.Thread(target=elsewhere)
            thread.start()
            thread.join()
        found.append(h.exp().dtype)
    assert found == [torch.bfloat16] * 2
    with samebits.reproducible():
        assert h.exp().dtype is torch.bfloat16
        assert not private.is_key_included(private.key_named(private.AUTOCAST))


def test_binary_cross_entropy_is_refused_as_on_a_gpu():
    x = torch.full((2,), 0.5)
    with (
        samebits.reproducible(),
        torch.autocast("cpu"),
        pytest.raises(RuntimeError, match="unsafe"),
    ):
        functional.binary_cross_entropy(x, x)


def test_the_cache_of_weights_changes_no_bit():
    given = samples.inputs(torch.float32)

    def run(cache_enabled):
        def keep(x):
            saved.append(x)
            return x

        weight, saved = torch.nn.Parameter(given["m"][:4].clone()), []
        with samebits.reproducible():
            with torch.autocast("cpu", cache_enabled=cache_enabled):
                with torch.inference_mode():
                    weight @ weight
                with torch.no_grad():
                    weight.mul_((weight @ weight).mean())
                with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
                    second = (given["m"] * weight[0]).mm(weight).mm(weight)
            copies = {each.data_ptr() for each in saved if each.shape == weight.shape}
            assert len(copies) == (1 if cache_enabled else 2)
            assert not autocast._THREAD.weights
            return second, torch.autograd.grad(second.sum(), weight)

    assert same(run(True), run(False))


def trained(dtype, scale=2.0**22, wrap=lambda function, x: function(x), **options):
    """The parameters, and the scale and the first weight before each step."""
    with samebits.reproducible():
        torch.manual_seed(0)
        nn = torch.nn
        model = nn.Sequential(nn.Linear(9, 200), nn.GELU(), nn.LayerNorm(200), nn.Linear(200, 3))
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        scaler = torch.amp.GradScaler("cpu", scale, growth_interval=3)
        history = []
        for _ in range(12):
            history.append((scaler.get_scale(), model[0].weight[0, 0].item()))
            with torch.autocast("cpu", dtype):
                loss = functional.cross_entropy(wrap(model, torch.randn(8, 9)), torch.arange(8) % 3)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    return samebits.fingerprint(model.state_dict())[:16], history


def test_a_scaler_skips_the_steps_that_overflow():
    history = trained(torch.float16)[1]
    changes = [(b[0] / a[0], a[1] != b[1]) for a, b in itertools.pairwise(history)]
    assert changes[0] == (0.5, False)
    assert set(changes) == {(0.5, False), (1, True), (2, True)}


@each_half
def test_training_has_one_result(dtype):
    expected = trained(dtype)
    assert (
        expected[0]
        == {torch.bfloat16: "1a21713146ff5005", torch.float16: "7af4664dd9e4ce74"}[dtype]
    )
    assert trained(dtype, fused=True) == expected
    assert trained(dtype, wrap=lambda f, x: checkpoint(f, x, use_reentrant=False)) == expected
    for _ in bits.other_settings():
        assert trained(dtype) == expected
    with settings.intercepting("dispatch mode"):
        assert trained(dtype) == expected


@pytest.mark.parametrize("bad", [math.inf, -math.inf, math.nan, 0.0])
def test_the_scalers_operators_equal_torchs(bad):
    def run():
        grads = [torch.tensor([1.0, bad, 3.0]), torch.tensor(6e4, dtype=torch.float16)]
        found, scale, streak = torch.zeros(1), torch.tensor([3e38]), torch.ones(1).int()
        torch._amp_foreach_non_finite_check_and_unscale_(grads, found, torch.tensor([0.25]))
        torch._amp_update_scale_(scale, streak, found, 2.0, 0.5, 2)
        return grads[0][::2], grads[1], found, scale, streak

    assert same(samebits.reproducible()(run)(), run())


@without_gpu
@pytest.mark.parametrize("make", [lambda **o: torch.autocast("cuda", **o), torch.amp.GradScaler])
def test_what_torch_would_turn_off_is_an_error(make):
    with samebits.reproducible():
        make(enabled=False)
        with pytest.raises(samebits.Error, match=r"without a GPU.*autocast_test\.py.*the device"):
            make()
    with pytest.warns(UserWarning) as heard, samebits.reproducible(strict=False):
        make()
    assert "without a GPU" in str(heard[0].message)
    with pytest.warns(UserWarning, match="Disabling"):
        make()
