"""torch.func and forward mode inside the mode."""

import contextlib
import re

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.nn import functional

import samebits
from tests.bits import assert_same
from tests.mode import samples, settings

pytestmark = pytest.mark.filterwarnings(
    "ignore:There is a performance drop",
    "ignore:.*is (deprecated|in beta)",
)

SMALL = [each for each in samples.EXACT if not re.search(r"\b(big|jvp)\b", each)]
_PARTS = {"r": "a", "z": "a b", "w": "c pos"}


def _given(sample, dtype):
    """The inputs that it names."""
    names = " ".join(_PARTS.get(word, word) for word in re.findall(r"\w+", sample)).split()
    return {name: each for name, each in samples.inputs(dtype).items() if name in names}


def _weights(like):
    """No powers of two, which would hide the order of a product."""
    weights = (torch.arange(like.numel()) % 7 - 2.3).view(like.shape).to(like.dtype)
    return weights * (1 - 0.3j) + 1j if like.is_complex() else weights


def _is_inexact(x):
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())


def _results_and_gradients(sample, given):
    def run(floats):
        results = [each for each in samples.run(sample, given | floats) if torch.is_tensor(each)]
        return [torch.zeros(()), *(each for each in results if each.requires_grad)], results

    floats = {name: each for name, each in given.items() if _is_inexact(each)}
    tracked, pull, results = func.vjp(run, floats, has_aux=True)
    return results, pull([_weights(each) for each in tracked])[0]


def _assert_mapped_as_alone(function, *batches):
    mapped = func.vmap(function)(*batches)
    pytree = torch.utils._pytree
    for i in range(len(pytree.tree_leaves(batches)[0])):
        args, found = pytree.tree_map(lambda x, i=i: x[i], (batches, mapped))
        assert samebits.fingerprint(found) == samebits.fingerprint(function(*args))


def _check_vmap(sample, dtype, count=None):
    """With a batch of so many of its inputs."""
    given = _given(sample, dtype)
    batch = {name: torch.stack([x, x.roll(1, -1)]) for name, x in list(given.items())[:count]}

    def run(some):
        return _results_and_gradients(sample, given | some)

    try:
        with samebits.reproducible():
            _assert_mapped_as_alone(run, batch)
    except (RuntimeError, ValueError) as error:
        assert "not covered" not in str(error)
        with pytest.raises((RuntimeError, ValueError)):  # vmap refuses `item` and `out=`, say.
            func.vmap(run)(batch)


@pytest.mark.parametrize("sample", SMALL)
def test_vmap_gives_each_sample_its_own_bits(sample):
    _check_vmap(sample, torch.float32)


@pytest.mark.parametrize("sample", [s for s in SMALL if re.search("F\\.|add|mm|sdpa|std", s)])
def test_vmap_of_one_input_in_half_precision(sample):
    if not sample.startswith("tracked"):
        _check_vmap(sample, torch.bfloat16, 1)


# torch has other formulas for these when it records a backward pass, as torch.func.grad does.
_RECORDED = r"silu|cumprod|group_norm|L.solve(_ex)?\(|\bdet\("


@pytest.mark.parametrize("sample", SMALL)
def test_grad_has_the_bits_of_autograd(sample):
    given = _given(sample, torch.float32)
    leaves = {name: x.detach().requires_grad_() for name, x in given.items() if _is_inexact(x)}
    with samebits.reproducible():
        results = samples.run(sample, given | leaves)
        if tracked := [each for each in results if getattr(each, "requires_grad", False)]:
            expected = torch.autograd.grad(
                tracked,
                [*leaves.values()],
                [_weights(each) for each in tracked],
                create_graph=bool(re.search(_RECORDED, sample)),
                materialize_grads=True,
            )
            found, grads = _results_and_gradients(sample, given)
            assert samebits.fingerprint(found) == samebits.fingerprint(results)
            assert samebits.fingerprint([*grads.values()]) == samebits.fingerprint([*expected])


# In these, stock torch's two modes differ from each other, or it refuses a tangent.
_UNLIKE = "as_strided_scatter|F.embedding\\(index|triangular_solve|cholesky_inverse|L.eigh"
_UNLIKE += r"|polar|\*\* 1j|index_add.*2j|nonzero_static"


@pytest.mark.parametrize("sample", [each for each in SMALL if not re.search(_UNLIKE, each)])
def test_forward_mode_is_the_transpose_of_backward(sample):
    given = _given(sample, torch.float64)
    floats = {name: each for name, each in given.items() if _is_inexact(each)}
    floats["spare"] = torch.zeros(1, dtype=torch.float64)
    tangents = {name: each.flip(0).cos() for name, each in floats.items()}

    def run(floats):
        return [floats["spare"], *filter(_is_inexact, samples.run(sample, given | floats))]

    with samebits.reproducible():
        results, found = func.jvp(run, (floats,), (tangents,))
        expected, pull = func.vjp(run, floats)
        (grads,) = pull(weights := [_weights(each) for each in results])
    assert samebits.fingerprint(results) == samebits.fingerprint(expected)
    forward = sum((w.conj() * t).real.sum() for w, t in zip(weights, found, strict=True))
    backward = sum((grads[name] * tangents[name]).sum() for name in floats)
    is_rough = re.search(r"float\(|complex64|grouped|hardsig", sample)
    assert forward.item() == pytest.approx(backward.item(), rel=1e-5 if is_rough else 1e-9)


_X = samples.inputs(torch.float64)["a"]
_LABELS = torch.tensor([[1, 2], [3, 3], [4, 1], [2, 2]])
_GRID = _X[None, :2, :2, :2] / 3

# torch has no forward mode for these.
_ADDED = {
    "bag": lambda x: functional.embedding_bag(_LABELS, x[0].T, mode="max"),
    "cdist": lambda x: torch.cdist(x[0], x[1]),
    "ctc": lambda x: functional.ctc_loss(x.log_softmax(2), _LABELS, [3] * 4, [2] * 4),
    "grid": lambda x: functional.grid_sample(_X[None] * x, _GRID * x[0, 0, 0], align_corners=True),
    "igamma": lambda x: torch.igamma(_X.abs(), x.abs()),
    "margin": lambda x: functional.multi_margin_loss(x[0], _LABELS[:, 0], 2),
    "reduce": lambda x: x[0].index_reduce(0, _LABELS[:, 0] - 1, x[1], "mean"),
}


@pytest.mark.parametrize("name", _ADDED)
def test_added_tangents_by_every_way(name):
    function, tangent = _ADDED[name], _X.flip(0)
    expected = (torch.autograd.functional.jacobian(function, _X) * tangent).sum((-3, -2, -1))
    with samebits.reproducible():
        with forward_ad.dual_level():
            found = forward_ad.unpack_dual(function(forward_ad.make_dual(_X, tangent))).tangent
        _assert_mapped_as_alone(
            lambda t: func.jvp(function, (_X,), (t,))[1], torch.stack([tangent, _X])
        )
        assert_same(func.jvp(func.vmap(function), (_X[None],), (tangent[None],))[1][0], found)
    assert not found.requires_grad
    torch.testing.assert_close(found, expected)


_SMOOTH = {
    "attention": lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=True),
    "det": lambda x: (x[0, :, :2] * 0 + torch.eye(2) + x[0, :, :2] - _X[0, :2, :2]).det(),
    "slogdet": lambda x: x[0, :, :2].slogdet()[1],
    "solve": lambda x: torch.linalg.solve(x[0, :, :2], x[0, :, 2]),
    "with_logits": lambda x: functional.binary_cross_entropy_with_logits(x, x.flip(1).sigmoid()),
    "gru": lambda x: torch.gru_cell(x[0], x[0, :, :1], x[0].repeat(2, 1)[:3], x[0, :1].T),
    "huber": lambda x: functional.huber_loss(x, x.flip(1) / 2),
    "igamma": lambda x: torch.igamma(_X[0, 0, 0].abs(), x.abs()),
    "rms_norm": lambda x: functional.rms_norm(x, [3], x[0, 0]),
    "layer_norm": lambda x: functional.layer_norm(x, [3]),
    "mse": lambda x: functional.mse_loss(x, _X[1:2, :2, :3]),
    "addcmul": lambda x: x.addcmul(x, _X[0, :2, :3], value=0.3),
}


@pytest.mark.parametrize("norm", [nn.LayerNorm(3), nn.InstanceNorm1d(2)], ids=str)
def test_forward_mode_and_vmap_of_a_norm_in_either_order(norm):
    x, norm = _X[:, :2, :3], norm.to(_X.dtype)

    def both():
        return func.vmap(func.jacfwd(norm))(x), func.jvp(func.vmap(norm), (x,), (x.flip(2),))

    with samebits.reproducible():
        found = both()
    torch.testing.assert_close(found, both())


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(4, 5), (4, 1, 5)])
def test_samples_with_one_target_have_their_own_bits(shape, reduction):
    torch.manual_seed(0)
    scores, weight = torch.randn(shape), torch.rand(5)
    targets = torch.tensor([3, 1, 0, 4]).view(shape[:-1])

    def loss(x, target):
        return functional.nll_loss(x, target, weight, ignore_index=1, reduction=reduction) * 0.3

    with samebits.reproducible():
        _assert_mapped_as_alone(func.grad_and_value(lambda *a: loss(*a).sum()), scores, targets)


@pytest.mark.parametrize("name", _SMOOTH)
def test_hessian_in_either_mode(name):
    x = _X[:1, :2, :3]

    def loss(x):
        return _SMOOTH[name](x).sin().sum()

    def slopes(x):
        return torch.autograd.functional.jacobian(loss, x)

    steps = torch.eye(6, dtype=x.dtype).view(6, *x.shape) * 1e-6
    expected = torch.stack([(slopes(x + h) - slopes(x - h)) / 2e-6 for h in steps])
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            with samebits.reproducible():
                found = outer(inner(loss))(x)
            torch.testing.assert_close(found.reshape(expected.shape), expected, rtol=0, atol=1e-6)


class _Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 5, 2, batch_first=True, bidirectional=True, proj_size=4)
        self.gru, self.lltm = nn.GRU(8, 8, batch_first=True), samebits.nn.LLTM(8, 8, True)

    def forward(self, x):
        return self.lltm(self.gru(self.lstm(x)[0])[0])[0]


_MODELS = {
    "convolutions": lambda: [
        *(
            nn.Unflatten(1, (1, 9)),
            nn.Conv2d(1, 4, 3, padding=1),
            nn.InstanceNorm2d(4, affine=True),
        ),
        *(
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(4).eval(),
            nn.ConvTranspose2d(4, 1, (3, 5), 2),
        ),
        nn.AdaptiveAvgPool2d((9, 8)),
    ],
    "recurrent": lambda: [_Recurrent()],
    "transformer": lambda: [
        nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True),
        nn.RMSNorm(8),
    ],
    "recorded": lambda: [nn.GroupNorm(3, 9), nn.SiLU(), nn.Mish()],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", _MODELS)
def test_per_sample_gradients_are_a_loops(name, dtype):
    torch.manual_seed(0)
    layers = nn.Embedding(7, 8), *_MODELS[name](), nn.Flatten(), nn.Linear(72, 3)
    model = nn.Sequential(*layers).to(dtype)
    params, tokens, labels = (
        dict(model.named_parameters()),
        torch.randint(7, (3, 9)),
        torch.arange(3),
    )

    def loss(params, x, label):
        logits = func.functional_call(model, params, x[None])
        return functional.cross_entropy(logits, label[None]) * 0.3

    mapped = func.vmap(func.grad(loss), (None, 0, 0))
    with samebits.reproducible():
        found = mapped(params, tokens, labels)
        for i in range(3):
            alone = loss(params, tokens[i], labels[i])
            grads = torch.autograd.grad(alone, [*params.values()], create_graph=name == "recorded")
            for key, grad in zip(params, grads, strict=True):
                assert_same(found[key][i].float(), grad.float())
    with settings.intercepting("dispatch mode"), samebits.reproducible():
        assert samebits.fingerprint(mapped(params, tokens, labels)) == samebits.fingerprint(found)


def test_each_model_of_an_ensemble_has_its_own_bits():
    def make():
        return nn.Sequential(
            nn.Conv1d(4, 4, 2), nn.BatchNorm1d(4), nn.LayerNorm(4), nn.Linear(4, 2)
        )

    models, x = [make() for _ in range(2)], _X.float()
    params, buffers = func.stack_module_state(models)
    with samebits.reproducible():
        found = func.vmap(lambda state: func.functional_call(models[0], state, x))(params | buffers)
        assert_same(found.unbind(), [model(x) for model in models])
    assert_same(buffers["1.running_var"][1], models[1][1].running_var)


def test_samples_may_not_share_running_statistics():
    layer = nn.BatchNorm1d(5).double()
    with samebits.reproducible(), pytest.raises(samebits.Error, match="same running statistics"):
        func.vmap(layer)(_X)
    assert not layer.running_mean.any()


@pytest.mark.parametrize("inplace", [False, True])
def test_randomness(inplace):
    def dropped(x):
        return functional.dropout(x.T.clone(), inplace=inplace).sum()

    x = torch.ones(3, 8, 8)
    with samebits.reproducible():
        torch.manual_seed(0)
        looped = torch.stack([func.grad(dropped)(each) for each in x])
        for randomness, expected in (("different", looped), ("same", looped[:1].expand_as(x))):
            torch.manual_seed(0)
            total = func.vmap(dropped, randomness=randomness)
            assert_same(func.grad(lambda x, total=total: total(x).sum())(x), expected)
        with pytest.raises(RuntimeError, match="randomness"):
            func.vmap(dropped)(x)


def test_an_empty_batch():
    with samebits.reproducible():
        assert func.vmap(nn.GRU(5, 2))(torch.ones(0, 4, 5))[0].shape == (0, 4, 2)


def test_vmap_is_torchs_own_outside():
    def run(context):
        with context:
            return func.vmap(lambda w: functional.layer_norm(_X, [5], w, w))(_X[0])

    ours = run(samebits.reproducible())
    plain = functional.layer_norm(_X, [5])
    assert_same(run(contextlib.nullcontext()), torch.stack([plain * w + w for w in _X[0]]))
    assert not torch.equal(ours, run(contextlib.nullcontext()))
