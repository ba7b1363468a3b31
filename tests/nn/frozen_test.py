"""A frozen layer is called like its layer, and gives the same bits."""

import copy
import io
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import samebits
from samebits import nn
from samebits._core import native
from tests.bits import assert_same, other_settings

F, H = 5, 19
LENGTHS = [3, 7, 1, 7]
STACKS = [
    *(
        (kind, {"num_layers": depth, "bidirectional": both})
        for kind, depth, both in itertools.product((nn.LSTM, nn.GRU), (1, 2, 3), (False, True))
    ),
    (nn.LSTM, {"num_layers": 2, "proj_size": 7, "bidirectional": True}),
    (nn.LSTM, {"num_layers": 2, "proj_size": 7, "dtype": torch.float64}),
    (nn.GRU, {"bias": False, "batch_first": True}),
    (nn.LLTM, {}),
    (nn.LLTM, {"batch_first": True}),
]
CELLS = [(nn.LSTMCell, {}), (nn.GRUCell, {}), (nn.GRUCell, {"bias": False}), (nn.LLTMCell, {})]


def each_of(layers):
    ids = [f"{kind.__name__}{options}" for kind, options in layers]
    return pytest.mark.parametrize(("kind", "options"), layers, ids=ids)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def plain(result):
    if isinstance(result, PackedSequence):
        return [each for each in result if each is not None]
    return [plain(each) for each in result] if isinstance(result, tuple) else result


def assert_alike(frozen, layer, *args, **kwargs):
    ours, theirs = frozen(*args, **kwargs), layer(*args, **kwargs)
    assert type(ours) is type(theirs)
    assert_same(plain(ours), plain(theirs))
    return ours


@each_of(STACKS)
def test_takes_every_form_of_sequence(kind, options):
    layer = kind(F, H, **options)
    frozen, first = layer.freeze(), layer.batch_first
    x = torch.randn((4, 7, F) if first else (7, 4, F), dtype=options.get("dtype"))
    packed = pack_padded_sequence(x, LENGTHS, first, enforce_sorted=False)
    for _ in other_settings():
        for input, extra in [(x, {}), (x, {"lengths": [3, 7, 0, 5]}), (packed, {}), (x[0], {})]:
            output, state = assert_alike(frozen, layer, input, **extra)
            assert_alike(frozen, layer, input, state, **extra)
    assert output.grad_fn is None
    assert_alike(frozen, layer, x[:1, :1])
    assert_alike(frozen, layer, x[:0])
    assert_alike(frozen, layer, x[:, :0])


@each_of(CELLS)
def test_cells(kind, options):
    cell = kind(F, H, **options)
    frozen = cell.freeze()
    for x in (torch.randn(3, F), torch.randn(F)):
        state = assert_alike(frozen, cell, x)
        assert_alike(frozen, cell, x, **{"state" if kind is nn.LLTMCell else "hx": state})
    with pytest.raises(TypeError, match="takes no lengths"):
        frozen(x, lengths=[1])


@pytest.mark.parametrize("binding", native.BINDINGS)
def test_eager_calls_use_the_packed_weights(binding, monkeypatch):
    layer, x = nn.LSTM(F, H), torch.randn(7, 4, F)
    expected = layer(x)
    monkeypatch.delattr(nn.Frozen, "_run_operators")
    with native.using(binding=binding):
        frozen = layer.freeze()
        assert_same(frozen(x), expected)
        assert_same(copy.deepcopy(frozen).to("cpu")(x), expected)


def test_later_changes_do_not_reach_it():
    layer, x = nn.GRU(F, H, num_layers=2, dropout=0.5), torch.randn(7, 4, F)
    frozen = layer.freeze().train()
    expected = layer.eval()(x)
    for parameter in layer.parameters():
        parameter.data.mul_(2)
    assert_same(frozen(x), expected)
    assert_same(copy.deepcopy(frozen)(x), expected)
    assert not list(frozen.parameters())


@pytest.mark.filterwarnings("ignore:Couldn.t retrieve source code")
def test_copies_pickles_and_conversions():
    layer, x = nn.LSTM(F, H, num_layers=2), torch.randn(7, 4, F)
    with torch.inference_mode():
        frozen = layer.freeze()
    assert b"samebits.nn._" not in pickle.dumps(frozen)
    assert_alike(pickle.loads(pickle.dumps(frozen)), layer, x)
    for zipped in (True, False):  # The older format fills its tensors in after unpickling.
        file = io.BytesIO()
        torch.save(frozen, file, _use_new_zipfile_serialization=zipped)
        assert_alike(torch.load(io.BytesIO(file.getvalue()), weights_only=False), layer, x)

    other = nn.LSTM(F, H, num_layers=2)
    frozen.load_state_dict(other.state_dict())
    assert list(frozen.state_dict()) == list(other.state_dict())
    assert_alike(frozen, other, x)
    assert_alike(frozen.double(), other.double(), x.double())
    assert frozen.to("meta")(x.double().to("meta"))[0].shape == (7, 4, H)


def test_freezes_what_a_parametrization_gives():
    layer = torch.nn.utils.parametrizations.weight_norm(nn.GRU(F, H), "weight_hh_l0")
    assert_alike(layer.freeze(), layer, torch.randn(7, 4, F))


def test_threads_share_it():
    layer = nn.LSTM(F, 64, num_layers=2)
    frozen, inputs = layer.freeze(), torch.randn(32, 20, 2, F)
    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(frozen, inputs)), [layer(x) for x in inputs])


def test_errors():
    frozen, x = nn.LSTM(F, H).freeze(), torch.randn(7, 4, F)
    tracked = x.clone().requires_grad_()
    with pytest.raises(samebits.Error, match="frozen layer has no gradients"):
        frozen(tracked)
    with torch.no_grad():
        assert_same(frozen(tracked), frozen(x))
    with pytest.raises(TypeError, match="input must be float32 as the layer is, got float64"):
        frozen(x.double())
    with pytest.raises(ValueError, match="must have 5 features"):
        frozen(x[..., 1:])
    with pytest.raises(ValueError, match=r"h must have shape \(1, 4, 19\), got \(1, 3, 19\)"):
        frozen(x, (torch.zeros(1, 3, H), torch.zeros(1, 4, H)))
    with pytest.raises(TypeError, match="must be float32 as input is, got float16"):
        frozen.half()(x)
    with pytest.raises(TypeError, match="must be a recurrent layer"):
        nn.Frozen(torch.nn.LSTM(F, H))


def test_autocast_computes_in_float32():
    layer, x = nn.GRU(F, H), torch.randn(7, 4, F).bfloat16()
    with torch.autocast("cpu"):
        result = layer.freeze()(x)
    assert_same(result, layer(x.float()))


@each_of([STACKS[3], STACKS[8], STACKS[-1], *CELLS[:2], CELLS[-1]])
def test_compile_and_export(kind, options):
    layer = kind(F, H, **options)
    frozen, is_cell = layer.freeze(), kind.__name__.endswith("Cell")
    x = torch.randn((4, F) if is_cell else (7, 4, F))
    state = frozen(x) if is_cell else frozen(x)[1]
    torch.compiler.reset()
    assert_alike(torch.compile(frozen, fullgraph=True, backend="aot_eager"), layer, x, state)
    # A copy has yet to pack its weights, and must not take the tracer's stand-ins for them.
    fresh = copy.deepcopy(frozen)
    assert_alike(torch.export.export(fresh, (x, state)).module(), layer, x, state)
    assert_alike(fresh, layer, x, state)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_of(STACKS)
def test_on_a_gpu(kind, options):
    layer = kind(F, H, **options)
    x = torch.randn(4, 4, F, dtype=options.get("dtype"))
    assert_same(layer.freeze().cuda()(x.cuda()), layer(x))
