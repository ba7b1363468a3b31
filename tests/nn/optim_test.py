"""The optimizers and the schedule."""

import copy
import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import torch
from absl.testing import parameterized

import samebits
from samebits._core import exact
from tests import bits

every_optimizer = parameterized.parameters(
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    ("AdamW", {"eps": 1e-3, "weight_decay": 0.3}),
    ("AdamW", {"fused": True}),
)


def make(library, name, options, dtype=torch.float64):
    values = samebits.randn(40, 30, generator=samebits.Generator(), dtype=dtype)
    first, second, unused = (
        each.clone().requires_grad_() for each in (values, values[0], values[1])
    )
    first = first if options.get("fused") else first.detach().T.requires_grad_()
    groups = [{"params": [first, unused]}, {"params": [second], "lr": 0.1}]
    return getattr(library.optim, name)(groups, lr=0.01, **options)


def parameters(optimizer):
    return [each for group in optimizer.param_groups for each in group["params"]]


def train(optimizer, steps):
    for step in steps:
        generator = samebits.Generator().manual_seed(step)
        for each in parameters(optimizer)[::2]:
            each.grad = samebits.randn(each.shape, generator=generator, dtype=each.dtype)
        optimizer.step()
    return parameters(optimizer)


class OptimizerTest(parameterized.TestCase):
    def assert_close(self, found, expected):
        torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)

    @every_optimizer
    def test_agrees_with_torch_and_state_dicts_load_both_ways(self, name, options):
        reference = make(torch, name, options)
        expected = train(reference, range(9))
        optimizer = make(samebits, name, options)
        self.assertIsInstance(optimizer, torch.optim.Optimizer)
        for start, library in ((0, torch), (3, samebits)):
            values = train(optimizer, range(start, start + 3))
            state, optimizer = copy.deepcopy(optimizer.state_dict()), make(library, name, options)
            optimizer.load_state_dict(state)
            for new, old in zip(parameters(optimizer), values, strict=True):
                new.detach().copy_(old)
        self.assert_close(train(optimizer, range(6, 9)), expected)
        self.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])
        self.assertEqual(*(each.state_dict()["param_groups"] for each in (optimizer, reference)))

    @every_optimizer
    def test_the_rounding_mode_and_a_pickle_change_nothing(self, name, options):
        plain, other = (make(samebits, name, options, torch.float32) for _ in range(2))
        with bits.rounding_upwards():
            train(other, range(3))
        saved = pickle.dumps(other)
        self.assertNotIn(b"samebits.optim._", saved)
        bits.assert_same(train(pickle.loads(saved), range(3, 6)), train(plain, range(6)))

    @parameterized.parameters("SGD", "Adam", "AdamW")
    def test_closures_hooks_and_versions(self, name):
        weight = torch.ones(3, requires_grad=True)
        optimizer, seen = getattr(samebits.optim, name)([weight]), []
        optimizer.register_step_post_hook(lambda *_: seen.append(weight[0].item()))
        stale = samebits.log(weight)

        def closure():
            loss = samebits.sum(weight)
            loss.backward()
            return loss

        self.assertEqual(optimizer.step(closure), 3)
        self.assertLen(seen, 1)
        self.assertLess(seen[0], 1)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            stale.backward(torch.ones(3))

    @parameterized.parameters("SGD", "AdamW")
    def test_a_bad_parameter_leaves_the_others_alone(self, name):
        for message, bad, grad in (
            ("float32 or float64, got", torch.ones(2).cfloat(), torch.ones(2).cfloat()),
            ("gradient must be.*sparse", torch.ones(2), torch.ones(2).to_sparse()),
        ):
            good = torch.ones(2)
            good.grad, bad.grad = torch.ones(2), grad
            optimizer = getattr(samebits.optim, name)([good, bad])
            with self.assertRaisesRegex(samebits.Error, message):
                optimizer.step()
            self.assertEqual(good.tolist(), [1, 1])
            self.assertEmpty(optimizer.state)

    @parameterized.parameters(
        ("Adam: capturable=True is not implemented", {"capturable": True}),
        ("Adam: differentiable=True is not implemented", {"differentiable": True}),
        ("Adam: Invalid learning rate", {"lr": -1}),
    )
    def test_refused_options(self, message, options):
        with self.assertRaisesRegex(samebits.Error, message):
            samebits.optim.Adam([torch.ones(2)], **options)


def rates(kind, steps=25, halve_at=None):
    optimizer = make(samebits, "SGD", {})
    schedule, found = kind(optimizer, T_max=7, eta_min=0.003), []
    for step in range(steps):
        found.append(schedule.get_last_lr())
        optimizer.step()
        if step == halve_at:
            optimizer.param_groups[0]["lr"] /= 2
        schedule.step()
    return found


class CosineTest(parameterized.TestCase):
    @parameterized.parameters([None], [2])
    def test_agrees_with_torch(self, halve_at):
        found = rates(samebits.optim.CosineAnnealingLR, halve_at=halve_at)
        expected = rates(torch.optim.lr_scheduler.CosineAnnealingLR, halve_at=halve_at)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        self.assertEqual(found[7], [0.003, 0.003])

    def test_the_rounding_mode_changes_nothing(self):
        with bits.rounding_upwards():
            found = rates(samebits.optim.CosineAnnealingLR)
        self.assertEqual(found, rates(samebits.optim.CosineAnnealingLR))

    def test_a_period_of_zero_is_refused(self):
        with self.assertRaisesRegex(samebits.Error, "T_max must be positive"):
            samebits.optim.CosineAnnealingLR(make(samebits, "SGD", {}), 0)

    @mpmath.workprec(200)
    def test_exact_arithmetic(self):
        for top in range(-50, 200, 7):
            x = Fraction(top, 97)
            expected = float(mpmath.sinpi(mpmath.mpf(top) / 97) ** 2)
            self.assertEqual(exact.nearest(exact.sine_squared(x)), expected)
            self.assertEqual(exact.root(Fraction(abs(top))), math.sqrt(abs(top)))
            for scale in (1, Fraction(1, 2**1070), 10**300):
                self.assertEqual(exact.nearest(x * scale), float(x * scale))
