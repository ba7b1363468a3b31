"""torch's own operators under `reproducible()`, against the same code outside it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import samebits
from benchmarks.row import Contest, Row

Work = Callable[[], Any]


def _contest(make: Callable[[], Work], times: int) -> Contest:
    def way() -> Work:
        torch.manual_seed(0)
        work = make()

        def repeat() -> Any:
            for _ in range(times - 1):
                work()
            return work()

        return repeat

    return Contest(samebits.reproducible()(way()), {"torch": way()})


def _training_step(device: str) -> Work:
    nn = torch.nn
    layers = nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    x, target = torch.randn(64, 8, device=device), torch.randn(64, 2, device=device)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss

    return step


def _tiny(call: Callable[[torch.Tensor], Work], device: str) -> Work:
    return call(torch.randn(8, device=device))


def _large(call: Callable[[torch.Tensor, torch.Tensor], Work], device: str) -> Work:
    index = torch.randint(1000, (1000, 2000), device=device)
    return call(torch.randn(1000, 2000, device=device), index)


_LARGE: dict[str, Callable[[torch.Tensor, torch.Tensor], Work]] = {
    "scatter_add": lambda x, index: partial(x.scatter_add, 1, index, x),
    "index_add": lambda x, index: partial(x.index_add, 0, index[:, 0].clone(), x),
    "dot": lambda x, _: partial(torch.dot, x.view(-1).abs(), x.view(-1).abs()),
    "amax": lambda x, _: partial(x.amax, 1),
    "topk of 10": lambda x, _: partial(x.topk, 10),
    "a transposed sum": lambda x, _: x.abs().T.sum,
    "var": lambda x, _: partial(x.var, 1),
    "bfloat16 to float32": lambda x, _: x.bfloat16().float,
    "mish": lambda x, _: partial(torch.nn.functional.mish, x),
}


def _half(call: Callable[[torch.Tensor], Work], device: str) -> Work:
    return call(torch.randn(1000, 2000, device=device).abs().bfloat16())


_HALF: dict[str, Callable[[torch.Tensor], Work]] = {
    "a + b": lambda x: partial(x.add, x.flip(0)),
    "silu": lambda x: partial(torch.nn.functional.silu, x),
    "narrowing": lambda x: x.float().bfloat16,
    "sum": lambda x: partial(x.sum, 1),
    "softmax": lambda x: partial(x.softmax, 1),
    "layer_norm": lambda x: partial(torch.nn.functional.layer_norm, x, [2000], x[0], x[1]),
    "rms_norm": lambda x: partial(torch.nn.functional.rms_norm, x, [2000], x[0]),
}


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    small: list[tuple[str, Callable[[], Work], int, float]] = [
        ("a view", partial(_tiny, lambda x: partial(x.view, 2, 4), device), 1000, 0.9),
        ("a + b on 8 elements", partial(_tiny, lambda x: partial(x.add, x), device), 1000, 0.3),
        ("a step of an 8-64-64-2 network on 64 rows", partial(_training_step, device), 10, 0.5),
    ]
    large: list[tuple[str, Callable[[], Work], int, float]] = [
        (f"{name}, 1000 × 2000", partial(_large, call, device), 4, 0.8)
        for name, call in _LARGE.items()
    ]
    large += [
        (f"bfloat16 {name}, 1000 × 2000", partial(_half, call, device), 4, 0.8)
        for name, call in _HALF.items()
    ]
    for name, make, times, target in (*small, *large):
        label = f"in the mode, {times} times: {name}"
        yield Row(label, partial(_contest, make, times), target if device == "cpu" else None)
