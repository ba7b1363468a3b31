"""Cosine annealing without libm."""

from fractions import Fraction
from typing import Any

import torch

from samebits._core import exact
from samebits._core.errors import BadValueError


class CosineAnnealingLR(torch.optim.lr_scheduler.CosineAnnealingLR):
    """torch's scheduler of this name, with each rate computed in integers and rounded once.

        lr(t) = eta_min + (lr(0) − eta_min) · (1 + cos(π · t / T_max)) / 2

    Like torch's it works from the previous rate, so it chains with other schedulers.

    Example:
        >>> optimizer = samebits.optim.SGD([torch.ones(1, requires_grad=True)], lr=1.0)
        >>> scheduler = samebits.optim.CosineAnnealingLR(optimizer, T_max=3)
        >>> optimizer.step()
        >>> scheduler.step()
        >>> scheduler.get_last_lr()
        [0.75]
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not T_max > 0:
            raise BadValueError(f"CosineAnnealingLR: T_max must be positive, got {T_max}")
        super().__init__(optimizer, T_max, eta_min, last_epoch)

    def _height(self, epoch: int) -> Fraction:
        """(1 + cos(π · epoch / T_max)) / 2."""
        return exact.sine_squared((1 - Fraction(epoch) / Fraction(self.T_max)) / 2)

    def _above_floor(self, rate: Any) -> Fraction:
        return Fraction(float(rate)) - Fraction(self.eta_min)

    def _from_floor(self, rise: Fraction) -> float:
        return exact.nearest(Fraction(self.eta_min) + rise)

    def get_lr(self) -> list[Any]:
        """Each group's next rate. `step` calls this; `get_last_lr` is for everyone else."""
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self._is_initial:
            return [float(rate) for rate in rates]
        if self._step_count == 1 and self.last_epoch > 0:
            return self._get_closed_form_lr()
        before, now = self._height(self.last_epoch - 1), self._height(self.last_epoch)
        if before == 0:
            return [
                self._from_floor(self._above_floor(rate) + self._above_floor(base) * now)
                for rate, base in zip(rates, self.base_lrs, strict=True)
            ]
        return [self._from_floor(self._above_floor(rate) * now / before) for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        height = self._height(self.last_epoch)
        return [self._from_floor(self._above_floor(base) * height) for base in self.base_lrs]
