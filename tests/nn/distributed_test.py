"""ShardedGradients, on real gloo processes over the loopback interface."""

import os
from unittest import mock

import pytest
import torch
from absl.testing import parameterized
from torch.utils.checkpoint import checkpoint

import samebits
from samebits.distributed import ShardedGradients
from tests import bits
from tests.ranks import bytes_sent, on_ranks

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SHARDS = (1, 3, 4, 7, 12)


def train(shards, seed=0):
    """Two batches' gradients and losses. One layer serves a few shards, and another none."""
    torch.manual_seed(seed)
    nn = samebits.nn
    model = torch.nn.Sequential(nn.Linear(5, 31), nn.Dropout(0.3), nn.Linear(31, 3))
    rare, unused = nn.LayerNorm(5), nn.Linear(2, 2)
    parameters = [*model.parameters(), *rare.parameters(), *unused.parameters()]
    sharded = ShardedGradients(parameters, shards)
    x, y = samebits.randn(84, 5, generator=samebits.Generator()), torch.arange(84)

    def loss(x, y):
        return samebits.cross_entropy(model(rare(x) if y[-1] == 83 else x), y % 3)

    losses = [sharded.backward(loss, x, y) for _ in range(2)]
    assert unused.weight.grad is None
    return samebits.fingerprint([losses, [each.grad for each in parameters]])


class ProcessesTest(parameterized.TestCase):
    @parameterized.parameters(1, 2, 3, 4)
    def test_any_number_of_ranks_gives_the_same_bits(self, ranks):
        # Each rank has a seed of its own, and rank 0's must win.
        found = on_ranks(ranks, lambda rank: [train(shards, seed=rank) for shards in SHARDS])
        self.assertEqual(found, [[train(shards) for shards in SHARDS]] * ranks)

    @parameterized.parameters((2, 2), (2, 6), (4, 4), (4, 12))
    def test_traffic_is_a_ring_all_reduces(self, ranks, shards):
        size = 100_000

        def bytes_written(_):
            weight = torch.ones(size, requires_grad=True)
            sharded = ShardedGradients([weight], shards)
            loss = lambda _: samebits.sum(weight)  # noqa: E731
            return bytes_sent(lambda: sharded.backward(loss, torch.ones(shards)))

        ring = 2 * (ranks - 1) / ranks * size * 4
        for found in on_ranks(ranks, bytes_written):
            self.assertBetween(found, ring, 1.02 * ring)

    def test_a_rank_that_dies_gives_the_others_an_error(self):
        def run(rank):
            weight = torch.ones(9, requires_grad=True)
            loss = lambda _: os._exit(1) if rank == 1 else samebits.sum(weight)  # noqa: E731
            ShardedGradients([weight], 3).backward(loss, torch.ones(3))

        first, dead, last = on_ranks(3, run)
        self.assertIsNone(dead)
        for error in (first, last):
            self.assertIsInstance(error, samebits.Error)
            self.assertIn("another rank has died", str(error))

    def test_ranks_that_disagree_are_told(self):
        for error in on_ranks(2, lambda rank: train(shards=3 + rank)):
            self.assertIn("their shards are [3, 4]", str(error))


class OneProcessTest(parameterized.TestCase):
    def test_the_tree_is_the_documented_one(self):
        weight, x = torch.ones(500, requires_grad=True), samebits.randn(5, 500)
        ShardedGradients([weight], 5).backward(lambda x: samebits.matmul(x, weight), x)
        bits.assert_same(weight.grad, ((x[0] + x[1]) + (x[2] + (x[3] + x[4]))) / 5)

    def test_agrees_with_the_whole_batch(self):
        layer, x, y = samebits.nn.Linear(5, 3), samebits.randn(2, 12, 5), torch.arange(24) % 3
        loss = lambda x, y: samebits.cross_entropy(layer(x).flatten(0, 1), y.flatten())  # noqa: E731
        found = ShardedGradients(layer.parameters(), 4).backward(loss, x, y.view(2, 12), dim=1)
        whole = loss(x, y)
        expected = whole, *torch.autograd.grad(whole, list(layer.parameters()))
        torch.testing.assert_close((found, layer.weight.grad, layer.bias.grad), expected)

    @parameterized.parameters(False, True)
    def test_each_shard_and_step_has_a_mask_that_checkpointing_replays(self, reentrant):
        weight, masks = torch.ones(64, requires_grad=True), []

        def loss(_):
            masks.append(checkpoint(samebits.dropout, weight, use_reentrant=reentrant))
            return samebits.sum(masks[-1])

        sharded = ShardedGradients([weight], 4)
        for _ in range(2):
            sharded.backward(loss, torch.ones(4))
        self.assertLen({samebits.fingerprint(each) for each in masks}, 8)
        bits.assert_same(weight.grad, sum(masks) / 4)

    def test_the_rounding_mode_changes_nothing(self):
        with bits.rounding_upwards():
            found = train(7)
        self.assertEqual(found, train(7))

    def test_errors_leave_the_gradients_alone(self):
        weight = torch.ones(2, requires_grad=True)
        weight.grad = before = torch.ones(2)
        sharded = ShardedGradients([weight], 2)
        late = mock.Mock(side_effect=[samebits.sum(weight), weight])
        for message, loss, batch in (
            ("multiple of 2 shards", samebits.sum, [torch.ones(3)]),
            ("needs a batch", samebits.sum, []),
            ("must return one torch.float32 number", late, [torch.ones(2)]),
        ):
            with self.assertRaisesRegex(samebits.Error, message):
                sharded.backward(loss, *batch)
            self.assertIs(weight.grad, before)
            self.assertEqual(before.tolist(), [1, 1])
        for message, parameters, shards in (
            ("at least 1", [weight], 0),
            ("no parameter requires", [before], 2),
            ("all float32 or all float64", [weight, weight.double()], 2),
        ):
            with self.assertRaisesRegex(samebits.Error, message):
                ShardedGradients(parameters, shards)
