"""Checks this machine against the golden table."""

import dataclasses
import importlib.util
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits import _catalogue
from samebits._core import dtypes, native
from samebits._core.runtime import info


def to_torch(array: np.ndarray[Any, Any], device: str) -> Any:
    """A copy on a device, with the same strides and alignment where torch can have them."""
    import torch

    if array.dtype == dtypes.BFLOAT16:
        return to_torch(array.view(np.uint16), device).view(torch.bfloat16)
    if array.size == 0 or not array.flags.aligned or min(array.strides, default=1) <= 0:
        return torch.from_numpy(array.copy()).to(device)
    values = torch.from_numpy(array.copy())
    strides = [stride // array.itemsize for stride in array.strides]
    offset = array.ctypes.data % 16 // array.itemsize
    reach = sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    memory = torch.empty(offset + reach + 1, dtype=values.dtype, device=device)
    return memory.as_strided(array.shape, strides, offset).copy_(values)


def mismatches(run: Callable[[_catalogue.Case], Any], cases: list[_catalogue.Case]) -> list[str]:
    """The names of the cases for which `run` does not give the golden result."""
    golden = _catalogue.golden()
    return [case.name for case in cases if case.fingerprint(run(case)) != golden[case.name]]


@dataclasses.dataclass(frozen=True)
class _Way:
    """Somewhere to run the cases, or why they cannot run there."""

    device: str
    isa: str | None = None
    obstacle: str | None = None

    def run(self, case: _catalogue.Case) -> Any:
        return case.run() if self.isa else case.run(lambda array: to_torch(array, self.device))


def _torch_has_cuda() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()


def _ways() -> Iterator[_Way]:
    found = info()
    for isa in found["isas"]:
        yield _Way("cpu", isa)
    if not found["cuda"]:
        yield _Way("cuda", obstacle="no GPU" if found["built_with_cuda"] else "built without CUDA")
    for index in range(len(found["cuda"])):
        yield _Way(f"cuda:{index}", obstacle=None if _torch_has_cuda() else "needs torch with CUDA")


def selftest() -> bool:
    """Prints a row for each binding, instruction set and device, and says whether all matched."""
    cases = [case for case in _catalogue.cases() if not case.sparse]
    row = "{:<10}{:<8}{:<8}{}".format
    print(f"samebits {info()['version']}, numerics version {info()['numerics']}\n")
    print(row("binding", "device", "isa", "result"))
    wrong: set[str] = set()
    for binding in native.BINDINGS:
        for way in _ways():
            result = f"skipped: {way.obstacle}"
            if way.obstacle is None:
                start = time.perf_counter()
                with native.using(binding=binding, isa=way.isa):
                    names = mismatches(way.run, cases)
                wrong.update(names)
                result = f"{len(cases) - len(names)} of {len(cases)} match"
                result += f" in {time.perf_counter() - start:.1f} s"
            print(row(binding, way.device, way.isa or "", result), flush=True)
    for name in sorted(wrong):
        print(f"MISMATCH {name}")
    print("\nFAILED" if wrong else "\nok")
    return not wrong
