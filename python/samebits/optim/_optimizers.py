"""torch's optimizers, with each step in one fused pass of our arithmetic."""

from collections.abc import Callable
from typing import Any

import torch

from samebits._core.errors import BadValueError
from samebits.optim import _steps

Closure = Callable[[], Any] | None


class _Fused(torch.optim.Optimizer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().__init__(*args, **kwargs)
        except BadValueError:
            raise
        except ValueError as error:
            raise BadValueError(f"{type(self).__name__}: {error}") from None
        # With fused=True, torch promises GradScaler that the step will unscale the gradients.
        self._step_supports_amp_scaling = False

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """As in torch."""
        if isinstance(param_group, dict):
            _steps.check_options(type(self).__name__, self.defaults | param_group)
        super().add_param_group(param_group)


class SGD(_Fused, torch.optim.SGD):
    """`torch.optim.SGD`, with its arguments. State dicts load both ways.

    Parameters are floating, with dense gradients. `foreach` and `fused` have no effect,
    and `differentiable` is refused.

    Example:
        >>> weight = torch.ones(1, requires_grad=True)
        >>> weight.grad = torch.ones(1)
        >>> samebits.optim.SGD([weight], lr=0.25).step()
        >>> weight.item()
        0.75
    """

    def step(self, closure: Closure = None) -> Any:
        """Updates each parameter that has a gradient, and returns what `closure` does."""
        return _steps.take(_steps.sgd, self, closure)


class Adam(_Fused, torch.optim.Adam):
    """`torch.optim.Adam`, with its arguments. State dicts load both ways.

    Parameters are floating, with dense gradients. `foreach` and `fused` have no effect on
    the result, and `capturable` and `differentiable` are refused.

    Example:
        >>> weight = torch.ones(1, requires_grad=True)
        >>> weight.grad = torch.full((1,), 8.0)
        >>> samebits.optim.Adam([weight], lr=0.25).step()
        >>> round(weight.item(), 6)
        0.75
    """

    def step(self, closure: Closure = None) -> Any:
        """Updates each parameter that has a gradient, and returns what `closure` does."""
        return _steps.take(_steps.adam, self, closure)


class AdamW(_Fused, torch.optim.AdamW):
    """`torch.optim.AdamW`: `Adam`, with the weight decay applied to the parameter itself.

    Example:
        >>> weight = torch.ones(1, requires_grad=True)
        >>> weight.grad = torch.zeros(1)
        >>> samebits.optim.AdamW([weight], lr=0.5, weight_decay=0.5).step()
        >>> weight.item()
        0.75
    """

    def step(self, closure: Closure = None) -> Any:
        """Updates each parameter that has a gradient, and returns what `closure` does."""
        return _steps.take(_steps.adam, self, closure)
