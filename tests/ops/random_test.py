"""Random numbers, dropout and initialisation."""

import copy
import math
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from absl.testing import parameterized
from torch.utils.checkpoint import checkpoint

import samebits
from samebits._core import native
from samebits.nn import init
from tests import bits
from tests.references import random as reference


def seeded(seed=1):
    return samebits.Generator().manual_seed(seed)


class PhiloxTest(parameterized.TestCase):
    # The known-answer vectors of Random123 for philox4x32 with 10 rounds. The catalogue's tests
    # hold the product to this reference.
    @parameterized.parameters(
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    )
    def test_published_vectors(self, *texts):
        counter, key, words = (tuple(int(word, 16) for word in text.split()) for text in texts)
        self.assertEqual(reference.philox(counter, key), words)

    def test_a_new_generator_starts_with_the_first_vector(self):
        found = samebits.rand(4, generator=samebits.Generator(), dtype=np.float32) * 2**24
        self.assertEqual(found.tolist(), [0x6627E8, 0xE169C5, 0xBC57AC, 0x9B00DB])

    @parameterized.parameters(torch.float32, torch.float64)
    def test_distributions(self, dtype):
        count = 200_000
        ranks = (torch.arange(count) + 0.5) / count
        for draw, cdf in ((samebits.rand, lambda x: x), (samebits.randn, torch.special.ndtr)):
            x = draw(count, generator=seeded(), dtype=dtype).double()
            # Kolmogorov's statistic, and the correlation of neighbours, at about the 0.1% level.
            self.assertLess((cdf(x.sort().values) - ranks).abs().max(), 1.95 / math.sqrt(count))
            self.assertLess(abs(np.corrcoef(x[1:].numpy(), x[:-1].numpy())[0, 1]), 0.0074)

    @parameterized.parameters(np.float32, np.float64)
    def test_the_normal_quantile_holds_far_into_a_tail(self, dtype):
        # A bound that far out stretches the tail over all of the draws.
        key = np.zeros(2, np.int64)
        far = native.raw["randn"](key, [1000], 0.0, 1.0, 3.0, None, np.empty(0, dtype))
        self.assertBetween(far.min(), 3, 3.01)
        self.assertBetween(far.mean(), 3.25, 3.32)  # It is 3.283.


class GeneratorTest(parameterized.TestCase):
    @parameterized.parameters(samebits.rand, samebits.randn)
    def test_an_element_depends_on_its_position_alone(self, draw):
        long = draw(50_000, generator=seeded())
        bits.assert_same(draw((7, 11), generator=seeded()), long[:77].view(7, 11))
        bits.assert_same(draw(size=[5], generator=seeded(), dtype=np.float32), long[:5])
        out = torch.empty(11, 7).T
        self.assertIs(draw(7, 11, generator=seeded(), out=out), out)
        bits.assert_same(out, long[:77].view(7, 11))

    def test_state_saves_and_restores(self):
        generator = seeded(-5)
        first = samebits.rand(9, generator=generator)
        copies = [
            samebits.Generator().set_state(generator.get_state()),
            copy.deepcopy(generator),
            pickle.loads(pickle.dumps(generator)),
        ]
        second = samebits.rand(9, generator=generator)
        self.assertFalse(torch.equal(first, second))
        for each in copies:
            self.assertEqual(each.initial_seed(), 2**64 - 5)
            bits.assert_same(samebits.rand(9, generator=each), second)
        self.assertNotIn(b"_random", pickle.dumps(generator))

    def test_torch_seeds_the_default(self):
        torch.manual_seed(3)
        first, state, second = samebits.randn(9), torch.get_rng_state(), samebits.randn(9)
        self.assertFalse(torch.equal(first, second))
        torch.set_rng_state(state)
        bits.assert_same(samebits.randn(9, dtype=np.float32), second)
        bits.assert_same(samebits.randn(9, generator=torch.Generator().manual_seed(3)), first)

    def test_an_explicit_generator_needs_no_torch(self):
        script = """
import sys; sys.modules["torch"] = None
import numpy as np, samebits
generator = samebits.Generator().manual_seed(1)
x = samebits.randn(9, generator=generator, dtype=np.float32)
print(samebits.fingerprint(samebits.dropout(x, generator=generator)))"""
        generator = seeded()
        expected = samebits.dropout(samebits.randn(9, generator=generator), generator=generator)
        found = subprocess.check_output([sys.executable, "-c", script], text=True)
        self.assertEqual(found.strip(), samebits.fingerprint(expected))

    @parameterized.parameters([None], [samebits.Generator()])
    def test_a_draw_raises_under_graph_capture(self, generator):
        with (
            mock.patch("torch.cuda.is_initialized", return_value=True),
            mock.patch("torch.cuda.is_current_stream_capturing", return_value=True),
            self.assertRaisesRegex(samebits.Error, "dropout: a CUDA graph cannot capture"),
        ):
            samebits.dropout(torch.ones(3), generator=generator)

    @parameterized.parameters(
        ("dtype must be a floating one", lambda: samebits.rand(2, dtype=torch.int64)),
        ("negative", lambda: samebits.randn(-2)),
        ("give the shape once", lambda: samebits.randn(2, size=[2])),
        ("gain must be finite", lambda: init.xavier_normal_(torch.empty(2, 2), math.nan)),
        ("generator must be", lambda: samebits.rand(2, generator=7)),
        ("seed must fit 64 bits", lambda: seeded(2**64)),
        ("seed must be an integer", lambda: seeded(0.5)),
        ("16 bytes", lambda: seeded().set_state(b"short")),
        (r"p must lie in \[0, 1\]", lambda: samebits.dropout(torch.ones(2), 1.5)),
        ("bounds must be in order", lambda: init.uniform_(torch.empty(2), 1, 0)),
        ("a finite float32 apart", lambda: init.uniform_(torch.empty(2), -3e38, 3e38)),
        ("at least 0", lambda: init.normal_(torch.empty(2), 0, -1)),
        ("at least 2 dims", lambda: init.xavier_normal_(torch.empty(2))),
        ("mode must be", lambda: init.kaiming_normal_(torch.empty(2, 2), mode="fan")),
    )
    def test_errors(self, message, call):
        with self.assertRaisesRegex(samebits.Error, message):
            call()


def noisy(x):
    return samebits.dropout(samebits.tanh(samebits.dropout(x, 0.3)), 0.3)


def seeded_run(function):
    torch.manual_seed(0)
    x = samebits.randn(200, requires_grad=True)
    y = function(x)
    y.backward(torch.ones(200))
    return y, x.grad, samebits.rand(3)


class DropoutTest(parameterized.TestCase):
    @parameterized.parameters(False, True)
    def test_the_gradient_has_the_mask(self, inplace):
        x = torch.ones(10_000, requires_grad=True)
        y = samebits.dropout(x.clone(), 0.75, inplace=inplace, generator=seeded())
        y.backward(torch.ones(10_000))
        bits.assert_same(y, (samebits.rand(10_000, generator=seeded()) >= 0.75) * 4.0)
        bits.assert_same(x.grad, y)
        plain = torch.ones(10_000)
        bits.assert_same(samebits.dropout(plain, 0.75, inplace=inplace, generator=seeded()), y)
        self.assertEqual(torch.equal(plain, y), inplace)

    def test_it_draws_nothing_when_off(self):
        x, state = torch.ones(3), torch.get_rng_state()
        self.assertIs(samebits.dropout(x, 0.5, training=False), x)
        self.assertIs(samebits.dropout(x, 0.0), x)
        bits.assert_same(torch.get_rng_state(), state)

    @parameterized.parameters(False, True)
    def test_activation_checkpointing_replays_the_masks(self, reentrant):
        replayed = seeded_run(lambda x: checkpoint(noisy, x, use_reentrant=reentrant))
        bits.assert_same(replayed, seeded_run(noisy))

    @pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
    def test_compiled_draws_are_the_eager_ones(self):
        def function(x):
            samebits.rand(2)  # Unused, but it moves the generator on.
            return samebits.linear(noisy(x), samebits.randn(200, 200))

        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        bits.assert_same(seeded_run(compiled), seeded_run(function))


class InitTest(parameterized.TestCase):
    @parameterized.parameters(
        ("uniform_", -1.0, 3.0),
        ("normal_", 2.0, 0.5),
        ("trunc_normal_", 0.5, 2.0, -1.0, 4.0),
        ("xavier_uniform_", 2.0),
        ("xavier_normal_", 2.0),
        ("kaiming_uniform_", 0.5, "fan_out"),
        ("kaiming_normal_", 0, "fan_in", "tanh"),
        ("orthogonal_", 2.0),
        ("constant_", 0.1),
    )
    def test_has_torchs_distribution_and_ignores_the_rounding_mode(self, name, *arguments):
        def ours():
            torch.manual_seed(0)
            return getattr(init, name)(torch.nn.Parameter(torch.empty(50, 100, 8)), *arguments)

        found = ours().detach()
        theirs = getattr(torch.nn.init, name)(torch.empty(50, 100, 8), *arguments)
        shares = torch.tensor([0.02, 0.25, 0.5, 0.75, 0.98])
        tolerance = 0.08 * theirs.std().item()
        torch.testing.assert_close(
            found.quantile(shares), theirs.quantile(shares), atol=tolerance, rtol=0
        )
        with bits.rounding_upwards():
            again = ours()
        bits.assert_same(again, found)

    @parameterized.parameters((7, 30), (30, 7), (20, 20))
    def test_orthogonal(self, *shape):
        q = init.orthogonal_(torch.empty(shape, dtype=torch.float64))
        gram = q @ q.T if shape[0] <= shape[1] else q.T @ q
        torch.testing.assert_close(gram, torch.eye(min(shape)).double(), atol=1e-14, rtol=0)

    @parameterized.parameters("linear", "conv2d", "tanh", "relu", "leaky_relu", "selu")
    def test_gains_are_torchs(self, name):
        self.assertAlmostEqual(init.calculate_gain(name), torch.nn.init.calculate_gain(name), 14)

    def test_backward_notices_a_fill(self):
        weight = torch.ones(3, requires_grad=True)
        result = samebits.log(weight)
        init.uniform_(weight)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            result.backward(torch.ones(3))
