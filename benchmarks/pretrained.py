"""The downloaded models. They need transformers, so only `//benchmarks:models` has their rows."""

import importlib.util
from pathlib import Path
from typing import Any

import torch
from absl import logging

from examples import char_training

GPT = "distilbert/distilgpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def are_available() -> bool:
    """Whether transformers is installed."""
    return importlib.util.find_spec("transformers") is not None


def load(name: str, device: str, dtype: torch.dtype = torch.float32) -> tuple[Any, Any, str]:
    """A model, its tokenizer, and some text."""
    import transformers

    logging.set_verbosity(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoModel if name == MINILM else transformers.AutoModelForCausalLM
    text = Path(char_training.__file__).with_name("lighthouse.txt").read_text()
    return (
        kind.from_pretrained(name, dtype=dtype).to(device),
        transformers.AutoTokenizer.from_pretrained(name),
        text,
    )


def language_model(
    tokens: int, device: str, name: str = GPT, dtype: torch.dtype = torch.float32
) -> tuple[Any, torch.Tensor]:
    """A model, and a row of that many ids."""
    model, tokenizer, text = load(name, device, dtype)
    return model, tokenizer(text, return_tensors="pt").input_ids[:, :tokens].to(device)
