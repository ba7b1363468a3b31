"""python -m samebits diff."""

import contextlib
import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from absl.testing import parameterized

from samebits._cli.diff import diff

FORMATS = ("safetensors", "npz", "compressed npz", "torch", "old torch")
STATE = {"w": torch.arange(6.0).view(2, 3), "steps": torch.tensor(3), "none": torch.ones(0)}


class DiffTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.names = itertools.count()

    def write(self, form, state):
        path = self.folder / f"{next(self.names)} é.bin"
        with path.open("wb") as file:
            if form == "safetensors":
                file.write(safetensors.torch.save(state))
            elif "npz" in form:
                (np.savez if form == "npz" else np.savez_compressed)(file, **state)
            else:
                torch.save(state, file, _use_new_zipfile_serialization=form == "torch")
        return path

    def run_diff(self, a, b):
        text = io.StringIO()
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            return diff(str(a), str(b)), text.getvalue()

    @parameterized.parameters(itertools.combinations_with_replacement(FORMATS, 2))
    def test_any_two_formats(self, first, second):
        a = self.write(first, STATE)
        self.assertEqual(self.run_diff(a, self.write(second, STATE)), (0, "3 same, 0 different\n"))
        changed = {"w": STATE["w"].clamp(max=4), "steps": torch.tensor([3]), "new": torch.ones(1)}
        code, text = self.run_diff(a, self.write(second, changed))
        self.assertEqual(code, 1)
        for part in ("(1, 2): 5.0, expected 4.0", "shape (), expected (1,)", f"only in {a}"):
            self.assertIn(part, text)

    @parameterized.parameters(torch.bfloat16, torch.float8_e4m3fn)
    def test_dtypes_that_numpy_lacks(self, dtype):
        a = self.write("safetensors", {"w": torch.ones(2).to(dtype)})
        for value, code in ((1.0, 0), (2.0, 1)):
            b = self.write("torch", {"w": torch.full([2], value).to(dtype)})
            self.assertEqual(self.run_diff(a, b)[0], code)

    def test_nested_checkpoints_and_strings(self):
        a, b = (self.write("torch", {"model": STATE, "groups": [{"lr": x}]}) for x in (0.1, 0.2))
        self.assertIn("['groups'][0]['lr']: 1 of 1", self.run_diff(a, b)[1])
        a, b = (self.write("npz", {"words": np.array(["a", x])}) for x in "bc")
        self.assertEqual((self.run_diff(a, a)[0], self.run_diff(a, b)[0]), (0, 1))

    @parameterized.parameters(*FORMATS)
    def test_a_file_that_is_cut_short_is_trouble(self, form):
        whole, cut = self.write(form, STATE), self.folder / "cut"
        data = whole.read_bytes()
        for size in (*range(0, len(data) - 1, 13), len(data) - 1):
            cut.write_bytes(data[:size])
            code, text = self.run_diff(whole, cut)
            self.assertEqual(code, 2, size)
            self.assertStartsWith(text, f"diff: cannot read {cut}: ")

    def test_objects_are_not_unpickled(self):
        for path in (
            self.write("torch", {"a": Path()}),
            self.write("npz", {"a": np.array([None])}),
        ):
            self.assertEqual(self.run_diff(path, path)[0], 2)

    def test_exit_codes(self):
        a, b = self.write("npz", STATE), self.write("safetensors", {"w": STATE["w"]})
        for args, code in [([a, a], 0), ([a, b], 1), ([a, "absent"], 2), ([a], 2), (["--no"], 2)]:
            command = [sys.executable, "-m", "samebits", "diff", *args]
            self.assertEqual(subprocess.run(command, capture_output=True).returncode, code, args)
