"""The operators of a training step, and whole steps of the character model."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import samebits
from benchmarks.row import Contest, Row
from benchmarks.stock_run import StockRun
from examples import char_training

Shape = tuple[int, int]
Prepare = Callable[[Shape, str], Contest]

_SHAPES = {"cpu": [(512, 512), (4096, 1000)], "cuda": [(16384, 4096)]}


def _function(name: str, shape: Shape, device: str, **options: Any) -> Contest:
    x = torch.rand(shape, device=device) * 3
    ours, theirs = (partial(getattr(each, name), x, **options) for each in (samebits, torch))
    return Contest(ours, {"torch": theirs})


def _with_backward(name: str, arguments: list[Any], grad: Tensor, **more: Any) -> Contest:
    leaves = [a.requires_grad_() for a in arguments if torch.is_tensor(a) and a.is_floating_point()]

    def way(library: Any) -> Callable[[], Any]:
        function = getattr(library, name)
        return lambda: torch.autograd.grad(function(*arguments), leaves, grad)

    return Contest(way(samebits), {"torch": way(functional)}, **more)


def _arguments(name: str, shape: Shape, device: str) -> list[Any]:
    rows, width = shape
    x = torch.randn(shape, device=device)
    indices = torch.randint(width, (rows,), device=device)
    if name == "layer_norm":
        return [x, (width,), x[0].clone(), x[1].clone()]
    if name == "embedding":
        return [indices, torch.randn(width, width, device=device)]
    return [x, {"cross_entropy": indices, "dropout": 0.25}.get(name, -1)]


def _assert_near(found: float, expected: float, tolerance: float) -> None:
    if not abs(found - expected) <= tolerance:
        raise AssertionError(f"{found} is not within {tolerance} of {expected}")


def _check_dropped(result: Any) -> None:
    values = result[0] if isinstance(result, tuple) else result
    _assert_near((values == 0).float().mean().item(), 0.25, 0.01)


def _layer(name: str, backward: bool, shape: Shape, device: str) -> Contest:
    arguments = _arguments(name, shape, device)
    ours, theirs = (partial(getattr(each, name), *arguments) for each in (samebits, functional))
    check = _check_dropped if name == "dropout" else None
    if backward:
        return _with_backward(name, arguments, torch.randn_like(theirs()), check=check)
    return Contest(ours, {"torch": theirs}, check)


def _random(name: str, shape: Shape, device: str) -> Contest:
    ours, theirs = (
        partial(getattr(each, name), shape, device=device) for each in (samebits, torch)
    )
    deviation = 1 if name == "randn" else math.sqrt(1 / 12)
    return Contest(ours, {"torch": theirs}, lambda x: _assert_near(x.std().item(), deviation, 0.01))


def _on_parameter(make: Callable[[Any, Tensor], Any], shape: Shape, device: str) -> Contest:
    """`make` takes samebits or torch, and a parameter, and gives the step that changes it."""
    values, grad = torch.randn(2, *shape, device=device)

    def way(library: Any) -> Callable[[], Any]:
        parameter = values.clone().requires_grad_()
        parameter.grad = grad.clone()
        step = make(library, parameter)

        def run() -> Any:
            step()
            return parameter.detach(), parameter.grad

        return run

    return Contest(way(samebits), {"torch": way(torch)})


_STEPS: dict[str, Callable[[Any, Tensor], Any]] = {
    "AdamW": lambda library, p: library.optim.AdamW([p], fused=True).step,
    "SGD": lambda library, p: library.optim.SGD([p], momentum=0.9, fused=True).step,
    "clip_grad_norm_": lambda library, p: partial(library.nn.utils.clip_grad_norm_, [p], 100.0),
}


def _operators() -> Iterator[tuple[str, Prepare]]:
    for name in ("log", "erf", "sqrt", "sum", "mean"):
        yield name, partial(_function, name)
    for name, dim in (("sum", 0), ("sum", 1), ("softmax", 0)):
        yield f"{name} over dim {dim}", partial(_function, name, dim=dim)
    for name in ("softmax", "log_softmax", "layer_norm", "embedding", "cross_entropy", "dropout"):
        yield name, partial(_layer, name, False)
        yield f"{name} with backward", partial(_layer, name, True)
    for name in ("rand", "randn"):
        yield name, partial(_random, name)
    for name, make in _STEPS.items():
        yield name, partial(_on_parameter, make)


def _whole_step(settings: char_training.Settings, device: str) -> Contest:
    data = Path(char_training.__file__).with_name("lighthouse.txt").read_bytes()
    text = torch.frombuffer(bytearray(data), dtype=torch.uint8).to(device)
    untrained = math.log(char_training.SYMBOLS)
    return Contest(
        char_training.Run(text, settings).step,
        {"torch": StockRun(text, settings).step},
        lambda loss: _assert_near(loss, untrained, 0.5),
    )


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    for name, prepare in _operators():
        for shape in _SHAPES[device]:
            yield Row(f"{name}, {shape}", partial(prepare, shape, device), 1 if on_cpu else None)
    for cell, target in (("lstm", 1.3), ("gru", 2.0), ("lltm", 3.0)):
        step = partial(_whole_step, char_training.Settings(cell), device)
        yield Row(f"char_model step, {cell}", step, target if on_cpu else None)
        step = partial(_whole_step, char_training.Settings(cell, shards=1), device)
        yield Row(f"char_model step, {cell}, in one shard", step, None)
