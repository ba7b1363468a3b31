"""What each rank runs in the tests of collectives, on any device, and the references."""

import contextlib
import itertools
import warnings

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.nn.parallel import DistributedDataParallel

import samebits
from tests.bits import assert_same

DTYPES = torch.float32, torch.float64, torch.bfloat16, torch.float16
OPS = {"SUM": np.add, "AVG": np.add, "PRODUCT": np.multiply, "MIN": np.minimum, "MAX": np.maximum}
STEPS, MICROBATCHES = 3, 2


# ---- Reductions ----


def numbers(rank, shape, dtype):
    """Of many sizes, so that the order of a sum shows."""
    random = np.random.default_rng(rank)
    values = np.ldexp(random.uniform(-1, 1, shape), random.integers(-3, 4, shape))
    return torch.from_numpy(np.asarray(values)).to(dtype)


def reduced(op, terms):
    """The documented order, in NumPy."""

    def fold(rows):
        half = len(rows) // 2
        return OPS[op](fold(rows[:half]), fold(rows[half:])) if half else rows[0]

    wide = torch.promote_types(terms[0].dtype, torch.float32)
    total = fold([each.to(wide).numpy() for each in terms])
    total = total / total.dtype.type(len(terms)) if op == "AVG" else total
    return torch.from_numpy(np.asarray(total)).to(terms[0].dtype)


def assert_same_values(found, expected):
    assert found.dtype == expected.dtype
    assert_same(found.cpu().double(), expected.double())


def _ended(work):
    return work is None or work.wait()


def _all_reduce(x, op, is_async):
    _ended(dist.all_reduce(x, getattr(dist.ReduceOp, op), async_op=is_async))
    return x


def _reduce(x, op, is_async):
    root, before = dist.get_world_size() - 1, x.clone()
    _ended(dist.reduce(x, root, getattr(dist.ReduceOp, op), async_op=is_async))
    assert dist.get_rank() == root or torch.equal(x, before)
    x = x.contiguous()
    dist.broadcast(x, root)
    return x


def _coalesced(x, op, is_async):
    # Naming the device has NCCL hold back what is inside. gloo cannot.
    device = x.device if dist.get_backend() == "nccl" else None
    with dist._coalescing_manager(device=device, async_ops=is_async) as manager:
        for part in x.tensor_split([1, 3]):
            dist.all_reduce(part, getattr(dist.ReduceOp, op))
    manager.wait()
    return x


def _functional(x, op, is_async):
    if not is_async:
        return functional.all_reduce(x, op.lower(), dist.group.WORLD).clone()
    return torch.cat(functional.all_reduce_coalesced([x[:1], x[1:]], op.lower(), dist.group.WORLD))


def _new_share(x):
    return torch.empty_like(x.chunk(dist.get_world_size())[0])


def _scatter_tensor(x, op, is_async):
    out = _new_share(x)
    _ended(dist.reduce_scatter_tensor(out, x, getattr(dist.ReduceOp, op), async_op=is_async))
    return out


def _scatter_list(x, op, is_async):
    shares = list(x.chunk(dist.get_world_size()))
    out = shares[dist.get_rank()]  # In place.
    _ended(dist.reduce_scatter(out, shares, getattr(dist.ReduceOp, op), async_op=is_async))
    return out


def _scatter_coalesced(x, op, is_async):
    out = _new_share(x)
    with dist._coalescing_manager(async_ops=is_async) as manager:
        for part in (slice(2), slice(2, None)):
            dist.reduce_scatter_tensor(out[:, part], x[:, part], getattr(dist.ReduceOp, op))
    manager.wait()
    return out


def _scatter_functional(x, op, is_async):
    group = dist.group.WORLD
    if not is_async:
        return functional.reduce_scatter_tensor(x, op.lower(), 0, group).clone()
    parts = [x[:, :2].contiguous(), x[:, 2:].contiguous()]
    return torch.cat(
        functional.reduce_scatter_tensor_coalesced(parts, op.lower(), [0, 0], group), 1
    )


WHOLE = _all_reduce, _reduce, _coalesced, _functional
SCATTERED = _scatter_tensor, _scatter_list, _scatter_coalesced, _scatter_functional


def check(form, shape, dtype, op="SUM", is_async=False, place=lambda x: x):
    """Holds one collective to the reference."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    terms = [numbers(each, shape, dtype) for each in range(ranks)]
    expected = reduced(op, terms)
    x = place(terms[rank].clone())
    with samebits.reproducible(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Newer torch has other names for some.
        found = form(x, op, is_async)
    assert_same_values(found, expected.chunk(ranks)[rank] if form in SCATTERED else expected)


def check_all(place=lambda x: x):
    """Each form in each dtype, each operator, and a layout that is not dense."""
    shape = 5 * dist.get_world_size(), 7
    for form, is_async in itertools.product(WHOLE + SCATTERED, (False, True)):
        for dtype, op in zip((*DTYPES, torch.float32), OPS, strict=True):
            check(form, shape, dtype, op, is_async, place)
        check(form, shape, torch.bfloat16, "AVG", is_async, lambda x: place(x).T.contiguous().T)
    for shape, dtype in itertools.product([(), (0,), (1,), (2,), (101,)], DTYPES):
        check(_all_reduce, shape, dtype, place=place)
    check(_reduce, (2,), torch.float32, place=place)


# ---- Training ----


class Network(nn.Module):
    """With `is_ragged`, one layer serves only some calls, and another none."""

    def __init__(self, is_ragged):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 33), nn.GELU(), nn.LayerNorm(33), nn.Linear(33, 3))
        self.extras = nn.ModuleList(nn.Linear(5, 5) for _ in range(2 * is_ragged))

    def forward(self, x, y, is_rare):
        x = self.extras[0](x) if is_rare and self.extras else x
        return nn.functional.cross_entropy(self.body(x), y)


def start(device="cpu", is_ragged=False):
    torch.manual_seed(0)
    return Network(is_ragged).to(device)


def batch(rank, step, part, device="cpu"):
    x = numbers(100 * rank + 10 * step + part, (6, 5), torch.float32)
    return x.to(device), torch.arange(6, device=device) % 3, rank == 0 and part == step


def train(model, backward):
    """The parameters after some steps, each of which gets its gradients from `backward(step)`."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for step in range(STEPS):
        backward(step)
        optimizer.step()
        optimizer.zero_grad()
    return list(model.parameters())


@samebits.reproducible()
def trained(device="cpu", is_ragged=False, hook=None, **options):
    """The fingerprint after training under DistributedDataParallel, with accumulation."""
    model = DistributedDataParallel(
        start(device, is_ragged), find_unused_parameters=is_ragged, **options
    )
    if hook is not None:
        model.register_comm_hook(None, hook)

    def backward(step):
        for part in range(MICROBATCHES):
            with model.no_sync() if part < MICROBATCHES - 1 else contextlib.nullcontext():
                model(*batch(dist.get_rank(), step, part, device)).backward()

    return samebits.fingerprint(train(model, backward))


@samebits.reproducible()
def trained_alone(ranks, is_ragged=False, op="SUM"):
    """What that must be: one process takes each rank's turn, and NumPy adds their gradients."""
    model = start(is_ragged=is_ragged)

    def gradients(rank, step):
        model.zero_grad()
        for part in range(MICROBATCHES):
            model(*batch(rank, step, part)).backward()
        return [each.grad for each in model.parameters()]

    def backward(step):
        everyones = zip(*(gradients(rank, step) for rank in range(ranks)), strict=True)
        for parameter, grads in zip(model.parameters(), everyones, strict=True):
            scale = 1 / ranks if op == "SUM" else 1
            terms = [torch.zeros_like(parameter) if g is None else g * scale for g in grads]
            parameter.grad = reduced(op, terms) if any(g is not None for g in grads) else None

    return samebits.fingerprint(train(model, backward))


# ---- On a GPU ----


def _late(x):
    """It arrives late on the current stream, so work on any other would read zeros."""
    final = x.cuda()
    tensor = torch.zeros_like(final)
    torch.cuda._sleep(5_000_000)
    return tensor.copy_(final)


def _check_that_wait_holds_the_stream():
    """The reduction's own stream is late, so a caller that did not wait would read its input."""
    side = samebits.distributed._links._side_stream(torch.device("cuda", 0))

    def place(x):
        x = x.cuda()
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
        return x

    for form in (_all_reduce, _scatter_tensor, _scatter_functional):
        check(form, (1 << 18, 6), torch.float32, is_async=True, place=place)


def on_one_gpu(_):
    """Checks the reductions and their streams, and gives the fingerprint of training."""
    with torch.cuda.stream(torch.cuda.Stream()):
        check_all(_late)
        _check_that_wait_holds_the_stream()
    found = {trained("cuda", bucket_cap_mb=size) for size in (1e-4, 25)}
    assert trained("cuda", is_ragged=True) == trained_alone(dist.get_world_size(), is_ragged=True)
    assert len(found) == 1
    return found.pop()
