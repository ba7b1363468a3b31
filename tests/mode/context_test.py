"""What a block holds for, and its gaps."""

import asyncio
import warnings

import pytest
import torch
from absl.testing import parameterized
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

import samebits
from tests.bits import assert_same
from tests.mode import settings
from tests.mode.models import probe


class ContextTest(parameterized.TestCase):
    def test_nesting(self):
        with samebits.reproducible():
            expected = probe()
            with samebits.reproducible(strict=False), self.assertWarnsRegex(UserWarning, "eig"):
                torch.linalg.eig(torch.ones(1, 1))
                self.assertEqual(probe(), expected)
            self.assertEqual(probe(), expected)
            self.assertRaises(samebits.Error, torch.linalg.eig, torch.ones(1, 1))

    def test_decorates_a_generator_between_its_yields(self):
        @samebits.reproducible()
        def stream():
            yield probe()
            yield probe()

        with samebits.reproducible():
            ours = probe()
        stock = probe()
        self.assertEqual([(each, probe()) for each in stream()], [(ours, stock)] * 2)
        self.assertRaisesRegex(samebits.Error, "async", samebits.reproducible(), asyncio.sleep)

    def test_torchscript_keeps_its_bits_from_call_to_call(self):
        x = torch.randn(9, 1, 4, requires_grad=True)
        with samebits.reproducible():
            layer = torch.jit.script(
                nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu")
            )
            found = {samebits.fingerprint(torch.autograd.grad(layer(x), x, x)) for _ in range(4)}
        self.assertLen(found, 1)

    @parameterized.parameters(
        ("torch.linalg.eig(x)", "aten.linalg_eig is not covered"),
        ("x.to(tiny.dtype)", "aten._to_copy is not covered for float8_e5m2"),
        ("tiny == tiny", "aten.eq is not covered for float8_e5m2"),
        ("x.half() * 1j", "aten.mul is not covered for complex32"),
        ("sparse * 2", "aten.mul is not covered for a sparse, nested or quantized tensor"),
        (
            "torch.choose_qparams_optimized(x[0], 2, 9, 0.1, 8)",
            "aten.choose_qparams_optimized is not covered",
        ),
        (
            "torch._assert_async(x[0, 0])",
            "aten._assert_async is not covered for floating-point numbers",
        ),
        ("x.round(decimals=19)", "aten.round is not covered with more than 18 decimals"),
    )
    def test_gap(self, call, message):
        x, tiny = torch.ones(2, 2), torch.ones(2, 2, dtype=torch.float8_e5m2)
        code = compile("\n" + call, "model.py", "eval")
        names = globals() | {"x": x, "tiny": tiny, "sparse": x.to_sparse()}
        with samebits.reproducible(), self.assertRaises(samebits.Error) as raised:
            eval(code, names)
        self.assertIn(f"{message} (model.py:2)", str(raised.exception))

        with warnings.catch_warnings(record=True) as heard, samebits.reproducible(strict=False):
            warnings.simplefilter("always")
            for _ in range(2):
                eval(code, names)
        (once,) = [each for each in heard if message in str(each.message)]
        self.assertEqual((once.filename, once.lineno), ("model.py", 2))

    def test_gap_in_a_library_has_the_users_line_and_advice(self):
        library = {}
        exec(
            compile("gelu = lambda x: x.logcumsumexp(0)", "/site-packages/lib/act.py", "exec"),
            library,
        )
        code = compile("\ngelu(x)", "train.py", "eval")
        message = (
            r"\(/site-packages/lib/act.py:1, called from train.py:2\). Keep the real and imaginary"
        )
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, message):
            eval(code, library | {"x": torch.ones(1, dtype=torch.complex64)})

    def test_export_gives_a_program(self):
        model, x = nn.Sequential(nn.Linear(300, 2), nn.ReLU(), nn.Softmax(1)), torch.randn(3, 300)
        with samebits.reproducible():
            assert_same(torch.export.export(model, (x,)).module()(x), model(x))

    def test_running_out_of_memory_is_torchs_error_too(self):
        with samebits.reproducible(), self.assertRaises(torch.OutOfMemoryError) as raised:
            torch.ones(1).expand(2**60).exp()
        self.assertIsInstance(raised.exception, samebits.Error)
        self.assertIsInstance(raised.exception, MemoryError)

    def test_gap_in_backward_names_its_node(self):
        y = torch.linalg.eig(torch.ones(2, 2, requires_grad=True)).eigenvalues.real.sum()
        with (
            samebits.reproducible(),
            self.assertRaisesRegex(RuntimeError, "not covered.*LinalgEigBackward"),
        ):
            y.backward()

    def test_operator_of_another_library_is_a_gap(self):
        double = torch.library.custom_op(
            "context_test::double", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor"
        )
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "context_test.double"):
            double(torch.ones(1))

    def test_meta_tensors_and_moves_of_any_dtype_pass(self):
        half = torch.ones(2, 3, dtype=torch.float16)
        with samebits.reproducible():
            with torch.device("meta"):
                result = nn.Sequential(nn.Linear(3, 4), nn.Conv1d(2, 2, 1), nn.GELU())(
                    torch.rand(2, 3)
                )
            self.assertEqual(result.double().shape, (2, 4))
            self.assertEqual(torch.cat([half, half]).T.contiguous()[1:].shape, (2, 4))

    def test_compiled_code_runs_in_the_mode(self):
        function = lambda x: functional.linear(x, x).exp()  # noqa: E731
        x, compiled = torch.randn(3, 300) / 9, torch.compile(function, backend="aot_eager")
        compiled(x)
        with samebits.reproducible():
            assert_same(compiled(x), samebits.exp(samebits.linear(x, x)))

    def test_writes_are_seen_by_autograd(self):
        for write in (lambda y: y.add_(1), lambda y: y.cos_(), lambda y: torch._foreach_cos_([y])):
            with samebits.reproducible(), self.assertRaisesRegex(RuntimeError, "inplace"):
                y = torch.ones(2, requires_grad=True).exp()
                with torch.no_grad():
                    write(y)
                y.sum().backward()

    def test_view_of_a_sparse_tensor_is_a_gap(self):
        sparse = torch.ones(2, 2).to_sparse()
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "not covered"):
            sparse[0]

    def test_printing_is_no_gap(self):
        tensors = torch.ones(2, dtype=torch.bfloat16) / 3, torch.ones(2, dtype=torch.complex64)
        with samebits.reproducible():
            inside = repr(tensors)
        self.assertEqual(inside, repr(tensors))

    def test_errors_name_the_users_operator(self):
        a, b = torch.ones(2), torch.ones(3)
        for name in ("sub", "lt", "clamp"):
            with (
                samebits.reproducible(),
                self.assertRaisesRegex(ValueError, f"^{name}: the shapes"),
            ):
                getattr(a, name)(b)

    @parameterized.parameters(torch.enable_grad, torch.inference_mode)
    def test_other_dispatch_modes_and_subclasses_stay_inside(self, grad_mode):
        def work(x):
            return functional.linear(x.softmax(1), x).sin().sum(0)

        x = torch.randn(5, 300)
        with samebits.reproducible(), grad_mode():
            expected = work(x)
            with FlopCounterMode(display=False):
                assert_same(work(x), expected)
            assert_same(work(Wrapper(x)).inner, expected)
        self.assertFalse(torch.equal(work(x), expected))

    def test_block_within_a_gap_holds(self):
        work = samebits.reproducible()(lambda x: x.exp().sum(1))
        name = f"context_test::within_{type(self).__name__}"
        op = torch.library.custom_op(name, work, mutates_args=(), schema="(Tensor x) -> Tensor")
        x = torch.randn(9, 300)
        with samebits.reproducible(strict=False), self.assertWarnsRegex(UserWarning, "within"):
            assert_same(op(x), work(x))

    @pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
    def test_trace_records_torchs_own_operators(self):
        layer, x = nn.Linear(300, 2), torch.randn(3, 300)
        with samebits.reproducible():
            traced = torch.jit.trace(layer, x)
            assert_same(traced(x), layer(x))
        kinds = [node.kind() for node in traced.inlined_graph.nodes()]
        self.assertEqual([kind for kind in kinds if kind != "prim::GetAttr"], ["aten::linear"])

    def test_jagged_tensor_goes_first(self):
        rows, weight = torch.randn(5, 300), torch.randn(2, 300)
        jagged = torch.nested.nested_tensor_from_jagged(rows, torch.tensor([0, 2, 5]))
        with samebits.reproducible():
            found = functional.linear(jagged, weight)
        assert_same(found.values(), samebits.linear(rows, weight))


class DispatchModeContextTest(ContextTest):
    def setUp(self):
        self.enterContext(settings.intercepting("dispatch mode"))


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda each: each.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, func(*args, **kwargs))
