"""Fingerprints. Users store them, so the format never changes; docs/numerics.md gives it."""

import hashlib
import itertools
import struct
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from samebits._core import dtypes, shards
from samebits._core.errors import BadTypeError

_TAG = b"samebits fingerprint 1"


def fingerprint(x: Any) -> str:
    """A hex SHA-256 of the dtypes, shapes and bits in an array, or in a nest of them.

    It does not depend on the device, on the strides, or on whether an array is torch's or NumPy's.
    A nest is made of mappings, whose order does not count, and of lists and tuples, which count as
    the same. It may also hold None, bools, integers, floats and strings, as a state dict can.
    A DTensor stands for this rank's shard.

    Raises:
        Error: For anything else, and for a key that is neither a string nor an integer.

    Example:
        >>> samebits.fingerprint(torch.ones(2)) == samebits.fingerprint(np.ones(2, np.float32))
        True
    """
    digest = hashlib.sha256()
    for field in itertools.chain([_TAG], _fields(x)):
        digest.update(struct.pack("<Q", len(field)))
        digest.update(field)
    return digest.hexdigest()


def _fields(x: Any) -> Iterator[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        x = shards.local(x)
        if x.layout != torch.strided or x.is_meta or x.is_nested:
            raise BadTypeError("fingerprint: a tensor must be dense and hold data")
        yield from _header(dtypes.name_of(x.dtype), x.shape)
        dense = x.detach().resolve_conj().resolve_neg().cpu().contiguous()
        has_no_memory = dense.data_ptr() == dense.storage_offset() * dense.itemsize
        if has_no_memory and dense.numel() and type(dense) is not torch.Tensor:
            raise BadTypeError(f"fingerprint: a {type(x).__name__} holds no data of its own")
        if dense.data_ptr() == 0:  # A tensor of zeros can have no memory.
            dense = torch.zeros(dense.shape, dtype=dense.dtype, device="cpu")
        # Its `numpy` method would forbid the storage to be resized from then on.
        yield np.from_dlpack(dense.as_strided((dense.numel(),), (1,)).view(torch.uint8))
    elif isinstance(x, np.ndarray | np.generic) and not isinstance(x, str | np.ma.MaskedArray):
        yield from _header(dtypes.name_of(x.dtype), x.shape)
        yield np.ascontiguousarray(x, x.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    elif isinstance(x, Mapping):
        if not all(isinstance(key, str | int) for key in x):
            raise BadTypeError(f"fingerprint: keys must be strings or integers, got {list(x)}")
        yield from (b"mapping", b"%d" % len(x))
        for key in sorted(x, key=lambda key: (isinstance(key, str), key)):
            yield from _fields(key)
            yield from _fields(x[key])
    elif isinstance(x, list | tuple):
        yield from (b"sequence", b"%d" % len(x))
        for item in x:
            yield from _fields(item)
    elif x is None:
        yield b"none"
    elif isinstance(x, int):
        yield from (b"bool" if isinstance(x, bool) else b"int", b"%d" % x)
    elif isinstance(x, float):
        yield from (b"float", struct.pack("<d", x))
    elif isinstance(x, str):
        yield from (b"str", x.encode("utf-8", "surrogatepass"))
    else:
        raise BadTypeError(f"fingerprint: cannot take a {type(x).__name__}")


def _header(dtype: str, shape: tuple[int, ...]) -> Iterator[bytes]:
    if dtype not in dtypes.NAMES:
        raise BadTypeError(f"fingerprint: samebits has no dtype {dtype}")
    yield from (b"array", dtype.encode(), struct.pack(f"<{len(shape)}q", *shape))
