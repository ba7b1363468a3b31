"""The character model's training run in stock PyTorch, on the whole batch at once."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from examples import char_training
from examples.char_training import DROPOUT, SYMBOLS, Settings


class _EagerLLTM(torch.nn.Module):
    """A Python loop over the steps."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.gates = torch.nn.Linear(size + features, 3 * size)

    def forward(self, input: Tensor, _: None) -> tuple[Tensor, None]:
        h = c = input.new_zeros(input.shape[1], self.size)
        outputs = []
        for x in input:
            i, o, g = self.gates(torch.cat([h, x], 1)).chunk(3, 1)
            c = c + functional.elu(g) * torch.sigmoid(i)
            h = torch.tanh(c) * torch.sigmoid(o)
            outputs.append(h)
        return torch.stack(outputs), None


def _stock_model(cell: str, size: int) -> Any:
    model: Any = char_training.Model(cell, size)
    width = model.embedding.embedding_dim
    model.embedding = torch.nn.Embedding(SYMBOLS, width)
    if cell == "lltm":
        model.recurrent = torch.nn.ModuleList([_EagerLLTM(width, size), _EagerLLTM(size, size)])
    else:
        model.recurrent = getattr(torch.nn, cell.upper())(width, size, 2, dropout=DROPOUT)
    model.dropout = torch.nn.Dropout(DROPOUT)
    model.norm = torch.nn.LayerNorm(size)
    model.head = torch.nn.Linear(size, SYMBOLS)
    return model


class StockRun:
    """As `char_training.Run`, with torch's layers and its fused AdamW."""

    def __init__(self, text: Tensor, settings: Settings) -> None:
        self._text, self._window = text, settings.window
        torch.manual_seed(0)
        self._model = _stock_model(settings.cell, settings.size).to(text.device)
        rate = char_training.LEARNING_RATE
        self._optimizer = torch.optim.AdamW(self._model.parameters(), rate, fused=True)
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self._optimizer, settings.steps)

    def step(self) -> float:
        """Learns from one batch, and returns its loss."""
        batch = char_training.windows(self._text, self._window)
        logits, _ = self._model(batch[:-1])
        loss = functional.cross_entropy(logits.flatten(0, 1), batch[1:].flatten())
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._model.parameters(), char_training.MAX_NORM)
        self._optimizer.step()
        self._schedule.step()
        return loss.item()
