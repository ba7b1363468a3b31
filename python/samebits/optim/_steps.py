"""One step of each optimizer, on the groups and the state of torch's class of that name."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from samebits._core import native, shards
from samebits._core.dtypes import REALS
from samebits._core.errors import BadTypeError, BadValueError

Group = dict[str, Any]

_DTYPES = {getattr(torch, name) for name in REALS}
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
# torch keeps the count in a float32, where it stalls here. The bias corrections are 1 long before.
_LAST_STEP = 1 << 24


def check_options(name: str, group: Group) -> None:
    """Refuses the options of torch's that we lack."""
    for option in ("capturable", "differentiable"):
        if group.get(option):
            raise BadValueError(f"{name}: {option}=True is not implemented")
    _check_betas(name, group)


def _check_betas(name: str, group: Group) -> None:
    if not all(0 <= beta < 1 for beta in group.get("betas", ())):
        raise BadValueError(f"{name}: the betas must lie in [0, 1), got {group['betas']}")


def _check_parameter(name: str, param: Tensor, state: dict[str, Any]) -> None:
    if param.dtype not in _DTYPES:
        raise BadTypeError(f"{name}: parameters must be {' or '.join(REALS)}, got {param.dtype}")
    wanted = param.shape, param.dtype, param.device, torch.strided
    for key, each in (("gradient", param.grad), *state.items()):
        if key == "step" or not isinstance(each, Tensor):
            continue
        if (found := (each.shape, each.dtype, each.device, each.layout)) != wanted:
            raise BadValueError(f"{name}: a parameter's {key} must be {wanted}, got {found}")
        if getattr(each, "placements", None) != getattr(param, "placements", None):
            raise BadValueError(f"{name}: a parameter's {key} must be sharded as it is")


def with_gradients(optimizer: torch.optim.Optimizer) -> Iterator[tuple[Group, Tensor]]:
    """Checks all of them before it yields the first, so that an error leaves no step half taken."""
    name = type(optimizer).__name__
    found = []
    for group in optimizer.param_groups:
        _check_betas(name, group)
        for param in group["params"]:
            if param.grad is not None:
                _check_parameter(name, param, optimizer.state.get(param, {}))
                found.append((group, param))
    yield from found


def _update(operator: str, param: Tensor, state: list[Tensor | None], *options: Any) -> None:
    native.raw[operator](*map(shards.local, (param, param.grad, *state)), *options, True)
    increment_version([param, *(each for each in state if each is not None)])


def sgd(optimizer: torch.optim.Optimizer) -> None:
    """Steps a `torch.optim.SGD`."""
    for group, param in with_gradients(optimizer):
        buffer, first = None, False
        if group["momentum"] != 0:
            state = optimizer.state[param]
            first = state.get("momentum_buffer") is None
            if first:
                state["momentum_buffer"] = torch.zeros_like(param)
            buffer = state["momentum_buffer"]
        numbers = [float(group[key]) for key in ("lr", "momentum", "dampening", "weight_decay")]
        flags = bool(group["nesterov"]), bool(group["maximize"])
        _update("sgd_step", param, [buffer], first, *numbers, *flags)


def adam(optimizer: torch.optim.Optimizer) -> None:
    """Steps a `torch.optim.Adam` or `AdamW`."""
    for group, param in with_gradients(optimizer):
        state = optimizer.state[param]
        if "step" not in state:
            # Where torch would look for it.
            device = param.device if group["fused"] or group["capturable"] else "cpu"
            state["step"] = torch.zeros((), dtype=torch.float32, device=device)
        kept = _MOMENTS if group["amsgrad"] else _MOMENTS[:2]
        for key in kept:
            if key not in state:
                state[key] = torch.zeros_like(param)
        moments = [state[key] if key in kept else None for key in _MOMENTS]
        step = min(int(state["step"]) + 1, _LAST_STEP)
        numbers = map(float, (group["lr"], *group["betas"], group["eps"], group["weight_decay"]))
        flags = bool(group["decoupled_weight_decay"]), bool(group["maximize"])
        _update("adam_step", param, moments, step, *numbers, *flags)
        state["step"].fill_(step)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def take(
    step: Callable[[torch.optim.Optimizer], None],
    optimizer: torch.optim.Optimizer,
    closure: Callable[[], Any] | None,
) -> Any:
    """The whole of `Optimizer.step`, which returns the closure's loss."""
    with torch.enable_grad():
        loss = None if closure is None else closure()
    for group in optimizer.param_groups:
        check_options(type(optimizer).__name__, group)
    with torch.no_grad():
        step(optimizer)
    return loss
