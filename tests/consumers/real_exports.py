"""Pretrained models, from a C++ program that is built outside the repository against the SDK.

tools/bazel run //tests/consumers:real_exports

It downloads the models from the Hugging Face Hub, and fails unless the program gives the eager
mode's bits under each instruction set. The first check runs the opening of docs/embedding.md.
"""

import os
import re
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import safetensors.torch
import torch
import transformers
from absl import app, flags, logging
from torch.export import Dim

import samebits
from examples import language_model
from tests.consumers.service import HOSTILE_FLAGS

_ONLY = flags.DEFINE_string("only", "", "A regular expression for the checks to run.")
_SDK = flags.DEFINE_string("sdk", "samebits-sdk.tar.gz", "The archive.")


def _build(source, folder):
    sdk, program = folder / "samebits-sdk", folder / source.stem
    linking = [f"-L{sdk}/lib", "-lsamebits", f"-Wl,-rpath,{sdk}/lib"]
    options = ["-std=c++20", *HOSTILE_FLAGS, f"-I{sdk}/include"]
    subprocess.check_call(["c++", *options, source, *linking, "-o", program])
    return program


def _assert_gives(folder, inputs, expected, steps=1):
    safetensors.torch.save_file(inputs, folder / "inputs")
    wanted = b"".join(each.contiguous().view(torch.uint8).numpy().tobytes() for each in expected)
    for threads, isa in enumerate(samebits.info()["isas"][:0:-1], 1):
        command = [folder / "run_model", folder / "model", folder / "inputs", threads, steps]
        found = subprocess.check_output(map(str, command), env=os.environ | {"SAMEBITS_ISA": isa})
        assert found == wanted, isa


def _manual(folder):
    first_screen = Path("docs/embedding.md").read_text().split("\n## ")[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", first_screen, re.DOTALL))
    (source := folder / "main.cc").write_text(blocks["cpp"])
    printed, start = [], Path.cwd()
    os.chdir(folder)
    exec(blocks["python"], {"print": printed.append})
    os.chdir(start)
    printed.append(subprocess.check_output([_build(source, folder)], cwd=folder, text=True))
    assert float.fromhex(printed[0]) == float.fromhex(printed[1]) != 0


def _minilm(folder):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    with samebits.reproducible():
        model = transformers.AutoModel.from_pretrained(name)

    def batch(rows, length):
        ids = torch.randint(1000, 30000, (rows, length))
        mask = torch.arange(length) < length - 2 * torch.arange(rows)[:, None]
        return {"input_ids": ids, "attention_mask": mask.long()}

    sizes = {0: Dim("batch"), 1: Dim("length", max=512)}
    samebits.export(model, (), folder / "model", [sizes] * 2, kwargs=batch(3, 9))
    for inputs in [batch(1, 1), batch(1, 17), batch(5, 40), batch(2, 512)]:
        with samebits.reproducible():
            _assert_gives(folder, inputs, [model(**inputs).last_hidden_state])


def _resnet(folder):
    with samebits.reproducible():
        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    sizes = {0: Dim("batch"), 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    samebits.export(model, (torch.randn(2, 3, 224, 224),), folder / "model", [sizes])
    for shape in [(1, 3, 224, 224), (3, 3, 97, 150)]:
        image = torch.randn(shape)
        with samebits.reproducible():
            _assert_gives(folder, {"pixel_values": image}, [model(image).logits])


def _smol(folder):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with samebits.reproducible():
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    language_model.export(model, folder / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = torch.tensor([tokenizer("The keeper lit the lamp, and").input_ids])
    cache = language_model.blank_cache(model)
    inputs = {f"cache.{i}.{j}": x for i, pair in enumerate(cache) for j, x in enumerate(pair)}
    with samebits.reproducible():
        options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False}
        run = model.generate(ids, return_dict_in_generate=True, output_logits=True, **options)
        expected = [each.bfloat16() for each in run.logits]
    _assert_gives(folder, inputs | {"ids": ids}, expected, steps=8)


@torch.no_grad()
def main(_):
    logging.set_verbosity(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(_SDK.value) as archive:
        archive.extractall(folder := Path(scratch), filter="data")
        _build(Path(__file__).with_name("run_model.cc"), folder)
        for check in (_manual, _minilm, _resnet, _smol):
            if re.search(_ONLY.value, check.__name__):
                start = time.monotonic()
                check(folder)
                print(f"{check.__name__[1:]}: equal bits, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    app.run(main)
