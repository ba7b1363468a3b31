"""The C++ example gives the bits of the Python example whose model it serves."""

import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

from examples import char_training
from tests.bits import assert_same

_NEW_BYTES = 48


@pytest.mark.parametrize("cell", char_training.CELLS)
def test_every_streams_logits_are_pythons(tmp_path, cell):
    torch.manual_seed(0)
    model = char_training.Model(cell).eval()
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model")
    # More than the threads have room for, and of many lengths, so that batches keep changing.
    prompts = [f"{i} caf\u00e9".encode() * (1 + i % 7) for i in range(45)]
    printed = subprocess.check_output(
        ["examples/cc/char_server", tmp_path / "model", tmp_path / "logits"],
        input=b"\n".join(prompts),
    )

    rest = np.fromfile(tmp_path / "logits", np.float32).reshape(-1, 256)
    for prompt, line in zip(prompts, printed.splitlines(), strict=True):
        logits, rest = np.split(rest, [len(prompt) + _NEW_BYTES - 1])
        text = [*prompt, *logits[-_NEW_BYTES:].argmax(1)]
        assert_same(logits, model(torch.tensor(text[:-1])[:, None])[0][:, 0])
        assert line == bytes(max(byte, ord(" ")) for byte in text)
    assert len(rest) == 0
