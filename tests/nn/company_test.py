"""A sequence's bits do not depend on its batch, its padding, its packing or its chunks."""

import hypothesis
import torch
from absl.testing import parameterized
from hypothesis import strategies as st
from torch.nn.utils import rnn
from torch.utils._pytree import tree_leaves, tree_map

import samebits
from tests.bits import assert_same, other_settings

LAYERS = {
    "LLTM": lambda size: samebits.nn.LLTM(5, size),
    "LSTM": lambda size: samebits.nn.LSTM(5, size, 2),
    "GRU": lambda size: samebits.nn.GRU(5, size, 2),
    "projected": lambda size: samebits.nn.LSTM(5, size, proj_size=size // 2),
}
BOTH_WAYS = {
    "LSTM both ways": lambda size: samebits.nn.LSTM(
        5, size, 2, bidirectional=True, proj_size=size - 1
    ),
    "GRU both ways": lambda size: samebits.nn.GRU(5, size, bidirectional=True),
}


def prepare(name, size, steps, batch):
    """A layer, its input and state, and gradients for its output and state."""
    torch.manual_seed(0)
    layer = (LAYERS | BOTH_WAYS)[name](size)
    x = torch.randn(steps, batch, 5)
    results = layer(x)
    return layer, x, tree_map(torch.randn_like, results[1]), tree_map(torch.randn_like, results)


def run(function, x, state, grads, parameters=()):
    """The output and the state, and then the gradients of the input, the state and `parameters`."""
    x, state = tree_map(lambda t: t.detach().requires_grad_(), (x, state))
    results = tree_leaves(function(x, state))
    leaves = [x, *tree_leaves(state), *parameters]
    return results, torch.autograd.grad(results, leaves, tree_leaves(grads))


@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=40)
@hypothesis.given(
    st.sampled_from([*LAYERS, *BOTH_WAYS]),
    st.sampled_from([2, 19, 70, 200]),
    st.lists(st.integers(0, 6), min_size=1, max_size=20),
)
def test_a_row_is_the_same_alone_and_in_a_padded_batch(name, size, lengths):
    layer, x, state, grads = prepare(name, size, 6, len(lengths))
    padding = torch.arange(6)[:, None] >= torch.tensor(lengths)
    x[padding] = grads[0][padding] = torch.nan

    def padded():
        return run(lambda x, s: layer(x, s, lengths=lengths), x, state, grads, layer.parameters())

    results, found = padded()
    assert not results[0][padding].any() and not found[0][padding].any()
    assert not any(each.isnan().any() for each in (*results, *found))
    for _ in other_settings():
        assert_same(padded(), (results, found))

    for b in {0, len(lengths) // 2, len(lengths) - 1}:

        def row(tensors, b=b):
            sequence, *states = (t[..., b : b + 1, :] for t in tree_leaves(tensors))
            return [sequence[: lengths[b]], *states]

        x_alone, *states = row((x, state))
        alone = run(layer, x_alone, states[0] if len(states) == 1 else tuple(states), row(grads))
        assert_same(alone, (row(results), row(found[: len(results)])))


class CompanyTest(parameterized.TestCase):
    @parameterized.parameters(*LAYERS, *BOTH_WAYS)
    def test_packed_equals_padded_in_weight_gradients_too(self, name):
        lengths = torch.randint(1, 31, (24,), generator=torch.Generator().manual_seed(0))
        layer, x, state, grads = prepare(name, 9, 30, 24)

        def packed(x, state):
            output, state = layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False), state)
            return rnn.pad_packed_sequence(output, total_length=30)[0], state

        def padded(x, state):
            return layer(x, state, lengths=lengths.int())

        assert_same(*(run(f, x, state, grads, layer.parameters()) for f in (packed, padded)))

    @parameterized.product(name=list(LAYERS), chunks=[[1] * 60, [0, 7, 49, 0, 4]])
    def test_chunks_equal_the_whole(self, name, chunks):
        layer, x, state, grads = prepare(name, 33, 60, 3)

        def chunked(x, state):
            outputs = []
            for chunk in x.split(chunks):
                output, state = layer(chunk, state)
                outputs.append(output)
            return torch.cat(outputs), state

        assert_same(run(chunked, x, state, grads), run(layer, x, state, grads))

    @parameterized.parameters("LLTM", "LSTM", "GRU")
    def test_a_loop_over_the_cell_equals_the_layer(self, name):
        torch.manual_seed(0)
        layer, cell = (
            getattr(samebits.nn, name)(5, 140),
            getattr(samebits.nn, f"{name}Cell")(5, 140),
        )
        cell.load_state_dict({k.removesuffix("_l0"): v for k, v in layer.state_dict().items()})
        x = torch.randn(9, 16, 5)
        state, grads = tree_map(torch.randn_like, (layer(x)[1], layer(x)))

        def loop(x, state):
            like, outputs = tree_leaves(state)[0], []
            state = tree_map(lambda t: t.reshape(16, 140), state)
            for row in x:
                state = cell(row, state)
                outputs.append(tree_leaves(state)[0])
            return torch.stack(outputs), tree_map(lambda t: t.reshape(like.shape), state)

        assert_same(run(loop, x, state, grads), run(layer, x, state, grads))

    @parameterized.parameters(*LAYERS, *BOTH_WAYS)
    def test_a_large_batch_equals_its_halves(self, name):
        layer, x, _, _ = prepare(name, 12, 3, 250)
        halves = torch.cat([layer(half)[0] for half in x.split(125, 1)], 1)
        for _ in other_settings():
            with torch.no_grad():
                assert_same(layer(x)[0], halves)
