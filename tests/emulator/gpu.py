"""The emulated GPU for Python tests. Import it before samebits. See docs/emulator.md."""

import sys

import numpy as np

if "samebits" in sys.modules:
    raise ImportError("samebits has already loaded the real CUDA runtime: import this module first")

from tests.emulator._producer import (
    DeviceArray,
    current_device,
    instruction_outcomes,
    launch_counts,
    live_allocations,
    set_multiprocessors,
    start_counting,
    stop_counting,
    synchronisations,
    take_findings,
)

# isort: split
from samebits._core.dtypes import BFLOAT16

__all__ = [
    "DeviceArray",
    "current_device",
    "download",
    "instruction_outcomes",
    "launch_counts",
    "live_allocations",
    "set_multiprocessors",
    "start_counting",
    "stop_counting",
    "synchronisations",
    "take_findings",
    "upload",
]

# NumPy's kind for each of DLPack's type codes.
_KINDS = {0: "i", 1: "u", 2: "f", 4: "u", 5: "c", 6: "b"}


def upload(array, device=0):
    """A copy on a device, with the same strides and the same address modulo 16."""
    bfloat16 = array.dtype == BFLOAT16
    return DeviceArray.upload(array.view(np.uint16) if bfloat16 else array, device, bfloat16)


def download(array):
    """A row-major NumPy copy, after waiting for the device."""
    code, bits = array.dlpack_dtype
    result = np.empty(array.shape, f"{_KINDS[code]}{bits // 8}")
    array.download(result)
    return result.view(BFLOAT16) if code == 4 else result
