"""One call of the catalogue."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._catalogue.inputs import Inputs
from samebits._core import native
from samebits._core.fingerprint import fingerprint


@dataclasses.dataclass(frozen=True)
class OnHost:
    """An array that stays on the CPU, whatever the device of the call."""

    array: np.ndarray[Any, Any]


def _unchanged(array: Any) -> Any:
    return array


@dataclasses.dataclass(frozen=True)
class Case:
    """A call of an operator of the core's list.

    Attributes:
        operator: Its name there.
        dtype: That of the inputs.
        variant: What sets this case apart.
        build: Makes the arguments. Those left off the end are None.
        sparse: Whether an input is spread over many GiB of address space, to need 64-bit indices.
            The selftest leaves such a case out.
        pinned: How many leading results the golden table pins, if not all. The others pass from
            forward to backward, and may change from release to release.
        subject: What the golden table files it under, if not the operator.
    """

    operator: str
    dtype: str
    variant: str
    build: Callable[[Inputs], tuple[Any, ...]]
    sparse: bool = False
    pinned: int | None = None
    subject: str = ""

    @property
    def name(self) -> str:
        """The key in the golden table, and the seed of the inputs."""
        return f"{self.subject or self.operator}/{self.dtype}/{self.variant}"

    def arguments(self, upload: Callable[[Any], Any] = _unchanged) -> list[Any]:
        """Fresh arguments, with each array passed through `upload`."""
        return [
            upload(a) if isinstance(a, np.ndarray) else a.array if isinstance(a, OnHost) else a
            for a in self.build(Inputs(self.name, self.dtype))
        ]

    def run(self, upload: Callable[[Any], Any] = _unchanged) -> Any:
        """The operator's result, through the binding in use."""
        return native.raw[self.operator](*self.arguments(upload))

    def fingerprint(self, result: Any) -> str:
        """What the golden table holds for a result."""
        return fingerprint(result if self.pinned is None else result[: self.pinned])
