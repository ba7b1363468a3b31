"""The LLTM's functions and layers."""

import numpy as np
import torch
from absl.testing import parameterized

import samebits
from tests.bits import assert_same, other_settings
from tests.references import recurrent as reference


def arguments(leading, features, size, dtype=torch.float64, bias_shape=None):
    """input, weights, bias, h and c."""
    torch.manual_seed(0)
    state = (leading[-1], size)
    shapes = (*leading, features), (3 * size, size + features), bias_shape or 3 * size, state, state
    values = [torch.randn(shape, dtype=dtype) for shape in shapes]
    values[1] /= (size + features) ** 0.5
    return [value.requires_grad_() for value in values]


def gradients(results, inputs):
    generator = torch.Generator().manual_seed(1)
    grads = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in results]
    return torch.autograd.grad(results, inputs, grads)


def loop(input, weights, bias, h, c):
    outputs = []
    for x in input:
        h, c = samebits.lltm_cell(x, weights, bias, h, c)
        outputs.append(h)
    return torch.stack(outputs), h, c


class FunctionTest(parameterized.TestCase):
    def test_known_values(self):
        weights = np.array([[0.5, -0.25], [0.25, 0.75], [-1, 0.5]])
        bias = np.array([0.125, -0.25, -0.5])
        x, h, c = (np.array([[value]]) for value in (-1.0, 0.5, 0.25))
        new_h, new_c = samebits.lltm_cell(x, weights, bias, h, c)
        np.testing.assert_array_max_ulp(new_c[0, 0], -0.2560179493996587, 4)
        np.testing.assert_array_max_ulp(new_h[0, 0], -0.07372063075814018, 4)

    @parameterized.parameters(
        (samebits.lltm_cell, reference.lltm_cell, (16,)), (samebits.lltm, reference.lltm, (9, 5))
    )
    def test_matches_plain_pytorch_in_float64(self, ours, theirs, leading):
        inputs = arguments(leading, 32, 131)
        results = ours(*inputs), theirs(*inputs)
        torch.testing.assert_close(*results, rtol=1e-12, atol=1e-13)
        torch.testing.assert_close(*(gradients(r, inputs) for r in results), rtol=1e-11, atol=1e-12)

    @parameterized.parameters(((15,),), ((1, 15),))
    def test_gradcheck(self, bias_shape):
        inputs = arguments((3,), 17, 5, bias_shape=bias_shape)
        self.assertTrue(torch.autograd.gradcheck(samebits.lltm_cell, inputs))
        self.assertTrue(samebits.testing.gradcheck(samebits.lltm_cell, inputs))
        self.assertEqual(gradients(samebits.lltm_cell(*inputs), inputs)[2].shape, bias_shape)
        inputs = arguments((3, 2), 2, 5, bias_shape=bias_shape)
        self.assertTrue(torch.autograd.gradcheck(samebits.lltm, inputs))
        self.assertTrue(samebits.testing.gradcheck(samebits.lltm, inputs))

    @parameterized.parameters(0.0, -1e-9, 89.0)
    def test_slope_of_the_candidate(self, z):
        # The input gate is a half, so the cell's gradient of 2 leaves the slope itself.
        zero = torch.zeros(1, 1)
        bias = torch.tensor([0, 0, z], requires_grad=True)
        _, c = samebits.lltm_cell(zero, torch.zeros(3, 2), bias, zero, zero)
        (2 * c).sum().backward()
        self.assertEqual(bias.grad[2].item(), 1)

    @parameterized.parameters(*range(5))
    def test_one_input_alone_gets_its_gradient_and_its_second(self, index):
        inputs = arguments((4, 3), 2, 5)
        expected = gradients(samebits.lltm(*inputs), inputs)[index]
        inputs = [each.detach().requires_grad_(i == index) for i, each in enumerate(inputs)]
        assert_same(gradients(samebits.lltm(*inputs), inputs[index])[0], expected)

        self.assertTrue(torch.autograd.gradgradcheck(samebits.lltm, inputs, fast_mode=True))

    @parameterized.product(
        sizes=[(7, 16, 32, 128), (3, 1, 140, 260), (2, 101, 3, 9)],
        dtype=[torch.float32, torch.float64],
    )
    def test_sequence_equals_a_loop_and_each_row_alone(self, sizes, dtype):
        x, weights, bias, h, c = inputs = arguments(sizes[:2], *sizes[2:], dtype)
        expected = samebits.lltm(*inputs)
        expected_grads = gradients(expected, inputs)
        for _ in other_settings():
            assert_same(gradients(samebits.lltm(*inputs), inputs), expected_grads)
            with torch.no_grad():
                assert_same(loop(*inputs), expected)
                alone = samebits.lltm(x[:, -1:], weights, bias, h[-1:], c[-1:])
            assert_same(alone, [each[..., -1:, :] for each in expected])

    def test_output_may_be_changed_in_place_but_the_weights_may_not(self):
        inputs = arguments((4, 3), 2, 5)
        expected = torch.autograd.grad((samebits.lltm(*inputs)[0] * 2).sum(), inputs)
        assert_same(torch.autograd.grad(samebits.lltm(*inputs)[0].mul_(2).sum(), inputs), expected)
        output = samebits.lltm(*inputs)[0]
        inputs[1].detach().mul_(2)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            output.sum().backward()

    def test_weights_are_never_cached(self):
        inputs = arguments((4, 3), 2, 5)
        samebits.lltm(*inputs)
        inputs[1].data.mul_(2)
        torch.testing.assert_close(samebits.lltm(*inputs), reference.lltm(*inputs))

    def test_no_steps_leave_the_state(self):
        inputs = arguments((0, 3), 2, 5)
        output, h, c = samebits.lltm(*inputs)
        self.assertEqual(output.shape, (0, 3, 5))
        assert_same((h, c), inputs[3:])
        self.assertFalse(gradients((h, c), inputs)[1].any())

    @parameterized.parameters(
        (0, torch.zeros(3, 9), ValueError, r"input must have 2 features.*\(3, 9\)"),
        (0, torch.zeros(1, 3, 2), ValueError, r"input must have shape \(batch, features\)"),
        (0, torch.zeros(3, 2).int(), TypeError, "input must be .*float32 or float64, got int32"),
        (1, torch.zeros(14, 7), ValueError, r"weights must have shape \(3 \* state_size"),
        (1, torch.zeros(15, 7).double(), TypeError, "weights must be float32 as input is"),
        (2, torch.zeros(15, 1), ValueError, r"bias must have shape \(1, 15\), got \(15, 1\)"),
        (3, torch.zeros(1, 5), ValueError, r"old_h must have shape \(3, 5\), got \(1, 5\)"),
        (4, torch.zeros(3, 4), ValueError, r"old_cell must have shape \(3, 5\)"),
        (4, None, TypeError, "old_cell must be a tensor or an array, got None"),
    )
    def test_errors_name_the_argument(self, index, value, kind, message):
        inputs = arguments((3,), 2, 5, torch.float32)
        inputs[index] = value
        with self.assertRaisesRegex(kind, f"^lltm_cell: {message}") as caught:
            samebits.lltm_cell(*inputs)
        self.assertIsInstance(caught.exception, samebits.Error)


class LayerTest(parameterized.TestCase):
    @parameterized.parameters(((15,),), ((1, 15),))
    def test_loads_the_tutorials_state_dict(self, bias_shape):
        x, weights, bias, h, c = arguments((3,), 2, 5, torch.float32, bias_shape)
        saved = {"0.weights": weights.detach(), "0.bias": bias.detach()}
        model = torch.nn.Sequential(samebits.nn.LLTMCell(2, 5))
        model.load_state_dict(saved)
        assert_same(model[0](x, (h, c)), samebits.lltm_cell(x, weights, bias, h, c))
        self.assertEqual(saved["0.bias"].shape, bias_shape)

    def test_parameters_start_uniform(self):
        torch.manual_seed(0)
        for parameter in samebits.nn.LLTM(30, 100).parameters():
            self.assertBetween(parameter.abs().max().item(), 0.098, 0.1 + 1e-8)

    def test_forms_of_input_agree(self):
        layer, flipped = samebits.nn.LLTM(2, 5), samebits.nn.LLTM(2, 5, batch_first=True)
        cell = samebits.nn.LLTMCell(2, 5)
        for other in (flipped, cell):
            other.load_state_dict(layer.state_dict())
        x, zeros = torch.randn(4, 3, 2), torch.zeros(3, 5)
        output, h, c = samebits.lltm(x, layer.weights, layer.bias, zeros, zeros)
        assert_same(layer(x), (output, (h, c)))
        assert_same(flipped(x.transpose(0, 1)), (output.transpose(0, 1), (h, c)))
        assert_same(flipped(x[:, 1], (zeros[0], zeros[0])), (output[:, 1], (h[1], c[1])))
        assert_same(cell(x[0])[0], output[0])
        assert_same(cell(x[0, 2])[0], output[0, 2])
