"""The dtypes by name, and bfloat16 for NumPy, which lacks it."""

from typing import Any

import numpy as np

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
REALS = ("float16", "bfloat16", "float32", "float64")
NAMES = ("bool", *INTEGERS, *REALS, "complex64", "complex128")

# Holds the bits, and has no arithmetic. Operators take arrays of it as they take those of
# ml_dtypes.bfloat16, and return the one that they were given.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def name_of(dtype: Any) -> str:
    """Our name for a dtype of NumPy or of torch."""
    if not isinstance(dtype, np.dtype):
        return str(dtype).removeprefix("torch.")
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def for_numpy(name: str) -> np.dtype[Any]:
    """The NumPy dtype with one of our names."""
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


def widened(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The same values in a dtype that NumPy can compute with: float32, if they are bfloat16."""
    if name_of(array.dtype) != "bfloat16":
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
