"""Matrix products in bfloat16 and float16."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn import functional

import samebits
from benchmarks.row import Contest, Row


def _near(peer: Callable[[], Any]) -> Callable[[Any], None]:
    """The peers round at other places, so results differ by a step of the dtype."""

    def check(ours: torch.Tensor) -> None:
        theirs = peer().to(ours.dtype)
        step = torch.finfo(ours.dtype).eps * float(theirs.abs().max())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=step)

    return check


def _matmul(m: int, k: int, n: int, turns: str, dtype: torch.dtype, device: str) -> Contest:
    """`turns` has a T for each operand that is transposed in memory, and otherwise an N."""
    a, b = (torch.randn(shape, dtype=dtype, device=device) for shape in ((m, k), (k, n)))
    a, b = (x.T.contiguous().T if turn == "T" else x for x, turn in zip((a, b), turns, strict=True))
    stock = partial(torch.matmul, a, b)
    return Contest(partial(samebits.matmul, a, b), {"torch": stock}, _near(stock))


def _from_memory(k: int, n: int, device: str) -> Contest:
    """Each call takes a row through 128 MiB of bfloat16 weights, which no cache holds."""
    x, weight = (torch.randn(shape, device=device).bfloat16() for shape in ((1, k), (n, k)))
    weights = [weight.clone() for _ in range((128 << 20) // weight.nbytes)]
    singles = [each.float() for each in weights]

    def through(linear: Callable[..., Any], row: torch.Tensor, layers: list[torch.Tensor]) -> Any:
        return [linear(row, each) for each in layers][-1]

    others: dict[str, Callable[[], Any]] = {
        "torch": partial(through, functional.linear, x, weights),
        "our float32": partial(through, samebits.linear, x.float(), singles),
    }
    return Contest(partial(through, samebits.linear, x, weights), others, _near(others["torch"]))


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for k, n in ((576, 1536), (1536, 576), (2048, 8192)):
        name = f"linear 1×{k} to {n}, bfloat16 from memory"
        yield Row(name, partial(_from_memory, k, n, device), 1.6, "our float32")
    # A layer of SmolLM2-135M: a batch's next tokens, a prompt, and the prompt's two gradients.
    for m, k, n, turns, dtype in (
        (8, 576, 1536, "NT", torch.bfloat16),
        (128, 576, 1536, "NT", torch.bfloat16),
        (128, 1536, 576, "NN", torch.bfloat16),
        (1536, 128, 576, "TN", torch.bfloat16),
        (1024, 1024, 1024, "NN", torch.bfloat16),
        (128, 576, 1536, "NT", torch.float16),
    ):
        name = f"matmul {m}×{k} by {k}×{n}, {turns}, {str(dtype).removeprefix('torch.')}"
        yield Row(name, partial(_matmul, m, k, n, turns, dtype, device), multiply_adds=m * k * n)
