"""What the readers return, beside arrays and Python's own values and containers."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from samebits._core import dtypes
from samebits._core.errors import Error

Array = np.ndarray[Any, Any]

# The sizes of torch's dtypes that samebits lacks.
_OTHER_SIZES = {
    r"float[48]_\w+|bits(8|\dx\d)|u?int[1-7]|qu?int(8|\dx\d)": 1,
    "bits16": 2,
    "b?complex32|qint32": 4,
}


@dataclasses.dataclass(frozen=True)
class Lazy:
    """Something that is read when it is compared, and dropped afterwards."""

    read: Callable[[], Any]


@dataclasses.dataclass(frozen=True, repr=False)
class Name:
    """Stands for a class, a function or a constant, or for a part of an object that has no key."""

    text: str

    def __repr__(self) -> str:
        return printable(self.text)


class Object(dict[Any, Any]):
    """An object as its class's name and the parts that were saved."""

    def __init__(self, kind: str, parts: dict[Any, Any]) -> None:
        super().__init__(parts)
        self.kind = kind


@dataclasses.dataclass(frozen=True)
class Annotated:
    """A value with a file's metadata or a tensor's attributes, which are no part of it."""

    value: Any
    notes: Any


@dataclasses.dataclass(frozen=True)
class Opaque:
    """A file whose format is unknown, so that only its bytes can be compared."""

    path: Path


class ReadError(Error):
    """Something cannot be read, and the message says what."""


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    """Each reader has errors of its own for a damaged file, and none of them names the file."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        text = str(getattr(error, "strerror", None) or error) or type(error).__name__
        reason = text.strip().partition("\n")[0].partition(". ")[0]
        raise ReadError(printable(f"cannot read {what}: {reason}")) from error


def printable(text: str) -> str:
    """Text from a file, with its control characters escaped."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def mapped(path: Path, start: int, size: int) -> Array:
    """Bytes of a file. Each range has its own mapping, so its pages go when the array does."""
    return np.asarray(np.memmap(path, np.uint8, "r", start, size)) if size else np.empty(0, "u1")


def size_of(dtype: str) -> int:
    """The bytes in an element of the dtype that torch calls so."""
    if dtype in dtypes.NAMES:
        return dtypes.for_numpy(dtype).itemsize
    for pattern, size in _OTHER_SIZES.items():
        if re.fullmatch(pattern, dtype):
            return size
    raise ValueError(f"its dtype, {dtype}, is unknown")


def tensor(
    dtype: str,
    data: Array,
    shape: Sequence[int],
    strides: Iterable[int] | None = None,
    big_endian: bool = False,
) -> Any:
    """A view of bytes, which NumPy checks to lie within them. `strides` count elements."""
    size, known = size_of(dtype), dtype in dtypes.NAMES
    steps = None if strides is None else [size * stride for stride in strides]
    element = dtypes.for_numpy(dtype) if known else np.dtype(f"u{size}")
    array = np.ndarray(shape, element, data, 0, steps)
    array = array.byteswap() if big_endian else np.require(array, requirements="A")
    return array if known else Object(f"a tensor of {dtype}", {Name("bits"): array})


def native(array: Array) -> Array:
    """The same values in this machine's byte order."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
