"""Every lowering means what torch's operator does, and keeps its bits."""

import inspect
from pathlib import Path
from unittest import mock

import pytest
import torch
from absl.testing import parameterized
from torch.autograd import forward_ad

import samebits
from samebits._lowerings.table import TABLE
from samebits._mode import keys, overloads, running
from tests import bits
from tests.bits import assert_same
from tests.mode import coverage, samples, settings
from tests.mode.spy import Spy

GOLDEN = samples.golden()
DRAWS = 400


def changed(**options):
    return [s for s in samples.ALL if samples.fingerprint(s, **options) != GOLDEN[s]]


@pytest.mark.parametrize("sample", samples.ALL)
def test_agrees_with_torch(sample):
    for dtype in samples.DTYPES:
        samples.assert_agrees_with_torch(sample, dtype)
    assert samples.fingerprint(sample) == GOLDEN[sample]


@pytest.mark.parametrize("sample", samples.RANDOM)
def test_draws_from_torchs_distribution(sample):
    given = samples.inputs(torch.float32)

    def draws():
        results = [samples.evaluate(sample, given, False, seed)[0] for seed in range(DRAWS)]
        return torch.stack(results).flatten(1)

    ours, stock = samebits.reproducible()(draws)().double(), draws().double()
    # The largest distance between two empirical distribution functions, for each element.
    levels = torch.cat([ours, stock])[:, None] + 1e-4  # Clear of values that only round apart.
    distance = ((ours <= levels).double().mean(1) - (stock <= levels).double().mean(1)).abs()
    assert distance.max() < 3.6 / DRAWS**0.5  # By chance, once in 200,000 elements.
    spread = torch.cat([ours, stock]).std(0).clamp(min=1e-9)
    assert ((ours - stock) / spread).mean().abs() < 6 / ours.numel() ** 0.5 + 0.03


class OperatorsTest(parameterized.TestCase):
    def test_settings_change_nothing(self):
        for _ in bits.other_settings():
            self.assertEmpty(changed())

    def test_layout_changes_nothing(self):
        def reversed_dims(tensor):
            order = list(reversed(range(tensor.dim())))
            return tensor.permute(order).contiguous().permute(order)

        self.assertEmpty(changed(arrange=reversed_dims))

    def test_rounding_mode_changes_nothing(self):
        # For these, torch computes a number such as 2 / n on the host, before any operator runs.
        beyond_us = (
            "a.lerp(b, 0.3)",
            "F.celu",
            "a.var()",
            "big.var()",
            "(a * 1e19).std()",
            "2**z",
            "z.var",
            "z.std",
            "F.mse",
            "F.smooth_l1",
            "F.huber",
        )
        with bits.rounding_upwards():
            self.assertEmpty([sample for sample in changed() if not sample.startswith(beyond_us)])

    def test_flushing_changes_nothing(self):
        tiny = {
            name: each * 2.0**-135 if name in ("a", "b", "v") else each
            for name, each in samples.inputs(torch.float32).items()
        }

        @samebits.reproducible()
        def run():
            return {s: samebits.fingerprint(samples.evaluate(s, tiny)) for s in samples.ALL}

        expected = run()
        self.addCleanup(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        self.assertEqual(run(), expected)

    @parameterized.parameters(torch.no_grad, torch.inference_mode)
    def test_grad_mode_changes_nothing(self, mode):
        given = samples.inputs(torch.float32)
        for sample in samples.ALL:
            with samebits.reproducible():
                tracked = samples.evaluate(sample, given)
                with mode():
                    plain = samples.evaluate(sample, given, gradients=False)
            self.assertEqual(*map(samebits.fingerprint, (plain, tracked[: len(plain)])), sample)

    def test_the_way_in_changes_nothing(self):
        with settings.intercepting("dispatch mode"):
            self.assertEmpty(changed())
        self.assertEmpty(samebits.audit(changed).result)

    def test_the_way_in_changes_no_tangent(self):
        def tangents(sample):
            given = samples.inputs(torch.float32)
            with samebits.reproducible(), forward_ad.dual_level():
                duals = {
                    name: forward_ad.make_dual(x, x.flip(0)) if x.is_floating_point() else x
                    for name, x in given.items()
                }
                try:
                    results = samples.run(sample, duals)
                except RuntimeError as error:  # Many have no forward derivative.
                    return type(error)
                return samebits.fingerprint(
                    [forward_ad.unpack_dual(x).tangent for x in results if torch.is_tensor(x)]
                )

        by_keys = {sample: tangents(sample) for sample in samples.ALL}
        self.assertGreater(sum(isinstance(each, str) for each in by_keys.values()), 250)
        with settings.intercepting("dispatch mode"):
            self.assertEmpty(
                [sample for sample in samples.ALL if tangents(sample) != by_keys[sample]]
            )

    def test_torch_is_left_no_arithmetic(self):
        given = samples.inputs(torch.float32)
        with settings.intercepting("dispatch mode"), Spy() as spy, samebits.reproducible():
            for sample in samples.ALL:
                samples.evaluate(sample, given)
        # `item` hands a float64 to Python.
        self.assertContainsSubset(spy.arithmetic, ["_local_scalar_dense", "item"])

    def test_the_spy_finds_arithmetic_that_the_table_lets_pass(self):
        x, names = (
            torch.arange(-40.5, 20),
            {"abs", "neg", "amax", "gt", "_to_copy", "fill_"},
        )
        with Spy() as spy:
            x.abs(), x.neg(), x.amax(), x > 0, x.double(), x.flip(0).fill_(0.1), x.repeat(2)
        self.assertEqual(spy.arithmetic, names)

    def test_samples_reach_every_lowering(self):
        reached = set()

        def watch(overload, *args, **kwargs):
            reached.add(id(overload.rule))
            return run(overload, *args, **kwargs)

        run, given = running.run, samples.inputs(torch.float32)
        with settings.intercepting("dispatch mode"), mock.patch.object(running, "run", watch):
            self.assertEmpty(changed())
            with samebits.reproducible():  # Only a GPU asks this.
                self.assertFalse(torch._use_cudnn_ctc_loss(given["a"], given["rows"], [1], [1], 0))
            # Without autograd or the upper key, the early ones reach the dispatch mode whole.
            with samebits.reproducible(), torch.inference_mode():
                keys.include(upper=False, lower=False)
                for sample in samples.ALL:
                    samples.evaluate(sample, given, gradients=False)
        self.assertEmpty([name for name, r in TABLE.items() if r.run and id(r) not in reached])

    def test_lowerings_take_every_overload(self):
        for name, rule in TABLE.items():
            packets = [getattr(torch.ops.aten, n, None) for n in (name, f"{name}_")]
            self.assertTrue(any(packets), f"torch has no {name}")
            for op in (getattr(p, each) for p in filter(None, packets) for each in p.overloads()):
                in_dispatcher = torch._C._dispatch_has_kernel(op.name())
                if rule.run and in_dispatcher and overloads.overload_of(op).rule is rule:
                    given = [each for each in op._schema.arguments if not each.is_out]
                    named = {each.name: None for each in given if each.kwarg_only}
                    with self.subTest(op.name()):
                        inspect.signature(rule.run).bind(*given[: len(given) - len(named)], **named)

    def test_docs_list_the_table(self):
        page = Path(__file__).parents[2] / "docs/coverage.md"
        self.assertEqual(page.read_text(), coverage.page(), "run //tests/mode:update")

    @parameterized.parameters(torch.float32, torch.float64, torch.int32, torch.int64)
    def test_ties_go_to_the_lowest_index(self, dtype):
        x = (torch.arange(3000) % 3).to(dtype)
        with samebits.reproducible():
            self.assertEqual(x.topk(4).indices.tolist(), [2, 5, 8, 11])
            self.assertEqual(x.topk(4, largest=False).indices.tolist(), [0, 3, 6, 9])
            self.assertEqual(x.argsort(descending=True)[:3].tolist(), [2, 5, 8])
            self.assertEqual(x.sort().indices[:3].tolist(), [0, 3, 6])
            self.assertEqual((x.argmax(), x.argmin(), x.max(0).indices), (2, 0, 2))

    @parameterized.parameters(torch.float16, torch.bfloat16)
    def test_half_precision_widens_exactly(self, dtype):
        every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
        with samebits.reproducible():
            found = every.float()
        numbers = ~every.isnan()
        assert_same([found.isnan(), found[numbers]], [~numbers, every.float()[numbers]])

    def test_zeros_tie_and_nan_wins(self):
        x = torch.tensor([0.0, -0.0, -torch.nan, -torch.inf, torch.nan, -0.0])
        with samebits.reproducible():
            self.assertEqual(x.argsort().tolist(), [3, 0, 1, 5, 2, 4])
            self.assertEqual((x.argmax(), x.argmin()), (2, 2))
            assert_same(
                [x.amax(), x.amin(), x[:2].amin()],
                torch.tensor([torch.nan, torch.nan, 0.0]).unbind(),
            )

    def test_last_write_stays(self):
        index, values = torch.arange(90_000) % 3, torch.arange(90_000.0)
        with samebits.reproducible():
            zeros = torch.zeros(3)
            for found in (
                zeros.scatter(0, index, values),
                zeros.index_put((index,), values),
                zeros.index_copy(0, index, values),
            ):
                assert_same(found, values[-3:])

    def test_backward_of_indexing_is_that_of_embedding(self):
        table, index = torch.randn(3, 2, requires_grad=True), torch.randint(3, (9000,))
        grad = torch.randn(9000, 2)
        expected = torch.autograd.grad(samebits.embedding(index, table), table, grad)
        with samebits.reproducible():
            for rows in (
                table[index],
                table.index_select(0, index),
                table.gather(0, index[:, None].expand(-1, 2)),
            ):
                assert_same(torch.autograd.grad(rows, table, grad), expected)

    @parameterized.parameters(
        ("x.scatter_add_(0, torch.tensor([0, 3]), x[:2] + 1)", r"must lie in \[0, 3\), got 3"),
        ("x.index_put_((torch.tensor([0, -4]),), x[0])", r"must lie in \[-3, 3\), got -4"),
        ("x.index_add_(0, torch.tensor([0, 1]), x)", "one slice of dim 0 for each"),
        ("x.add_(torch.ones(2, 3))", "shape"),
        ("x.clamp_(torch.ones(2, 3))", "cannot be stored in place"),
        ("x.long().mul_(0.5)", "float32 result cannot be stored as int64"),
        ("x[None].mm(x)", "must have 2 and 2 dims"),
        ("torch.nn.functional.nll_loss(x[None], x[:1])", "target must be int64"),
        ("torch.nn.functional.binary_cross_entropy(x + 1, x)", r"must lie in \[0, 1\]"),
        ("(-x).multinomial(1)", "at least 0"),
        ("x.multinomial(4)", "cannot draw 4 of 3"),
        ("x.bernoulli_(1.5)", r"p must lie in \[0, 1\]"),
        ("torch.nn.functional.nll_loss(x[None], torch.tensor([3]))", "out of bounds"),
    )
    def test_bad_input_changes_nothing(self, call, message):
        x = torch.ones(3)
        with samebits.reproducible(), self.assertRaisesRegex(RuntimeError, message):
            eval(call)
        assert_same(x, torch.ones(3))

    def test_second_derivatives(self):
        x, w = (
            torch.randn(each, dtype=torch.float64, requires_grad=True) for each in ((2, 3), (3, 3))
        )
        functional = torch.nn.functional

        def function(x, w):
            y = functional.layer_norm(functional.gelu(functional.linear(x, w)), [3], w[0], w[1])
            return functional.silu(y).softmax(1).cumsum(1).sin() / y.var()

        with samebits.reproducible():
            self.assertTrue(torch.autograd.gradgradcheck(function, (x, w), fast_mode=True))

    def test_distributions(self):
        weights, count = torch.tensor([0.1, 0.0, 0.6, 0.3]), 20_000
        torch.manual_seed(0)
        with samebits.reproducible():
            singly = weights.multinomial(count, replacement=True)
            pairs = weights.expand(count, 4).multinomial(2)
            means = [
                (torch.empty(count).exponential_(2), 0.5),
                (torch.empty(count).bernoulli_(0.3), 0.3),
                (torch.normal(torch.ones(count), 0.5).square(), 1.25),
                (torch.nn.init.trunc_normal_(torch.empty(count), a=0, b=9), 0.798),
                (torch.empty(count).uniform_(2, 3), 2.5),
            ]
        for drawn in (singly, pairs[:, 0]):
            torch.testing.assert_close(drawn.bincount() / count, weights, atol=0.01, rtol=0)
        self.assertFalse(
            (singly == 1).any() or (pairs == 1).any() or (pairs[:, 0] == pairs[:, 1]).any()
        )
        self.assertAlmostEqual((pairs[pairs[:, 0] == 2, 1] == 3).float().mean(), 0.75, delta=0.02)
        for values, mean in means:
            self.assertAlmostEqual(values.mean(), mean, delta=0.02)
