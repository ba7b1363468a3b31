"""Products in half precision are those of float32, rounded once."""

import itertools

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import samebits
from samebits._catalogue.inputs import HALVES, Inputs, laid_out
from samebits._core import dtypes, native
from tests.bits import assert_same, other_settings
from tests.references.halves import narrowed
from tests.references.wide import as_single

LAYOUTS = st.sampled_from(["plain", "transposed", "gapped", "reversed", "offset", "unaligned"])
TURNS = list(itertools.product(["plain", "transposed"], repeat=2))


def assert_as_in_float32(a, b, turns=TURNS):
    """Before the rounding too, which would hide most wrong sums."""
    single = samebits.matmul(as_single(a), as_single(b))
    rounded = narrowed(single, dtypes.name_of(a.dtype))
    for layouts in turns:
        operands = list(map(laid_out, (a, b), layouts))
        assert_same(native.raw["_unrounded_matmul"](*operands), single)
        assert_same(samebits.matmul(*operands), rounded)
    return single


def with_exponents(new, shape, low, high):
    """bfloat16 with any signs and fractions, and exponent fields from `low` to `high`."""
    fields = (low + new.words(*shape) % (high - low + 1)).astype(np.uint16)
    return (new.bits(*shape).view(np.uint16) & 0x807F | fields << 7).view(new.dtype)


@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=80)
@hypothesis.given(
    st.integers(1, 6) | st.integers(1, 110),
    st.integers(0, 900),
    st.integers(1, 300),
    st.tuples(LAYOUTS, LAYOUTS),
    st.sampled_from(HALVES),
)
def test_any_size_and_layout(m, k, n, layouts, dtype):
    new = Inputs(f"{m} {k} {n}", dtype)
    a, b = new.uniform(m, k), new.uniform(k, n)
    for _ in other_settings():
        assert_as_in_float32(a, b, [layouts])


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "size", [(530, 131, 1100), (270, 4231, 530), (3, 8300, 200), (2, 9, 70_000)]
)
def test_many_blocks_and_groups(size, dtype):
    (m, k, n), new = size, Inputs("blocks", dtype)
    x, weight, bias = new.uniform(m, k), new.uniform(n, k), new.uniform(n)
    assert_as_in_float32(x, weight.T)
    expected = narrowed(samebits.linear(*map(as_single, (x, weight, bias))), dtype)
    assert_same(samebits.linear(x, weight, bias), expected)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 50])
def test_unaligned_weights_either_way_round(rows, dtype):
    new = Inputs("unaligned", dtype)
    x, square = new.uniform(rows, 131), laid_out(new.uniform(131, 131), "unaligned")
    for _ in other_settings():
        for b in (square, square.T, square[:, :1]):
            assert_as_in_float32(x, b, [("plain", "plain")])


@pytest.mark.parametrize("dtype", HALVES)
def test_every_number_is_widened_exactly(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtypes.for_numpy(dtype)).reshape(-1, 1)
    b = np.zeros((2**16, 16), every.dtype)
    np.put_along_axis(b, np.arange(2**16)[:, None] % 16, every, 1)
    for _ in other_settings():
        for rows in (1, 5):
            assert_as_in_float32(narrowed(np.ones((rows, 16)), dtype), b.T, TURNS[:2])


@pytest.mark.parametrize("depth", [1, 2, 7, 129])
def test_sums_on_both_sides_of_the_subnormal_numbers(depth):
    """vdpbf16ps would flush those, so it must run only where there are none."""
    new, tiny, found = Inputs("tiny", "bfloat16"), np.finfo(np.float32).tiny, set()
    for total, field in itertools.product(range(124, 146), (1, 70)):
        a = with_exponents(new, (12, depth), field, field)
        b = with_exponents(new, (depth, 70), total - field, total - field)
        single = assert_as_in_float32(a, b)
        found.add(bool(((single != 0) & (abs(single) < tiny)).any()))
    assert found == {False, True}


@pytest.mark.parametrize("total", [141, 142])
def test_the_least_that_cancellation_can_leave(total):
    """(1 + 2⁻⁷)² − (1 + 2⁻⁶) is 2⁻¹⁴. With exponent fields that add up to 141, that is 2⁻¹²⁷."""
    a = np.array([[70 << 7 | 1, 70 << 7 | 2]] * 6, np.uint16)
    b = np.array([[total - 70 << 7 | 1] * 16, [total - 70 << 7 | 0x8000] * 16], np.uint16)
    single = assert_as_in_float32(a.view(dtypes.BFLOAT16), b.view(dtypes.BFLOAT16))
    assert (single == 2.0 ** (total - 268)).all()


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("place", [(0, 0), (1, 16), (20, 1000), (69, 1000), (69, 3), (33, 775)])
def test_one_subnormal_factor_anywhere(side, place):
    new = Inputs("lone", "bfloat16")
    lone = np.zeros((70, 1001), np.uint16)
    lone[place] = 0x8001
    operands = [lone.view(new.dtype), with_exponents(new, (70, 1001), 200, 210)]
    assert assert_as_in_float32(operands[side], operands[1 - side].T).any()


@pytest.mark.parametrize("fields", [(71, 254), (185, 195), (100, 150)])
@pytest.mark.parametrize("depth", [2, 5, 131])
def test_overflow_infinities_and_nans(fields, depth):
    new = Inputs("wild", "bfloat16")
    a, b = (with_exponents(new, shape, *fields) for shape in ((30, depth), (depth, 70)))
    assert_as_in_float32(a, b)
    marks = np.array([0, 0x8000, 0x7F80, 0xFF80, 0x7F81, 0xFFFF], np.uint16).view(new.dtype)
    for each in (a, b):
        each.flat[new.words(24) % each.size] = np.resize(marks, 24)
    single = assert_as_in_float32(a, b)
    assert np.isnan(single).any()
    assert np.isinf(single).any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (samebits.matmul, [(2, 1, 9, 140), (3, 140, 20)]),
        (samebits.matmul, [(140,), (2, 140, 3)]),
        (samebits.linear, [(3, 50, 33), (70, 33), (70,)]),
    ],
)
def test_gradients_are_rounded_once(function, shapes, dtype):
    torch.manual_seed(0)
    halves = [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]
    ours, theirs = function(*halves), function(*(each.float() for each in halves)).to(dtype)
    grad = torch.randn_like(ours)
    samebits.testing.assert_same_bits(
        *([y.detach(), *torch.autograd.grad(y, halves, grad)] for y in (ours, theirs))
    )


def test_operands_must_have_one_dtype():
    x = torch.ones(2, 2, dtype=torch.bfloat16)
    with pytest.raises(TypeError, match="other must be bfloat16 as input is, got float16"):
        samebits.matmul(x, x.half())
    with pytest.raises(TypeError, match="bias must be bfloat16 as input is, got float32"):
        samebits.linear(x, x, torch.ones(2))
