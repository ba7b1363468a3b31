"""A torch function under test, seen as a map between vectors of real numbers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits.testing._comparing import compare
from samebits.testing._slopes import Array, Probe


class GradientError(Error):
    """A check has failed, as opposed to having been called wrongly."""


def as_tuple(x: Any) -> tuple[Any, ...]:
    """Several inputs or outputs, or one."""
    return tuple(x) if isinstance(x, tuple | list) else (x,)


def needs_gradient(x: Any) -> bool:
    """Whether this is a tensor that autograd follows."""
    return isinstance(x, torch.Tensor) and x.requires_grad


def reals(tensor: torch.Tensor) -> Array:
    """A flat float64 copy, with each complex number as two."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    parts = torch.view_as_real(plain) if plain.is_complex() else plain
    return np.array(parts.cpu().double().numpy(), order="C").reshape(-1)


def shaped_like(tensor: torch.Tensor, values: Array) -> torch.Tensor:
    """The inverse of `reals`."""
    flat = values.view(np.complex128) if tensor.is_complex() else values
    return torch.from_numpy(flat).reshape(tensor.shape).to(tensor.device, tensor.dtype)


def element(name: str, tensor: torch.Tensor, position: int) -> str:
    """Words for one of a tensor's `reals`."""
    if tensor.is_complex():
        position, imaginary = divmod(position, 2)
        name = f"the {'imaginary' if imaginary else 'real'} part of {name}"
    return f"{name} at {tuple(int(i) for i in np.unravel_index(position, tensor.shape))}"


class Subject:
    """A function at one point.

    Inputs are displaced in place, as torch does it, since a function may reach them by other ways
    than its arguments: a module's parameters, for one.

    Attributes:
        inputs: The tensors that need a gradient, by name.
        outputs: The results that can have one, by name.
        center: All their values, end to end.
        precision: The relative spacing of each of those values.
        changed: The names of other inputs that the function writes to.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        arguments: dict[str, Any],
        name_output: Callable[[int], str],
    ) -> None:
        self._func, self._arguments, self._name_output = func, arguments, name_output
        self.inputs = {name: x for name, x in arguments.items() if needs_gradient(x)}
        if not self.inputs:
            raise BadValueError("gradcheck: at least one input must require a gradient")
        for name, x in self.inputs.items():
            if x.layout != torch.strided:
                raise BadTypeError(f"gradcheck: {name} must be dense, got {x.layout}")
            if _is_expanded(x):
                raise BadValueError(f"gradcheck: {name} is expanded; pass a contiguous copy")
        self._originals = {
            name: x.detach().clone()
            for name, x in arguments.items()
            if isinstance(x, torch.Tensor) and x.layout == torch.strided and not _is_expanded(x)
        }

    @contextlib.contextmanager
    def evaluated(self) -> Iterator[None]:
        """Calls the function, and puts every input back at the end whatever has happened."""
        try:
            with torch.enable_grad():
                self._evaluate()
                yield
        except RuntimeError as error:
            if isinstance(error, Error) or "inplace" not in str(error).replace("-", ""):
                raise
            raise GradientError(f"{error}\nLikely cause: an in-place change.") from error
        finally:
            for name in self._modified():
                self._arguments[name].data.copy_(self._originals[name])

    def _modified(self) -> list[str]:
        return [n for n, old in self._originals.items() if compare(self._arguments[n], old).count]

    def _call(self) -> tuple[Any, ...]:
        return as_tuple(self._func(*self._arguments.values()))

    def _evaluate(self) -> None:
        results = self._call()
        self.changed = self._modified()
        for name in self.changed:
            if name in self.inputs:
                raise GradientError(
                    f"the function writes to {name}: "
                    f"{compare(self._arguments[name], self._originals[name])}\n"
                    "Likely cause: an in-place change. Work on a clone."
                )
        tensors = {k: y for k, y in enumerate(results) if isinstance(y, torch.Tensor)}
        if not tensors and any(y is not None for y in results):
            raise BadTypeError(
                f"gradcheck: the function must return tensors, got {type(results[0]).__name__}"
            )
        # If autograd follows none, it claims that all are constant, and that is checked.
        self._kept = [k for k, y in tensors.items() if y.requires_grad] or [
            k for k, y in tensors.items() if y.is_floating_point() or y.is_complex()
        ]
        self.outputs = {self._name_output(k): tensors[k] for k in self._kept}
        parts = [reals(y) for y in self.outputs.values()]
        self._starts = np.cumsum([0, *map(len, parts)])
        self.center = np.concatenate([np.empty(0), *parts])
        spacings = [torch.finfo(y.dtype).eps for y in self.outputs.values()]
        self.precision = np.repeat(spacings, np.diff(self._starts))

    def values(self) -> Array:
        """The outputs at the inputs as they now are."""
        results = self._call()
        return np.concatenate([reals(results[k]) for k in self._kept])

    def rows(self) -> Iterator[tuple[str, slice]]:
        """Where each output lies in `center`."""
        for k, name in enumerate(self.outputs):
            yield name, slice(self._starts[k], self._starts[k + 1])

    def describe_row(self, row: int) -> str:
        """Words for an element of `center`."""
        name, rows = next(each for each in self.rows() if row < each[1].stop)
        return element(name, self.outputs[name], row - rows.start)

    def probe(self, name: str, where: int | slice, direction: Array | float = 1.0) -> Probe:
        """The outputs as some of an input's `reals` move along a direction."""
        x, original = self.inputs[name], self._originals[name]
        start = reals(original)

        def outputs_at(distance: float) -> Array:
            moved = start.copy()
            moved[where] += distance * direction
            x.data.copy_(shaped_like(x, moved))
            values = self.values()
            x.data.copy_(original)
            return values

        return outputs_at

    def pull_back(self, output: str, weights: Array) -> Sequence[Array]:
        """What autograd gives as the gradient of weights · output, for each input."""
        y, inputs = self.outputs[output], list(self.inputs.values())
        gradients: Sequence[torch.Tensor | None] = [None] * len(inputs)
        if y.requires_grad:
            seed = shaped_like(y, weights.copy())
            gradients = torch.autograd.grad(y, inputs, seed, retain_graph=True, allow_unused=True)
        return [
            reals(torch.zeros_like(x) if gradient is None else gradient.to_dense())
            for x, gradient in zip(inputs, gradients, strict=True)
        ]


def _is_expanded(x: torch.Tensor) -> bool:
    return any(size > 1 and stride == 0 for size, stride in zip(x.shape, x.stride(), strict=True))
