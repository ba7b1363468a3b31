"""What torch.save writes: a pickle whose tensors refer to storages that lie beside it.

Only sparse tensors need torch itself.
"""

import dataclasses
import functools
import io
import struct
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from samebits._cli.checkpoints import pickles
from samebits._cli.checkpoints.pickles import Record, name_of, value_of
from samebits._cli.checkpoints.values import (
    Annotated,
    Array,
    Lazy,
    Name,
    Object,
    mapped,
    size_of,
    tensor,
)
from samebits._core import dtypes

# Gives the bytes at a start and of a size.
Source = Callable[[int, int], Array]

_OLD_FORMAT = 0x1950A86A20F9469CFC6C  # The first pickle of a file from before torch 1.6.
_ZIP_HEADER = struct.Struct("<26xHH")  # Ends with the lengths of the two fields that follow it.

# Other classes of storage have their dtype's name.
_STORAGE_DTYPES = {
    "byte": "uint8",
    "char": "int8",
    "complexdouble": "complex128",
    "complexfloat": "complex64",
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "short": "int16",
    "untyped": "uint8",
}


@dataclasses.dataclass(frozen=True)
class _Storage(Lazy):
    """Read by itself, it is a tensor of one dim."""

    dtype: str
    view: Callable[[str, int, Any, Any], Any]


def _storage(dtype: str, count: int, source: Source, big_endian: bool = False) -> _Storage:
    def view(element: str, offset: int, shape: Any, strides: Any) -> Any:
        size, shape, strides = size_of(element), value_of(shape), value_of(strides)
        last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        start, span = (0, 0) if 0 in shape else (offset * size, (last + 1) * size)
        if not 0 <= start <= start + span <= count * size_of(dtype):
            raise ValueError("it reaches outside its storage")
        return tensor(element, source(start, span), shape, strides if span else None, big_endian)

    return _Storage(lambda: view(dtype, 0, (count,), (1,)), dtype, view)


def _dtype_of(storage_class: Any) -> str:
    name = name_of(storage_class).rpartition(".")[2].removesuffix("Storage").lower()
    return _STORAGE_DTYPES.get(name, name)


def _in_memory(data: bytes) -> Source:
    return lambda start, size: np.frombuffer(data, np.uint8, size, start)


class _Reader(pickles.Reader):
    def __init__(self, file: IO[bytes], storage: Callable[..., _Storage]) -> None:
        super().__init__(file, _MEANINGS)
        self._storage = storage

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] == "module":  # The old format saves a module's class with its source.
            return saved[1]
        _, storage_class, key, _, count, *view = saved
        return self._storage(_dtype_of(storage_class), key, count, *view)


def load_zip(path: Path, archive: zipfile.ZipFile, root: str) -> Any:
    """The format since torch 1.6, and TorchScript's. `root` is the folder in it, with its slash."""
    members = {each.filename.removeprefix(root): each for each in archive.infolist()}

    def read(name: str, start: int, size: int) -> Array:
        member = members.get(name)
        if member is None or start + size > member.file_size:
            raise ValueError(f"its {name} is missing or cut short")
        if member.compress_type != zipfile.ZIP_STORED:
            return _in_memory(archive.read(member))(start, size)
        # Not through zipfile, which wants the checksums that torch can be told to leave out.
        lengths = _ZIP_HEADER.unpack(mapped(path, member.header_offset, _ZIP_HEADER.size).tobytes())
        return mapped(path, member.header_offset + _ZIP_HEADER.size + sum(lengths) + start, size)

    def whole(name: str) -> bytes:
        return read(name, 0, members[name].file_size).tobytes()

    big_endian = "byteorder" in members and whole("byteorder") == b"big"

    def unpickle(stem: str) -> Any:
        def storage(dtype: str, key: str, count: int) -> _Storage:
            return _storage(dtype, count, functools.partial(read, f"{stem}/{key}"), big_endian)

        return _Reader(io.BytesIO(whole(f"{stem}.pkl")), storage).load()

    if "constants.pkl" not in members:
        return unpickle("data")
    parts = {Name(stem): unpickle(stem) for stem in ("data", "constants")}
    texts = {name: whole(name) for name in members if name.endswith(".py") or "extra/" in name}
    return Object("a TorchScript module", {**parts, **texts})


def load_pickle(file: IO[bytes]) -> Any:
    """One plain pickle, which may hold tensors."""
    return pickles.Reader(file, _MEANINGS).load()


def load_stream(file: IO[bytes], source: Source) -> Any:
    """A pickle, or torch's old format: five pickles, and then each storage after its length."""
    first = load_pickle(file)
    if type(first) is not int or first != _OLD_FORMAT:
        return first
    sizes: dict[str, tuple[int, int]] = {}
    starts: dict[str, int] = {}

    def storage(dtype: str, key: str, count: int, view: Any) -> _Storage:
        sizes[key] = count, size_of(dtype)
        _, offset, count = view or (key, 0, count)
        skip = offset * size_of(dtype)
        return _storage(dtype, count, lambda start, size: source(starts[key] + skip + start, size))

    _version, _system = load_pickle(file), load_pickle(file)
    value = _Reader(file, storage).load()
    for key in load_pickle(file):
        count, size = sizes[key]
        if file.read(8) != count.to_bytes(8, "little"):
            raise ValueError("it is cut short, or a storage has the wrong length")
        starts[key] = file.tell()
        file.seek(count * size, io.SEEK_CUR)
    if (end := file.tell()) > file.seek(0, io.SEEK_END):
        raise ValueError("it is cut short")
    file.seek(end)
    return value


def _storage_from_bytes(record: Record) -> Any:
    """A plain pickle holds each storage as a whole file of the old format."""
    data = pickles.bytes_of(record.args[0])
    return load_stream(io.BytesIO(data), _in_memory(data))


def _dense(storage: Any, dtype: str | None, layout: tuple[Any, ...], flags: Any = None) -> Any:
    if isinstance(storage, Record):
        storage = _storage_from_bytes(storage)
    array = storage.view(dtype or storage.dtype, *layout)
    # A conjugated or negated view is saved as the tensor that it views, and a flag.
    if flags and flags.get("conj"):
        array = np.asarray(array.conj())
    return np.asarray(-array) if flags and flags.get("neg") else array


def _tensor_v2(record: Record) -> Any:
    return _dense(record.args[0], None, record.args[1:4], *record.args[6:7])


def _tensor_v3(record: Record) -> Any:
    dtype = name_of(record.args[6]).removeprefix("torch.")
    return _dense(record.args[0], dtype, record.args[1:4], *record.args[7:8])


def _from_type(record: Record) -> Any:
    """A tensor with attributes, or of a subclass, whose attributes may be all that it holds."""
    rebuild, kind, args, state = record.args
    if name_of(kind) in ("torch.Tensor", "torch.nn.parameter.Parameter"):
        return Annotated(rebuild(*args), state)
    return Object(name_of(kind), {Name("data"): rebuild(*args), Name("state"): state})


def _from_device(record: Record) -> Any:
    """A tensor of a device such as XLA. Saved through NumPy, bfloat16 was widened."""
    array = value_of(record.args[0])
    if name_of(record.args[1]) == "torch.bfloat16" and array.dtype == np.float32:
        return np.asarray(array.view(np.uint32) >> 16, np.uint16).view(dtypes.BFLOAT16)
    return array


def _sparse(record: Record) -> Any:
    """The dense tensor, since one set of values has many sparse forms."""
    import torch

    def copied(saved: Any) -> torch.Tensor:
        array = value_of(saved)
        copy = torch.empty(array.shape, dtype=getattr(torch, dtypes.name_of(array.dtype)))
        if array.size:
            copy.view(-1).view(torch.uint8).numpy().view(array.dtype)[:] = array.ravel()
        return copy

    layouts = torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc
    layout, parts = record.args[0].args[0], record.args[1]
    count = 2 if layout == "torch.sparse_coo" else 3
    args: list[Any] = [*map(copied, parts[:count]), value_of(parts[count])]
    with warnings.catch_warnings(action="ignore"):  # That the layout is in beta.
        if count == 2:
            sparse = torch.sparse_coo_tensor(*args, check_invariants=True)
        else:
            known = {str(each): each for each in layouts}[layout]
            sparse = torch.sparse_compressed_tensor(*args, layout=known, check_invariants=True)
    dense = sparse.to_dense().contiguous()
    data = dense.view(-1).view(torch.uint8).numpy()
    return tensor(dtypes.name_of(dense.dtype), data, dense.shape)


_MEANINGS: pickles.Meanings = {
    "torch.Size": lambda record: record.args[0],
    "torch._tensor._rebuild_from_type": _from_type,
    "torch._tensor._rebuild_from_type_v2": _from_type,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _from_device,
    "torch._utils._rebuild_device_tensor_from_numpy": _from_device,
    "torch._utils._rebuild_parameter": lambda record: record.args[0],
    "torch._utils._rebuild_parameter_with_state": lambda record: Annotated(*record.args[::3]),
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_tensor": _tensor_v2,
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch.nn.parameter.Parameter": lambda record: record.args[0],
    "torch.storage._load_from_bytes": _storage_from_bytes,
}
