"""The program in service/, and what Python says that it must write."""

import shutil
import subprocess
from pathlib import Path

import safetensors.torch
import torch

import samebits

# With these a compiler may fuse, reorder and flush, and the program starts in flush-to-zero mode.
HOSTILE_FLAGS = ["-ffast-math", "-ffp-contract=fast", "-march=native"]


def copy_to(folder):
    for source in Path(__file__).with_name("service").iterdir():
        shutil.copyfile(source, folder / source.name.removesuffix(".outside"))


def assert_gives_pythons_bits(program, folder):
    torch.manual_seed(0)
    model = torch.nn.Module()
    model.lstm, model.head = samebits.nn.LSTM(20, 150, num_layers=2), torch.nn.Linear(150, 10)
    extremes = [-100.0, -90.0, 1e-40, -0.0, 0.3, 88.8, torch.inf, -torch.inf, torch.nan]
    data = {"input": torch.randn(7, 20), "extremes": torch.tensor(extremes)}
    safetensors.torch.save_file(model.state_dict() | data, folder / "model.safetensors")
    with torch.no_grad():
        results = [samebits.linear(model.lstm(data["input"])[0], *model.head.parameters())]
    results += [samebits.exp(data["extremes"]), samebits.tanh(data["extremes"])]
    expected = b"".join(each.numpy().tobytes() for each in results) * len(samebits.info()["isas"])

    run = subprocess.run([program, folder / "model.safetensors"], capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert run.stdout == expected
