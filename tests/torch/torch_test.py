"""Our operators and layers under PyTorch's compilers, transforms and habits."""

import copy
import io
import pickle
import pickletools

import pytest
import torch
from torch.nn.utils import rnn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import samebits
from samebits import _catalogue
from tests.bits import assert_same

# torch's own modules warn of each other's deprecations.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


class Model(torch.nn.Module):
    """Uses every operator, and no arithmetic of torch's."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = samebits.nn.LSTM(3, 5, 2, batch_first=True, bidirectional=True, proj_size=2)
        self.gru = samebits.nn.GRU(4, 4, batch_first=True)
        self.lltm = samebits.nn.LLTM(4, 4, batch_first=True)
        self.cells = torch.nn.ModuleList(
            getattr(samebits.nn, f"{name}Cell")(4, 4) for name in ("LLTM", "LSTM", "GRU")
        )
        self.weight, self.other = (torch.nn.Parameter(torch.randn(4, 4)) for _ in range(2))

    def forward(self, x, lengths=None):
        x = self.lltm(self.gru(self.lstm(x, lengths=lengths)[0], lengths=lengths)[0])[1][0]
        x = self.cells[2](self.cells[1](self.cells[0](x)[0])[1])
        x = samebits.matmul(samebits.linear(x, self.weight), self.other)
        return samebits.exp(samebits.expm1(samebits.sigmoid(samebits.tanh(samebits.elu(x)))))


def inputs(batch=3, steps=4):
    return torch.randn(batch, steps, 3, requires_grad=True), torch.arange(batch) % (steps + 1)


def with_gradients(function, model, x, *rest):
    y = function(x, *rest)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], torch.ones_like(y))]


def assert_as_eager(function, model, *args):
    assert_same(with_gradients(function, model, *args), with_gradients(model, model, *args))


# The smallest case of each kind that the catalogue has.
_VARIANTS = {"strided", "(3, 1, 4, 7) by (2, 7, 5)", "(3, 4, 33) to 70", "small", "step", "packed"}
_VARIANTS |= {"projected ragged", "bare"}
_CASES = [
    case
    for case in _catalogue.cases("elementwise", "matmul", "recurrent")
    if case.dtype == "float64" and case.variant in _VARIANTS
]


@pytest.mark.parametrize("case", _CASES, ids=lambda case: case.name)
def test_opcheck(case):
    forward = not case.operator.endswith("_backward")
    args = [
        torch.tensor(abs(a), requires_grad=forward and a.dtype.kind == "f")
        if hasattr(a, "ndim")
        else a
        for a in case.arguments()
    ]
    op = getattr(torch.ops.samebits, case.operator).default
    if op._schema.arguments[-1].name == "keep":
        args[-1] = True
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    checks += ["test_aot_dispatch_dynamic"] * (forward and case.variant != "bare")
    torch.library.opcheck(op, args, test_utils=checks)


def test_compile_with_inductor(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    layer = samebits.nn.LSTM(3, 5)
    x = torch.randn(4, 2, 3)
    # Trying out the CPU's vector extensions takes the compiler longer than all the rest.
    with torch.no_grad(), torch._inductor.config.patch({"cpp.vec_isa_ok": True}):
        assert_same(torch.compile(layer, fullgraph=True)(x), layer(x))


def test_compile_with_dynamic_shapes():
    model = Model()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_as_eager(compiled, model, *inputs(6, 7))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_as_eager(compiled, model, *inputs(9, 8))


def test_compile_a_packed_sequence():
    layer = samebits.nn.GRU(3, 4)
    packed = rnn.pack_padded_sequence(torch.randn(4, 3, 3), [2, 4, 1], enforce_sorted=False)
    assert_same(torch.compile(layer, fullgraph=True, backend="aot_eager")(packed), layer(packed))


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    model = Model()
    batch = torch.export.Dim.DYNAMIC
    program = torch.export.export(
        model, inputs(), dynamic_shapes=({0: batch, 1: batch}, {0: batch}), strict=strict
    )
    torch.export.save(program, file := io.BytesIO())
    file.seek(0)
    args = inputs(6, 2)
    assert_same(torch.export.load(file).module()(*args), model(*args))


def test_jit_trace_records_the_call():
    traced = torch.jit.trace(lambda x: samebits.exp(x), torch.zeros(3))
    assert_same(traced(torch.ones(3)), samebits.exp(torch.ones(3)))


def test_a_dispatch_mode_and_a_subclass_see_the_call():
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **kwargs or {})

    class Marked(torch.Tensor):
        pass

    x = torch.ones(3)
    with Watch():
        samebits.exp(x)
    assert seen == [torch.ops.samebits.exp.default]
    assert type(samebits.exp(x.as_subclass(Marked))) is Marked


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    model, (x, lengths) = Model(), inputs()
    expected = with_gradients(model, model, x, lengths)
    y = checkpoint(model, x, lengths, use_reentrant=reentrant)
    y.backward(torch.ones_like(y))
    assert_same([y, x.grad, *[p.grad for p in model.parameters()]], expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_grad_mode_changes_no_bits(mode):
    model, args = Model(), inputs()
    with mode():
        result = model(*args)
    assert not result.requires_grad
    assert_same(result, model(*args))


def test_autocast_computes_in_float32():
    model, x = Model(), torch.randn(3, 4, 3).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        found = with_gradients(model, model, x)
    expected = with_gradients(model, model, x.float())
    assert_same([found[0], *found[2:]], [expected[0], *expected[2:]])
    assert found[1].dtype == torch.bfloat16


def test_copies_and_conversions():
    model, args = Model(), inputs()
    for other in (
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        Model().double().float(),
    ):
        assert_same(other(*args), model(*args))
    assert model.to(torch.float64)(args[0].double()).dtype == torch.float64
    assert model.to("meta")(args[0].to("meta", torch.float64)).shape == (3, 4)


def test_pickles_name_public_modules_only():
    words = [str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(Model()))]
    assert {word for word in words if word.startswith("samebits")} == {"samebits.nn"}


def test_functional_call_uses_the_given_weights():
    layer, other, x = samebits.nn.LSTM(3, 4), samebits.nn.LSTM(3, 4), torch.randn(5, 3)
    assert_same(torch.func.functional_call(layer, other.state_dict(), x), other(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader will create")
def test_forked_data_loader_workers():
    layer, data = samebits.nn.GRU(64, 256), torch.randn(4, 20, 64)
    # Arrays, as tensors would come back over a socket whose path the sandbox makes too long.
    encode = torch.no_grad()(lambda batch: layer(batch[0])[0].numpy())
    expected = [encode([each]) for each in data]
    loader = torch.utils.data.DataLoader(
        data, collate_fn=encode, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert_same(list(loader), expected)
