"""Bags, segments, distances and the CTC loss: their orders, their company and their errors."""

import math

import pytest
import torch
from torch.nn import functional

import samebits
from samebits._lowerings import bags, distances, products
from tests.bits import assert_same


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_gradients(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs)
    weights = (torch.arange(result.numel()) % 5 - 2).view(result.shape).to(result.dtype)
    return [result.detach(), *torch.autograd.grad(result, inputs, weights)]


def assert_agrees(function, *inputs):
    with samebits.reproducible():
        ours = with_gradients(function, *inputs)
    torch.testing.assert_close(ours, with_gradients(function, *inputs), equal_nan=True)


@pytest.mark.parametrize("by_frequency", [False, True])
def test_bags_of_one_are_an_embedding(by_frequency):
    table, index = torch.randn(3, 20), torch.randint(3, (9000, 1))
    options = {"padding_idx": 1, "scale_grad_by_freq": by_frequency}
    table[1] = 0
    with samebits.reproducible():
        assert_same(
            with_gradients(lambda w: functional.embedding_bag(index, w, **options), table),
            with_gradients(lambda w: functional.embedding(index[:, 0], w, **options), table),
        )


def test_a_weighted_bag_is_a_product():
    table, index, weights = torch.randn(50, 7), torch.randint(50, (1, 5000)), torch.randn(1, 5000)
    with samebits.reproducible():
        found = functional.embedding_bag(index, table, mode="sum", per_sample_weights=weights)
        assert_same(found, weights @ table[index[0]])


def test_indices_beyond_the_last_bag_do_not_count():
    table, index, offsets = torch.randn(5, 2), torch.arange(5), torch.tensor([0, 1, 3])

    def bag(size):
        def run(w, factors):
            options = {"per_sample_weights": factors[:size], "include_last_offset": True}
            return functional.embedding_bag(index[:size], w, offsets, mode="sum", **options)

        return with_gradients(run, table, table[:, 0])

    with samebits.reproducible():
        assert_same(bag(5), bag(3))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_without_offsets_there_are_no_bags(mode):
    index, table = torch.arange(3), torch.randn(3, 2)
    with samebits.reproducible():
        found = with_gradients(
            lambda w: functional.embedding_bag(index, w, index[:0], mode=mode), table
        )
    assert_same(found, [torch.zeros(0, 2), torch.zeros(3, 2)])


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
def test_a_distance_is_a_norm_at_any_scale(p):
    x = torch.randn(9, 40) * torch.tensor([1, 1, 1e30, 1e-30, 1e-30, 1, 1, 1, 1])[:, None]
    with samebits.reproducible():
        found = torch.cdist(x, x, p)
        norms = torch.stack([a.dist(b, p) for a in x for b in x]).view(9, 9)
        assert_same(functional.pdist(x, p), found[tuple(torch.triu_indices(9, 9, 1))])
    torch.testing.assert_close(found, norms, atol=0, rtol=1e-6)


def test_the_size_of_a_piece_changes_nothing(monkeypatch):
    x, weight, index = torch.randn(3, 40, 5), torch.randn(40, 5, 5), torch.randint(40, (40, 5))

    def everything(x, weight):
        results = [
            torch.cdist(x, x[:, :7], 3),
            functional.pdist(x[0]),
            functional.bilinear(x[0], x[1], weight),
            functional.embedding_bag(index, x[0], mode="sum", per_sample_weights=x[1]),
        ]
        return torch.cat([each.flatten() for each in results])

    with samebits.reproducible():
        expected = with_gradients(everything, x, weight)
        for module in (bags, distances, products):
            monkeypatch.setattr(module, "_PIECE", 99)
        assert_same(with_gradients(everything, x, weight), expected)


@pytest.mark.parametrize("forgives", [False, True])
def test_ctc_of_repeated_labels_and_impossible_targets(forgives):
    x, targets = torch.randn(30, 5, 4, dtype=torch.float64), torch.randint(1, 4, (5, 12))
    lengths = (30, 25, 3, 0, 9), (12, 7, 9, 0, 0)
    assert_agrees(
        lambda x: functional.ctc_loss(x, targets, *lengths, 0, "none", forgives), x.log_softmax(2)
    )


def test_ctc_of_a_sequence_is_the_same_in_any_company():
    x, targets = torch.randn(300, 3, 4).log_softmax(2), torch.randint(1, 4, (3, 140))
    x[200:, 0] = math.nan

    def run(x, frames, sizes):
        return with_gradients(
            lambda x: functional.ctc_loss(x, targets[: len(sizes)], frames, sizes, 0, "none"), x
        )

    with samebits.reproducible():
        loss, grad = run(x, (200, 300, 5), (70, 140, 1))
        assert_same([loss[:1], grad[:200, :1]], run(x[:200, :1], (200,), (70,)))
    assert not grad[200:, 0].any()


def test_ctc_has_a_gradient_where_a_class_is_impossible():
    x = torch.tensor([[[0.5, 0.5]], [[1.0, 0.0]]]).log()
    with samebits.reproducible():
        loss, grad = with_gradients(
            lambda x: functional.ctc_loss(x, torch.tensor([1]), [2], [1]), x
        )
    torch.testing.assert_close(loss, torch.tensor(math.log(2)))
    torch.testing.assert_close(grad / -2, torch.tensor([[[0.5, -0.5]], [[0.0, 0.0]]]))


def test_equal_extremes_share_a_gradient():
    x, index = torch.tensor([0.0, -1, 3, 3]), torch.tensor([0, 0, 1, 1])
    with samebits.reproducible():
        for reduce in (
            lambda x: torch.segment_reduce(x, "max", lengths=torch.tensor([2, 2])),
            lambda x: torch.zeros(2).index_reduce(0, index, x, "amax", include_self=False),
        ):
            assert with_gradients(reduce, x)[1].tolist() == [-2, 0, -0.5, -0.5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("F.embedding_bag(ints(0, 3), x, ints(0))", IndexError, r"input must lie in \[0, 3\)"),
        ("F.embedding_bag(ints(0, 1), x, ints(1))", ValueError, "offsets must start at 0"),
        ("F.embedding_bag(ints(0, 1), x, ints(0, 2, 1))", ValueError, "never fall"),
        ("F.embedding_bag(ints(0, 1), x, ints(0, 3))", IndexError, "offsets must lie in"),
        ("F.embedding(ints(0, 3), x, max_norm=0.1)", IndexError, r"must lie in \[0, 3\)"),
        ("torch.segment_reduce(x, 'sum', lengths=ints(1, 1))", ValueError, "add up to 3"),
        ("torch.segment_reduce(x, 'sum', offsets=ints(0, 4))", ValueError, r"within \[0, 3\]"),
        ("x.index_reduce_(0, ints(0, 1, 3), x + 1, 'prod', include_self=False)", IndexError, "3"),
        ("torch.cdist(x, x, -1)", ValueError, "p must be at least 0"),
        ("F.ctc_loss(x[:, None], ints(2), [3], [1])", ValueError, r"targets must lie in \[0, 2\)"),
        ("F.ctc_loss(x[:, None], ints(1), [4], [1])", ValueError, r"input_lengths must lie in"),
        ("F.ctc_loss(x[:, None], ints(1, 1), [3], [1])", ValueError, "one run of 1 labels"),
        ("F.multi_margin_loss(x, ints(0, 1, 2))", ValueError, r"target must lie in \[0, 2\)"),
        ("F.multilabel_margin_loss(x[0], ints(0, -2))", ValueError, r"must lie in \[-1, 2\)"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    x = torch.ones(3, 2)
    names = {"torch": torch, "F": functional, "x": x, "ints": lambda *values: torch.tensor(values)}
    with samebits.reproducible(), pytest.raises(error, match=message):
        eval(call, names)
    assert_same(x, torch.ones(3, 2))
