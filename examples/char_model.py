"""Trains a character-level LLTM, writes a sample, and shows that its bits do not vary.

tools/bazel run //examples:char_model [-- --text FILE]
"""

import os
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from absl import app, flags
from torch import Tensor
from tqdm import trange

import samebits
from samebits import _native

_TEXT = flags.DEFINE_string("text", None, "The file to learn from; by default, a short story.")
_STEPS = flags.DEFINE_integer("steps", 400, "Training steps.", lower_bound=1)
_SAVE = flags.DEFINE_string("save", None, "Where to save the weights, as safetensors.")

_SYMBOLS = 256  # The model reads bytes, so it takes any text in any encoding.
_BATCH = 32
_WINDOW = 48


class Model(torch.nn.Module):
    """Predicts each next byte."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(_SYMBOLS, 32)
        self.recurrent = samebits.nn.LLTM(32, 128)
        self.head = torch.nn.Linear(128, _SYMBOLS)

    def forward(self, symbols: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Takes (T, B) bytes to (T, B, 256) logits."""
        output, state = self.recurrent(self.embedding(symbols), state)
        return samebits.linear(output, self.head.weight, self.head.bias), state


def user_path(name: str) -> Path:
    """A path from the command line. `bazel run` leaves the folder that it is relative to."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name)


def read_text() -> Tensor:
    """The training text, as bytes."""
    path = user_path(_TEXT.value) if _TEXT.value else Path(__file__).with_name("lighthouse.txt")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise app.UsageError(f"Cannot read {path}: {error.strerror}") from None
    if len(data) <= _WINDOW:
        raise app.UsageError(f"{path} has {len(data)} bytes; training needs more than {_WINDOW}.")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def windows(text: Tensor) -> Tensor:
    """A (window + 1, batch) of random stretches of the text."""
    starts = torch.randint(len(text) - _WINDOW, (_BATCH,))
    return text[torch.arange(_WINDOW + 1)[:, None] + starts].long()


def train(model: Model, text: Tensor) -> None:
    """Shows the loss as it falls."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    losses = []
    for _ in (progress := trange(_STEPS.value, desc="training")):
        batch = windows(text)
        logits, _ = model(batch[:-1])
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[1:].flatten())
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
    print(f"loss: {losses[0]:.3f} at the first step, {losses[-1]:.3f} at the last")


@torch.no_grad()
def sample(model: Model, text: Tensor, length: int = 300) -> str:
    """Carries on from the text's first bytes."""
    written = text[:16].tolist()
    while len(written) < length:
        # The LLTM never forgets, so it is given no more context than it was trained on.
        logits, _ = model(torch.tensor(written[-_WINDOW:])[:, None])
        written.append(int(torch.multinomial(torch.softmax(logits[-1, 0] / 0.6, 0), 1)))
    return bytes(written).decode(errors="replace")


@torch.no_grad()
def show_equal_bits(model: Model, text: Tensor) -> bool:
    """Runs one sequence through the trained layer in every way, and says whether all agree."""
    layer = model.recurrent
    batch = model.embedding(windows(text))

    def whole(x: Tensor) -> Any:
        return layer(x)[0]

    def step_by_step(x: Tensor) -> Tensor:
        h = c = torch.zeros(x.shape[1], layer.state_size)
        outputs = []
        for row in x:
            h, c = samebits.lltm_cell(row, layer.weights, layer.bias, h, c)
            outputs.append(h)
        return torch.stack(outputs)

    found = set()
    for binding in _native.BINDINGS:
        # Programs choose with SAMEBITS_BINDING. This private switch shows both in one process.
        with _native.using(binding=binding):
            for how, run in (("whole", whole), ("step by step", step_by_step)):
                for company, x in (("alone", batch[:, :1]), ("in a batch", batch)):
                    fingerprint = samebits.fingerprint(run(x)[:, 0])
                    print(f"{binding:<10}{how:<14}{company:<12}{fingerprint}")
                    found.add(fingerprint)
    print("One fingerprint." if len(found) == 1 else "THE FINGERPRINTS DIFFER.")
    return len(found) == 1


def main(argv: list[str]) -> int:
    """Trains, samples and compares."""
    if argv[1:]:
        raise app.UsageError(f"Unexpected argument {argv[1]!r}. Name a file with --text.")
    text = read_text()
    torch.manual_seed(0)
    model = Model()
    train(model, text)
    if _SAVE.value:
        safetensors.torch.save_file(model.state_dict(), user_path(_SAVE.value))
    print(f"\n{sample(model, text)}\n")
    return 0 if show_equal_bits(model, text) else 1


if __name__ == "__main__":
    app.run(main)
