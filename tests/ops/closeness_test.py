"""isclose, allclose, and the comparisons of samebits.testing."""

import itertools
import math

import numpy as np
import torch
from absl.testing import parameterized

import samebits
from samebits import allclose, isclose
from samebits._catalogue.inputs import Inputs
from samebits._core import dtypes, native
from samebits.testing import assert_close, assert_same_bits, compare
from tests import bits
from tests.references import closeness as exact

INF, NAN = math.inf, math.nan


def edges(name):
    """Small numbers that every dtype shares, and those at the limits of this one."""
    if name == "bool":
        return np.array([False, True])
    if name in dtypes.INTEGERS:
        limits = np.iinfo(name)
        values = [0, 1, 3, 2**24 + 1, 2**53 + 1, 2**63 - 1, 2**63, limits.min, limits.max]
        return np.array([x for x in values if x <= limits.max], name)
    if name == "bfloat16":
        return Inputs("", name).specials()
    largest = float(np.finfo(name).max)
    values = [0, -0.0, 1, 2.5, 2.0**24, 2.0**53, 2.0**63, 2.0**64, largest, -largest]
    values = [x for x in values if x <= largest] + [INF, NAN]
    return np.array(values + [3 + 4j, complex(largest, largest)] * ("complex" in name), name)


class ClosenessTest(parameterized.TestCase):
    @parameterized.parameters(
        (np.int32(2**24 + 1), np.int32(2**24), 0, 0.5, False),
        (np.uint8(3), np.uint8(4), 0, 1, True),
        (np.True_, np.False_, 0, 1, True),
        (np.float16(6e4), np.float16(-6e4), 2, 0, True),
        (np.float16(6e4), np.float16(-6e4), 1.5, 0, False),
        (np.float32(3e38), np.float32(-3e38), 2, 0, True),
        (np.float32(3e38), np.float32(-3e38), 1.5, 0, False),
        (np.float32(1), np.float32(1e-40), 1e39, 0, False),
        (np.complex64(complex(2, INF)), np.complex64(complex(2, INF)), 0, 0, True),
        (np.complex64(complex(INF, INF)), np.complex64(complex(INF, -INF)), 1, 1, False),
        (np.float16(1), np.float32(1), 0, 0, True),
        (np.int64(2**53 + 1), np.float64(2**53), 0, 0.5, False),
        (np.int64(-1), np.uint64(2**64 - 1), 0, 2.0**64, True),
        (np.int64(-2), np.uint64(2**64 - 1), 0, 2.0**64, False),
        (np.float64(1), np.float64(INF), INF, INF, False),
    )
    def test_known_answers(self, a, b, rtol, atol, answer):
        self.assertIs(isclose(a, b, rtol, atol).item(), answer)
        self.assertIs(allclose(a, b, rtol, atol), answer)

    def test_broadcasts(self):
        close = isclose(torch.tensor(NAN), torch.tensor([NAN, 1]), equal_nan=True)
        self.assertEqual(close.tolist(), [True, False])
        self.assertTrue(allclose(torch.ones(3, 1, requires_grad=True), torch.ones(3)))
        self.assertTrue(allclose(torch.ones(0), torch.zeros(1)))

    def test_errors(self):
        x = torch.ones(2)
        for function, name, value in itertools.product(
            (isclose, allclose), ("rtol", "atol"), (-1e-9, NAN)
        ):
            with self.assertRaisesRegex(samebits.Error, f"{name} must be zero or more"):
                function(x, x, **{name: value})
        with self.assertRaisesRegex(samebits.Error, "must broadcast"):
            allclose(x, torch.ones(3))

    @parameterized.parameters(*dtypes.NAMES)
    def test_every_pair_of_dtypes_follows_exact_arithmetic(self, name):
        for other in dtypes.NAMES:
            a, b = np.broadcast_arrays(edges(name)[:, None], edges(other))
            for tolerance in [(0, 0, True), (0, 1.25, False), (1.75, 0, False)]:
                bits.assert_same(isclose(a, b, *tolerance), exact.isclose(a, b, *tolerance))

    @parameterized.parameters("float32", "float64")
    def test_floats_give_torchs_answers_at_the_boundary(self, dtype):
        new = Inputs("boundary", dtype)
        b = torch.from_numpy(new.spiked(new.uniform(20_000, exponent=3), 100))
        for rtol, atol in [(1e-5, 1e-8), (0.3, 0.1), (0, 0.7)]:
            a = b + (atol + rtol * b.abs())
            expected = torch.isclose(a, b, rtol, atol)
            self.assertBetween(expected.float().mean(), 0.05, 0.95)
            for _ in bits.other_settings():
                bits.assert_same(isclose(a, b, rtol, atol), expected)

    def test_allclose_sees_a_mismatch_anywhere(self):
        a = np.ones((7, 10_001), np.float32)
        for _ in bits.other_settings():
            for place in (0, 1023, 1024, 35_008, a.size - 1):
                b = a.copy()
                b.flat[place] = 2
                self.assertFalse(allclose(a, b) or allclose(a.T, b.T))

    def test_allclose_stops_early(self):
        endless = np.broadcast_to(np.float32(0), 2**45)
        self.assertFalse(allclose(endless, np.float32(1)))

    def test_compiles(self):
        def function(a, b):
            return isclose(a, b, 0.1), allclose(a, b, 0.1)

        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        a = torch.tensor([1.0, 2.0])
        for b in (a, a.flip(0)):
            assert_same_bits(compiled(a, b), function(a, b))
        for op in (torch.ops.samebits.isclose, torch.ops.samebits.allclose):
            torch.library.opcheck(op, (a, a[:, None], 0.1, 0.0, False))


class CompareTest(parameterized.TestCase):
    def test_report(self):
        actual = torch.tensor([[1, 2.0000002], [5, 4]])
        found = compare(actual, np.float32([[1, 2], [4, 4]]))
        self.assertEqual(
            (found.count, found.total, found.first, found.worst), (2, 4, (0, 1), (1, 0))
        )
        self.assertEqual((found.absolute, found.relative, found.ulps), (1, 0.25, 2**21))
        self.assertEqual(
            str(found),
            "2 of 4 elements differ (50.0%)\n"
            "  first at (0, 1): 2.000000238418579, expected 2.0\n"
            "  worst at (1, 0): 5.0, expected 4.0\n"
            "  largest distance: 1 absolute, 0.25 relative, 2097152 ULP",
        )
        self.assertEqual(compare(actual, actual + 1e-3, rtol=0, atol=1e-2).count, 0)

    def test_threads_agree_on_the_first_and_the_worst(self):
        a, b = np.zeros(100_000, np.int16), np.zeros(100_000, np.int16)
        a[[70_000, 40_000, 99_999, 9]] = 5, 5, -5, 1
        for _ in bits.other_settings():
            self.assertEqual(native.raw["compare"](a, b), (4, (9,), (40_000,), 5, INF, 5))

    def test_nests(self):
        actual = {"w": [torch.ones(2), torch.tensor([1, 9])], "step": 3, "name": "a"}
        expected = {"name": "a", "w": (torch.tensor([1, 1.5]), torch.tensor([1, 2])), "step": 3}
        found = compare(actual, expected)
        self.assertEqual((found.count, found.first, found.worst), (2, ("w", 0, 1), ("w", 1, 1)))
        with self.assertRaisesRegex(AssertionError, r"(?s)\['w'\]\[0\]: 1 of 2.*\['w'\]\[1\]"):
            assert_close(actual, expected)
        state = torch.nn.BatchNorm1d(2).state_dict()
        assert_same_bits(state, {key: value.numpy() for key, value in state.items()})

    @parameterized.parameters(
        (torch.ones(3, 1), torch.ones(3), r"shape \(3, 1\), expected \(3,\)"),
        (torch.ones(3), torch.ones(3).double(), "dtype float32, expected float64"),
        ({"a": 1}, {"b": 1}, r"(?s)\['b'\]: only in expected.*\['a'\]: only in actual"),
        ([1, 2], [1], "length 2, expected 1"),
        (None, torch.ones(1), "NoneType, expected Tensor"),
        (["x"], ["y"], "'x', expected 'y'"),
    )
    def test_forms_must_match(self, actual, expected, message):
        for check in (assert_close, assert_same_bits):
            with self.assertRaisesRegex(AssertionError, message):
                check(actual, expected)
        if "dtype" not in message:
            with self.assertRaisesRegex(samebits.Error, message):
                compare(actual, expected)

    def test_bits_are_stricter_than_values(self):
        nans = np.uint32([0x7FC00000, 0x7FC00001]).view(np.float32)
        assert_same_bits(nans, nans)
        assert_close(nans, nans[::-1], equal_nan=True)
        for check, pair, message in [
            (
                assert_same_bits,
                (nans, nans[::-1]),
                r"nan \(0x7fc00000\), expected nan \(0x7fc00001",
            ),
            (assert_same_bits, (0.0, -0.0), "0.0, expected -0.0"),
            (assert_close, (nans, nans), "2 of 2"),
            (assert_close, (NAN, 1.0), "inf absolute, inf relative, inf ULP"),
        ]:
            with self.assertRaisesRegex(AssertionError, message):
                check(*pair)

    @parameterized.parameters(*dtypes.REALS, "complex64", "complex128", "int32")
    def test_default_tolerances_are_torchs(self, name):
        def passes(check, *pair):
            try:
                check(*pair)
            except AssertionError:
                return False
            return True

        for base, power in itertools.product((0, 1000), range(-30, 8)):
            pair = torch.tensor([base + 2.0**power, base], dtype=float).to(getattr(torch, name))
            self.assertEqual(passes(assert_close, *pair), passes(torch.testing.assert_close, *pair))
