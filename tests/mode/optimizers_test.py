"""The steps of torch's optimizers inside the mode."""

import contextlib
import inspect
import os
import sys
from unittest import mock

import torch
from absl.testing import parameterized

import samebits
from samebits._mode import joined_steps
from tests.bits import assert_same
from tests.mode import optimizers, samples, settings
from tests.mode.optimizers import OPTIMIZERS, SCHEDULERS, rates, train


class OptimizerTest(parameterized.TestCase):
    @samebits.reproducible()
    def test_weights_at_odd_addresses_train_where_they_lie(self):
        def trained(offset):
            memory = torch.frombuffer(
                bytearray(4 * 70 * 9 + 4), dtype=torch.float32, offset=offset, count=70 * 9
            )
            table = (
                memory.view(70, 9).copy_(samebits.linspace(-1, 2, 630).view(70, 9)).requires_grad_()
            )
            optimizer = torch.optim.AdamW([table])
            torch.nn.functional.embedding(torch.arange(3, 70, 2), table).square().sum().backward()
            optimizer.step()
            return table.detach().clone()

        assert_same(trained(1), trained(0))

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
        params = [torch.ones(2), torch.ones(2)]
        params[0].grad, params[1].grad = torch.ones(2), torch.ones(2).to_sparse()
        optimizer = torch.optim.SGD([{"params": [param]} for param in params], lr=0.5)
        with samebits.reproducible(), self.assertRaisesRegex(samebits.Error, "SGD.step.*sparse"):
            optimizer.step()
        self.assertEqual([param[0] for param in params], [1, 1])
        self.assertIn("SGD.step", [gap.operator for gap in samebits.audit(optimizer.step).gaps])
        self.assertEqual([param[0] for param in params], [0.5, 0.5])

    def test_every_class_is_listed(self):
        def subclasses(base, *modules):
            kinds = [each for module in modules for each in vars(module).values()]
            found = {each for each in kinds if inspect.isclass(each) and issubclass(each, base)}
            return {each.__name__ for each in found - {base} if each.__name__[0] != "_"}

        optim = torch.optim
        self.assertEqual(subclasses(optim.Optimizer, optim), {*dict(OPTIMIZERS), "SparseAdam"})
        schedulers = subclasses(optim.lr_scheduler.LRScheduler, optim.lr_scheduler, optim.swa_utils)
        self.assertEqual(schedulers, set(SCHEDULERS))

    @parameterized.parameters(OPTIMIZERS)
    def test_is_torchs_step_whatever_the_path(self, name, options):
        kind = getattr(torch.optim, name)
        flags = {"foreach", "fused", "capturable"} & set(inspect.signature(kind).parameters)
        with samebits.reproducible():
            found = train(kind, **options)
            for flag in flags:
                assert_same(train(kind, **options, **{flag: True}), found)
        tolerance = 1e-3 if name == "Muon" else 1e-11  # Which works in bfloat16.
        torch.testing.assert_close(found, train(kind, **options), rtol=0, atol=tolerance)

    @parameterized.product(
        (
            {"name": "Adadelta", "options": {"weight_decay": 0.1, "maximize": True}},
            {"name": "Adagrad", "options": {"lr_decay": 0.1, "weight_decay": 1}},
            {"name": "Adamax", "options": {"weight_decay": 0.1}},
            {"name": "ASGD", "options": {"t0": 3, "weight_decay": 0.1}},
            {"name": "NAdam", "options": {"weight_decay": 0.1}},
            {"name": "RAdam", "options": {"weight_decay": 0.1, "decoupled_weight_decay": True}},
            {"name": "RMSprop", "options": {}},
            {"name": "RMSprop", "options": {"centered": True, "momentum": 0.5}},
            {"name": "Rprop", "options": {"lr": 0.3, "step_sizes": (0.1, 0.5)}},
        ),
        dtype=samples.DTYPES,
    )
    def test_joining_a_steps_operators_changes_no_bit(self, name, options, dtype):
        def run():
            torch.manual_seed(0)
            params = [torch.randn(shape, dtype=dtype) for shape in ([9, 7], [5], [5], [])]
            optimizer = getattr(torch.optim, name)(params, **options)
            for step in range(8):
                for param in params:
                    param.grad = torch.randn_like(param).round(decimals=1)
                if step == 2:  # Its count then lags.
                    params[1].grad = None
                optimizer.step()
            return samebits.fingerprint([params, optimizer.state_dict()["state"]])

        with samebits.reproducible():
            with mock.patch.object(joined_steps, "_run", wraps=joined_steps._run) as spy:
                joined = run()
            with mock.patch.object(joined_steps, "_take_joined", return_value=False):
                self.assertEqual(run(), joined)
        self.assertEqual(spy.call_count, 3 + 5 * 2)

    def test_joined_step_counts_as_a_write(self):
        param = torch.ones(2, requires_grad=True)
        loss, param.grad = param.square().sum(), torch.ones(2)
        with samebits.reproducible():
            torch.optim.RMSprop([param]).step()
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace"):
            loss.backward()

    def test_other_paths_come_back_outside(self):
        module = sys.modules["torch.optim.rmsprop"]
        before = module._multi_tensor_rmsprop
        with samebits.reproducible():
            kept = module._multi_tensor_rmsprop
        self.assertIs(module._multi_tensor_rmsprop, before)
        # As on another thread, while this one is in a block.
        elsewhere = mock.patch.object(module, "_multi_tensor_rmsprop", kept)
        with elsewhere, self.assertRaisesRegex(AssertionError, "capturable"):
            train(torch.optim.RMSprop, foreach=True, capturable=True)

    def test_schedules_are_torchs(self):
        for name in SCHEDULERS:
            with samebits.reproducible():
                found = rates(name)
            torch.testing.assert_close(
                *map(torch.DoubleTensor, (found, rates(name))), rtol=1e-9, atol=0
            )

    def test_libm_changes_nothing(self):
        with mock.patch.dict(os.environ, settings.OTHER_LIBM):
            found = settings.run("tests.mode.optimizers", settings.SETTINGS[1])
        self.assertEqual(found, optimizers.fingerprints())

    def test_subclass_that_calls_the_step_gets_ours(self):
        class Mine(torch.optim.Adam):
            def step(self, closure):
                return super().step(closure)

        with samebits.reproducible():
            assert_same(train(Mine), train(samebits.optim.Adam))

    def test_subclass_that_gathers_for_itself_takes_its_own_step(self):
        class Sign(torch.optim.SGD):
            @torch.no_grad()
            def step(self, closure):
                torch.enable_grad()(closure)()
                params, grads = [], []
                self._init_group(self.param_groups[0], params, grads, [])
                torch._foreach_add_(params, torch._foreach_sign(grads), alpha=-0.125)

        with samebits.reproducible():
            found = train(Sign)
        assert_same(found, train(Sign))

    def test_differentiable_step(self):
        def slope():
            start = torch.tensor([0.5, -2.0], dtype=torch.float64, requires_grad=True)
            param = start.clone()
            param.grad = start * start
            with mock.patch.object(torch.Tensor, "is_leaf", True):
                torch.optim.Adam([param], lr=0.5, eps=1.0, differentiable=True).step()
            return torch.autograd.grad(param.sum(), start)

        torch.testing.assert_close(samebits.reproducible()(slope)(), slope())

    @parameterized.parameters(1.0, torch.inf)
    def test_fused_step_does_a_scalers_work(self, factor):
        def run(fused):
            param = torch.tensor([0.3, 0.7], requires_grad=True)
            optimizer = torch.optim.Adagrad([param], eps=1.0, fused=fused)
            scaler = torch.amp.GradScaler("cpu")
            scaler.scale(param.square().sum() * factor).backward()
            scaler.step(optimizer)
            return param

        with samebits.reproducible():
            assert_same(run(True), run(False))

    def test_averaging_takes_the_cpus_formula_on_every_device(self):
        with samebits.reproducible():
            self.assertEmpty(torch.optim.swa_utils._get_foreach_kernels_supported_devices())
        self.assertIn("cuda", torch.optim.swa_utils._get_foreach_kernels_supported_devices())
