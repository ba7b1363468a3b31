"""Reading one file by its contents, since .bin, .ckpt and .pt are each used for several formats."""

import functools
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import safe_open

from samebits._cli.checkpoints import torch_files
from samebits._cli.checkpoints.pickles import value_of
from samebits._cli.checkpoints.values import (
    Annotated,
    Lazy,
    Name,
    Object,
    mapped,
    native,
    reading,
    tensor,
)

_SAFETENSORS_DTYPES = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


class UnknownFormatError(ValueError):
    """A file is not a checkpoint, rather than a damaged one."""


class JsonFileError(UnknownFormatError):
    """A file is no checkpoint, and opens as JSON does."""


def load(path: Path) -> Any:
    """What a checkpoint holds. Its tensors are lazy wherever the format allows."""
    with path.open("rb") as file:
        head = file.read(32)
        file.seek(0)
        if head[4:9] == b"\0\0\0\0{":
            return _load_safetensors(path, file)
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            return _load_each(file, _load_array)
        if re.match(b"\x80[\2-\5]", head):
            source = functools.partial(mapped, path)
            return _load_each(file, lambda rest: torch_files.load_stream(rest, source))
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _load_zip(path)
    if head.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; fetch the file that it stands for")
    if b"{" in head[:9]:  # After any byte order mark.
        raise JsonFileError("it is JSON, and not a checkpoint")
    raise UnknownFormatError("it is not a safetensors, npy, npz, torch, pickle or audit file")


def load_json(path: Path) -> Any:
    """What a JSON file holds, in whichever of its encodings."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from error


def is_index(saved: Any) -> bool:
    """Whether some JSON is the index of a sharded model."""
    return isinstance(saved, dict) and "weight_map" in saved


def shards_of(index: dict[str, Any]) -> list[Path]:
    """The files that an index names, relative to its folder."""
    names = index["weight_map"]
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("its weight_map does not map names of tensors to names of files")
    shards = sorted(set(map(Path, names.values())))
    for shard in shards:
        if shard.is_absolute() or ".." in shard.parts:
            raise ValueError(f"it names {shard}, which lies outside its folder")
    return shards


def load_sharded(path: Path, index: dict[str, Any]) -> Annotated:
    """All the tensors of the shards that the index at `path` names, as if they were in one file."""
    tensors: dict[str, Any] = {}
    metadata: dict[str, str] = {}
    for shard in shards_of(index):
        with reading(path.parent / shard):
            held = value_of(load(path.parent / shard))
            if isinstance(held, Annotated):
                metadata |= held.notes
                held = held.value
            if not isinstance(held, dict):
                raise ValueError("it is a shard, but does not map names to tensors")
            if repeated := held.keys() & tensors.keys():
                raise ValueError(f"it holds {min(repeated)!r}, and so does another shard")
        tensors |= held
    for name, shard in index["weight_map"].items():
        if name not in tensors:
            raise ValueError(f"it puts {name!r} in {shard}, which lacks it")
    return Annotated(tensors, metadata)


def _load_each(file: IO[bytes], load_one: Callable[[IO[bytes]], Any]) -> Any:
    """Saving again into an open file appends. Several values so saved are read as a list."""
    values = [load_one(file)]
    while file.read(1):
        file.seek(-1, 1)
        values.append(load_one(file))
    return values if len(values) > 1 else values[0]


def _load_safetensors(path: Path, file: IO[bytes]) -> Annotated:
    # The library checks the header. It would read through one mapping, whose pages all stay.
    safe_open(path, "numpy")
    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    data, metadata = file.tell(), header.pop("__metadata__", None)

    def read(entry: dict[str, Any]) -> Any:
        (begin, end), dtype, shape = entry["data_offsets"], entry["dtype"], entry["shape"]
        raw = mapped(path, data + begin, end - begin)
        if dtype in _SAFETENSORS_DTYPES:
            return tensor(_SAFETENSORS_DTYPES[dtype], raw, shape)
        if dtype == "F4" and shape[-1] % 2 == 0:  # torch counts these in pairs.
            return tensor("float4_e2m1fn_x2", raw, [*shape[:-1], shape[-1] // 2])
        return Object(f"a tensor of {dtype}", {Name("shape"): shape, Name("bytes"): raw})

    tensors = {name: Lazy(functools.partial(read, header[name])) for name in sorted(header)}
    return Annotated(tensors, metadata or {})


def _load_array(file: IO[bytes]) -> Any:
    npy, start = np.lib.format, file.tell()
    is_first = npy.read_magic(file) == (1, 0)
    _, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        return torch_files.load_pickle(file)
    file.seek(start)
    return native(npy.read_array(file, allow_pickle=False))


def _load_zip(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is a zip archive that is cut short")
    archive = zipfile.ZipFile(path)  # It closes when the last of its lazy values goes.
    names = archive.namelist()
    # zipfile sees only the last, and torch.distributed.checkpoint writes one for each tensor.
    if min((member.header_offset for member in archive.infolist()), default=0) > 0:
        raise UnknownFormatError("it is several zip archives, end to end")

    def read(name: str) -> Any:
        with archive.open(name) as member:
            return _load_array(member)

    if all(name.endswith(".npy") for name in names):
        return {name.removesuffix(".npy"): Lazy(functools.partial(read, name)) for name in names}
    for name in names:
        if match := re.fullmatch("([^/]*/)data.pkl", name):
            return torch_files.load_zip(path, archive, match[1])
    raise UnknownFormatError("it is a zip archive, but neither npz nor torch's")
