"""A transformer and its parts under `reproducible()`, against the same code outside it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import samebits
from benchmarks import networks
from benchmarks.row import Contest, Row

Work = Callable[[], Any]


def _both_ways(work: Work, **more: Any) -> Contest:
    return Contest(samebits.reproducible()(work), {"torch": work}, **more)


def _attention(batch: int, queries: int, keys: int, backward: bool, device: str) -> Contest:
    q, k, v = (
        torch.randn(batch, length, 12, 64, device=device).transpose(1, 2).requires_grad_(backward)
        for length in (queries, keys, keys)
    )
    work = partial(functional.scaled_dot_product_attention, q, k, v, is_causal=queries > 1)
    grad = torch.randn_like(q)
    return _both_ways((lambda: torch.autograd.grad(work(), (q, k, v), grad)) if backward else work)


def _on_rows(function: Callable[[Tensor], Tensor], shape: tuple[int, int], device: str) -> Contest:
    return _both_ways(partial(function, torch.rand(shape, device=device)))


def _sampling(device: str) -> Contest:
    weights = torch.rand(8, 50257, device=device)
    weights[:, ::2] = 0

    def check(drawn: Tensor) -> None:
        torch.testing.assert_close(drawn % 2, torch.ones_like(drawn))

    return _both_ways(partial(torch.multinomial, weights, 1), check=check)


def _gpt(shape: tuple[int, int], trains: bool, device: str) -> Contest:
    ids = torch.randint(50257, shape, device=device)

    def way() -> Work:
        torch.manual_seed(0)
        model = networks.Gpt().to(device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)

        def loss() -> Tensor:
            return functional.cross_entropy(model(ids).flatten(0, 1), ids.roll(-1, 1).flatten())

        def step() -> Tensor:
            optimizer.zero_grad()
            (result := loss()).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            return result

        return step if trains else torch.inference_mode()(loss)

    return Contest(samebits.reproducible()(way()), {"torch": way()})


_ON_ROWS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "x * x + x": lambda x: x * x + x,
    "adding a row": lambda x: x + x[0],
    "rms_norm": lambda x: functional.rms_norm(x, x.shape[1:], x[0]),
    "cumsum": lambda x: x.cumsum(1),
}


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    batch, length = (2, 128) if on_cpu else (8, 512)
    target = None if on_cpu else 0.7
    for queries, keys, backward in (
        (length, length, False),
        (length, length, True),
        (1, 1024, False),
    ):
        name = f"attention, {batch} × 12 heads, {queries} on {keys}" + ", with backward" * backward
        yield Row(name, partial(_attention, batch, queries, keys, backward, device), target)
    shape = (batch * length, 3072 if on_cpu else 8192)
    for name, function in _ON_ROWS.items():
        yield Row(f"{name}, {shape}", partial(_on_rows, function, shape, device), None)
    for name, function in (("cumsum", _ON_ROWS["cumsum"]), ("topk of 50", lambda x: x.topk(50)[0])):
        yield Row(f"{name}, (8, 50257)", partial(_on_rows, function, (8, 50257), device), None)
    yield Row("multinomial, (8, 50257)", partial(_sampling, device), None)
    for work, trains in (("the loss", False), ("a training step", True)):
        name = f"GPT of 6 layers, {work} on {batch} × {length} tokens"
        yield Row(name, partial(_gpt, (batch, length), trains, device), target)
