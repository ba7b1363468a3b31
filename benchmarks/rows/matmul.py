"""Matrix products."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import samebits
from benchmarks import peers
from benchmarks.row import Contest, Row


def _matmul(m: int, k: int, n: int, turns: str, dtype: torch.dtype, device: str) -> Contest:
    """`turns` has a T for each operand that is transposed in memory, and otherwise an N."""
    a, b = (
        torch.randn(shape[::-1] if turn == "T" else shape, dtype=dtype, device=device)
        for shape, turn in zip(((m, k), (k, n)), turns, strict=True)
    )
    flags = {"transA": int(turns[0] == "T"), "transB": int(turns[1] == "T")}
    onnx = {}
    if dtype == torch.float32 and m * k * n < 1 << 34:
        onnx = peers.onnx_runtime("Gemm", {"a": a, "b": b}, {}, ["a", "b"], 1, **flags)
    a, b = a.T if flags["transA"] else a, b.T if flags["transB"] else b
    others: peers.Peers = {"torch": partial(torch.matmul, a, b)}
    if device == "cpu":
        others["NumPy"] = partial(np.matmul, a.numpy(), b.numpy())
    return Contest(partial(samebits.matmul, a, b), others | onnx)


def _linear(m: int, k: int, n: int, device: str, numpy: bool = True) -> Contest:
    x, weight, bias = (torch.randn(shape, device=device) for shape in ((m, k), (n, k), (n,)))
    others: peers.Peers = {"torch": partial(functional.linear, x, weight, bias)}
    if device == "cpu" and numpy:
        arrays = x.numpy(), weight.numpy().T, bias.numpy()
        others["NumPy"] = lambda: arrays[0] @ arrays[1] + arrays[2]
        inputs = {"x": x, "weight": weight, "bias": bias}
        others |= peers.onnx_runtime("Gemm", inputs, {}, list(inputs), transB=1)
    return Contest(partial(samebits.linear, x, weight, bias), others)


def _alternating() -> Contest:
    """Each library's threads must cope with the other's between its calls."""
    x, weight = torch.randn(256, 256), torch.randn(256, 256)
    return Contest(
        lambda: samebits.linear(torch.relu(x), weight),
        {"torch": lambda: functional.linear(torch.relu(x), weight)},
    )


def _square(size: int, turns: str, dtype: torch.dtype, device: str) -> Row:
    notes = [f"{size}³", *[turns] * (turns != "NN"), *["float64"] * (dtype == torch.float64)]
    return Row(
        f"matmul {', '.join(notes)}",
        partial(_matmul, size, size, size, turns, dtype, device),
        target=0.95 if device == "cpu" else 0.8,
        multiply_adds=size**3,
        target_share=0.85 if size >= 1024 else None,
        dtype=dtype,
    )


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for dtype in (torch.float32, torch.float64):
        for size in (256, 1024, 4096):
            yield _square(size, "NN", dtype, device)
    for turns in ("NT", "TN", "TT"):
        yield _square(1024, turns, torch.float32, device)
    yield _square(256, "TT", torch.float32, device)
    yield _square(1024, "TT", torch.float64, device)
    yield _square(1001, "NN", torch.float32, device)
    deep = partial(_matmul, 600, 5000, 600, "NN", torch.float64, device)
    yield Row(
        "matmul 600×5000 by 5000×600, float64", deep, 0.95, None, 18 * 10**8, dtype=torch.float64
    )
    yield Row("linear 1024³", partial(_linear, 1024, 1024, 1024, device), 0.95, None, 1024**3)
    for m in (1, 8, 32):
        product = partial(_matmul, m, 768, 3072, "NN", torch.float32, device)
        yield Row(f"matmul {m}×768 by 768×3072", product, 0.95, multiply_adds=m * 768 * 3072)
    # GPT-2's layers: decoding a token, with logits whose weights outgrow the caches, and prompts.
    layers = [(m, 768, 3072) for m in (1, 8, 32, 256)] + [(m, 3072, 768) for m in (1, 256)]
    for m, k, n in (*layers, (1, 768, 50257)):
        target = 0.8 if m == 1 and n < 50257 else 0.95
        product = partial(_linear, m, k, n, device)
        yield Row(f"linear {m}×{k} to {n}", product, target, multiply_adds=m * k * n)
    yield Row("linear 4×4 to 4", partial(_linear, 4, 4, 4, device, False))
    if device == "cpu":
        yield Row("torch.relu then linear 256³", _alternating)
