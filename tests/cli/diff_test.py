"""python -m samebits diff, on single files."""

import io
import itertools
import json
import os
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import safetensors.torch
import torch
from absl.testing import parameterized

from tests.cli.saving import FORMATS, STATE, DiffCase, run_python


class DiffTest(DiffCase):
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

    @parameterized.parameters("safetensors", "old torch")
    def test_every_dtype_has_its_name_and_its_size(self, form):
        names = (
            "bool int8 int16 int32 int64 uint8 float16 bfloat16 float32 float64 complex64"
            + (" complex128" if form == "old torch" else " uint16 uint32 uint64 float8_e4m3fn")
            + ("" if form == "old torch" else " float8_e5m2 float8_e8m0fnu float4_e2m1fn_x2")
        ).split()

        def state(last):
            data = torch.tensor([0] * 15 + [last], dtype=torch.uint8)
            return {name: data.clone().view(getattr(torch, name)) for name in names}

        a = self.write(form, state(0))
        for last, counts in ((0, (len(names), 0)), (1, (0, len(names)))):
            _, text = self.run_diff(a, self.write("torch", state(last)))
            self.assertEndsWith(text, "{} same, {} different\n".format(*counts))

    def test_equal_bytes_of_other_dtypes_differ(self):
        kinds = torch.float8_e4m3fn, torch.float8_e5m2, torch.uint8
        paths = [self.write("safetensors", {"w": torch.zeros(2, dtype=kind)}) for kind in kinds]
        for a, b in itertools.permutations(paths, 2):
            self.assertIn("float8", self.assert_status(1, a, b))

    def test_safetensors_whose_data_is_not_aligned(self):
        header = json.dumps({"w": {"dtype": "F64", "shape": [2], "data_offsets": [0, 16]}})
        header = header.encode().ljust(0x280 + 3)
        odd = self.folder / "odd"
        odd.write_bytes(len(header).to_bytes(8, "little") + header + np.float64([1, 2]).tobytes())
        self.assert_status(0, odd, self.write("npz", {"w": np.float64([1, 2])}))

    def test_metadata_does_not_count_but_is_mentioned(self):
        a, b = self.folder / "a", self.folder / "b"
        for path in (a, b):
            safetensors.torch.save_file(STATE, path, {"name": path.name})
        self.assertNotIn("not compared", self.assert_status(0, a, a))
        self.assertIn("not compared (metadata", self.assert_status(0, a, b))

    @parameterized.parameters("torch", "old torch", "pickle")
    def test_views_are_compared_by_their_values(self, form):
        x = torch.arange(24.0).view(4, 6)
        z = torch.complex(x, x + 1)
        views = [
            x.T,
            x[1:3, 2::2],
            x[2, 3],
            x[1].expand(3, 6),
            x[4:],
            z.conj(),
            (z + 1).conj().imag,
        ]
        a = self.write(form, [*views, torch.nn.Parameter(x)])
        copies = [torch.empty(each.shape, dtype=each.dtype).copy_(each) for each in (*views, x)]
        self.assertEqual(
            self.run_diff(a, self.write("torch", copies)), (0, "8 same, 0 different\n")
        )

    @parameterized.product(layout=("coo", "csr", "csc"), dtype=(torch.float32, torch.bfloat16))
    def test_sparse_tensors_are_compared_as_dense(self, layout, dtype):
        dense = torch.eye(3, dtype=dtype)[:2]
        with warnings.catch_warnings(action="ignore"):
            a = self.write("torch", dense.to_sparse(layout=getattr(torch, f"sparse_{layout}")))
        self.assert_status(0, a, self.write("torch", dense))
        self.assert_status(1, a, self.write("torch", dense.flip(1)))

    def test_quantized_tensors_and_torchscript(self):
        def saved(value, scale):
            layer, script = torch.nn.Linear(1, 1, bias=False), self.folder / f"{next(self.names)}"
            torch.nn.init.constant_(layer.weight, value * scale)
            with warnings.catch_warnings(action="ignore"):  # Both are deprecated.
                torch.jit.script(layer).save(script)
                quantized = torch.quantize_per_tensor(layer.weight.data, scale, 0, torch.qint8)
                return script, self.write("torch", quantized)

        for status, other in ((0, (1, 0.5)), (1, (2, 0.5)), (1, (1, 0.25))):
            for a, b in zip(saved(1, 0.5), saved(*other), strict=True):
                self.assert_status(status, a, b)

    def rezipped(self, path, change):
        copy = self.folder / f"{next(self.names)}"
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                new.writestr(name, change(name.partition("/")[2], old.read(name)))
        return copy

    def test_a_torch_file_that_is_compressed_or_big_endian(self):
        a = self.write("torch", STATE["w"])
        big = {"byteorder": b"big", "data/0": STATE["w"].numpy().byteswap().tobytes()}
        for change in (lambda _, data: data, big.get):
            self.assert_status(0, a, self.rezipped(a, change))

    def test_a_short_storage_is_trouble_and_the_rest_is_compared(self):
        a = self.write("torch", STATE)
        b = self.rezipped(a, lambda name, data: data[:-1] if name == "data/0" else data)
        text = self.assert_status(2, a, b)
        self.assertIn(f"cannot read ['w'] in {b}: its data/0 is missing or cut short", text)
        self.assertEndsWith(text, "2 same, 0 different, 1 not read\n")

    def test_a_torch_file_without_checksums(self):
        a = self.write("torch", STATE)
        self.addCleanup(torch.serialization.set_crc32_options, True)
        torch.serialization.set_crc32_options(False)
        self.assert_status(0, a, self.write("torch", STATE))

    def test_npy(self):
        x = np.arange(6, dtype=np.float32).reshape(2, 3)
        a = self.write("npy", x)
        for same in (x, np.asfortranarray(x), x.astype(">f4")):
            self.assertEqual(
                self.run_diff(a, self.write("npy", same)), (0, "1 same, 0 different\n")
            )
        self.assert_status(0, a, self.write("torch", torch.from_numpy(x)))
        self.assertIn("first at (1, 2)", self.assert_status(1, a, self.write("npy", x.clip(0, 4))))
        self.assert_status(1, a, self.write("npz", {"x": x}))
        a.write_bytes(a.read_bytes()[:-1])
        self.assert_status(2, a, a)

    @parameterized.parameters("npy", "old torch", "pickle")
    def test_all_that_was_saved_into_one_open_file_counts(self, form):
        parts = [self.write(form, torch.tensor([x])).read_bytes() for x in (1, 2, 3)]
        a, b = self.folder / "a", self.folder / "b"
        a.write_bytes(parts[0] + parts[1])
        b.write_bytes(parts[0] + parts[2])
        self.assertEndsWith(self.assert_status(1, a, b), "1 same, 1 different\n")

    @parameterized.parameters(*FORMATS)
    def test_the_suffix_does_not_matter(self, form):
        a = self.write("torch", STATE)
        for suffix in (".safetensors", ".npy", ".npz", ".pt", ".json", ""):
            self.assert_status(0, a, self.write(form, STATE, f"wrong{suffix}"))

    def test_says_what_a_file_is_instead(self):
        torch_file, other = self.write("torch", STATE).read_bytes(), io.BytesIO()
        with zipfile.ZipFile(other, "w") as archive:
            archive.writestr("notes.txt", "")
        for content, message in (
            (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
            (b"\x80\2\xff", "its pickle is damaged"),
            (b"<!DOCTYPE html>", "not a safetensors, npy, npz"),
            (b'{"abcd":{}}', "JSON, but not an audit"),
            (other.getvalue(), "neither npz nor torch's"),
            (torch_file * 2, "several zip archives"),
        ):
            (path := self.folder / "model.safetensors").write_bytes(content)
            self.assertIn(message, self.assert_status(2, path, path))

    @parameterized.parameters(*FORMATS, "shards")
    def test_memory_holds_one_pair_of_tensors_and_no_torch(self, form):
        state = {str(i): torch.zeros(2**20) for i in range(24)}  # 4 MiB each.
        small = self.write("safetensors", STATE)
        large = self.write_model("a", state, 3) if form == "shards" else self.write(form, state)
        script = """
            import re, sys
            from samebits._cli.diff import diff
            for path in sys.argv[1:]:
                assert diff(path, path) == 0
                with open("/proc/self/status") as status:
                    print(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1])
            assert "torch" not in sys.modules
        """
        before, after = map(int, run_python(script, small, large).splitlines()[1::2])
        self.assertLess((after - before) / 1024, 20)

    def test_exit_codes(self):
        a, b = self.write("npz", STATE), self.write("safetensors", {"w": STATE["w"]})
        c, d = (self.write("torch", {"w": STATE["w"], "name": name}) for name in "cé")
        ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
        for args, code in [
            ([a, a], 0),
            ([a, b], 1),
            ([c, d], 1),
            (["--tensors", c, d], 0),
            ([a, "absent"], 2),
            ([a], 2),
            (["--no"], 2),
        ]:
            command = [sys.executable, "-m", "samebits", "diff", *args]
            run = subprocess.run(command, capture_output=True, env=ascii_only)
            self.assertEqual(run.returncode, code, args)
