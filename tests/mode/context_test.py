"""Entering and leaving, gaps, optimizers, and audits."""

import asyncio
import concurrent.futures
import contextlib
import copy
import inspect
import io
import json
import tempfile
import threading
import warnings
from pathlib import Path

import pytest
import torch
from absl.testing import parameterized
from torch import nn
from torch.nn import functional

import samebits
from samebits._diff import diff
from tests.bits import assert_same


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def probe():
    """Differs between stock torch and the mode in each way that the mode takes hold."""
    torch.manual_seed(0)
    weight = torch.linspace(-1, 1, 3000).view(10, 300).requires_grad_()
    output = functional.dropout(functional.linear(weight, weight))
    output.sum().backward()
    torch.optim.Adam([weight]).step()
    return samebits.fingerprint(
        [output, weight, torch.rand(3), bool(torch.backends.mha.get_fastpath_enabled())]
    )


def patches():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return [
        has_kernel("aten::dropout", "AutogradCPU"),
        has_kernel("aten::lstm.input", "AutogradCUDA"),
        torch._C._len_torch_dispatch_stack(),
        torch.optim.Adam._init_group,
        torch.backends.mha.get_fastpath_enabled() is True,
        torch._C._get_graph_executor_optimize(),
        len(inspect.getmodule(torch.optim.Optimizer)._global_optimizer_pre_hooks),
    ]


class ContextTest(parameterized.TestCase):
    def test_leaving_restores_stock_torch(self):
        stock, before = probe(), patches()
        with samebits.reproducible():
            self.assertNotEqual(probe(), stock)
            self.assertTrue(all(a != b for a, b in zip(patches(), before, strict=True)))
        self.assertEqual((probe(), patches()), (stock, before))
        with self.assertRaises(KeyError), samebits.reproducible():
            raise KeyError
        self.assertEqual((probe(), patches()), (stock, before))

    def test_nesting(self):
        with samebits.reproducible():
            expected = probe()
            with samebits.reproducible(strict=False), self.assertWarnsRegex(UserWarning, "lgamma"):
                torch.ones(1).lgamma()
                self.assertEqual(probe(), expected)
            self.assertEqual(probe(), expected)
            self.assertRaises(samebits.Error, torch.ones(1).lgamma)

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

    @pytest.mark.filterwarnings("ignore:.*torch.jit.script")
    def test_torchscript_keeps_its_bits_from_call_to_call(self):
        x = torch.randn(9, 1, 4, requires_grad=True)
        with samebits.reproducible():
            layer = torch.jit.script(
                nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu")
            )
            found = {samebits.fingerprint(torch.autograd.grad(layer(x), x, x)) for _ in range(4)}
        self.assertLen(found, 1)

    def test_each_thread_has_its_own(self):
        stock, before = probe(), patches()
        entered, left = threading.Event(), threading.Event()

        @samebits.reproducible()
        def outlast():
            entered.set()
            left.wait()
            return probe()

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            self.addCleanup(left.set)
            with samebits.reproducible():
                ours = probe()
                self.assertEqual(pool.submit(probe).result(), stock)
                later = pool.submit(outlast)
                entered.wait()
            found = probe()
            left.set()
            self.assertEqual((found, later.result()), (stock, ours))
        self.assertEqual(patches(), before)

    @parameterized.parameters(
        ("x.lgamma()", "aten.lgamma is not covered"),
        ("functional.conv1d(x[None], x[None])", "aten.convolution is not covered"),
        ("nn.BatchNorm1d(2)(x)", "aten.native_batch_norm is not covered"),
        ("nn.RNN(2, 2)(x)", "aten.rnn_tanh is not covered"),
        ("x.half()", "aten._to_copy is not covered for float16"),
        ("half + half", "aten.add is not covered for bfloat16"),
        ("functional.linear(half, half)", "aten.linear is not covered for bfloat16"),
        ("x * 1j", "aten.mul is not covered for a complex number"),
        ("sparse[0]", "aten.select is not covered for a sparse, nested or quantized tensor"),
        ("torch.vmap(functional.linear)(x, x)", "aten.linear is not covered under torch.func"),
        (
            "torch.func.grad(torch.matmul)(x[0], x[1])",
            "aten.matmul is not covered under torch.func",
        ),
        (
            "torch.choose_qparams_optimized(x[0], 2, 9, 0.1, 8)",
            "aten.choose_qparams_optimized is not covered",
        ),
        ("x % 2", "aten.remainder is not covered for floating-point numbers"),
        ("x.div(2, rounding_mode='floor')", "aten.div is not covered with rounding_mode='floor'"),
        ("torch.optim.RMSprop([x]).step()", "RMSprop.step is not covered"),
    )
    def test_gap(self, call, message):
        x, half = torch.ones(2, 2), torch.ones(2, 2, dtype=torch.bfloat16)
        code = compile("\n" + call, "model.py", "eval")
        names = globals() | {"x": x, "half": half, "sparse": x.to_sparse()}
        with samebits.reproducible(), self.assertRaises(samebits.Error) as raised:
            eval(code, names)
        self.assertIn(f"{message} (model.py:2)", str(raised.exception))

        with warnings.catch_warnings(record=True) as heard, samebits.reproducible(strict=False):
            warnings.simplefilter("always")
            for _ in range(2):
                eval(code, names)
        (once,) = [each for each in heard if message in str(each.message)]
        self.assertEqual((once.filename, once.lineno), ("model.py", 2))

    def test_gap_in_backward_names_its_node(self):
        x = torch.ones(2, requires_grad=True)
        y = x.lgamma().sum()
        with (
            samebits.reproducible(),
            self.assertRaisesRegex(RuntimeError, "digamma.*LgammaBackward"),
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


class OptimizerTest(parameterized.TestCase):
    @parameterized.parameters(
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("SGD", {"foreach": True}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("Adam", {"foreach": True}),
        ("AdamW", {}),
        ("AdamW", {"fused": True}),
    )
    def test_step_is_ours(self, name, options):
        def run(library, context):
            torch.manual_seed(0)
            a, b = (torch.randn(999, requires_grad=True) for _ in range(2))
            groups = [{"params": [a]}, {"params": [b], "lr": 0.3}]
            optimizer = getattr(library.optim, name)(groups, lr=0.1, **options)
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)  # Which holds `step`.
            seen = []
            optimizer.register_step_post_hook(lambda *_: seen.append(b.detach().clone()))

            def closure():
                a.grad, b.grad = b.detach().clone(), a.detach().clone()
                return 7

            with context:
                for _ in range(3):
                    self.assertEqual(optimizer.step(closure), 7)
                    scheduler.step()
            return samebits.fingerprint([a, seen, optimizer.state_dict()["state"]])

        expected = run(samebits, contextlib.nullcontext())
        self.assertEqual(run(torch, samebits.reproducible()), expected)
        self.assertEqual(run(samebits, samebits.reproducible()), expected)
        if name != "SGD":  # Whose stock arithmetic is ours on some CPUs.
            self.assertNotEqual(run(torch, contextlib.nullcontext()), expected)

    def test_gap_leaves_no_step_half_taken(self):
        params = [torch.ones(2, dtype=dtype) for dtype in (torch.float32, torch.bfloat16)]
        for param in params:
            param.grad = param.clone()
        optimizer = torch.optim.SGD([{"params": [param]} for param in params], lr=0.5)
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "SGD.step.*bfloat16"):
            optimizer.step()
        self.assertEqual([param[0] for param in params], [1, 1])
        self.assertIn("SGD.step", [gap.operator for gap in samebits.audit(optimizer.step).gaps])
        self.assertEqual([param[0] for param in params], [0.5, 0.5])

    def test_subclass_with_its_own_step_is_a_gap(self):
        class Mine(torch.optim.Adam):
            def step(self):
                return super().step()

        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "Mine.step"):
            Mine([torch.ones(1)]).step()


class AuditTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def file(self, content=b""):
        path = self.folder / str(len(list(self.folder.iterdir())))
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def saved(self, report):
        path = self.file()
        report.save(path)
        return path

    def diff(self, a, b):
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
            return diff(a, b), text.getvalue()

    def test_lists_every_gap_once(self):
        def function(x, *, times):
            with samebits.reproducible():
                for _ in range(times):
                    line = next_line()
                    x = (x.lgamma() % 3).exp()
            return x, line

        report = samebits.audit(function, torch.ones(2), times=2)
        x, line = report.result
        self.assertEqual(
            report.gaps,
            [("aten.lgamma", "", line), ("aten.remainder", "for floating-point numbers", line)],
        )
        self.assertEqual(
            [step.operator for step in report.steps],
            ["aten.lgamma", "aten.remainder", "aten.exp"] * 2,
        )
        self.assertIn(f"aten.lgamma is not covered ({line})", str(report))
        assert_same(x, torch.ones(2))

    def test_records_nothing_that_is_uninitialised_or_varies_by_device(self):
        def steps(garbage):
            x, addend = torch.ones(1, 2, 2), torch.full((1,), garbage)
            report = samebits.audit(
                lambda: (addend.baddbmm(x, x, beta=0), functional.one_hot(torch.arange(2)))
            )
            return report.steps

        self.assertLen(steps(1.0), 1)
        self.assertEqual(steps(1.0), steps(2.0))

    def test_error_keeps_the_gaps(self):
        with self.assertRaises(IndexError) as raised:
            samebits.audit(lambda: torch.ones(1).lgamma()[3])
        self.assertIn("aten.lgamma is not covered", raised.exception.__notes__[0])

    def test_gives_the_bits_of_the_mode(self):
        with samebits.reproducible():
            expected = probe()
        first, second = samebits.audit(probe), samebits.audit(probe)
        self.assertEqual((first.result, first.gaps), (expected, []))
        self.assertContainsSubset(
            ["samebits.linear", "Adam.step"], [step.operator for step in first.steps]
        )
        self.assertEqual(
            self.diff(self.saved(first), self.saved(second)),
            (0, f"{len(first.steps)} operators, all the same\n"),
        )

    def test_diff_of_different_paths(self):
        x = torch.ones(2)
        calls = (lambda: x.abs().exp(), lambda: x.abs().log(), x.abs)
        exp, log, short = (self.saved(samebits.audit(call)) for call in calls)
        status, text = self.diff(exp, log)
        self.assertEqual(status, 1)
        self.assertRegex(text, "different paths at operator 2: .* has aten.exp .* has aten.log")
        self.assertIn(f"{short} has ended", self.diff(exp, short)[1])

    def test_diff_tells_a_gap_from_other_inputs(self):
        tiny = torch.tensor([1e-40, 3])

        def run(factor=2):
            return self.saved(
                samebits.audit(lambda: (tiny.abs() * factor).fmax(tiny).deg2rad().exp())
            )

        first = run()
        self.assertRegex(self.diff(first, run(3))[1], "operator 2, aten.mul .*: its inputs differ")
        self.addCleanup(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        self.assertRegex(
            self.diff(first, run())[1], "context_test.py:.*results differ, and it is not covered"
        )

    @parameterized.parameters("utf-8", "utf-8-sig", "utf-16")
    def test_file_reads_however_it_was_saved(self, encoding):
        path = self.saved(samebits.audit(torch.exp, torch.ones(1)))
        text = Path(path).read_text().replace("\n", "\r\n")
        self.assertEqual(self.diff(path, self.file(text.encode(encoding)))[0], 0)

    def test_bad_files(self):
        good = self.saved(samebits.audit(torch.exp, torch.ones(1)))
        saved, checkpoint = json.loads(Path(good).read_text()), io.BytesIO()
        torch.save({}, checkpoint)
        number = copy.deepcopy(saved)
        number["steps"][0]["result"] = 3
        for content, message in (
            (json.dumps(saved)[:-9], "cannot read"),
            ("{}", "not an audit"),
            (json.dumps(saved | {"version": 2}), "version 2"),
            (json.dumps(saved | {"steps": [{}]}), "lack their fields"),
            (json.dumps(number), "not a string"),
            (checkpoint.getvalue(), "is a checkpoint"),
        ):
            status, text = self.diff(good, self.file(content))
            self.assertEqual(status, 2)
            self.assertIn(message, text)
