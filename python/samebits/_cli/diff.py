"""Compares two checkpoints, tensor by tensor, or two audits, operator by operator."""

import contextlib
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from samebits._core.errors import Error
from samebits._mode import audit
from samebits.testing._comparing import Rule, differs

_SAME, _DIFFERENT, _TROUBLE = 0, 1, 2


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    """Each reader has errors of its own for a damaged file, and none of them names the file."""
    try:
        yield
    except Exception as error:
        text = str(getattr(error, "strerror", None) or error) or type(error).__name__
        # torch puts advice on loading the file unsafely ahead of the cause.
        cause = text.rpartition("WeightsUnpickler error:")[2]
        reason = cause.strip().partition("\n")[0].partition(". ")[0]
        raise Error(f"cannot read {what}: {reason}") from error


class _Archive(Mapping[str, Any]):
    """Reads an array when it is asked for, so that memory holds only one pair at a time."""

    def __init__(self, path: str, names: Iterable[str], read: Callable[[str], Any]) -> None:
        self._path, self._names, self._read = path, list(names), read

    def __getitem__(self, name: str) -> Any:
        with _reading(f"{name!r} in {self._path}"):
            return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _load_safetensors(path: str) -> _Archive:
    from safetensors import safe_open

    file: Any = safe_open(path, "numpy")
    names = file.keys()
    if any(file.get_slice(name).get_dtype().startswith(("BF", "F8", "F4")) for name in names):
        file = safe_open(path, "pt")  # NumPy lacks these dtypes.
    return _Archive(path, names, file.get_tensor)


def _load(path: str, files: contextlib.ExitStack) -> Any:
    """Goes by the contents, since .bin, .ckpt and .pt are each used for several formats."""
    with Path(path).open("rb") as file:
        head = file.read(9)
    if head[8:] == b"{":
        return _load_safetensors(path)
    is_zip = head.startswith(b"PK")
    if is_zip:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is a zip archive that is cut short")
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if all(name.endswith(".npy") for name in names):
            arrays = files.enter_context(np.load(path, allow_pickle=False))
            return _Archive(path, arrays, arrays.__getitem__)
        if not any(name.endswith("/data.pkl") for name in names):
            raise ValueError("it is a zip archive, but neither npz nor torch's")
    elif not head.startswith(b"\x80"):
        if b"{" in head:  # After any byte order mark.
            return audit.load(path)
        raise ValueError("it is not a safetensors, npz, torch or audit file")
    import torch

    return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip)


def _diff_audits(first: Any, second: Any, names: tuple[str, str]) -> int:
    for name, each in zip(names, (first, second), strict=True):
        if not isinstance(each, audit.Audit):
            raise Error(f"{name} is a checkpoint, which cannot be compared with an audit")
    parting = audit.parting((first, second), names)
    print(parting or f"{len(first.steps)} operators, all the same")
    return _DIFFERENT if parting else _SAME


def diff(a: str, b: str) -> int:
    """Prints how `a` differs from `b`, and returns what the Unix diff would."""
    same = different = 0
    try:
        with contextlib.ExitStack() as files:
            loaded = []
            for path in (a, b):
                with _reading(path):
                    loaded.append(_load(path, files))
            if any(isinstance(each, audit.Audit) for each in loaded):
                return _diff_audits(loaded[0], loaded[1], (a, b))
            for finding in Rule("diff", sides=(a, b)).findings(loaded[0], loaded[1]):
                if differs(finding):
                    different += 1
                    print(finding)
                else:
                    same += 1
    except (RuntimeError, MemoryError) as error:
        print(f"diff: {str(error).removeprefix('diff: ')}", file=sys.stderr)
        return _TROUBLE
    print(f"{same} same, {different} different")
    return _DIFFERENT if different else _SAME
