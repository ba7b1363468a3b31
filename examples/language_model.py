"""Exports a language model from transformers as one greedy step, whose cache goes in and out.

tools/bazel run //examples:language_model -- HuggingFaceTB/SmolLM2-135M-Instruct /tmp/model
"""

from typing import Any

import torch
import transformers
from absl import app
from torch import Tensor
from torch.export import Dim

import samebits

Cache = list[tuple[Tensor, ...]]


class Greedy(torch.nn.Module):
    """A step of decoding, with the cache as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, cache: Cache) -> tuple[Tensor, Tensor, Cache]:
        """The logits after the last id, the likeliest next one, and the longer cache."""
        held = transformers.DynamicCache(config=self.model.config)
        for layer, (keys, values) in enumerate(cache):
            held.update(keys, values, layer)
        logits = self.model(ids, cache=held, logits_to_keep=1).logits
        return logits, logits.argmax(-1), [(each.keys, each.values) for each in held.layers]


def blank_cache(model: Any, length: int = 0) -> Cache:
    """Each layer's keys and values, for one sequence."""
    config = model.config
    shape = 1, config.num_key_value_heads, length, config.head_dim
    layers = range(config.num_hidden_layers)
    return [tuple(torch.zeros(shape, dtype=model.dtype) for _ in "kv") for _ in layers]


def export(model: Any, path: Any) -> None:
    """Writes a file that takes any number of new ids, after any number of cached ones."""
    cache, old = blank_cache(model, 5), {2: Dim("old")}
    sizes = [{1: Dim("new")}, [(old, old)] * len(cache)]
    samebits.export(Greedy(model), (torch.ones(1, 7, dtype=torch.int64), cache), path, sizes)


def _main(argv: list[str]) -> None:
    if len(argv) != 3:
        raise app.UsageError("Give a model's name or folder, and the file to write.")
    with samebits.reproducible():
        model = transformers.AutoModelForCausalLM.from_pretrained(argv[1], dtype=torch.bfloat16)
    export(model, argv[2])


if __name__ == "__main__":
    app.run(_main)
