"""A text compressor whose predictions come from a GRU.

compress train TEXT MODEL
compress encode MODEL FILE ARCHIVE
compress decode MODEL ARCHIVE FILE

The encoder knows the text, so it predicts whole sequences in a batch. The decoder learns each byte
only from the last prediction, so it goes step by step, perhaps on another machine. One differing
bit in one prediction could garble all that follows.
"""

import os
import struct
import sys
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from absl import app, flags
from torch import Tensor
from tqdm import trange

import samebits
from examples.arithmetic_coder import Decoder, Encoder

_STEPS = flags.DEFINE_integer("steps", 300, "Training steps.", lower_bound=1)
_THREADS = flags.DEFINE_integer("threads", None, "CPU threads.", lower_bound=1, upper_bound=1024)

_BLOCK = 512  # Each block of bytes is a sequence of its own.
_BATCH = 32
_START = 256  # The symbol before a block's first byte.
_HEADER = struct.Struct("<4s8sQI")  # A tag, the model's fingerprint, the size, and a CRC-32.
_TAG = b"SBZ1"


class Model(torch.nn.Module):
    """Predicts each next byte."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(_START + 1, 32)
        self.recurrent = samebits.nn.GRU(32, 96, batch_first=True)
        self.head = torch.nn.Linear(96, 256)

    def forward(
        self, symbols: Tensor, state: Any = None, lengths: Any = None
    ) -> tuple[Tensor, Any]:
        """Takes (B, T) symbols to (B, T, 256) logits."""
        output, state = self.recurrent(self.embedding(symbols), state, lengths=lengths)
        return samebits.linear(output, self.head.weight, self.head.bias), state

    def identity(self) -> bytes:
        """What an archive knows its model by."""
        return bytes.fromhex(samebits.fingerprint(self.state_dict()))[:8]


def edges(logits: Tensor) -> Tensor:
    """Running totals of integer frequencies in proportion to e^logit, and at least 1.

    Beside `samebits.exp`, every step is exact, and so the same on any machine.
    """
    weights = (samebits.exp(logits.clamp(-16, 16)) * 65536).long() + 1
    return torch.nn.functional.pad(weights.cumsum(-1), (1, 0))


def batches(size: int) -> list[list[range]]:
    """Where each block lies, a batch at a time."""
    blocks = [range(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]
    return [blocks[first : first + _BATCH] for first in range(0, len(blocks), _BATCH)]


def train(text: bytes) -> Model:
    """A model of the text."""
    window = 64
    if len(text) <= window:
        sys.exit(f"The text has {len(text)} bytes; training needs more than {window}.")
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    data = torch.frombuffer(bytearray(text), dtype=torch.uint8)
    for _ in trange(_STEPS.value, desc="training"):
        batch = data[torch.randint(len(data) - window, (_BATCH, 1)) + torch.arange(window)].long()
        logits, _ = model(torch.nn.functional.pad(batch[:, :-1], (1, 0), value=_START))
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.flatten())
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return model


@torch.no_grad()
def encode(model: Model, data: bytes) -> bytes:
    """The archive of some bytes."""
    encoder = Encoder()
    for blocks in batches(len(data)):
        rows = [torch.tensor([_START, *data[block.start : block.stop]]) for block in blocks]
        symbols = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        logits, _ = model(symbols[:, :-1], lengths=[len(block) for block in blocks])
        actual = symbols[:, 1:, None]
        wanted = torch.cat([actual, actual + 1, torch.full_like(actual, 256)], -1)
        for block, shares in zip(blocks, edges(logits).gather(-1, wanted).tolist(), strict=True):
            for share in shares[: len(block)]:
                encoder.put(*share)
    return _HEADER.pack(_TAG, model.identity(), len(data), zlib.crc32(data)) + encoder.finish()


@torch.no_grad()
def decode(model: Model, archive: bytes) -> bytes:
    """The bytes of an archive."""
    if len(archive) < _HEADER.size or not archive.startswith(_TAG):
        sys.exit("That is not an archive of this program.")
    _, identity, size, checksum = _HEADER.unpack_from(archive)
    if identity != model.identity():
        sys.exit("The archive was made with another model.")
    decoder = Decoder(archive[_HEADER.size :])
    data = bytearray()
    state = None
    while len(data) < size and not decoder.exhausted():
        if len(data) % _BLOCK == 0:
            symbol, state = _START, None
        logits, state = model(torch.tensor([[symbol]]), state)
        symbol = decoder.get(edges(logits[0, 0]).tolist())
        data.append(symbol)
    if len(data) < size or zlib.crc32(data) != checksum:
        sys.exit("The archive is damaged.")
    return bytes(data)


def load(path: Path) -> Model:
    """A model that `train` saved."""
    model = Model()
    try:
        model.load_state_dict(safetensors.torch.load(path.read_bytes()))
    except (safetensors.SafetensorError, RuntimeError) as error:
        sys.exit(f"{path} is not a model of this program: {error}")
    return model


def main(argv: list[str]) -> None:
    """Runs one of the three commands."""
    if _THREADS.value:
        samebits.set_num_threads(_THREADS.value)
    # `bazel run` leaves the folder that the paths are relative to.
    paths = [Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name) for name in argv[2:]]
    try:
        match argv[1:2], paths:
            case ["train"], [text, model]:
                model.write_bytes(safetensors.torch.save(train(text.read_bytes()).state_dict()))
            case ["encode" | "decode" as command], [model, source, target]:
                given = source.read_bytes()
                result = (encode if command == "encode" else decode)(load(model), given)
                target.write_bytes(result)
                print(f"{len(given)} bytes to {len(result)}, on {samebits.info()['isa']}")
            case _:
                raise app.UsageError("Give a command and its files.")
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")


if __name__ == "__main__":
    app.run(main)
