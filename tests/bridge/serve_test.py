"""Files that the safetensors package writes, read through the C API as another language would."""

import ctypes
import itertools
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import pytest
import safetensors.torch
import torch

import samebits
from samebits import nn
from samebits._core import native
from tests.bits import assert_same

lib = ctypes.CDLL(str(Path(samebits.__file__).with_name("libsamebits.so")))
lib.samebits_last_error.restype = lib.samebits_operator_name.restype = c_char_p
_capsule_new = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Device(ctypes.Structure):
    _fields_ = (("type", c_int32), ("index", c_int32))


class Value(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("tensor", c_void_p), ("padding", c_size_t))


CPU = Device(1, 0)


def c(function, *args):
    if getattr(lib, f"samebits_{function}")(*args) != 0:
        raise RuntimeError(lib.samebits_last_error().decode())


def take(pointer):
    return torch.from_dlpack(_capsule_new(pointer, b"dltensor_versioned", None))


class Session:
    """A context, and the handles and tensors of one test."""

    def __init__(self, path):
        self._path, self._handles, self._capsules = path, [], []
        self.context = self.make("context", "context_create", 2)

    def make(self, kind, function, *args):
        handle = c_void_p()
        c(function, *args, byref(handle))
        self._handles.append((kind, handle))
        return handle

    def close(self):
        for kind, handle in self._handles:
            getattr(lib, f"samebits_{kind}_destroy")(handle)

    def open(self, tensors):
        safetensors.torch.save_file(tensors, self._path, metadata={"note": 'a "b"\n\u00e9'})
        return self.make("weights", "weights_open", bytes(self._path))

    def layer(self, kind, module, *options):
        weights = self.open(torch.nn.ModuleDict({"a": module}).state_dict())
        return self.make("layer", f"{kind}_create", self.context, weights, b"a", CPU, *options)

    def read(self, weights, key):
        result = c_void_p()
        c("weights_read", self.context, weights, key.encode(), CPU, byref(result))
        return take(result)

    def lend(self, tensor):
        self._capsules.append(torch.utils.dlpack.to_dlpack(tensor))
        return c_void_p(_capsule_pointer(self._capsules[-1], b"dltensor"))

    def run(self, layer, x):
        results = (c_void_p * 3)()
        argument = byref(Value(1, self.lend(x)))
        c("recurrent_call", self.context, layer, argument, c_size_t(1), results, c_size_t(3))
        return [take(each) for each in results if each]


@pytest.fixture
def session(tmp_path):
    torch.manual_seed(0)
    opened = Session(tmp_path / "model.safetensors")
    yield opened
    opened.close()


def test_reads_every_dtype_and_shape(session):
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64"
    tensors = {
        f'{name} \u00e9"\\{shape}': (torch.rand(shape) * 100).to(getattr(torch, name))
        for name, shape in itertools.product(names.split(), [(), (0, 3), (3,), (2, 1, 5)])
    }
    weights = session.open(tensors | {"tiny": torch.ones(3).to(torch.float8_e4m3fn)})
    for key, tensor in tensors.items():
        assert_same(session.read(weights, key), tensor)
    with pytest.raises(RuntimeError, match="'tiny' has the dtype 'F8_E4M3', which samebits lacks"):
        session.read(weights, "tiny")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_widens_every_half_precision_value(session, dtype):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    wide = session.read(session.open({"all": values}), "all")
    assert_same(wide.isnan(), values.isnan())
    assert_same(wide[~wide.isnan()], values[~values.isnan()].float())


def test_says_what_a_pickle_is(session, tmp_path):
    torch.save({}, tmp_path / "model.pt")
    with pytest.raises(RuntimeError, match=r"zip archive, as torch\.save"):
        session.make("weights", "weights_open", bytes(tmp_path / "model.pt"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 11}),
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "proj_size": 3}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "bias": False}),
        (nn.LLTM, {}),
        (nn.LSTMCell, {}),
        (nn.GRUCell, {}),
        (nn.LLTMCell, {}),
    ],
)
def test_recurrent_layers_give_pythons_bits(session, kind, options, dtype):
    module = kind(5, 12, **options).to(dtype)
    layer = session.layer("recurrent", module)
    dtype = torch.promote_types(dtype, torch.float32)
    x = torch.randn((3, 5) if kind.__name__.endswith("Cell") else (6, 3, 5), dtype=dtype)
    assert_same(session.run(layer, x), torch.utils._pytree.tree_leaves(module.to(dtype)(x)))


def test_layers_without_state_give_pythons_bits(session):
    x, indices = torch.randn(4, 3, 200), torch.randint(9, (4, 3))
    linear, plain = torch.nn.Linear(200, 7), torch.nn.Linear(200, 1, bias=False)
    table, norm = torch.nn.Embedding(9, 5), torch.nn.LayerNorm((3, 200))
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    for layer, input, expected in [
        (session.layer("linear", linear), x, samebits.linear(x, linear.weight, linear.bias)),
        (session.layer("linear", plain), x, samebits.linear(x, plain.weight)),
        (session.layer("embedding", table), indices, table(indices)),
        (
            session.layer("layer_norm", norm, c_double(0.01)),
            x,
            samebits.layer_norm(x, (3, 200), norm.weight, norm.bias, 0.01),
        ),
    ]:
        out = torch.empty_like(expected)
        c("layer_apply", session.context, layer, session.lend(input), session.lend(out))
        assert_same(out, expected)
        sizes = c_int64(), c_int64()
        c("layer_sizes", layer, *map(byref, sizes))
        assert sizes[1].value == expected.shape[-1]


def test_python_carries_on_from_a_saved_stream(session):
    module, x, out = nn.LSTM(5, 12, num_layers=2), torch.randn(6, 5), torch.empty(4, 1, 12)
    layer = session.layer("recurrent", module)
    state = session.make("state", "state_create", session.context, layer)
    streams = byref(state), c_size_t(1)
    input = session.lend(x[:4, None])
    c("recurrent_step", session.context, layer, input, *streams, session.lend(out), None)
    buffer, size = ctypes.create_string_buffer(1000), c_size_t()
    c("state_save", session.context, state, buffer, c_size_t(len(buffer)), byref(size))
    saved = safetensors.torch.load(buffer.raw[: size.value])
    rest, _ = module(x[4:], (saved["h"], saved["c"]))
    assert_same(torch.cat([out[:, 0], rest]), module(x)[0])


def test_offers_every_operator():
    names = (lib.samebits_operator_name(c_size_t(i)) for i in itertools.count())
    offered = [name.decode() for name in itertools.takewhile(bool, names)]
    assert offered == list(native.module().operators())
