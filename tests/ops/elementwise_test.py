"""exp, expm1, tanh, sigmoid and elu."""

import numpy as np
import torch
from absl.testing import parameterized
from torch.nn import functional

import samebits
from tests.bits import assert_same
from tests.references.elementwise import BOUNDS, worst_ulps


class ElementwiseTest(parameterized.TestCase):
    @parameterized.product(name=list(BOUNDS), dtype=[np.float32, np.float64])
    def test_error_is_within_its_bound(self, name, dtype):
        random = np.random.default_rng(0)
        # The reduction's seams lie at odd multiples of ln(2) / 2, and tanh changes formula at 9/16.
        seams = np.append(np.arange(-111, 112, 2) * np.log(2) / 2, [0.5625] * 20)
        near_seams = seams.repeat(6) + random.normal(0, 0.01, seams.size * 6)
        limit = np.log(np.finfo(dtype).max)
        far = random.uniform(limit - 2, limit + 40, 600) * random.choice([-1, 1], 600)
        x = np.concatenate([near_seams, far, random.normal(0, 2, 2000)]).astype(dtype)
        self.assertLessEqual(worst_ulps(name, x, getattr(samebits, name)(x)), BOUNDS[name])

    @parameterized.parameters(*BOUNDS)
    def test_an_element_does_not_depend_on_its_place(self, name):
        x = torch.linspace(-9, 9, 70)
        whole = getattr(samebits, name)(x)
        for start in range(35):
            assert_same(getattr(samebits, name)(x[start : 2 * start]), whole[start : 2 * start])

    @parameterized.parameters(*BOUNDS)
    def test_gradient(self, name):
        start = 0.1 if name in ("log", "sqrt") else -4
        x = torch.linspace(start, 4, 18, dtype=torch.float64).reshape(3, 6).T.requires_grad_()
        options = {"alpha": 0.7} if name == "elu" else {}
        for check in (torch.autograd.gradcheck, samebits.testing.gradcheck):
            self.assertTrue(check(lambda x: getattr(samebits, name)(x, **options), x))

    def test_slope_of_elu_at_zero_and_far_out(self):
        x = torch.tensor([0, -1e-9, 89], requires_grad=True)
        samebits.elu(x).sum().backward()
        assert_same(x.grad, torch.ones(3))

    def test_elu_in_place(self):
        array = np.array([-1.0, 2.0])
        expected = samebits.elu(array)
        self.assertIs(samebits.elu(array, inplace=True), array)
        assert_same(array, expected)

        x = torch.tensor([-1.0, 2.0], requires_grad=True)
        grads = [
            torch.autograd.grad(f(x * 1, 0.5, True).sum(), x)
            for f in (samebits.elu, functional.elu)
        ]
        torch.testing.assert_close(*grads)
