"""Trains a character-level language model, and prints a fingerprint that is the same everywhere.

It then writes a sample, and shows that the model's outputs do not depend on how it is run.

tools/bazel run //examples:char_model [-- --text FILE --cell lstm --checkpoint FILE]
torchrun --standalone --nproc-per-node 4 -m examples.char_model
"""

import os
from pathlib import Path

import safetensors.torch
import torch
import torch.distributed as dist
from absl import app, flags
from torch import Tensor
from tqdm import trange

import samebits
from examples.char_training import CELLS, SYMBOLS, Run, Settings, windows
from samebits._core import native

_TEXT = flags.DEFINE_string("text", None, "The file to learn from; by default, a short story.")
_CELL = flags.DEFINE_enum("cell", Settings.cell, CELLS, "The kind of recurrent layer.")
_SIZE = flags.DEFINE_integer("size", Settings.size, "Units in each layer.", lower_bound=1)
_WINDOW = flags.DEFINE_integer("window", Settings.window, "Bytes of context.", lower_bound=1)
_STEPS = flags.DEFINE_integer("steps", Settings.steps, "Training steps.", lower_bound=1)
_DEVICE = flags.DEFINE_enum("device", "cpu", ["cpu", "cuda"], "Where to train.")
_SAVE = flags.DEFINE_string("save", None, "Where to save the weights, as safetensors.")
_CHECKPOINT = flags.DEFINE_string("checkpoint", None, "Where to keep the run, and resume it from.")
_EVERY = flags.DEFINE_integer("checkpoint_every", 50, "Steps between checkpoints.", lower_bound=1)


def user_path(name: str) -> Path:
    """A path from the command line. `bazel run` leaves the folder that it is relative to."""
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name)


def output_path(name: str | None) -> Path | None:
    """The same for a file to write, checked before the time is spent."""
    path = user_path(name) if name else None
    if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
        raise app.UsageError(f"Cannot write {path}.")
    return path


def read_text() -> Tensor:
    """The training text, as bytes."""
    path = user_path(_TEXT.value) if _TEXT.value else Path(__file__).with_name("lighthouse.txt")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise app.UsageError(f"Cannot read {path}: {error.strerror}") from None
    if len(data) <= _WINDOW.value:
        raise app.UsageError(
            f"{path} has {len(data)} bytes; training needs more than {_WINDOW.value}."
        )
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def choose_device() -> torch.device:
    """This process's device. Under torchrun, it also joins the others."""
    device = torch.device("cpu")
    if _DEVICE.value == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        if device.index >= torch.cuda.device_count():
            raise app.UsageError(f"torch sees no GPU {device}.")
        torch.cuda.set_device(device)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def train(run: Run, checkpoint: Path | None, leads: bool) -> None:
    """Takes the steps that are left. One process shows the loss and writes the checkpoints."""
    if checkpoint and checkpoint.exists():
        try:
            run.load(checkpoint)
        except ValueError as error:
            raise app.UsageError(f"{error}.") from None
        if leads:
            print(f"resumed after step {len(run.losses)}")
    done, steps = len(run.losses), run.settings.steps
    progress = trange(done, steps, initial=done, total=steps, desc="training", disable=not leads)
    for step in progress:
        progress.set_postfix_str(f"loss {run.step():.3f}", refresh=False)
        if checkpoint and leads and ((step + 1) % _EVERY.value == 0 or step + 1 == steps):
            run.save(checkpoint)


@torch.no_grad()
def sample(run: Run, length: int = 300) -> str:
    """Carries on from the text's first bytes."""
    written = run.text[:16].tolist()
    running_sums = torch.ones(SYMBOLS, SYMBOLS, device=run.text.device).tril()
    while len(written) < length:
        # The LLTM never forgets, so it is given no more context than it was trained on.
        context = torch.tensor(written[-run.settings.window :], device=run.text.device)
        logits, _ = run.model(context[:, None])
        chances = samebits.softmax(2 * logits[-1, 0], 0)  # Doubling is exact, even in torch.
        passed = samebits.matmul(running_sums, chances)[:-1] <= samebits.rand(()).item()
        written.append(int(passed.sum()))
    return bytes(written).decode(errors="replace")


@torch.no_grad()
def show_equal_bits(run: Run) -> bool:
    """Runs one sequence through the trained model in every way, and says whether all agree."""
    batch = windows(run.text, run.settings.window)

    def whole(symbols: Tensor) -> Tensor:
        logits: Tensor = run.model(symbols)[0]
        return logits

    def step_by_step(symbols: Tensor) -> Tensor:
        state, outputs = None, []
        for row in symbols:
            logits, state = run.model(row[None], state)
            outputs.append(logits)
        return torch.cat(outputs)

    found = set()
    for binding in native.BINDINGS:
        # Programs choose with SAMEBITS_BINDING. This private switch shows both in one process.
        with native.using(binding=binding):
            for how, predict in (("whole", whole), ("step by step", step_by_step)):
                for company, symbols in (("alone", batch[:, :1]), ("in a batch", batch)):
                    fingerprint = samebits.fingerprint(predict(symbols)[:, 0])
                    print(f"{binding:<10}{how:<14}{company:<12}{fingerprint}")
                    found.add(fingerprint)
    print("One fingerprint." if len(found) == 1 else "THE FINGERPRINTS DIFFER.")
    return len(found) == 1


def main(argv: list[str]) -> int:
    """Trains, samples and compares."""
    if argv[1:]:
        raise app.UsageError(f"Unexpected argument {argv[1]!r}. Name a file with --text.")
    text, weights, checkpoint = (
        read_text(),
        output_path(_SAVE.value),
        output_path(_CHECKPOINT.value),
    )
    device = choose_device()
    leads = not dist.is_initialized() or dist.get_rank() == 0
    run = Run(text.to(device), Settings(_CELL.value, _SIZE.value, _WINDOW.value, _STEPS.value))
    train(run, checkpoint, leads)
    if dist.is_initialized():
        dist.destroy_process_group()
    if not leads:
        return 0

    print(f"loss: {run.losses[0]:.3f} at the first step, {run.losses[-1]:.3f} at the last")
    print(f"checkpoint fingerprint: {run.fingerprint()}")
    if weights:
        safetensors.torch.save_file(run.model.state_dict(), weights)
    run.model.eval()
    print(f"\n{sample(run)}\n")
    return 0 if show_equal_bits(run) else 1


if __name__ == "__main__":
    app.run(main)
