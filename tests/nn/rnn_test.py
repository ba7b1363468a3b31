"""The LSTM and the GRU against torch's, and `convert`."""

import itertools

import torch
from absl.testing import parameterized
from torch.nn.utils import rnn
from torch.utils._pytree import tree_leaves, tree_map

import samebits
from tests.bits import assert_same

NAMES = ("num_layers", "bias", "batch_first", "bidirectional", "proj_size")
GRID = [
    (cell, dict(zip(NAMES, values, strict=False)))
    for cell, projections in (("LSTM", [(0, 3)]), ("GRU", []))
    for values in itertools.product((1, 3), *[(True, False)] * 3, *projections)
]


def pair(cell, *sizes, **options):
    torch.manual_seed(0)
    theirs = getattr(torch.nn, cell)(*sizes, **options)
    ours = getattr(samebits.nn, cell)(*sizes, **options)
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def results_and_gradients(layer, leaves, *args, **kwargs):
    results = [
        y for y in tree_leaves(layer(*args, **kwargs)) if y is not None and y.is_floating_point()
    ]
    generator = torch.Generator().manual_seed(1)
    grads = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in results]
    return [
        *results,
        *torch.autograd.grad(results, [*leaves, *layer.parameters()], grads, retain_graph=True),
    ]


def assert_agree(layers, x, state, form=lambda x: x):
    for hx in (None, state):
        leaves = [x, *tree_leaves(hx if hx is not None else [])]
        found = [results_and_gradients(layer, leaves, form(x), hx) for layer in layers]
        torch.testing.assert_close(*found, rtol=1e-11, atol=1e-12)


def random_like(nest):
    return tree_map(lambda x: torch.randn_like(x).requires_grad_(), nest)


class AgainstTorchTest(parameterized.TestCase):
    @parameterized.parameters(*GRID)
    def test_layers_in_float64(self, cell, options):
        layers = pair(cell, 4, 7, **options, dtype=torch.float64)
        self.assertEqual(*map(repr, layers))
        x = torch.randn(5, 5, 4, dtype=torch.float64, requires_grad=True)
        for form in (
            lambda x: x[:4],
            lambda x: x[0],
            lambda x: rnn.pack_padded_sequence(x, [5, 4, 4, 2, 1]),
            lambda x: rnn.pack_padded_sequence(x, [2, 5, 1, 4, 2], enforce_sorted=False),
            lambda x: rnn.pack_padded_sequence(x, [3] * 5, enforce_sorted=False),
        ):
            assert_agree(layers, x, random_like(layers[1](form(x))[1]), form)

    @parameterized.product(cell=["LSTMCell", "GRUCell"], bias=[True, False], shape=[(4,), (3, 4)])
    def test_cells_in_float64(self, cell, bias, shape):
        layers = pair(cell, 4, 7, bias, dtype=torch.float64)
        x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        assert_agree(layers, x, random_like(layers[1](x)))

    @parameterized.product(cell=["LSTM", "GRU"], sizes=[(30, 8, 32, 64), (10, 4, 256, 300)])
    def test_float32_error_is_near_torchs_own(self, cell, sizes):
        ours, theirs = pair(cell, *sizes[2:])
        x = torch.randn(sizes[:3], requires_grad=True)
        found = [results_and_gradients(layer, [x], x) for layer in (ours, theirs)]
        exact = results_and_gradients(theirs.double(), [x], x.double())
        for index, (mine, other, truth) in enumerate(zip(*found, exact, strict=True)):
            # torch's GRU adds up its two bias gradients in shorter runs than our leaves of 128.
            factor = 2 if cell == "GRU" and index >= len(exact) - 2 else 1.5
            self.assertLessEqual((mine - truth).norm(), factor * (other - truth).norm(), index)

    @parameterized.parameters("LSTM", "GRU")
    def test_backward_in_eval_mode(self, cell):
        layers = [layer.eval() for layer in pair(cell, 4, 7, 2, dropout=0.5, dtype=torch.float64)]
        assert_agree(layers, torch.randn(3, 2, 4, dtype=torch.float64, requires_grad=True), None)


class ErrorTest(parameterized.TestCase):
    @parameterized.parameters(
        ({"input": torch.zeros(3, 2, 9)}, ValueError, "input must have 4 features"),
        ({"input": torch.zeros(4)}, ValueError, "input must have 2 or 3 dims"),
        ({"input": [[0.0] * 4]}, TypeError, "input must be a tensor, got list"),
        ({"input": torch.zeros(3, 2, 4).bfloat16()}, TypeError, "must be bfloat16 as input is"),
        ({"hx": torch.zeros(2, 2, 7)}, TypeError, r"a pair \(h, c\)"),
        ({"hx": (torch.zeros(1, 2, 7),) * 2}, ValueError, "h0 must have 2 rows in dim 0"),
        ({"hx": (torch.zeros(2, 3, 7),) * 2}, ValueError, r"h0 must have shape \(1, 2, 7\)"),
        ({"lengths": [1, 4]}, ValueError, r"lengths\[1\] must lie in \[0, 3\], got 4"),
        ({"lengths": [-1, 1]}, ValueError, r"lengths\[0\] must lie in"),
        ({"lengths": [1]}, ValueError, r"lengths must have shape \(2,\)"),
        ({"lengths": [1.5, 1]}, TypeError, "lengths must be integers"),
        ({"lengths": "12"}, TypeError, "lengths must be a list or tensor of integers"),
    )
    def test_wrong_arguments(self, change, kind, message):
        with self.assertRaisesRegex(kind, message) as caught:
            samebits.nn.LSTM(4, 7, 2)(**{"input": torch.zeros(3, 2, 4)} | change)
        self.assertIsInstance(caught.exception, samebits.Error)

    @parameterized.parameters(
        ([2, 2], None, "must add up to the 3 rows"),
        ([1, 2], None, "never grow"),
        ([2, 1], [1, 1], "each of 0 to 1 once"),
        ([2, 1], [0, 2], "each of 0 to 1 once"),
    )
    def test_malformed_packed_sequence(self, batch_sizes, places, message):
        order = None if places is None else torch.tensor(places)
        packed = rnn.PackedSequence(torch.zeros(3, 4), torch.tensor(batch_sizes), order, order)
        with self.assertRaisesRegex(samebits.Error, message):
            samebits.nn.GRU(4, 7)(packed)

    def test_wrong_constructor_arguments(self):
        with self.assertRaisesRegex(samebits.Error, "LSTM: proj_size"):
            samebits.nn.LSTM(4, 7, proj_size=7)


class ConvertTest(parameterized.TestCase):
    def test_keeps_parameters_ties_hooks_and_optimizers(self):
        model = torch.nn.ModuleDict({"a": torch.nn.GRU(3, 3), "b": torch.nn.GRUCell(3, 3)})
        model["same"] = model["a"]
        model["b"].weight_hh = model["a"].weight_hh_l0
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        calls = []
        model["a"].register_forward_hook(lambda module, *_: calls.append(type(module)))
        before = list(model.parameters())

        self.assertIs(samebits.convert(model), model)
        self.assertIsInstance(model["b"], samebits.nn.GRUCell)
        self.assertEqual(list(map(id, model.parameters())), list(map(id, before)))
        old = model["b"].weight_hh.clone()
        model["same"](torch.ones(2, 1, 3))[0].sum().backward()
        optimizer.step()
        self.assertEqual(calls, [samebits.nn.GRU])
        self.assertFalse(torch.equal(model["b"].weight_hh, old))

    @parameterized.parameters("LSTM", "GRU", "LSTMCell", "GRUCell")
    def test_a_converted_layer_is_ours(self, cell):
        ours, theirs = pair(cell, 4, 7)
        x = torch.randn(3, 4)
        assert_same(samebits.convert(samebits.convert(theirs))(x), ours(x))

    def test_leaves_what_it_cannot_vouch_for(self):
        class Custom(torch.nn.LSTM):
            pass

        patched = torch.nn.GRU(2, 2)
        patched.forward = lambda x: x
        for layer, cause in ((Custom(2, 2), "Custom is a subclass"), (patched, "its own forward")):
            kind = type(layer)
            with self.assertWarnsRegex(UserWarning, f"leaves 0 as it is: .*{cause}"):
                samebits.convert(torch.nn.Sequential(layer))
            self.assertIs(type(layer), kind)
