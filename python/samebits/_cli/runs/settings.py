"""The ways in which `samebits check` makes this machine act as another would."""

import platform
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from samebits._core.runtime import info


class Setting(NamedTuple):
    """Variables of the environment, and what is likely to be at fault if they change a result."""

    name: str
    variables: dict[str, str]
    cause: str

    def command(self) -> str:
        """What repeats it in a shell."""
        words = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*words, "samebits run ..."])


AS_IT_IS = Setting("as it is", {}, "")
AGAIN = Setting(
    "as it is, again",
    {},
    "the program varies by itself. Look for a generator that seeds itself from the system, such as"
    " numpy.random.default_rng(); the time or a process's ID; the order of a folder's files;"
    " threads or processes that race; and files that an earlier run has left, such as a checkpoint",
)
WITHOUT_GPU = Setting(
    "without the GPU",
    {"CUDA_VISIBLE_DEVICES": ""},
    "code that branches on the device or on the number of GPUs, such as an autocast with no dtype",
)

# What torch, MKL, oneDNN and OpenBLAS call each of our instruction sets, on x86-64.
_THEIR_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
)
_THEIR_NAMES = {
    "avx2": ("avx2", "AVX2", "AVX2", "Haswell"),
    "scalar": ("default", "SSE4_2", "SSE41", "Nehalem"),
}


def _threads(count: int) -> Setting:
    variables = {f"{each}_NUM_THREADS": str(count) for each in ("OMP", "MKL", "OPENBLAS")}
    return Setting(
        f"{count} thread{'s' * (count > 1)}",
        variables | {"MKL_DYNAMIC": "false"},
        "NumPy's or SciPy's products and factorizations, or work that is split by the thread count",
    )


def _instruction_set(isa: str) -> Setting:
    variables = {"SAMEBITS_ISA": isa}
    if platform.machine() == "x86_64":
        variables |= dict(zip(_THEIR_VARIABLES, _THEIR_NAMES[isa], strict=True))
    found = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    if newer := [each for each in found if isa == "scalar" or "512" in each or "V4" in each]:
        variables["NPY_DISABLE_CPU_FEATURES"] = " ".join(newer)
    return Setting(
        f"instruction set {isa}",
        variables,
        "arithmetic outside torch, such as NumPy's exp or products in preparing the data, or an"
        " extension's own kernels. Do it in torch, or load its result from a file",
    )


def others(header: dict[str, Any]) -> Iterator[Setting]:
    """Those to try after a run with this header, the quickest first. Each varies one thing."""
    if platform.machine() == "x86_64":
        yield Setting(
            "another libm",
            {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2"},
            "a library that calls libm's exp, log, pow or sin, as NumPy's and SciPy's random"
            " numbers and float64 functions do. Use torch's or those of Python's math",
        )
    yield _threads(3 if header.get("threads") == 1 else 1)
    if "cuda" in header.get("device", ""):
        yield WITHOUT_GPU
    for isa in _THEIR_NAMES:
        if isa in info()["isas"] and isa != header.get("isa"):
            yield _instruction_set(isa)
