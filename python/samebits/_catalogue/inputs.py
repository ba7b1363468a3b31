"""Inputs made with integer arithmetic, so that they are the same bits on every machine."""

import math
import mmap
import zlib
from typing import Any

import numpy as np

from samebits._core import dtypes

Array = np.ndarray[Any, Any]

FLOATS = ("float32", "float64")
HALVES = ("bfloat16", "float16")
# Enough dims for a loop over them to repeat, though a compiler has unrolled it four times.
MANY_DIMS = (2,) * 9


class Inputs:
    """A stream of arrays of one dtype, seeded by a name."""

    def __init__(self, seed: str, dtype: str) -> None:
        self._next = zlib.crc32(seed.encode()) << 32
        self._dtype = dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the arrays."""
        return dtypes.for_numpy(self._dtype)

    @property
    def _fraction_bits(self) -> int:
        return 7 if self._dtype == "bfloat16" else int(np.finfo(self.dtype).nmant)

    def like(self) -> Array:
        """The empty array that gives a factory its dtype and its device."""
        return np.empty(0, self.dtype)

    def words(self, *shape: int) -> Array:
        """Random uint64 values, from SplitMix64's mixing of a counter."""
        count = math.prod(shape)
        z = np.arange(self._next, self._next + count, dtype=np.uint64) * 0x9E3779B97F4A7C15
        self._next += count
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        return np.asarray(z ^ z >> 31).reshape(shape)

    def bits(self, *shape: int) -> Array:
        """Any bit patterns: every magnitude, and NaNs with payloads."""
        count = math.prod(shape)
        if self.dtype == np.bool_:
            return np.asarray(self.words(count) >> 63 == 1).reshape(shape)
        words = self.words(-(-count * self.dtype.itemsize // 8))
        return words.view(self.dtype)[:count].reshape(shape)

    def uniform(self, *shape: int, exponent: int = 0) -> Array:
        """Values in ±2^exponent that use every digit. Both steps from the integers are exact."""
        digits = self._fraction_bits + 1
        integers = self.words(math.prod(shape)).view(np.int64) >> 63 - digits
        if self._dtype == "bfloat16":
            singles = np.ldexp(integers.astype(np.float32), exponent - digits)
            return (singles.view(np.uint32) >> 16).astype(np.uint16).view(self.dtype).reshape(shape)
        return np.asarray(np.ldexp(integers.astype(self.dtype), exponent - digits)).reshape(shape)

    def subnormal(self, *shape: int) -> Array:
        """Values with a zero exponent field, of either sign."""
        unsigned = f"u{self.dtype.itemsize}"
        keep = (1 << 8 * self.dtype.itemsize - 1) | (1 << self._fraction_bits) - 1
        return np.asarray(self.bits(*shape).view(unsigned) & keep).view(self.dtype)

    def specials(self) -> Array:
        """Zero, one, infinity, both kinds of NaN and the ends of each range, with both signs."""
        width, fraction = 8 * self.dtype.itemsize, self._fraction_bits
        unit, sign = 1 << fraction, 1 << width - 1
        infinity = sign - unit
        one = infinity // 2 & infinity
        positive = [0, 1, unit - 1, unit, one, infinity - 1, infinity, infinity + 1, sign - 1]
        patterns = positive + [sign + each for each in positive]
        return np.array(patterns, f"u{width // 8}").view(self.dtype)

    def spiked(self, array: Array, every: int) -> Array:
        """A copy with special values in about one element of `every`."""
        specials = self.specials()
        choice = self.words(*array.shape) % (every * specials.size)
        return np.where(choice < specials.size, specials[choice % specials.size], array)


def ill_conditioned(new: Inputs, size: int) -> Array:
    """Rows that are constant or nearly so, or whose squares or sums leave the range."""
    limit, digits = np.finfo(new.dtype).maxexp, np.finfo(new.dtype).nmant
    levels = [new.uniform(3, 1, exponent=e) for e in (-limit + 30, -9, 11, limit // 2 + 9, limit)]
    constant = np.concatenate(levels).repeat(size, 1)
    # Each number is within three places of its row's first.
    words = constant.view(f"u{constant.itemsize}")
    nearly = (words ^ (new.words(*words.shape) % 4).astype(words.dtype)).view(new.dtype)
    exponents = -limit + digits, -limit // 2 - 9, 0, limit // 2 - 1, limit // 2 + 9, limit - 9
    spread = [new.uniform(2, size, exponent=e) for e in exponents]
    return np.concatenate([constant, nearly, *spread, np.zeros((1, size), new.dtype)])


def laid_out(array: Array, layout: str) -> Array:
    """The same values in other memory.

    Args:
        array: The values.
        layout: "plain"; "transposed", in its last two dims; "gapped", with no stride of one;
            "sliced", so that no two dims merge into one; "channels last"; "reversed"; "offset" by
            an element from an aligned address; or "unaligned" by a byte.
    """
    if layout == "plain":
        return array
    if layout == "transposed":
        return np.ascontiguousarray(array.swapaxes(-1, -2)).swapaxes(-1, -2)
    if layout == "channels last":
        return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    view: Array
    if layout == "gapped":
        view = np.zeros((*array.shape, 2), array.dtype)[..., 1]
    elif layout == "sliced":
        view = np.zeros([n + 1 for n in array.shape], array.dtype)[tuple(map(slice, array.shape))]
    else:
        shift = {"offset": array.itemsize, "unaligned": 1}[layout]
        memory = np.zeros(array.nbytes + 128, np.uint8)
        view = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % 64 + shift)
    view[...] = array
    return view


def spread(array: Array) -> Array:
    """The same two rows, more than 2³¹ elements apart. Only their own pages take up memory."""
    gap = (2**31 + 64) * array.itemsize
    no_reserve = 0x4000
    memory = mmap.mmap(-1, gap + array.nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    view: Array = np.ndarray(array.shape, array.dtype, memory, 0, (gap, *array.strides[1:]))
    view[...] = array
    return view
