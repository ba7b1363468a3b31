"""Derivatives from finite differences, each with a bound on its own error.

A `Probe` gives a function's outputs at a multiple of some displacement of its input.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Probe = Callable[[float], Array]

# Near the cube root of float64's precision, where rounding and truncation errors balance.
STEP = 2.0**-17


@dataclasses.dataclass(frozen=True)
class Slopes:
    """The derivative of each output along one direction.

    Attributes:
        value: The estimate.
        slack: How far rounding and truncation may have moved it.
        bend: How far the outputs are from lying on a smooth curve, in the same units.
        step: The step that gave it.
    """

    value: Array
    slack: Array
    bend: Array
    step: Array

    def is_sharp(self, rtol: float) -> Array:
        """Where the estimate is good to a relative tolerance."""
        return np.asarray(self.slack + self.bend < rtol * np.abs(self.value))

    def refined_by(self, longer: "Slopes") -> "Slopes":
        """Takes from a longer step where that is surer, and has not skipped over any detail."""
        agrees = np.abs(longer.value - self.value) <= self.slack + longer.slack
        surer = longer.slack + longer.bend < self.slack + self.bend
        take = (agrees & surer) | (longer.is_sharp(1e-6) & ~self.is_sharp(1e-6))
        pairs = zip(vars(longer).values(), vars(self).values(), strict=True)
        return Slopes(*(np.where(take, theirs, ours) for theirs, ours in pairs))


def measure(probe: Probe, center: Array, step: float, precision: Array, plain: bool) -> Slopes:
    """Central differences over one step and two, extrapolated to none unless `plain`."""
    far_left, left, right, far_right = (probe(k * step) - center for k in (-2, -1, 1, 2))
    near, far = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
    size = np.abs(center) + np.abs(left) + np.abs(right)
    rounding = 4 * (precision * size + np.finfo(np.float64).smallest_subnormal) / step
    slack = rounding + np.abs(near - far)
    return Slopes(
        near if plain else near + (near - far) / 3,
        np.where(np.isfinite(slack), slack, 0),
        np.abs(far_left + far_right - 4 * (left + right)) / step,
        np.full_like(center, step),
    )


def steps_for(x: float, typical: float) -> list[float]:
    """Powers of two, ascending, for a function that varies on the scale of x or on that of 1."""
    own = 2.0 ** int(np.frexp(abs(x) or typical or 1.0)[1] - 1) * STEP
    if 1 / 64 <= own / STEP <= 64:
        return [min(own, STEP)]
    return sorted(max(step, 4 * float(np.spacing(abs(x)))) for step in (own, STEP))


def noise(probe: Probe, center: Array, step: float, x: float) -> Array:
    """The error that rounding inside the function leaves in a slope, even after cancellation.

    The points lie to one side, so that a kink at the center is not taken for noise. They are
    unevenly spaced, so that rounding cannot fall into step with them.
    """
    offsets = ((x + step * np.sqrt(np.linspace(0.01, 4, 32))) - x) / step  # As x can take them.
    samples = np.stack([probe(offset * step) - center for offset in offsets.tolist()])
    basis = np.linalg.qr(np.vander(offsets, 3))[0]
    residuals = samples - basis @ (basis.T @ samples)
    return np.asarray(np.nan_to_num(8 * np.abs(residuals).max(0) / step, posinf=0))


def has_kink(probe: Probe, center: Array, step: float) -> Array:
    """Where the slopes to the left and right stay apart as the step shrinks."""
    sides = [((probe(h) - center) / h, (center - probe(-h)) / h) for h in (step, 4 * step)]
    near, far = (np.abs(right - left) for right, left in sides)
    return np.asarray((near > 0.01 * np.abs(sides[0]).max(0)) & (near > far / 2))
