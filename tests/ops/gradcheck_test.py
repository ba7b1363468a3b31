"""gradcheck passes right gradients at any scale, and explains wrong ones."""

import itertools

import torch
from absl.testing import parameterized

import samebits
from samebits.testing import assert_same_bits, gradcheck, gradgradcheck

MODES = (False, True)


def leaf(*values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def spoiled(function, spoil):
    """The same values, with `spoil` applied to the gradient."""

    class Spoil(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: spoil(grad))

    return lambda x: function(Spoil.apply(x))


SMOOTH = {
    "tiny gradient": (lambda x: 1e-6 * x, (1, -2)),
    "square of huge": (torch.square, (1e12, 3)),
    "square of tiny": (torch.square, (1e-12, 1e-100)),
    "exp of tiny": (torch.exp, (1e-12, 0)),
    "log of tiny": (torch.log, (1e-12, 1e-200)),
    "sine of huge": (torch.sin, (1e9, 1e6)),
    "fast sine": (lambda x: torch.sin(1e4 * x), (1, 0.3)),
    "cancellation": (lambda x: torch.log(1 + x), (1e-9, 1e-13)),
    "near a kink": (torch.relu, (1e-9, -1e-9)),
    "softmax": (lambda x: x.softmax(0), (0.3, -20, 2)),
    "view": (lambda x: x[1:], (1, 2)),
}

FLAT = {
    "pythagoras": lambda x: x.sin() ** 2 + x.cos() ** 2 - 1,
    "softmax": lambda x: x.softmax(0).sum(),
    "centred": lambda x: (x - x.mean()).sum(),
    "floor": torch.floor,
    "constant": lambda x: torch.ones(2, dtype=x.dtype),
    "power at zero": lambda x: (x - x.detach().round(decimals=12)) ** 5,
}


class GradcheckTest(parameterized.TestCase):
    def assert_fails(self, message, *args, **keywords):
        with self.assertRaisesRegex(samebits.Error, message):
            gradcheck(*args, **keywords)
        self.assertFalse(gradcheck(*args, **keywords, raise_exception=False))

    @parameterized.parameters(itertools.product(SMOOTH, MODES))
    def test_tells_right_from_wrong_at_any_scale(self, name, fast_mode):
        function, values = SMOOTH[name]
        self.assertTrue(gradcheck(function, leaf(*values), fast_mode=fast_mode))
        for factor in (-1, 0, 1.01):
            wrong = spoiled(function, lambda grad, factor=factor: grad * factor)
            self.assert_fails("wrong backward", wrong, leaf(*values), fast_mode=fast_mode)

    @parameterized.parameters(itertools.product(FLAT, MODES))
    def test_a_gradient_that_is_truly_zero_passes(self, name, fast_mode):
        x = leaf(*(round(0.37 * k + 0.013, 3) for k in range(-20, 20)))
        self.assertTrue(gradcheck(FLAT[name], x, fast_mode=fast_mode))

    @parameterized.parameters(*MODES)
    def test_several_inputs_and_outputs(self, fast_mode):
        self.assertTrue(
            gradcheck(lambda x: (torch.zeros_like(x), 2 * x), leaf(1, 2), fast_mode=fast_mode)
        )
        wrong = spoiled(lambda y: y, lambda grad: grad * torch.tensor([1, 3]))
        self.assert_fails(
            r"output 1 at \(1,\) with respect to input 2 at \(1,\) is 6 by autograd, but 2 by",
            lambda x, scale, y: (x * y, scale * wrong(y), x.argmax()),
            (leaf(1, 2), 2, leaf(3, 4)),
            fast_mode=fast_mode,
        )

    @parameterized.parameters(*MODES)
    def test_complex(self, fast_mode):
        z = leaf(1 + 2j, -0.5j, dtype=torch.complex128)
        for function in (torch.exp, torch.abs, torch.conj, lambda z: z * z.conj()):
            self.assertTrue(gradcheck(function, z, fast_mode=fast_mode))
        self.assertTrue(gradcheck(lambda x: torch.exp(1j * x), leaf(1), fast_mode=fast_mode))
        self.assert_fails("part of input 0", spoiled(torch.exp, torch.conj), z, fast_mode=fast_mode)

    def test_parameters_of_a_module(self):
        torch.manual_seed(0)
        layer, x = torch.nn.LSTM(2, 3).double(), 9 * torch.randn(6, 2, dtype=torch.float64)
        self.assertTrue(gradcheck(lambda *_: layer(x)[0], tuple(layer.parameters())))

    @parameterized.parameters(*MODES)
    def test_given_values_mean_what_they_do_in_torch(self, fast_mode):
        wrong = spoiled(lambda x: x**3, lambda grad: grad * 1.01)
        answers = set()
        for eps, atol, rtol in itertools.product((1e-6, 0.5), (0, 0.02, 0.04, 1), (0, 0.02)):
            given = {"eps": eps, "atol": atol, "rtol": rtol, "fast_mode": fast_mode}
            theirs = torch.autograd.gradcheck(wrong, leaf(1), **given, raise_exception=False)
            self.assertEqual(gradcheck(wrong, leaf(1), **given, raise_exception=False), theirs)
            answers.add(theirs)
        self.assertLen(answers, 2)

    def test_causes(self):
        single = leaf(0.7, dtype=torch.float32)
        self.assert_fails("precision is too low", torch.sin, single)
        self.assert_fails("precision is too low", torch.sin, single, eps=1e-6, atol=1e-5)
        self.assertTrue(gradcheck(torch.sin, single, eps=1e-2, atol=1e-3))
        self.assert_fails("precision is too low", lambda x: x.half().sin().double(), leaf(0.7))
        self.assert_fails(r"output 0 at \(0,\) is nan.\n.*not finite", torch.acosh, leaf(0.5))
        self.assert_fails("not finite within a step", torch.acosh, leaf(1))
        self.assert_fails("a kink", torch.relu, leaf(0))
        self.assert_fails("a kink or a jump", torch.floor, leaf(2))
        self.assert_fails("detached", lambda x: x.detach() * 2, leaf(1))
        self.assert_fails("non-determinism", lambda x: x * torch.rand(1), leaf(1))
        self.assert_fails("in-place", lambda x: x.exp().mul_(2), leaf(1))
        noisy = spoiled(torch.sin, lambda grad: grad + 1e-9 * torch.rand(1))
        self.assert_fails("non-determinism", noisy, leaf(1))
        self.assertTrue(gradcheck(noisy, leaf(1), nondet_tol=1e-8))

    def test_inputs_are_left_as_they_were(self):
        x, counter, state = leaf(0.1, -0.0), torch.ones(2), torch.get_rng_state()
        self.assert_fails("in-place", lambda x: x.data.add_(1) * x, x)
        self.assert_fails("in-place change of input 1", lambda x, n: x * n.add_(1), (x, counter))
        self.assertTrue(gradgradcheck(torch.sin, x))
        assert_same_bits(
            (x, counter, state), (leaf(0.1, -0.0), torch.ones(2), torch.get_rng_state())
        )
        self.assertIsNone(x.grad)

    def test_second_derivatives(self):
        self.assertTrue(gradgradcheck(lambda x, y: x * y.exp(), (leaf(1, 2), leaf(3, 0))))
        self.assertTrue(gradgradcheck(torch.sin, leaf(1), leaf(2), fast_mode=True))
        wrong = spoiled(torch.sin, spoiled(torch.clone, torch.neg))
        self.assertTrue(gradcheck(wrong, leaf(1)))
        with self.assertRaisesRegex(samebits.Error, "gradgradcheck.*the gradient of input 0"):
            gradgradcheck(wrong, leaf(1))

    def test_misuse_always_raises(self):
        for inputs, keywords, message in [
            (torch.ones(2), {}, "must require a gradient"),
            (leaf(1).expand(2), {}, "expanded"),
            (leaf(1), {"eps": 0}, "eps must be positive"),
            (leaf(1), {"atol": -1}, "atol must be"),
        ]:
            with self.assertRaisesRegex(samebits.Error, message):
                gradcheck(torch.sin, inputs, **keywords, raise_exception=False)
