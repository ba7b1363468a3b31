"""Sums, softmax, layer norm, embeddings and cross-entropy, as their users call them."""

import functools
import itertools

import numpy as np
import pytest
import torch
import torch.utils._python_dispatch
from absl.testing import parameterized
from torch.nn import functional

import samebits
from tests import bits
from tests.references import elementwise, reductions


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


CLASSES = torch.tensor([0, 2, 4, 2, 1, 2])
SMOOTHED = {"weight": randn(5).abs(), "ignore_index": 1, "label_smoothing": 0.2}

# The function, its arguments and its options. Each floating argument gets a gradient.
CALLS = {
    "log": ("log", [randn(7).abs()], {}),
    "erf": ("erf", [randn(7)], {}),
    "sqrt": ("sqrt", [randn(7).abs()], {}),
    "sum": ("sum", [randn(3, 4)], {}),
    "sum_dims": ("sum", [randn(3, 4, 5), (0, -1), True], {}),
    "sum_0_dim": ("sum", [randn(), 0], {}),
    "mean": ("mean", [randn(3, 4)], {}),
    "mean_dim": ("mean", [randn(3, 4, 5), 1], {}),
    "mean_dtype": ("mean", [randn(3, 4), 1], {"dtype": torch.float32}),
    "softmax": ("softmax", [randn(3, 4, 5), 1], {}),
    "log_softmax": ("log_softmax", [randn(3, 40), -1], {}),
    "layer_norm": ("layer_norm", [randn(3, 2, 5), (2, 5), randn(2, 5), randn(2, 5) + 1], {}),
    "layer_norm_plain": ("layer_norm", [randn(3, 5), [5]], {"eps": 0.1}),
    "layer_norm_bias": ("layer_norm", [randn(5), [5], None, randn(5)], {}),
    "embedding": ("embedding", [CLASSES.view(2, 3), randn(6, 3)], {}),
    "embedding_options": ("embedding", [CLASSES, randn(6, 3), -2], {"scale_grad_by_freq": True}),
    "cross_entropy_row": ("cross_entropy", [randn(5), CLASSES[1]], {}),
    **{
        f"cross_entropy_{kind}_{reduction}": (
            "cross_entropy",
            given,
            more | {"reduction": reduction},
        )
        for reduction in ("mean", "sum", "none")
        for kind, given, more in (
            ("plain", [randn(6, 5), CLASSES], {}),
            ("images", [randn(2, 5, 3), CLASSES.view(2, 3)], SMOOTHED),
            ("soft", [randn(2, 5, 3), randn(2, 5, 3).softmax(1)], SMOOTHED | {"ignore_index": -1}),
        )
    },
}
every_call = parameterized.named_parameters((key, *call) for key, call in CALLS.items())


def fresh(arguments):
    floating = lambda a: torch.is_tensor(a) and a.is_floating_point()  # noqa: E731
    return [a.clone().requires_grad_() if floating(a) else a for a in arguments]


def with_gradients(function, arguments, options):
    arguments = fresh(arguments)
    result = function(*arguments, **options)
    leaves = [a for a in arguments if getattr(a, "requires_grad", False)]
    return result, *torch.autograd.grad(result, leaves, randn(*result.shape, dtype=result.dtype))


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function, args))
        return function(*args, **(kwargs or {}))


class CallTest(parameterized.TestCase):
    @every_call
    def test_agrees_with_torch(self, name, arguments, options):
        theirs = getattr(functional, name, None) or getattr(torch, name)
        found = with_gradients(getattr(samebits, name), arguments, options)
        tolerance = 1e-6 if "dtype" in options else 1e-13
        expected = with_gradients(theirs, arguments, options)
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)

    @every_call
    def test_numpy_gives_the_same_bits(self, name, arguments, options):
        def convert(a):
            return a.numpy() if torch.is_tensor(a) else np.float32 if a is torch.float32 else a

        function = getattr(samebits, name)
        found = function(*map(convert, arguments), **{k: convert(v) for k, v in options.items()})
        self.assertIsInstance(found, np.ndarray)
        bits.assert_same(found, function(*arguments, **options))

    @every_call
    def test_torch_does_no_arithmetic_and_accepts_the_operators(self, name, arguments, options):
        arguments = fresh(arguments)
        grad = randn(*getattr(samebits, name)(*arguments, **options).shape).float()
        grad = grad if "dtype" in options else grad.double()
        leaves = [a for a in arguments if getattr(a, "requires_grad", False)]
        with Recorder() as recorder:
            torch.autograd.grad(getattr(samebits, name)(*arguments, **options), leaves, grad)
        for function, args in recorder.calls:
            if function.namespace == "samebits":
                detached = [a.detach() if torch.is_tensor(a) else a for a in args]
                checks = "test_schema", "test_faketensor"
                torch.library.opcheck(function, detached, test_utils=checks)
            else:
                self.assertTrue(function.is_view, function)

    @pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
    def test_compiled_gives_the_same_bits(self):
        def everything(lists):
            pairs = zip(CALLS.values(), lists, strict=True)
            return [getattr(samebits, name)(*a, **options) for (name, _, options), a in pairs]

        def run(function):
            lists = [fresh(arguments) for _, arguments, _ in CALLS.values()]
            results = function(lists)
            leaves = [a for each in lists for a in each if getattr(a, "requires_grad", False)]
            grads = [randn(*each.shape, dtype=each.dtype) for each in results]
            return *results, *torch.autograd.grad(results, leaves, grads)

        compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
        bits.assert_same(run(compiled), run(everything))

    @parameterized.parameters(
        ("mean", randn(3, 4), [1], False),
        ("log_softmax", randn(3, 4), 0),
        ("layer_norm", randn(3, 4), [4], randn(4), None, 1e-5),
        ("embedding", CLASSES, randn(6, 3), 1, False),
        ("cross_entropy", randn(6, 5), CLASSES, None, 1, "mean", 0.1),
        ("dropout", randn(9), torch.tensor([1, 2]), 0.5),
    )
    @pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
    def test_opcheck_with_gradients_and_dynamic_shapes(self, name, *arguments):
        torch.library.opcheck(getattr(torch.ops.samebits, name).default, fresh(arguments))

    @parameterized.parameters(
        (IndexError, r"sum: dim must lie in \[-2, 1\], got 2", "sum", randn(2, 3), 2),
        (ValueError, "mean: dim 1 appears twice", "mean", randn(2, 3), (1, -1)),
        (TypeError, "mean: input must be .*float32 or float64", "mean", CLASSES),
        (TypeError, "softmax: dtype must be a floating one", "softmax", randn(2), 0, torch.int64),
        (IndexError, "softmax: dim must lie", "softmax", randn(2), 1),
        (ValueError, r"must end in normalized_shape \(2,\)", "layer_norm", randn(2, 3), [2]),
        (ValueError, r"weight must have shape \(3,\)", "layer_norm", randn(3), [3], randn(1)),
        (IndexError, r"\[0, 4\), got 4 at position 2", "embedding", CLASSES, randn(4, 2)),
        (IndexError, "got -2 at position 1", "embedding", -CLASSES, randn(9, 2)),
        (TypeError, "input must be int64 or int32", "embedding", randn(2), randn(4, 2)),
        (IndexError, "padding_idx must lie", "embedding", CLASSES, randn(5, 2), 5),
        (IndexError, r"target must lie in \[0, 4\), got 4", "cross_entropy", randn(6, 4), CLASSES),
        (ValueError, r"target must have shape \(5,\)", "cross_entropy", randn(5, 6), CLASSES),
        (ValueError, "with C > 0", "cross_entropy", randn(6, 0), CLASSES),
    )
    def test_errors(self, kind, message, name, *arguments):
        with self.assertRaisesRegex(kind, message) as raised:
            getattr(samebits, name)(*arguments)
        self.assertIsInstance(raised.exception, samebits.Error)


class AccuracyTest(parameterized.TestCase):
    @parameterized.parameters(*itertools.product(["log", "erf"], [np.float32, np.float64]))
    def test_error_bounds_where_the_branches_meet(self, name, dtype):
        x = np.random.default_rng(0).uniform(0.3, 6.1, 2000) ** np.resize([1, 0.25], 2000)
        x = x.astype(dtype)
        worst = elementwise.worst_ulps(name, x, getattr(samebits, name)(x))
        self.assertLessEqual(worst, elementwise.BOUNDS[name])

    def test_layer_norm_keeps_its_digits_under_a_large_mean(self):
        x = randn(4, 100, dtype=torch.float32) + 1e4
        expected = functional.layer_norm(x.double(), [100])
        torch.testing.assert_close(
            samebits.layer_norm(x, 100).double(), expected, atol=3e-3, rtol=0
        )


class OrderTest(parameterized.TestCase):
    def test_three_levels_of_blocks(self):
        x = np.random.default_rng(0).random(4096**2 + 9000, np.float32)
        total = reductions.ordered_sum(x)
        bits.assert_same(samebits.sum(x), total)
        # A row formula walks the levels by itself: here it gives 0 - e^0 * total.
        x = np.concatenate([x, np.zeros(1, np.float32)])
        found = samebits._core.native.raw["log_softmax_backward"](x, np.zeros_like(x), 0)
        bits.assert_same(found[-1], -total)

    @parameterized.parameters(1, 7, 32, 100, 4096, 5000)
    def test_a_row_does_not_depend_on_its_company(self, size):
        x = randn(19, size, dtype=torch.float32)
        for function, padding in (
            (samebits.sum, 0),
            (samebits.softmax, -torch.inf),
            (samebits.log_softmax, -torch.inf),
        ):
            run = functools.partial(function, keepdim=True) if padding == 0 else function
            alone = run(x[5], 0)
            padded = functional.pad(x, (0, 4200), value=padding)
            for _ in bits.other_settings():
                bits.assert_same(run(x, 1)[5], alone)
                bits.assert_same(run(x.T.contiguous(), 0)[:, 5], alone)
                bits.assert_same(run(padded, 1)[5, : len(alone)], alone)
        bits.assert_same(samebits.layer_norm(x, size)[5], samebits.layer_norm(x[5], size))

    def test_cross_entropy_is_log_softmax(self):
        x = randn(6, 5, dtype=torch.float32)
        expected = -samebits.log_softmax(x, 1)[range(6), CLASSES]
        bits.assert_same(samebits.cross_entropy(x, CLASSES, reduction="none"), expected)


class OptionTest(parameterized.TestCase):
    def test_integers_are_summed_exactly(self):
        big = torch.tensor([[2**62, 1], [-(2**62), 1]])
        bits.assert_same(samebits.sum(big), torch.tensor(2))
        bits.assert_same(samebits.sum(np.ones((2, 3), bool), [1], True), np.array([[3], [3]]))
        bits.assert_same(samebits.mean(CLASSES[:4].int(), dtype=torch.float32), torch.tensor(2.0))

    def test_out_may_be_the_input(self):
        for function in (samebits.log, functools.partial(samebits.softmax, dim=0)):
            x = randn(40, 3).abs()
            expected = function(x)
            self.assertIs(function(x, out=x), x)
            bits.assert_same(x, expected)
        square = randn(9, 9).abs()
        expected = samebits.sqrt(square.T)
        bits.assert_same(samebits.sqrt(square.T, out=square), expected)

    @parameterized.parameters(1.0, 2.0, 3.0)
    def test_max_norm_rescales_the_named_rows(self, order):
        ours, theirs = (randn(6, 3).requires_grad_() for _ in range(2))
        found = samebits.embedding(CLASSES, ours, max_norm=1.5, norm_type=order)
        expected = functional.embedding(CLASSES, theirs, max_norm=1.5, norm_type=order)
        torch.testing.assert_close((found, ours), (expected, theirs), rtol=1e-6, atol=0)
        self.assertFalse(torch.equal(ours, randn(6, 3)))

    def test_refused_options(self):
        with self.assertRaisesRegex(samebits.Error, "sparse gradients"):
            samebits.embedding(CLASSES, randn(6, 3), sparse=True)
        for message, options in (
            ("reduction must be", {"reduction": "average"}),
            ("label_smoothing must lie", {"label_smoothing": 1.5}),
            ("weight has no gradient", {"weight": randn(5).requires_grad_()}),
        ):
            with self.assertRaisesRegex(samebits.Error, message):
                samebits.cross_entropy(randn(6, 5), CLASSES, **options).backward()
