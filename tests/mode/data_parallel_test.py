"""Unmodified DistributedDataParallel and FSDP2, on real gloo processes."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.two_tensor import TwoTensor

import samebits
from tests import bits
from tests.mode import parallel
from tests.ranks import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

BUCKETS = 1e-5, 5e-4, 25


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_any_bucket_size_gives_the_reference(ranks, is_ragged):
    expected = parallel.trained_alone(ranks, is_ragged)

    def run(_):
        return {
            parallel.trained(is_ragged=is_ragged, bucket_cap_mb=size, gradient_as_bucket_view=view)
            for size in BUCKETS
            for view in (False, True)
        }

    assert on_ranks(ranks, run) == [{expected}] * ranks


@pytest.mark.parametrize("hook", [default_hooks.allreduce_hook, default_hooks.fp16_compress_hook])
def test_hooks(hook):
    exact = parallel.trained_alone(4)
    run = lambda _: {parallel.trained(hook=hook, bucket_cap_mb=size) for size in BUCKETS}  # noqa: E731
    (found,) = set.union(*on_ranks(4, run))
    assert (found == exact) == (hook is default_hooks.allreduce_hook)


def test_gradients_that_stay_in_their_buckets_and_a_static_graph():
    @samebits.reproducible()
    def gradients(rank, **options):
        model = DistributedDataParallel(parallel.start(), gradient_as_bucket_view=True, **options)
        for step in range(4):
            model.zero_grad(set_to_none=False)
            model(*parallel.batch(rank, step, 0)).backward()
        return samebits.fingerprint([each.grad for each in model.parameters()])

    def run(rank):
        sizes = {gradients(rank, bucket_cap_mb=size) for size in BUCKETS}
        return sizes | {gradients(rank, static_graph=True)}

    assert len(set.union(*on_ranks(3, run))) == 1


def test_when_enabled_for_the_thread_of_the_collectives_too():
    expected = parallel.trained_alone(3)

    def run(_):
        samebits.enable()
        return parallel.trained(bucket_cap_mb=BUCKETS[1])

    assert on_ranks(3, run) == [expected] * 3


def test_uneven_inputs():
    @samebits.reproducible()
    def run(rank):
        model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        with model.join(divide_by_initial_world_size=False):
            for _ in range(1 + 2 * rank):
                model.zero_grad()
                model(torch.full((1,), 3.0 + rank)).backward()
        return model.module.weight.grad.item()

    assert on_ranks(2, run) == [3.5, 4]


def test_a_rank_that_dies_gives_the_others_an_error():
    @samebits.reproducible()
    def run(rank):
        model = DistributedDataParallel(parallel.start(), bucket_cap_mb=BUCKETS[0])
        for step in range(3):
            loss = model(*parallel.batch(rank, step, 0))
            dist.barrier()
            if (rank, step) == (1, 2):
                os._exit(1)
            loss.backward()

    first, dead, last = on_ranks(3, run)
    assert dead is None
    assert all("another rank has died" in str(error) for error in (first, last))


@samebits.reproducible()
def fully_sharded(shape, clips=False, **options):
    names = ("replicas", "shards")[-len(shape) :]
    model, mesh = parallel.start(), init_device_mesh("cpu", shape, mesh_dim_names=names)
    for each in (model.body[0], model):
        fully_shard(each, mesh=mesh, **options)

    def backward(step):
        for part in range(parallel.MICROBATCHES):
            model.set_requires_gradient_sync(part == parallel.MICROBATCHES - 1)
            model(*parallel.batch(dist.get_rank(), step, part)).backward()
        if clips:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)

    return samebits.fingerprint([each.full_tensor() for each in parallel.train(model, backward)])


@pytest.mark.parametrize("shape", [(2,), (3,), (2, 2)])
def test_fsdp_gives_the_reference(shape):
    ranks = torch.Size(shape).numel()
    expected = parallel.trained_alone(ranks, op="AVG")
    assert on_ranks(ranks, lambda _: fully_sharded(shape)) == [expected] * ranks


@pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")
def test_fsdp_in_mixed_precision_with_clipping():
    policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32)

    def run(_):
        return {fully_sharded((3,), True, mp_policy=policy) for _ in bits.other_settings()}

    assert len(set.union(*on_ranks(3, run))) == 1


def test_an_audit_of_fsdp_and_the_fingerprints_of_its_tensors():
    def run(rank):
        model = fully_shard(parallel.start(), mesh=init_device_mesh("cpu", (2,)))
        backward = lambda step: model(*parallel.batch(rank, step, 0)).backward()  # noqa: E731
        report = samebits.audit(parallel.train, model, backward)
        found = [*report.result, functional.all_reduce(torch.ones(3), "sum", dist.group.WORLD)]
        plain = [each.full_tensor().chunk(2)[rank] for each in report.result]
        assert samebits.fingerprint(found) == samebits.fingerprint([*plain, torch.full((3,), 2.0)])
        return report.gaps

    assert on_ranks(2, run) == [[], []]


@pytest.mark.parametrize("start", [0, 1])
def test_any_other_wrapper_has_no_fingerprint(start):
    with pytest.raises(samebits.Error, match="a TwoTensor holds no data of its own"):
        samebits.fingerprint(TwoTensor(torch.ones(3)[start:], torch.ones(3)[start:]))
