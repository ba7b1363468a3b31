"""flip and roll, and the copies behind them."""

import random

import numpy as np
import torch
from absl.testing import parameterized

import samebits
from samebits import flip, roll
from samebits._catalogue.inputs import Inputs
from samebits._core import dtypes, native
from samebits.testing import assert_same_bits, gradcheck, gradgradcheck
from tests import bits


def any_view(generator, new):
    """Any bits, with dims that are permuted, sliced and reversed."""
    shape = [generator.choice([1, 2, 3, 4, 5, 8, 17]) for _ in range(generator.randint(0, 2))]
    shape += [generator.choice([3, 16, 33, 70, 131]) for _ in range(generator.randint(1, 2))]
    generator.shuffle(shape)
    view = new.bits(*shape)[tuple(np.s_[:: generator.choice([1, 1, 1, -1, 2])] for _ in shape)]
    order = generator.sample(range(len(shape)), len(shape))
    return view.transpose(order) if generator.random() < 0.4 else view


class RearrangeTest(parameterized.TestCase):
    def test_known_results(self):
        matrix = torch.arange(6).view(2, 3)
        for dims in (1, -1, [1], np.int64(1)):
            self.assertEqual(flip(matrix, dims).tolist(), [[2, 1, 0], [5, 4, 3]])
        for x, result in [(matrix, flip(matrix, ())), (matrix[1, 1], flip(matrix[1, 1], (0,)))]:
            assert_same_bits(result, x)
            self.assertNotEqual(result.data_ptr(), x.data_ptr())
        self.assertEqual(roll(torch.empty(2, 0), 3, 1).shape, (2, 0))
        self.assertEqual(roll(torch.tensor(7), 3).item(), 7)
        self.assertEqual(roll(torch.arange(3), -(2**63), 0).tolist(), [2, 0, 1])
        self.assertEqual(flip(torch.tensor([1 + 2j]).conj().imag, 0).tolist(), [-2])

    @parameterized.parameters(
        (flip, [(1, -1)], ValueError, "more than once"),
        (flip, [(2,)], IndexError, r"lie in \[-2, 1\]"),
        (flip, [(0.5,)], TypeError, "dims"),
        (roll, [1, -3], IndexError, "lie in"),
        (roll, [(1, 2), 0], ValueError, "one shift for each dim"),
        (roll, [(1, 2)], ValueError, "one shift for each dim"),
        (roll, [2**63], ValueError, "does not fit"),
    )
    def test_errors(self, function, args, kind, message):
        with self.assertRaisesRegex(kind, message) as raised:
            function(torch.ones(2, 3), *args)
        self.assertIsInstance(raised.exception, samebits.Error)

    @parameterized.parameters("uint8", "float16", "float32", "complex64", "complex128")
    def test_any_layout_matches_numpy(self, dtype):
        generator, new = random.Random(dtype), Inputs("rearrange", dtype)
        for _ in bits.other_settings():
            for _ in range(60):
                x = any_view(generator, new)
                dims = generator.sample(range(-x.ndim, 0), generator.randint(1, x.ndim))
                shifts = [generator.randint(-200, 200) for _ in dims]
                bits.assert_same(flip(x, dims), np.flip(x, dims))
                bits.assert_same(roll(x, shifts, dims), np.roll(x, shifts, dims))
                bits.assert_same(roll(x, shifts[0]), np.roll(x, shifts[0]))
                out = np.flip(np.empty(x.shape, dtype, generator.choice("CF")), dims)
                bits.assert_same(native.raw["copy"](x, out), x)

    @parameterized.parameters(*dtypes.NAMES)
    def test_every_dtype_matches_torch(self, name):
        x, dtype = torch.arange(60).view(3, 4, 5) % 7, getattr(torch, name)
        assert_same_bits(flip(x.to(dtype), (2, 0)), x.flip(2, 0).to(dtype))
        assert_same_bits(roll(x.to(dtype), (1, -2), (2, 0)), x.roll((1, -2), (2, 0)).to(dtype))

    @parameterized.parameters(torch.float64, torch.complex128)
    def test_gradients(self, dtype):
        x = torch.arange(6).view(2, 3).to(dtype).requires_grad_()

        def function(x):
            return flip(x * x, 1) * x, roll(x * x, (1, 2), (0, 1)) * x, roll(x * x, 2) * x

        for check in (gradcheck, gradgradcheck, torch.autograd.gradgradcheck):
            self.assertTrue(check(function, x))

    def test_compiles(self):
        def function(x):
            return roll(flip(x, 0), 2, 1), roll(x, -1)

        x = torch.arange(12.0).view(3, 4).requires_grad_()
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        assert_same_bits(compiled(x), function(x))
        torch.library.opcheck(torch.ops.samebits.flip, (x, [1]))
        torch.library.opcheck(torch.ops.samebits.roll, (x, [1], [0]))
