"""diff, on folders as transformers and Lightning lay them out."""

import argparse
import json
import os
import random
import shutil

import numpy as np
import torch
from absl.testing import parameterized

from tests.cli.saving import DiffCase

MODEL = {f"layers.{i}.weight": torch.full([2, 3], float(i)) for i in range(5)}
CHANGED = MODEL | {"layers.3.weight": -MODEL["layers.3.weight"]}
LAYOUTS = [(shards, form) for shards in (1, 2, 3) for form in ("safetensors", "torch")]
INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00002.safetensors"


class FoldersTest(DiffCase):
    @parameterized.product(first=LAYOUTS, second=LAYOUTS)
    def test_shards_and_formats_do_not_matter(self, first, second):
        a = self.write_model("a", MODEL, *first)
        text = self.assert_status(0, a, self.write_model("b", MODEL, *second))
        self.assertEqual(text, "7 same, 0 different\n")  # With the two sizes in config.json.
        text = self.assert_status(1, a, self.write_model("c", CHANGED, *second))
        self.assertRegex(text, r"^\w+\.\w+\['layers.3.weight'\]: 6 of 6 elements differ")
        self.assertEndsWith(text, "6 same, 1 different\n")

    def test_variants_and_subfolders_pair_with_their_own_kind(self):
        for name, shards, half in (("a", 1, MODEL), ("b", 2, MODEL), ("c", 3, CHANGED)):
            self.write_model(f"{name}/encoder", MODEL, shards)
            self.write_model(f"{name}/encoder", half, shards, variant=".fp16")
        self.assert_status(0, self.folder / "a", self.folder / "b")
        text = self.assert_status(1, self.folder / "a", self.folder / "c")
        self.assertStartsWith(text, "encoder/model.fp16.safetensors['layers.3.weight']")

    def test_a_whole_file_beside_shards_hides_neither(self):
        for name, whole, sharded in (
            ("a", MODEL, MODEL),
            ("b", CHANGED, MODEL),
            ("c", MODEL, CHANGED),
        ):
            self.write_model(name, whole)
            self.write_model(name, sharded, 2)
        for name in "bc":
            self.assert_status(1, self.folder / "a", self.folder / name)

    def test_a_folder_or_an_index_against_a_file(self):
        a = self.write_model("a", MODEL, 2)
        for status, state in enumerate((MODEL, CHANGED)):
            file = self.write("npz", state)
            self.assert_status(status, a / INDEX, file)
            for pair in ((a, file), (file, a)):
                self.assertRegex(
                    self.assert_status(status, *pair), "not compared .*:\n  config.json"
                )
        self.write("torch", [1], "a/optimizer.pt")
        self.assert_status(0, a, self.write("torch", [1], "optimizer.pt"))
        self.write("torch", [1], "b/optimizer.pt")
        self.assertIn("no model's weights", self.assert_status(2, self.folder / "b", file))

    def write_run(self, name, lr=0.1, seed=0):
        layer = torch.nn.Linear(2, 1, bias=False)
        torch.nn.init.ones_(layer.weight)
        optimizer = torch.optim.AdamW(layer.parameters(), lr)
        scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2])
        layer(torch.ones(2)).backward()
        optimizer.step()
        states = {
            "python": random.Random(0).getstate(),
            "numpy": np.random.RandomState(seed).get_state(),
            "cpu": torch.Generator().manual_seed(0).get_state(),
        }
        for file, saved in {
            "optimizer.pt": optimizer.state_dict(),
            "scheduler.pt": scheduler.state_dict(),
            "rng_state.pth": states,
            "training_args.bin": argparse.Namespace(output_dir=name, device=torch.device("cpu")),
        }.items():
            self.write("torch", saved, f"{name}/{file}")
        folder = self.write_model(name, layer.state_dict())
        (folder / "trainer_state.json").write_text(json.dumps({"log_history": [{"loss": 0.5}]}))
        return folder

    def test_a_trainers_checkpoint(self):
        a = self.write_run("a")
        self.assert_status(0, a, shutil.copytree(a, self.folder / "copy"))
        again = self.write_run("again")
        text = self.assert_status(1, a, again)
        self.assertStartsWith(
            text, "training_args.bin['output_dir']: 'a', expected 'again'\nno tensor differs, of 6"
        )
        self.assertEqual(
            self.assert_status(0, a, again, only_tensors=True),
            "not compared (not a tensor, and different):\n  training_args.bin['output_dir']\n"
            "6 same, 0 different\n",
        )
        for options, place in (
            ({"lr": 0.2}, "model.safetensors['weight']"),
            ({"seed": 1}, "rng_state.pth['numpy'][1]"),
        ):
            text = self.assert_status(1, a, self.write_run("b", **options), only_tensors=True)
            self.assertStartsWith(text, place)

    def test_lightning_runs_in_two_folders(self):
        def run(name, score):
            path = f"{name}/checkpoints/epoch=1.ckpt"
            best = {"dirpath": name, "best_k_models": {path: torch.tensor(score)}}
            self.write("torch", {"state_dict": MODEL, "callbacks": {"ModelCheckpoint": best}}, path)
            return self.folder / name

        a, b = run("a", 0.5), run("b", 0.5)
        self.assertEndsWith(self.assert_status(1, a, b), "6 same, 1 different\n")
        self.assert_status(0, a, b, only_tensors=True)
        self.assert_status(1, a, run("c", 0.25), only_tensors=True)

    @parameterized.parameters("utf-8", "utf-8-sig", "utf-16")
    def test_json_is_compared_by_its_values(self, encoding):
        a, b = (self.write_model(name, MODEL, 2) for name in "ab")
        (b / INDEX).write_text((b / INDEX).read_text(), encoding, newline="\r\n")
        (b / "config.json").write_text('{"sizes":[2,3],\r\n"model_type":"tiny"}', encoding)
        self.assert_status(0, a, b)
        (b / "config.json").write_text('{"sizes": [2, 4], "model_type": "tiny"}', encoding)
        self.assertStartsWith(self.assert_status(1, a, b), "config.json['sizes'][1]: ")

    @parameterized.parameters("merges.txt", "tokens.bin", "model.gguf", "broken.json", "x.pkl")
    def test_other_files_are_compared_by_their_bytes(self, name):
        a, b = (self.write_model(each, MODEL) for each in "ab")
        start = b"\x80\4" if name.endswith(".pkl") else b""
        (a / name).write_bytes(start + b"{one")
        self.assertIn(f"{name}: only in {a}", self.assert_status(1, a, b))
        (b / name).write_bytes(start + b"{one")
        self.assert_status(0, a, b)
        (b / name).write_bytes(start + b"{two")
        self.assertIn(f"{name}: its bytes differ", self.assert_status(1, a, b))
        text = self.assert_status(0, a, b, only_tensors=True)
        self.assertIn(f"not compared (of unknown format, and different):\n  {name}", text)

    def test_archives_end_to_end_are_not_taken_for_their_last(self):
        last = self.write("torch", torch.ones(1)).read_bytes()
        for n, name in enumerate("ab"):
            path = self.write("torch", torch.tensor(n), f"{name}/__0_0.distcp")
            path.write_bytes(path.read_bytes() + last)
        self.assert_status(0, self.folder / "a", self.folder / "a")
        self.assert_status(1, self.folder / "a", self.folder / "b")

    def test_a_missing_checkpoint_counts_among_tensors(self):
        a, b = (self.write_model(name, MODEL) for name in "ab")
        self.write("npy", np.ones(1), "b/step 2/state.npy")
        self.assertIn(f"step 2: only in {b}", self.assert_status(1, a, b, only_tensors=True))

    def test_links_are_followed_and_what_is_skipped_is_named(self):
        a, b = self.write_model("a", MODEL, 2), self.folder / "b"
        b.mkdir()
        for each in a.iterdir():
            (b / each.name).symlink_to(each)
        (b / ".git").mkdir()
        (b / "up").symlink_to(self.folder)
        os.mkfifo(b / "pipe")
        self.assertRegex(
            self.assert_status(0, a, b), r"^not compared .*:\n  \.git\s+pipe\s+up\n7 same"
        )

    def test_a_damaged_checkpoint_is_trouble_even_beside_its_copy(self):
        pointer, cut = b"version https://git-lfs.github.com/spec/v1\n", b"PK\3\4"
        for name, content in ("model.safetensors", b""), ("a.bin", pointer), ("b.bin", cut):
            a = self.write_model(f"with {name}", MODEL, form="torch")
            (a / name).write_bytes(content)
            text = self.assert_status(2, a, a)
            self.assertIn(f"diff: cannot read {a / name}: ", text)
            self.assertEndsWith(text, "7 same, 0 different, 1 not read\n")

    def test_weights_of_no_known_format_are_trouble(self):
        a = self.write_model("a", MODEL, form="torch")
        (a / "pytorch_model.bin").write_text("<!DOCTYPE html>")
        self.assert_status(2, a, a)

    def test_shards_that_do_not_fit_their_index(self):
        good = self.write_model("good", MODEL, 2)

        def index(names):
            return lambda a: (a / INDEX).write_text(json.dumps({"weight_map": names}))

        for damage, message in (
            (lambda a: (a / SHARD).unlink(), f"{SHARD}: No such file"),
            (lambda a: os.truncate(a / SHARD, 100), f"{SHARD}: Error while deserializing"),
            (lambda a: self.write("torch", MODEL, a / SHARD), "and so does another shard"),
            (lambda a: self.write("npy", 1, a / SHARD), "does not map names to tensors"),
            (lambda a: os.truncate(a / INDEX, 30), f"{INDEX}: it is not valid JSON"),
            (index({"lost": SHARD}), f"it puts 'lost' in {SHARD}, which lacks it"),
            (index({"w": f"../good/{SHARD}"}), "lies outside its folder"),
            (index([SHARD]), "its weight_map does not map"),
        ):
            damage(a := self.write_model(str(next(self.names)), MODEL, 2))
            self.assertIn(message, self.assert_status(2, good, a))

    def test_empty_folders_are_not_the_same_model(self):
        self.assertIn("found no tensor", self.assert_status(2, self.folder, self.folder))
