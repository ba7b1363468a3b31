"""Exporting a function, writing a program by hand, and comparing results with the eager mode's."""

import json
import struct
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

import samebits
from samebits._torch import private


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def exported(model, args, dynamic_shapes=None):
    """The model or function from its file, with that file's `program`."""
    if not isinstance(model, torch.nn.Module):
        model, dynamic_shapes = Function(model), dynamic_shapes and {"args": tuple(dynamic_shapes)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        samebits.export(model, args, path, dynamic_shapes)
        loaded = samebits.load(path)
        loaded.program = header_of(path)["__metadata__"]["samebits.program"]
    return loaded


def header_of(path):
    with Path(path).open("rb") as file:
        return json.loads(file.read(*struct.unpack("<Q", file.read(8))))


def file_of(program, weights=None, **notes):
    notes = {"format": "1", "numerics": "1", "program": program} | notes
    metadata = {f"samebits.{key}": value for key, value in notes.items() if value is not None}
    return safetensors.numpy.save(weights or {"unused": np.zeros(1)}, metadata)


def written(program, weights=None, memory_limit=1 << 30, **notes):
    """The model of a program's text."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(file_of(program, weights, **notes))
        return samebits.load(Path(folder, "model"), memory_limit=memory_limit)


@torch.no_grad()
def eagerly(model, *args, **kwargs):
    with samebits.reproducible():
        return model(*args, **kwargs)


def differing(actual, expected):
    """The places of the leaves whose dtypes, shapes or bits differ."""
    pairs = zip(private.leaves_of(actual), private.leaves_of(expected), strict=True)
    prints = [[each is None or samebits.fingerprint(each) for each in pair] for pair in pairs]
    return [i for i, (found, wanted) in enumerate(prints) if found != wanted]


def assert_as_eager(loaded, model, *args):
    assert not differing(loaded(*args), eagerly(model, *args))
