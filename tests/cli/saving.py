"""Saves checkpoints in each way that people do, and runs diff on them."""

import contextlib
import io
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from absl.testing import parameterized

from samebits._cli.diff import diff

FORMATS = ("safetensors", "npz", "compressed npz", "torch", "old torch")
STATE = {"w": torch.arange(6.0).view(2, 3), "steps": torch.tensor(3), "none": torch.ones(0)}

_WRITERS = {
    "safetensors": lambda x, file: file.write(safetensors.torch.save(x)),
    "npy": lambda x, file: np.save(file, x),
    "npz": lambda x, file: np.savez(file, **x),
    "compressed npz": lambda x, file: np.savez_compressed(file, **x),
    "torch": torch.save,
    "old torch": lambda x, file: torch.save(x, file, _use_new_zipfile_serialization=False),
    "torch, protocol 5": lambda x, file: torch.save(x, file, pickle_protocol=5),
    "pickle": pickle.dump,
}


def run_python(script, *args):
    command = [sys.executable, "-c", textwrap.dedent(script), *args]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


class DiffCase(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.names = itertools.count()

    def write(self, form, state, name=None):
        path = self.folder / (name or f"{next(self.names)} é.bin")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            _WRITERS[form](state, file)
        return path

    def write_model(self, name, state, shards=1, form="safetensors", variant=""):
        """A folder as transformers' save_pretrained lays it out."""
        stem, suffix = (
            ("model", ".safetensors") if form == "safetensors" else ("pytorch_model", ".bin")
        )
        files = {}
        for i in range(shards):
            number = f"-{i + 1:05}-of-{shards:05}" if shards > 1 else ""
            keys = list(state)[i::shards]
            file = f"{name}/{stem}{variant}{number}{suffix}"
            files |= dict.fromkeys(keys, self.write(form, {k: state[k] for k in keys}, file).name)
        folder = self.folder / name
        if shards > 1:
            index = {"metadata": {"total_size": shards}, "weight_map": files}
            (folder / f"{stem}{suffix}.index{variant}.json").write_text(json.dumps(index, indent=2))
        (folder / "config.json").write_text('{"model_type": "tiny", "sizes": [2, 3]}')
        return folder

    def run_diff(self, a, b, **options):
        text = io.StringIO()
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            return diff(str(a), str(b), **options), text.getvalue()

    def assert_status(self, expected, a, b, **options):
        status, text = self.run_diff(a, b, **options)
        self.assertEqual(status, expected, text)
        return text
