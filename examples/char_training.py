"""The character model, and a training run whose checkpoint is the same bits everywhere."""

import dataclasses
import os
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import samebits

CELLS = ("lltm", "lstm", "gru")
SYMBOLS = 256  # The model reads bytes, so it takes any text in any encoding.
BATCH = 32
DROPOUT = 0.1
LEARNING_RATE = 1e-2
MAX_NORM = 1.0


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that the result depends on, apart from the text."""

    cell: str = "lltm"
    size: int = 128
    window: int = 48
    steps: int = 400
    shards: int = 4  # So up to 4 processes can share the work.


class Model(torch.nn.Module):
    """Predicts each next byte."""

    def __init__(self, cell: str = "lltm", size: int = 128) -> None:
        super().__init__()
        nn = samebits.nn
        self.embedding = nn.Embedding(SYMBOLS, 32)
        self.recurrent: Any
        if cell == "lltm":
            self.recurrent = torch.nn.ModuleList([nn.LLTM(32, size), nn.LLTM(size, size)])
        else:
            kind = nn.LSTM if cell == "lstm" else nn.GRU
            self.recurrent = kind(32, size, num_layers=2, dropout=DROPOUT)
        self.dropout: torch.nn.Module = nn.Dropout(DROPOUT)
        self.norm: torch.nn.Module = nn.LayerNorm(size)
        self.head: torch.nn.Module = nn.Linear(size, SYMBOLS)

    def forward(self, symbols: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Takes (T, B) bytes to (T, B, 256) logits, and the state before them to that after."""
        x = self.embedding(symbols)
        if isinstance(self.recurrent, torch.nn.ModuleList):
            x, first = self.recurrent[0](x, state and state[0])
            x, second = self.recurrent[1](self.dropout(x), state and state[1])
            state = first, second
        else:
            x, state = self.recurrent(x, state)
        return self.head(self.norm(x)), state


def windows(text: Tensor, window: int) -> Tensor:
    """A (window + 1, batch) of random stretches of the text, on its device."""
    starts = torch.randint(len(text) - window, (BATCH,))
    return text[torch.arange(window + 1)[:, None] + starts].long()


class Run:
    """A model with its optimizer and its schedule, on the device of the text."""

    def __init__(self, text: Tensor, settings: Settings) -> None:
        self.text = text
        self.settings = settings
        torch.manual_seed(0)
        self.model = Model(settings.cell, settings.size).to(text.device)
        self.optimizer = samebits.optim.AdamW(self.model.parameters(), lr=LEARNING_RATE)
        self.schedule = samebits.optim.CosineAnnealingLR(self.optimizer, settings.steps)
        self.gradients = samebits.distributed.ShardedGradients(
            self.model.parameters(), settings.shards
        )
        self.losses: list[float] = []

    def _loss(self, batch: Tensor) -> Tensor:
        logits, _ = self.model(batch[:-1])
        return samebits.cross_entropy(logits.flatten(0, 1), batch[1:].flatten())

    def step(self) -> float:
        """Learns from one batch, and returns its loss."""
        self.optimizer.zero_grad()
        loss = self.gradients.backward(self._loss, windows(self.text, self.settings.window), dim=1)
        samebits.nn.utils.clip_grad_norm_(self.model.parameters(), MAX_NORM)
        self.optimizer.step()
        self.schedule.step()
        self.losses.append(loss.item())
        return self.losses[-1]

    def fingerprint(self) -> str:
        """Of the weights, the optimizer's state and every loss so far."""
        state = self.optimizer.state_dict()["state"]
        return samebits.fingerprint([self.model.state_dict(), state, self.losses])

    def _identity(self) -> dict[str, Any]:
        return dataclasses.asdict(self.settings) | {"text": samebits.fingerprint(self.text)}

    def save(self, path: Path) -> None:
        """Replaces the file in one step, so that a run killed at any moment leaves a whole one."""
        checkpoint = {
            "identity": self._identity(),
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "schedule": self.schedule.state_dict(),
            "random": torch.get_rng_state(),
            "losses": self.losses,
        }
        partial = path.with_name(f"{path.name}.partial")
        with partial.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def load(self, path: Path) -> None:
        """Carries on from a checkpoint, which any number of processes may have written.

        Raises:
            ValueError: If the file is not a checkpoint of this run.
        """
        try:
            checkpoint = torch.load(path, map_location="cpu")
            identity = checkpoint["identity"]
        except (EOFError, LookupError, OSError, RuntimeError, TypeError, pickle.PickleError):
            raise ValueError(f"{path} cannot be read as a checkpoint") from None
        if identity != self._identity():
            raise ValueError(f"{path} is of the run {identity}, not {self._identity()}")
        self.model.load_state_dict(checkpoint["model"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.schedule.load_state_dict(checkpoint["schedule"])
        torch.set_rng_state(checkpoint["random"])
        self.losses = checkpoint["losses"]
