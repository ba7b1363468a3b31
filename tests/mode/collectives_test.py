"""all_reduce, reduce and reduce_scatter inside the mode, on real gloo processes."""

import contextlib
import datetime
import os
import time
import types
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

import samebits
from samebits.distributed import _links, _reductions
from tests.bits import assert_same
from tests.mode import parallel
from tests.ranks import bytes_sent, on_ranks

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True, scope="module")
def _registered():
    """Or each rank would do that for itself."""
    with samebits.reproducible():
        pass


def passes(ranks, function):
    def run(rank):
        function(rank)
        return "passed"

    assert on_ranks(ranks, run) == ["passed"] * ranks


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_every_form_follows_the_tree(ranks):
    passes(ranks, lambda _: parallel.check_all())


def test_pieces_change_nothing(monkeypatch):
    monkeypatch.setattr(_links.GlooLink, "piece", 100)
    passes(3, lambda _: parallel.check_all())


@contextlib.contextmanager
def as_nccl():
    """Gloo in NCCL's place, with an all-to-all that can be held back, and takes any sizes."""
    held = []

    def all_to_all(received, sent, group, async_op):
        assert all(each.is_contiguous() for each in (*received, *sent))
        assert async_op
        assert sent[group.rank()].numel() == received[group.rank()].numel() == 0
        link = _links.GlooLink("", group, "cpu")
        return mock.Mock() if held else types.SimpleNamespace(wait=link.swap(sent, received))

    with (
        mock.patch.object(_links, "link_of", _links.Link),
        mock.patch.object(_links.Link, "piece", 300),
        mock.patch.object(dist, "all_to_all", all_to_all),
        mock.patch.object(dist, "get_backend", lambda: "nccl"),
        mock.patch.object(dist.ProcessGroup, "_start_coalescing", lambda *_: held.append(True)),
        mock.patch.object(dist.ProcessGroup, "_end_coalescing", lambda *_: held.clear()),
    ):
        samebits._mode.collectives.follow_coalescing()
        yield


def test_the_path_of_nccl():
    def run(_):
        with as_nccl():
            parallel.check_all()

    passes(3, run)


@pytest.mark.parametrize("ranks", [8, 9, 21])
@pytest.mark.parametrize("dtype", parallel.DTYPES)
def test_many_ranks_round_once(ranks, dtype):
    terms = [parallel.numbers(rank, 999, dtype) for rank in range(ranks)]
    expected = parallel.reduced("AVG", terms)
    parallel.assert_same_values(_reductions.combine("add", terms, terms[3], ranks), expected)


def test_special_values_and_other_tensors():
    @samebits.reproducible()
    def run(rank):
        nan, inf = float("nan"), float("inf")
        for op, expected in (("SUM", [-0.0, nan, nan]), ("MAX", [-0.0, inf, nan])):
            x = torch.tensor([[-0.0, inf, 1], [-0.0, -inf, -nan]][rank])
            dist.all_reduce(x, getattr(dist.ReduceOp, op))
            assert_same(x, torch.tensor(expected))
        integers, leaf = torch.tensor([2**60 + rank]), torch.ones(2, requires_grad=True)
        pairs = torch.tensor([1 + 2j, 3j])
        for each in (integers, leaf, pairs):
            dist.all_reduce(each)
        assert (integers.item(), leaf.tolist()) == (2**61 + 1, [2, 2])
        assert functional.all_reduce(pairs, "avg", dist.group.WORLD).tolist() == [2 + 4j, 6j]
        with torch.inference_mode():
            strided = torch.ones(4)
            dist.all_reduce(strided[::2], async_op=True).wait()
        assert strided.tolist() == [2, 1, 2, 1]
        out = torch.empty(1 + rank)
        dist.reduce_scatter(out, [torch.ones(1), torch.ones(2)])
        assert out.tolist() == [2] * (1 + rank)

    passes(2, run)


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_traffic_is_a_rings(ranks, monkeypatch):
    monkeypatch.setattr(_reductions, "_WHOLE_IN_A_PAIR", 0)
    x = torch.ones(ranks * 50_000)
    share = torch.empty(50_000)

    @samebits.reproducible()
    def run(_):
        scatter = lambda: dist.reduce_scatter(share, list(x.chunk(ranks)))  # noqa: E731
        return list(
            map(bytes_sent, (lambda: dist.all_reduce(x), scatter, lambda: dist.reduce(x, 0)))
        )

    for rank, found in enumerate(on_ranks(ranks, run)):
        shares = 2 * (ranks - 1), ranks - 1, ranks - (rank == 0)
        assert found == pytest.approx([each * share.nbytes for each in shares], rel=0.01)


def test_a_pair_that_swaps_whole_vectors_sends_no_more():
    x = torch.ones(100_000)
    run = samebits.reproducible()(lambda _: bytes_sent(lambda: dist.all_reduce(x)))
    assert on_ranks(2, run) == pytest.approx([x.nbytes] * 2, rel=0.01)


@pytest.mark.parametrize("whole", [0, 100])
def test_async_work_does_not_wait_for_the_other_ranks(whole, monkeypatch):
    """Rank 1 joins in only once it hears that rank 0 has started."""
    monkeypatch.setattr(_reductions, "_WHOLE_IN_A_PAIR", whole)

    @samebits.reproducible()
    def run(rank):
        x, y, word = torch.ones(5), torch.ones(5), torch.zeros(1)
        if rank == 1:
            dist.recv(word, 0)
        work = dist.all_reduce(x, async_op=True)
        z = functional.all_reduce(y, "sum", dist.group.WORLD)
        if rank == 0:
            assert not work.is_completed()
            with pytest.raises(samebits.Error, match=r"has not ended after 0\.01 s"):
                work.wait(datetime.timedelta(milliseconds=10))
            dist.send(word, 1)
        dist.barrier()
        assert work.is_completed()
        assert x.tolist() == z.tolist() == work.get_future().value()[0].tolist() == [2] * 5

    passes(2, run)


def test_collectives_and_groups_interleave():
    @samebits.reproducible()
    def run(rank):
        pair = dist.new_group([1, 2])
        xs, works = [torch.full((i,), float(i + rank)) for i in range(30)], []
        for i, x in enumerate(xs):
            time.sleep(0.002 * (i % 3 == rank))
            works.append(dist.all_reduce(x, async_op=i % 7 > 0))
            count, both = torch.tensor([i]), torch.tensor([float(rank)])
            dist.all_reduce(count)
            if rank:
                dist.all_reduce(both, group=pair)
            assert (count.item(), both.item()) == (3 * i, 3 * (rank > 0))
        for work in filter(None, reversed(works)):
            work.wait()
        assert [x.tolist() for x in xs] == [[3 * i + 3] * i for i in range(30)]

    passes(3, run)


@pytest.mark.parametrize(("is_async", "width"), [(False, 2), (True, 2), (False, 9), (True, 9)])
@pytest.mark.parametrize("form", [parallel.WHOLE[0], parallel.WHOLE[3], parallel.SCATTERED[0]])
def test_a_rank_that_dies_gives_the_others_an_error(form, is_async, width):
    def run(rank):
        dist.barrier()
        if rank == 1:
            os._exit(1)
        parallel.check(form, (3, width), torch.float32, is_async=is_async)

    first, dead, last = on_ranks(3, run)
    assert dead is None
    for error in (first, last):
        assert isinstance(error, RuntimeError)
        assert "another rank has died" in str(error)


def test_a_failure_reaches_a_rank_that_waits_for_a_live_one():
    """Only rank 0 has a share, so rank 2 never hears from rank 1."""

    @samebits.reproducible()
    def run(rank):
        dist.barrier()
        if rank == 1:
            os._exit(1)
        shares = [torch.ones(1), torch.ones(0), torch.ones(0)]
        dist.reduce_scatter(shares[rank], shares)
        dist.recv(torch.ones(1), 0)

    first, _, last = on_ranks(3, run)
    assert isinstance(first, samebits.Error)
    assert isinstance(last, RuntimeError)


def test_an_audit_has_the_reductions():
    def run(rank):
        def program():
            x = torch.tensor([1.0, 2])
            dist.all_reduce(x, async_op=True).wait()
            dist.reduce_scatter(torch.tensor([float(rank)]), [x[:1], x[:1]])

        report = samebits.audit(program)
        return report.gaps, [(step.operator, step.inputs, step.result) for step in report.steps]

    first, second = on_ranks(2, run)
    assert first == second
    gaps, (summed, scattered) = first
    assert not gaps
    assert (summed[0], scattered[0]) == ("c10d.allreduce_", "c10d.reduce_scatter_")
    assert summed[2] == samebits.fingerprint([samebits.fingerprint(torch.tensor([2.0, 4]))])


def test_bad_calls_are_refused_before_any_byte_moves():
    x, world = torch.ones(4), lambda: dist.group.WORLD
    calls = {
        "BAND cannot reduce float32": lambda: dist.all_reduce(x, dist.ReduceOp.BAND),
        "for PREMUL_SUM": lambda: dist.all_reduce(x, dist._make_nccl_premul_sum(0.5)),
        "for a sparse": lambda: dist.all_reduce(sparse),
        "several tensors": lambda: world().allreduce([x, x]),
        "one dtype and device": lambda: world().allreduce_coalesced([x, x.long()]),
        "root must be one of 2 ranks": lambda: world().reduce(x, 2),
        "3 elements, got 4": lambda: world()._reduce_scatter_base(x[:3], x),
        r"4 elements, got \[4\]": lambda: dist.reduce_scatter(x, [x]),
    }
    sparse = x.to_sparse()

    @samebits.reproducible()
    def run(_):
        for message, call in calls.items():
            with pytest.raises(samebits.Error, match=message):
                call()
        dist.all_reduce(x)
        assert x.tolist() == [2] * 4

    passes(2, run)
