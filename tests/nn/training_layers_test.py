"""The layers around a recurrent one, and gradient clipping."""

import copy
import math
import pickle

import pytest
import torch
from absl.testing import parameterized

import samebits
from tests import bits


def stack(nn):
    return torch.nn.Sequential(
        nn.Embedding(9, 6, padding_idx=2), nn.LayerNorm(6), nn.Dropout(0.25), nn.Linear(6, 4)
    )


SYMBOLS = torch.arange(24).view(4, 6) % 9


def run(model):
    torch.manual_seed(0)
    result = model(SYMBOLS)
    return result, *torch.autograd.grad(result, list(model.parameters()), samebits.randn(4, 6, 4))


class LayerTest(parameterized.TestCase):
    def test_convert_covers_them_and_keeps_the_results(self):
        theirs = stack(torch.nn).eval()
        converted = samebits.convert(copy.deepcopy(theirs))
        self.assertEqual(list(map(type, converted)), list(map(type, stack(samebits.nn))))
        torch.testing.assert_close(run(converted), run(theirs))
        ours = pickle.loads(pickle.dumps(stack(samebits.nn)))
        ours.load_state_dict(theirs.state_dict())
        bits.assert_same(run(ours), run(converted.train()))

    @pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
    def test_compiled_gives_the_same_bits(self):
        model = stack(samebits.nn)
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        bits.assert_same(run(compiled), run(model))

    @parameterized.parameters(
        ("Linear", 7), ("LSTM", 5), ("GRU", 5), ("LSTMCell", 5), ("GRUCell", 5), ("LLTM", 5)
    )
    def test_weights_come_from_our_generator(self, name, count):
        torch.manual_seed(1)
        with bits.rounding_upwards():
            layer = getattr(samebits.nn, name)(7, 5)
        torch.manual_seed(1)
        bound = 1 / math.sqrt(count)
        for parameter in layer.parameters():
            expected = samebits.nn.init.uniform_(torch.empty_like(parameter), -bound, bound)
            bits.assert_same(parameter, expected)

    def test_an_embedding_is_normal_but_for_its_padding(self):
        torch.manual_seed(1)
        weight = samebits.nn.Embedding(9, 6, padding_idx=-9).weight
        torch.manual_seed(1)
        bits.assert_same(weight, samebits.randn(9, 6).index_fill(0, torch.tensor(0), 0))

    def test_layers_build_on_the_meta_device(self):
        with torch.device("meta"):
            self.assertEqual(stack(samebits.nn)(SYMBOLS.to("meta")).shape, (4, 6, 4))

    @parameterized.parameters(samebits.nn.LSTM, samebits.nn.GRU)
    def test_dropout_lies_between_recurrent_layers(self, kind):
        both, first, second = kind(3, 5, 2, dropout=0.5), kind(3, 5), kind(5, 5)
        for index, layer in enumerate((first, second)):
            state = {k: getattr(both, f"{k[:-1]}{index}") for k in layer.state_dict()}
            layer.load_state_dict(state)
        x = samebits.randn(4, 2, 3)
        torch.manual_seed(0)
        found = both(x)[0]
        torch.manual_seed(0)
        bits.assert_same(found, second(samebits.dropout(first(x)[0], 0.5))[0])
        bits.assert_same(both.eval()(x)[0], second(first(x)[0])[0])


def with_gradients(dtypes=(torch.float32,) * 3):
    torch.manual_seed(0)
    shapes = (70, 90), (5,), ()
    parameters = [torch.zeros(s, dtype=d) for s, d in zip(shapes, dtypes, strict=True)]
    for each in parameters:
        each.grad = torch.randn_like(each)
    return [*parameters, torch.zeros(2)]


class ClipTest(parameterized.TestCase):
    @parameterized.product(order=[1, 2, 3.5, math.inf], limit=[0.5, 1e6], wide=[False, True])
    def test_agrees_with_torch(self, order, limit, wide):
        dtypes = torch.float32, torch.float64 if wide else torch.float32, torch.float32
        found = []
        for library in (samebits, torch):
            parameters = with_gradients(dtypes)
            norm = library.nn.utils.clip_grad_norm_(iter(parameters), limit, order)
            found.append([norm, *(each.grad for each in parameters)])
        torch.testing.assert_close(*found, rtol=1e-5, atol=0)

    def test_a_norm_that_is_not_finite_can_raise_and_change_nothing(self):
        parameters = with_gradients()
        parameters[1].grad[0] = math.nan
        with self.assertRaisesRegex(samebits.Error, "the norm of the gradients is nan"):
            samebits.nn.utils.clip_grad_norm_(parameters, 1, math.inf, error_if_nonfinite=True)
        bits.assert_same(parameters[0].grad, with_gradients()[0].grad)

    def test_no_gradients_and_bad_orders(self):
        self.assertEqual(samebits.nn.utils.clip_grad_norm_(torch.ones(2), 1), 0)
        with self.assertRaisesRegex(samebits.Error, "norm_type must be positive"):
            samebits.nn.utils.clip_grad_norm_(with_gradients(), 1, 0)
