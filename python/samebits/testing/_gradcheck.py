"""Checks autograd's gradients against finite differences."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from samebits._core.errors import BadValueError, Error
from samebits._functions.closeness import allclose, isclose
from samebits.testing import _slopes
from samebits.testing._slopes import Array, Probe, Slopes
from samebits.testing._subject import (
    GradientError,
    Subject,
    as_tuple,
    element,
    needs_gradient,
    reals,
    shaped_like,
)

_OTHER_STEPS = (1, 2.0**-5, 2.0**5, 2.0**-10, 2.0**10, 2.0**-15)
_LOW_PRECISION = "precision is too low for finite differences"


def _first(mask: Array) -> int:
    return int(np.flatnonzero(mask)[0])


@dataclasses.dataclass
class _Check:
    subject: Subject
    eps: float | None
    atol: float | None
    rtol: float
    nondet_tol: float

    def run(self, fast_mode: bool) -> None:
        if self.subject.center.size == 0:
            return
        self._check_outputs()
        # The slow way finds the element to blame, and settles what the fast way cannot resolve.
        if not (fast_mode and self._projections_agree()):
            for name, jacobian in self._jacobians().items():
                self._check_input(name, jacobian)

    def _narrow_tensor(self) -> str | None:
        for name, x in (self.subject.inputs | self.subject.outputs).items():
            if x.dtype not in (torch.float64, torch.complex128):
                return f"{name} is {x.dtype}, whose {_LOW_PRECISION}"
        return None

    def _check_outputs(self) -> None:
        subject, center = self.subject, self.subject.center
        if not np.isfinite(center).all():
            row = _first(~np.isfinite(center))
            raise GradientError(
                f"{subject.describe_row(row)} is {center[row]}.\n"
                "Likely cause: the output is not finite. Choose inputs inside the domain."
            )
        if self.eps is None and self.atol is None and (narrow := self._narrow_tensor()):
            raise GradientError(f"{narrow}. Use float64, or give eps and atol.")
        again = subject.values()
        allowed = self.nondet_tol + 1024 * subject.precision * np.abs(center).max()
        if (unsteady := ~(np.abs(again - center) <= allowed)).any():
            row = _first(unsteady)
            raise GradientError(
                f"{subject.describe_row(row)} is {center[row]}, and {again[row]} in a second call."
                f"\nLikely cause: {self._changed() or 'non-determinism. Seed the function.'}"
            )

    def _changed(self) -> str | None:
        changed = self.subject.changed
        return f"an in-place change of {changed[0]}." if changed else None

    def _pull_back(self, output: str, weights: Array) -> Sequence[Array]:
        first, second = (self.subject.pull_back(output, weights) for _ in range(2))
        for (name, x), a, b in zip(self.subject.inputs.items(), first, second, strict=True):
            if not allclose(a, b, 0, self.nondet_tol, True):
                at = _first(~isclose(a, b, 0, self.nondet_tol, True))
                raise GradientError(
                    f"the gradient of {output} with respect to {element(name, x, at)} is {a[at]}, "
                    f"and {b[at]} in a second backward pass.\nLikely cause: non-determinism, or a "
                    "backward that changes what it saved. nondet_tol allows for some."
                )
        return first

    def _jacobians(self) -> dict[str, Array]:
        """For each input, a row of derivatives for each of its elements."""
        columns = [
            self._pull_back(output, np.eye(1, rows.stop - rows.start, i)[0])
            for output, rows in self.subject.rows()
            for i in range(rows.stop - rows.start)
        ]
        return {
            name: np.stack([column[k] for column in columns], axis=1)
            for k, name in enumerate(self.subject.inputs)
        }

    def _measure(self, probe: Probe, step: float) -> Slopes:
        subject = self.subject
        return _slopes.measure(probe, subject.center, step, subject.precision, self.eps is not None)

    def _agree(self, analytical: Array, numerical: Array, slack: Array | float) -> Array:
        """An adaptive tolerance differs between elements, so it is spent before isclose judges."""
        if self.atol is None:
            analytical = np.clip(numerical, analytical - slack, analytical + slack)
        close = isclose(analytical, numerical, self.rtol, self.atol or 0)
        return np.asarray(close & np.isfinite(numerical))

    def _projections_agree(self) -> bool:
        """Compares vᵀJu for a random u for each input, and a random v for each output."""
        random = np.random.default_rng(0)

        def unit(size: int) -> Array:
            vector = random.uniform(0.1, 1, size)
            return np.asarray(vector / np.linalg.norm(vector))

        weights = {name: unit(rows.stop - rows.start) for name, rows in self.subject.rows()}
        gradients = {name: self._pull_back(name, v) for name, v in weights.items()}
        for k, (name, x) in enumerate(self.subject.inputs.items()):
            values = reals(x)
            u = unit(values.size) * (1 if self.eps else np.maximum(np.abs(values), 1))
            probe = self.subject.probe(name, slice(None), u)
            slopes = self._measure(probe, self.eps or _slopes.STEP)
            for output, rows in self.subject.rows():
                v, terms = weights[output], gradients[output][k] * u
                slack = min(v @ slopes.slack[rows], self.rtol * np.abs(terms).sum())
                atol = slack if self.atol is None else self.atol * u.sum() * v.sum()
                numerical = v @ slopes.value[rows]
                if not np.isfinite([numerical, atol]).all():
                    return False
                if not allclose(terms.sum(), numerical, self.rtol, float(atol)):
                    return False
        return True

    def _check_input(self, name: str, jacobian: Array) -> None:
        x = self.subject.inputs[name]
        values = reals(x)
        typical = np.abs(values).max(initial=0, where=np.isfinite(values))
        largest = np.abs(jacobian).max(initial=0, where=np.isfinite(jacobian))
        for at, analytical in enumerate(jacobian):
            probe = self.subject.probe(name, at)
            steps = [self.eps] if self.eps else _slopes.steps_for(values[at], typical)
            slopes = functools.reduce(Slopes.refined_by, [self._measure(probe, h) for h in steps])
            agree = self._agree(analytical, slopes.value, slopes.slack)
            if x.is_complex():  # As in torch, rtol scales with the modulus of a complex gradient.
                other = jacobian[at ^ 1] * 1j
                whole = slopes.value + other
                close = isclose(analytical + other, whole, self.rtol, self.atol or 0)
                agree |= close & np.isfinite(whole)
            if agree.all():
                continue

            noise = np.zeros_like(analytical)
            for step in np.unique(slopes.step).tolist():
                found = _slopes.noise(probe, self.subject.center, step, values[at])
                noise = np.where(slopes.step == step, found, noise)
            # Noise may excuse a gradient that is lost in it, but must not blunt the whole check.
            harmless = (np.abs(analytical) <= noise) | (noise <= 1e-6 * largest)
            agree |= harmless & self._agree(analytical, slopes.value, slopes.slack + noise)
            for step in () if self.eps else [h * factor for factor in _OTHER_STEPS for h in steps]:
                if not agree.all():
                    retry = self._measure(probe, step)
                    agree |= retry.is_sharp(self.rtol) & self._agree(analytical, retry.value, 0)
                    # A stray rounding looks like a faint slope, which a longer step does not see.
                    stray = ~slopes.is_sharp(0.5) & (retry.slack + retry.bend < slopes.slack)
                    agree |= stray & self._agree(analytical, retry.value, retry.slack)
            if not agree.all():
                row = _first(~agree)
                cause = self._cause(probe, row, analytical[row], slopes, noise[row])
                raise GradientError(
                    f"the derivative of {self.subject.describe_row(row)} with respect to "
                    f"{element(name, x, at)} is {analytical[row]:.12g} by autograd, but "
                    f"{slopes.value[row]:.12g} by finite differences (input {values[at]:.12g}, "
                    f"step {slopes.step[row]:.3g}).\nLikely cause: {cause}"
                )

    def _cause(
        self, probe: Probe, row: int, analytical: float, slopes: Slopes, noise: float
    ) -> str:
        numerical, step = slopes.value[row], slopes.step[row]
        if not math.isfinite(numerical):
            return "the output is not finite within a step. Move away from the domain's edge."
        if not math.isfinite(analytical):
            return "backward gives a gradient that is not finite."
        if changed := self._changed():
            return changed
        rounding = 4 * self.subject.precision[row] * abs(self.subject.center[row]) / step
        if abs(analytical - numerical) <= noise + rounding:
            return f"{self._narrow_tensor() or _LOW_PRECISION}, as rounding swamps the step."
        if _slopes.has_kink(probe, self.subject.center, step)[row]:
            return "a kink or a jump, as the slopes to the left and right differ. Move off it."
        if analytical == 0:
            return "a wrong backward, which gives no gradient here. Is something detached?"
        if numerical == 0:
            return f"a wrong backward, or {_LOW_PRECISION}, as the output does not move."
        return f"a wrong backward, which gives {analytical / numerical:.6g} times the slope."


def _check(
    name: str,
    subject: Subject,
    eps: float | None,
    atol: float | None,
    rtol: float | None,
    raise_exception: bool,
    fast_mode: bool,
    nondet_tol: float,
) -> bool:
    if eps is not None and not 0 < eps < math.inf:
        raise BadValueError(f"{name}: eps must be positive and finite, got {eps}")
    for argument, value in (("atol", atol), ("rtol", rtol), ("nondet_tol", nondet_tol)):
        if value is not None and not value >= 0:
            raise BadValueError(f"{name}: {argument} must be zero or more, got {value}")
    if rtol is None:
        rtol = 1e-4 if eps is None and atol is None else 1e-3
    try:
        with subject.evaluated(), np.errstate(all="ignore"):
            _Check(subject, eps, atol, rtol, nondet_tol).run(fast_mode)
    except GradientError as error:
        if raise_exception:
            raise Error(f"{name}: {error}") from error.__cause__
        return False
    return True


def _named(form: str, values: Sequence[Any]) -> dict[str, Any]:
    return {form.format(k): x for k, x in enumerate(values)}


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Checks that |autograd − numerical| ≤ atol + rtol · |numerical| for every derivative.

    Values that are given mean what they mean in `torch.autograd.gradcheck`. Those left out adapt to
    each element. The inputs are left as they were.

    Args:
        func: Takes the inputs, and returns a tensor or several.
        inputs: One or several. Those that require a gradient are checked, and should be float64 or
            complex128.
        eps: The step in (f(x + eps) − f(x − eps)) / 2 eps. By default it follows the input's scale.
        atol: By default, the error that the finite difference itself can have.
        rtol: By default 1e-4, or torch's 1e-3 if `eps` or `atol` is given.
        raise_exception: Whether a failure raises, instead of returning False.
        nondet_tol: How far two backward passes may differ.
        fast_mode: Whether to check one random projection of each Jacobian first, and stop if those
            agree.

    Raises:
        Error: Naming the input, the output, the index, both values and a likely cause.

    Example:
        >>> x = torch.tensor([1e12], dtype=torch.float64, requires_grad=True)
        >>> samebits.testing.gradcheck(torch.square, x)
        True
    """
    subject = Subject(func, _named("input {}", as_tuple(inputs)), "output {}".format)
    return _check("gradcheck", subject, eps, atol, rtol, raise_exception, fast_mode, nondet_tol)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Checks second derivatives: `gradcheck` of the map (x, v) → vᵀ · ∂func/∂x.

    `grad_outputs` holds a v for each output that requires a gradient. By default they are random,
    from a fixed seed. The other arguments are those of `gradcheck`.

    Example:
        >>> x = torch.tensor([0.5, 2.0], dtype=torch.float64, requires_grad=True)
        >>> samebits.testing.gradgradcheck(torch.sin, x)
        True
    """
    inputs = as_tuple(inputs)
    followed = [k for k, x in enumerate(inputs) if needs_gradient(x)]
    arguments = _named("input {}", inputs)
    if grad_outputs is None:
        grad_outputs = []
        random = np.random.default_rng(0)
        subject = Subject(func, arguments, "output {}".format)
        try:
            with subject.evaluated():
                for y in filter(needs_gradient, subject.outputs.values()):
                    weights = shaped_like(y, random.uniform(-1, 1, reals(y).size))
                    grad_outputs.append(weights.requires_grad_())
        except GradientError:
            pass  # The check meets the same fault, and reports it.

    def gradients(*args: Any) -> tuple[torch.Tensor, ...]:
        outputs = list(filter(needs_gradient, as_tuple(func(*args[: len(inputs)]))))
        seeds = args[len(inputs) :]
        if not outputs or not seeds:
            return ()
        leaves = [args[k] for k in followed]
        return torch.autograd.grad(outputs, leaves, seeds, create_graph=True, allow_unused=True)

    arguments |= _named("grad_outputs[{}]", as_tuple(grad_outputs))
    subject = Subject(gradients, arguments, lambda k: f"the gradient of input {followed[k]}")
    return _check("gradgradcheck", subject, eps, atol, rtol, raise_exception, fast_mode, nondet_tol)
