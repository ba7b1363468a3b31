"""The steps of torch's optimizers inside the mode."""

import contextlib

import torch
from absl.testing import parameterized

import samebits


class OptimizerTest(parameterized.TestCase):
    @parameterized.parameters(
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("SGD", {"foreach": True}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("Adam", {"foreach": True}),
        ("AdamW", {}),
        ("AdamW", {"fused": True}),
    )
    def test_step_is_ours(self, name, options):
        def run(library, context):
            torch.manual_seed(0)
            a, b = (torch.randn(999, requires_grad=True) for _ in range(2))
            groups = [{"params": [a]}, {"params": [b], "lr": 0.3}]
            optimizer = getattr(library.optim, name)(groups, lr=0.1, **options)
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)  # Which holds `step`.
            seen = []
            optimizer.register_step_post_hook(lambda *_: seen.append(b.detach().clone()))

            def closure():
                a.grad, b.grad = b.detach().clone(), a.detach().clone()
                return 7

            with context:
                for _ in range(3):
                    self.assertEqual(optimizer.step(closure), 7)
                    scheduler.step()
            return samebits.fingerprint([a, seen, optimizer.state_dict()["state"]])

        expected = run(samebits, contextlib.nullcontext())
        self.assertEqual(run(torch, samebits.reproducible()), expected)
        self.assertEqual(run(samebits, samebits.reproducible()), expected)
        if name != "SGD":  # Whose stock arithmetic is ours on some CPUs.
            self.assertNotEqual(run(torch, contextlib.nullcontext()), expected)

    def test_gap_leaves_no_step_half_taken(self):
        params = [torch.ones(2, dtype=dtype) for dtype in (torch.float32, torch.complex64)]
        for param in params:
            param.grad = param.clone()
        optimizer = torch.optim.SGD([{"params": [param]} for param in params], lr=0.5)
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "SGD.step.*complex64"):
            optimizer.step()
        self.assertEqual([param[0] for param in params], [1, 1])
        self.assertIn("SGD.step", [gap.operator for gap in samebits.audit(optimizer.step).gaps])
        self.assertEqual([param[0] for param in params], [0.5, 0.5])

    def test_subclass_with_its_own_step_is_a_gap(self):
        class Mine(torch.optim.Adam):
            def step(self):
                return super().step()

        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "Mine.step"):
            Mine([torch.ones(1)]).step()
