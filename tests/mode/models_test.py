"""Whole models: their bits, their accuracy, and what a token's output does not depend on."""

import copy
import itertools
import subprocess
import sys

import torch
from absl.testing import parameterized
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint

import samebits
from tests.bits import assert_same
from tests.mode import models, samples, settings

attend = functional.scaled_dot_product_attention


def with_gradients(module, output):
    return [output, *torch.autograd.grad(output.square().sum(), list(module.parameters()))]


class ModelsTest(parameterized.TestCase):
    @parameterized.parameters(*settings.SETTINGS)
    def test_training_has_one_fingerprint(self, *setting):
        golden = samples.golden()
        self.assertEqual(
            settings.run("tests.mode.models", setting), {k: golden[k] for k in models.KINDS}
        )

    @parameterized.parameters(*models.KINDS)
    def test_agrees_with_stock_torch(self, kind):
        model, tokens = models.build(kind).eval(), torch.randint(models.SYMBOLS, (2, 140))
        exact = copy.deepcopy(model).double()
        with samebits.reproducible():
            found = with_gradients(model, model(tokens))
        for ours, theirs in zip(found, with_gradients(exact, exact(tokens)), strict=True):
            self.assertLess((ours - theirs).abs().max(), 2e-5 * theirs.abs().max())

    def test_learns_as_stock_torch_does(self):
        stock = models.train(models.build("lstm"), 60)[0]
        with samebits.reproducible():
            ours = models.train(models.build("lstm"), 60)[0]
        self.assertLess(ours[-1], 0.7 * ours[0])
        self.assertAlmostEqual(sum(ours[-9:]) / sum(stock[-9:]), 1, delta=0.2)

    @parameterized.parameters("gpt", "llama", "bert")
    @samebits.reproducible()
    def test_batch_and_padding_change_nothing(self, kind):
        model, tokens = models.build(kind).eval(), torch.randint(models.SYMBOLS, (3, 330))
        places = torch.arange(330)
        spans = [(0, 150), (37, 330), (131, 300)]
        present = torch.stack([(first <= places) & (places < end) for first, end in spans])
        together = model(tokens, present)
        for row, (first, end) in enumerate(spans):
            assert_same(together[row, first:end], model(tokens[row : row + 1, first:end])[0])

    @parameterized.parameters("gpt", "llama")
    @samebits.reproducible()
    def test_cache_changes_nothing(self, kind):
        model, tokens = models.build(kind).eval(), torch.randint(models.SYMBOLS, (2, 140))
        present, cache, parts = torch.ones(2, 140, dtype=torch.bool), {}, []
        present[1, :5] = False
        cuts = [0, 100, 126, *range(127, 141)]
        with torch.inference_mode():
            for first, end in itertools.pairwise(cuts):
                parts.append(model(tokens[:, first:end], present[:, :end], cache))
        assert_same(torch.cat(parts, 1), model(tokens, present))

    @parameterized.product(kind=("gpt", "lstm"), reentrant=(False, True))
    @samebits.reproducible()
    def test_checkpointing_changes_nothing(self, kind, reentrant):
        def run(wrap):
            model, x = models.build(kind), torch.randn(2, 9, models.WIDTH, requires_grad=True)
            part = (
                (lambda x: model.lstm(x)[0])
                if kind == "lstm"
                else (lambda x: model.blocks[0](x, None, None, None))
            )
            wrap(part, x).square().sum().backward()
            return [x.grad, *(each.grad for each in model.parameters())]

        assert_same(
            run(lambda f, x: checkpoint(f, x, use_reentrant=reentrant)), run(lambda f, x: f(x))
        )

    @parameterized.parameters(False, True)
    def test_multihead_attention(self, need_weights):
        layer, x = nn.MultiheadAttention(160, 4, batch_first=True).eval(), torch.randn(3, 9, 160)
        padding = torch.arange(9) >= torch.tensor([[9], [4], [6]])

        def run():
            return layer(x, x, x, padding, need_weights)[0]

        report = samebits.audit(run)
        self.assertEmpty(report.gaps)
        reached = {step.operator for step in report.steps}
        self.assertContainsSubset(
            ["samebits.linear", "aten.bmm" if need_weights else "samebits._attention"], reached
        )
        torch.testing.assert_close(report.result, run())
        for mode in (torch.no_grad, torch.inference_mode):  # Where torch has a fused path.
            with samebits.reproducible(), mode():
                assert_same(run(), report.result)
                assert_same(layer(*[x[1, :4]] * 3, None, need_weights)[0], report.result[1, :4])

    def test_transformer_encoder_in_inference(self):
        layer = nn.TransformerEncoderLayer(16, 2, 40, batch_first=True)
        model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 7, 16)
        padding = torch.arange(7) >= torch.tensor([[7], [3]])
        with samebits.reproducible():
            expected = model(x, src_key_padding_mask=padding)
            with torch.inference_mode():
                assert_same(model(x, src_key_padding_mask=padding), expected)

    @parameterized.parameters(
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 3}),
        ("LSTM", {"bias": False, "batch_first": True}),
        ("LSTM", {"bias": False, "proj_size": 2}),
        ("GRU", {"num_layers": 2, "dropout": 0.5, "bidirectional": True}),
    )
    def test_recurrent_layers_are_ours(self, name, options):
        theirs, ours = (getattr(each, name)(4, 5, **options) for each in (nn, samebits.nn))
        ours.load_state_dict(theirs.state_dict())
        x = torch.randn(6, 6, 4)

        def run(layer):
            torch.manual_seed(0)
            packed, state = layer(
                rnn.pack_padded_sequence(x, [2, 6, 1, 3, 3, 5], enforce_sorted=False)
            )
            return [packed.data, *state, *with_gradients(layer, layer(x)[0])]

        with samebits.reproducible():
            assert_same(run(theirs), run(ours))

    @parameterized.parameters(
        {"num_layers": 2, "bidirectional": True},
        {"bias": False, "batch_first": True, "nonlinearity": "relu"},
    )
    def test_plain_rnn_agrees_with_torch(self, **options):
        layer, x = nn.RNN(4, 5, **options).double(), torch.randn(6, 6, 4, dtype=torch.float64)

        def run():
            packed = rnn.pack_padded_sequence(x, [2, 6, 1, 3, 3, 5], enforce_sorted=False)
            packed, state = layer(packed)
            return [state, *with_gradients(layer, packed.data), *layer(x), *layer(x[0])]

        torch.testing.assert_close(samebits.reproducible()(run)(), run(), check_stride=True)

    def test_plain_rnn_is_its_cell_in_a_loop(self):
        layer, cell, x = nn.RNN(200, 150), nn.RNNCell(200, 150), torch.randn(3, 2, 200)
        nn.utils.vector_to_parameters(
            nn.utils.parameters_to_vector(layer.parameters()), cell.parameters()
        )
        with samebits.reproducible():
            assert_same(layer(x)[1][0], cell(x[2], cell(x[1], cell(x[0]))))


class AttentionTest(parameterized.TestCase):
    def setUp(self):
        self.enterContext(samebits.reproducible())
        torch.manual_seed(0)

    @parameterized.parameters(False, -torch.inf, torch.finfo(torch.float32).min)
    def test_masked_keys_are_skipped(self, mark):
        q, k, v = (torch.randn(2, size, 8, requires_grad=True) for size in (5, 4300, 4300))
        expected = attend(q, k, v)
        padded = (functional.pad(each, (0, 0, 77, 50), value=torch.nan) for each in (k, v))
        mask = functional.pad(
            torch.full((4300,), True if mark is False else 0.0), (77, 50), value=mark
        )
        found = attend(q, *padded, mask)
        assert_same(found, expected)
        assert_same(*(torch.autograd.grad(each, (q, k, v), expected) for each in (found, expected)))

    def test_later_tokens_are_never_read(self):
        q, k, v = torch.randn(3, 2, 200, 8)
        expected = attend(q, k, v, is_causal=True)
        assert_same(attend(q, k, v, torch.ones(200, 200, dtype=torch.bool).tril()), expected)
        k[:, 170], v[:, 150] = torch.nan, torch.inf
        assert_same(attend(q, k, v, is_causal=True)[:, :150], expected[:, :150])

    def test_fully_masked_row_is_zero(self):
        q = torch.randn(2, 3, requires_grad=True)
        result = attend(q, -q, -q.abs(), torch.tensor([[False, False], [True, False]]))
        assert_same(result[0], torch.zeros(3))
        assert_same(torch.autograd.grad(result[0].sum(), q), [torch.zeros(2, 3)])

    def test_is_softmax_between_two_products(self):
        q, k, v = torch.randn(3, 2, 300, 16)
        weights = samebits.softmax(samebits.matmul(q, k.mT) * 0.25, -1)
        assert_same(attend(q, k, v), samebits.matmul(weights, v))

    def test_grouped_heads_equal_repeated_ones(self):
        q, k, v = (torch.randn(2, heads, 9, 4, requires_grad=True) for heads in (6, 2, 2))
        bias = torch.randn(6, 9, 9, requires_grad=True)
        grouped = attend(q, k, v, bias, enable_gqa=True)
        repeated = attend(q, k.repeat_interleave(3, 1), v.repeat_interleave(3, 1), bias)
        assert_same(
            *([y, *torch.autograd.grad(y, (q, k, v, bias), q)] for y in (grouped, repeated))
        )

    def test_gradients_with_dropout(self):
        def function(q, k, v, bias):
            torch.manual_seed(1)
            return attend(q, k, v, bias, 0.4, True)

        shapes = ((2, 4, 3), (2, 5, 3), (5, 2), (4, 5))
        inputs = [torch.randn(each, dtype=torch.float64, requires_grad=True) for each in shapes]
        self.assertTrue(torch.autograd.gradcheck(function, inputs, fast_mode=True))

    @parameterized.parameters(
        (((2, 3), (4, 5), (4, 3)), {}, r"key must have shape \(4, 3\)"),
        (((2, 3), (4, 3), (5, 3)), {}, r"value must have shape \(4, 3\)"),
        (((2, 3), (4, 3), (4, 3), (3, 4)), {}, r"attn_mask must broadcast to \(2, 4\)"),
        (((3,), (3,), (3,)), {}, "at least 2 dims"),
        (((3, 2, 2), (2, 2, 2), (2, 2, 2)), {"enable_gqa": True}, "must divide the 3"),
        (((2, 2),) * 3, {"dropout_p": 1.5}, "dropout_p must lie in"),
    )
    def test_bad_input(self, shapes, options, message):
        with self.assertRaisesRegex(samebits.Error, message):
            attend(*map(torch.ones, shapes), **options)

    def test_memory_is_linear(self):
        script = """if True:
            import resource, torch, samebits
            peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            with samebits.reproducible():
                for length in (10, 12_000):
                    before, x = peak(), torch.ones(length, 4, requires_grad=True)
                    y = torch.nn.functional.scaled_dot_product_attention(x, x, x, None, 0.1)
                    y.sum().backward()
            print((peak() - before) // 1024)
        """
        mebibytes = int(subprocess.check_output([sys.executable, "-c", script]))
        self.assertLess(mebibytes, 60)  # A matrix of scores is 550.
