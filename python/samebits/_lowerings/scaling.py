"""The two operators of `torch.amp.GradScaler`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from samebits._lowerings.arithmetic import multiply
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.table import lowers

_is_not_finite = Formula(lambda x: ~(abs(x) < math.inf))
_or_found = Formula(lambda found, count: where(count, 1, found))


@lowers("_amp_foreach_non_finite_check_and_unscale_", halves=True)
def _check_and_unscale(grads: Sequence[Tensor], found: Tensor, inverse: Tensor) -> None:
    for grad in grads:
        _or_found(found, _is_not_finite.sum(grad), into=found)
        multiply(grad, inverse.reshape(()), into=grad)


_OVERFLOWS = float(2**128 - 2**103)  # From here on, a number rounds to infinity in float32.


def _next_scale(
    scale: Value, streak: Value, found: Value, growth: Value, backoff: Value, interval: Value
) -> Value:
    grows = (streak + 1).equals(interval) & (scale * growth < _OVERFLOWS)
    return where(found, scale * backoff, where(grows, scale * growth, scale))


def _next_streak(streak: Value, found: Value, interval: Value) -> Value:
    return where(found | (streak + 1).equals(interval), 0, streak + 1)


_NEXT_SCALE = Formula(_next_scale, torch.float64)
_NEXT_STREAK = Formula(_next_streak, torch.float64, torch.int32)


@lowers("_amp_update_scale_")
def _update_scale(
    scale: Tensor, streak: Tensor, found: Tensor, growth: float, backoff: float, interval: int
) -> Tensor:
    streaks, found = streak.reshape(()), found.reshape(())
    _NEXT_SCALE(scale, streaks, found, growth, backoff, interval, into=scale)
    streak.copy_(_NEXT_STREAK(streaks, found, interval))
    return scale
