"""arange and linspace."""

import itertools
import math
import random
import subprocess
import sys

import numpy as np
import torch
from absl.testing import parameterized
from torch._subclasses import FakeTensorMode

import samebits
from samebits import arange, linspace
from samebits._core import dtypes
from samebits.testing import assert_close, assert_same_bits
from tests import bits
from tests.references import ranges as exact

MAX = sys.float_info.max


def any_double(generator):
    exponent = generator.choice([generator.randint(-1074, 1023), -1070, 0, 3, 1023])
    return math.ldexp(generator.uniform(-2, 2), exponent)


class RangesTest(parameterized.TestCase):
    def test_known_aranges(self):
        self.assertLen(arange(-4, 4, 0.01, dtype=torch.float32), 800)
        for end in (1.5, 3.2):
            self.assertEqual(arange(0, end, 0.1)[9].item(), 0.8999999761581421)
        for _ in bits.other_settings():
            self.assertEqual(arange(0, 10000, 0.1)[33329].item(), 3332.89990234375)
        halves = arange(241, 273, dtype=torch.bfloat16)
        self.assertEqual(halves[15:20].tolist(), [256, 256, 258, 260, 260])
        self.assertEqual(arange(0, 2.5, 1, dtype=torch.int64).tolist(), [0, 1, 2])
        self.assertEqual(arange(0, 2**54 + 1, 2**54).tolist(), [0, 2**54])
        self.assertEqual(arange(2**64 - 1, 2**64, dtype=np.uint64).tolist(), [2**64 - 1])
        self.assertEqual(arange(0, 1e-300, 1e300).tolist(), [0])
        self.assertEqual(arange(2.0**60, 2**60 + 1, dtype=torch.int64).tolist(), [2**60])
        self.assertEqual(arange(1, 1.3, 0.1, dtype=torch.float64)[-1].item(), 1.3)

    def test_known_linspaces(self):
        self.assertEqual(linspace(-1, 1, 101)[50].item(), 0)
        truncated = linspace(3.7, -3, 10, dtype=torch.int64)
        self.assertEqual(truncated.tolist(), [3, 2, 2, 1, 0, 0, 0, -1, -2, -3])
        self.assertEqual(linspace(-MAX, MAX, 3, dtype=np.float64).tolist(), [-MAX, 0, MAX])
        self.assertEqual([linspace(2, 5, n).tolist() for n in range(3)], [[], [2], [2, 5]])
        long = linspace(2**60 + 1, 2**60 + 5, 5, dtype=torch.int64)
        self.assertEqual(long.tolist(), list(range(2**60 + 1, 2**60 + 6)))

    @parameterized.parameters(
        (arange, (0, 2, 0.5), {"dtype": torch.int32}, "must be whole"),
        (arange, (126, 130), {"dtype": torch.int8}, "129 does not fit int8"),
        (arange, (-1, 3), {"dtype": np.uint8}, "-1 does not fit uint8"),
        (arange, (0, 1e5), {"dtype": torch.float16}, "does not fit float16"),
        (arange, (-1e-200,), {}, "must lead from start to end"),
        (arange, (-1e-200,), {"device": "meta"}, "must lead from start to end"),
        (arange, (0, 1, 0), {}, "must not be zero"),
        (arange, (0, math.inf), {}, "end must be finite"),
        (arange, (0, 1, math.nan), {}, "step must be finite"),
        (arange, (0, 1, 1e-300), {}, "length"),
        (arange, (2**62,), {}, "length"),
        (arange, (2**65,), {}, "64 bits"),
        (arange, (2**50,), {}, "cannot allocate"),
        (arange, (), {}, "end must be a number"),
        (arange, (torch.ones(2),), {}, "expected a number"),
        (arange, (3,), {"dtype": torch.bool}, "dtype must be"),
        (arange, (3,), {"dtype": "float32"}, "dtype must be"),
        (arange, (3,), {"requires_grad": True}, "int64 cannot require"),
        (arange, (3,), {"device": "nowhere"}, "cannot use device"),
        (arange, (3,), {"dtype": np.int8, "device": "cuda"}, "NumPy array has no"),
        (arange, (3,), {"out": torch.empty(4)}, "out must have shape"),
        (arange, (3,), {"out": torch.empty(3), "dtype": torch.int8}, "out must be"),
        (linspace, (0, math.inf, 3), {}, "end must be finite"),
        (linspace, (0, 1, -1), {}, "steps must lie"),
        (linspace, (0, 1, 2.0), {}, "steps must be an integer"),
        (linspace, (0, 256, 3), {"dtype": torch.uint8}, "256 does not fit"),
        (linspace, (0, 1e39, 3), {}, "does not fit float32"),
    )
    def test_errors(self, function, args, keywords, message):
        with self.assertRaisesRegex(samebits.Error, message):
            function(*args, **keywords)

    @parameterized.parameters(*dtypes.REALS)
    def test_floats_follow_exact_arithmetic(self, name):
        generator, dtype = random.Random(name), getattr(torch, name)
        for _ in range(60):
            start, end = (
                generator.uniform(-9, 9) * 2.0 ** generator.randint(-28, 12) for _ in "ab"
            )
            steps = generator.randint(1, 50)
            step = (end - start) / generator.uniform(0.5, 50)
            self.assertEqual(
                arange(start, end, step, dtype=dtype).tolist(), exact.arange(start, end, step, name)
            )
            self.assertEqual(
                linspace(start, end, steps, dtype=dtype).tolist(),
                exact.linspace(start, end, steps, name),
            )
            wide = {"dtype": torch.float64}
            assert_close(arange(start, end, step, **wide), torch.arange(start, end, step, **wide))
            assert_close(
                linspace(start, end, steps, **wide), torch.linspace(start, end, steps, **wide)
            )

    @parameterized.parameters(*dtypes.INTEGERS)
    def test_integers_are_exact(self, name):
        generator, limits = random.Random(name), np.iinfo(name)
        for _ in range(100):
            start, end = (generator.randint(limits.min, limits.max) for _ in "ab")
            step = (end - start) // generator.randint(1, 40) or 1
            made = arange(start, end, step, dtype=np.dtype(name))
            self.assertEqual((made.dtype, made.tolist()), (name, list(range(start, end, step))))
            values = linspace(start, end, generator.randint(2, 40), dtype=np.dtype(name)).tolist()
            self.assertEqual((values[0], values[-1]), (start, end))
            self.assertEqual(values, sorted(values, reverse=start > end))

    def test_linspace_keeps_its_promises_at_any_scale(self):
        generator = random.Random(0)
        for _ in range(3000):
            start, end, steps = (
                any_double(generator),
                any_double(generator),
                generator.randint(2, 60),
            )
            values = linspace(start, end, steps, dtype=np.float64).tolist()
            self.assertEqual((values[0], values[-1]), (start, end))
            self.assertEqual(values, sorted(values, reverse=start > end))
            symmetric = linspace(-end, end, steps, dtype=np.float64)
            self.assertEqual(symmetric.tolist(), (-symmetric[::-1]).tolist())

    def test_arguments_mean_what_they_do_in_torch(self):
        for args in [(5,), (5.0,), (1, np.int32(4)), (torch.tensor(1), 4, np.float32(0.5))]:
            assert_same_bits(arange(*args), torch.arange(*args))
        assert_same_bits(arange(end=3, dtype=float), torch.arange(end=3, dtype=float))
        self.assertTrue(linspace(0, 1, 3, requires_grad=True).requires_grad)
        for out in (torch.empty(0), torch.empty(6)[::2], np.empty(3, np.float32)):
            self.assertIs(arange(3, out=out), out)
            assert_same_bits(out, torch.arange(3.0))

    def test_torch_defaults_are_followed(self):
        self.assertEqual(arange(2.0).dtype, torch.float32)
        torch.set_default_dtype(torch.float64)
        self.addCleanup(torch.set_default_dtype, torch.float32)
        self.assertEqual((arange(2.0).dtype, linspace(0, 1, 2).dtype), (torch.float64,) * 2)
        with torch.device("meta"):
            self.assertEqual((arange(7).device.type, arange(7).shape), ("meta", (7,)))
        with FakeTensorMode():
            self.assertEqual(arange(0, 1, 0.25).shape, (4,))
        with torch.autocast("cpu"):
            self.assertEqual(arange(2, dtype=torch.bfloat16).dtype, torch.bfloat16)

    def test_numpy_alone_needs_no_torch(self):
        code = (
            "import sys, numpy, samebits; x = samebits.arange(3, dtype=numpy.int8);"
            "samebits.testing.assert_close(x, x); assert 'torch' not in sys.modules"
        )
        subprocess.run([sys.executable, "-c", code], check=True)

    def test_compiles(self):
        def function(x):
            return arange(x.shape[0]), arange(0.1, 2, 0.3), linspace(0, 1, x.shape[0])

        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        for size in (3, 5, 8):
            assert_same_bits(compiled(torch.empty(size)), function(torch.empty(size)))
        for name, dtype in itertools.product(("arange", "linspace"), (torch.int8, torch.half)):
            like = torch.empty(0, dtype=dtype)
            torch.library.opcheck(getattr(torch.ops.samebits, name), (1, 9.5, 2, like))
