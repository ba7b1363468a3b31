"""matmul and linear."""

import hypothesis
import numpy as np
import pytest
import torch
from absl.testing import parameterized
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import samebits
from samebits._catalogue.inputs import Inputs, laid_out
from tests.bits import assert_same, other_settings
from tests.references.matmul import check_product, dot

SEEDED = hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=60)
LAYOUTS = st.sampled_from(["plain", "transposed", "gapped", "reversed", "offset", "unaligned"])
SHAPES = mutually_broadcastable_shapes(
    signature=np.matmul.signature, max_dims=2, max_side=3, min_side=0
)


@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("transposed", [False, True])
def test_unaligned_weights_are_read_in_place(rows, transposed):
    new = Inputs("unaligned", "float32")
    a, weight = new.uniform(rows, 131), new.uniform(*((70, 131) if transposed else (131, 70)))
    operands = [each.T if transposed else each for each in (weight, laid_out(weight, "unaligned"))]
    for _ in other_settings():
        for columns in (70, 1):
            assert_same(*(samebits.matmul(a, b[:, :columns]) for b in operands))


@SEEDED
@hypothesis.given(
    st.integers(1, 110),
    st.integers(0, 600),
    st.integers(1, 300),
    st.tuples(LAYOUTS, LAYOUTS),
    st.sampled_from(["float32", "float64"]),
)
def test_any_size_and_layout_keeps_the_order(m, k, n, layouts, dtype):
    new = Inputs(f"{m} {k} {n}", dtype)
    a, b = new.uniform(m, k), new.uniform(k, n)
    expected = samebits.matmul(a, b)
    check_product(a, b, None, expected, budget=3000)
    for _ in other_settings():
        assert_same(samebits.matmul(*map(laid_out, (a, b), layouts)), expected)


@SEEDED
@hypothesis.given(SHAPES)
def test_values_and_gradients_broadcast_as_in_torch(shapes):
    torch.manual_seed(0)
    operands = [
        torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes.input_shapes
    ]
    ours, theirs = samebits.matmul(*operands), torch.matmul(*operands)
    torch.testing.assert_close(ours, theirs)
    grad = torch.randn_like(theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, operands, grad) for y in (ours, theirs)))


class MatmulTest(parameterized.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    @parameterized.product(k=[4096, 4097, 12_500], dtype=["float32", "float64"])
    def test_order_past_a_group(self, k, dtype):
        new = Inputs("groups", dtype)
        x, weight, bias = new.uniform(2, k), new.uniform(3, k), new.uniform(3)
        expected = [[dot(row, w, b) for w, b in zip(weight, bias, strict=True)] for row in x]
        assert_same(samebits.linear(x, weight, bias), np.array(expected))

    def test_large_product_past_a_group(self):
        """Two blocks of columns, and more rows than can have their first group set aside."""
        a, b = (torch.randn(shape, dtype=torch.float64) for shape in ((530, 4200), (4200, 520)))
        whole = samebits.matmul(a, b)
        assert_same(whole[500:], samebits.matmul(a[500:], b))
        assert_same(whole[:, 250:270], samebits.matmul(a, b[:, 250:270]))

    @parameterized.product(
        size=[(259, 4200), (1024, 200), (4230, 140)], dtype=["float32", "float64"]
    )
    def test_few_rows_match_many(self, size, dtype):
        """Up to eight rows stream the weights, whichever way those lie."""
        k, n = size
        new = Inputs("few rows", dtype)
        x, weight, bias = new.uniform(13, k), new.uniform(n, k), new.uniform(n)
        expected = samebits.linear(x, weight, bias)
        for laid in (weight, laid_out(weight, "transposed")):
            for _ in other_settings():
                for m in range(1, 10):
                    assert_same(samebits.linear(x[:m], laid, bias), expected[:m])

    def test_rows_columns_and_trailing_zeros_do_not_matter(self):
        a, b = torch.randn(50, 300), torch.randn(300, 70)
        whole = samebits.matmul(a, b)
        assert_same(samebits.matmul(a[7], b), whole[7])
        assert_same(samebits.matmul(a, b[:, 3]), whole[:, 3])
        assert_same(
            samebits.matmul(a.reshape(5, 10, 300), b.expand(5, -1, -1)).flatten(0, 1), whole
        )
        pad = torch.nn.functional.pad
        assert_same(samebits.matmul(pad(a, (0, 4000)), pad(b, (0, 0, 0, 4000))), whole)

    def test_a_weight_gradient_is_one_dot_product(self):
        x, grad = torch.randn(30, 10, 2), torch.randn(30, 10, 1)
        weight, bias = torch.randn(1, 2, requires_grad=True), torch.randn(1, requires_grad=True)
        samebits.linear(x, weight, bias).backward(grad)
        rows = grad.flatten().numpy()
        assert_same(weight.grad[0, 1], dot(rows, x[..., 1].flatten().numpy()))
        assert_same(bias.grad[0], dot(rows, np.ones_like(rows)))

    @parameterized.parameters(
        (samebits.matmul, [(2, 1, 3, 4), (2, 4, 2)]),
        (samebits.matmul, [(4,), (2, 4, 3)]),
        (samebits.linear, [(2, 3, 4), (5, 4), (5,)]),
        (samebits.linear, [(4,), (5, 4)]),
        (samebits.linear, [(3, 4), (4,), ()]),
    )
    def test_first_and_second_derivatives(self, function, shapes):
        inputs = [torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes]
        for checks in (torch.autograd, samebits.testing):
            self.assertTrue(checks.gradcheck(function, inputs))
            self.assertTrue(checks.gradgradcheck(function, inputs))

    @parameterized.parameters(
        (samebits.matmul, [(2, 3), (4, 5)], r"input of shape \(2, 3\) has 3 columns.* has 4 rows"),
        (samebits.matmul, [(), (4,)], "at least one dim"),
        (samebits.matmul, [(2, 1, 1), (3, 1, 1)], "do not broadcast"),
        (samebits.linear, [(2, 3), (4, 5)], r"input must have shape \(\.\.\., 5\)"),
        (samebits.linear, [(2, 3), (1, 4, 3)], "weight must have shape"),
        (samebits.linear, [(2, 3), (4, 3), (3,)], r"bias must have shape \(4,\), got \(3,\)"),
    )
    def test_wrong_shapes(self, function, shapes, message):
        with self.assertRaisesRegex(ValueError, message):
            function(*map(torch.zeros, shapes))

    def test_a_result_too_large_to_hold_is_refused(self):
        with self.assertRaisesRegex(MemoryError, "cannot allocate"):
            samebits.matmul(torch.ones(1).expand(2**30, 1), torch.ones(1).expand(1, 2**30))
