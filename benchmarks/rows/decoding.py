"""An exported language model in bfloat16, against llama.cpp and torch on 16 and on 32 bits."""

import copy
import functools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import samebits
from benchmarks import llama_cpp, pretrained
from benchmarks.row import Contest, Row

_PROMPT, _TOKENS = 128, 8
_WEIGHT_BYTES = 2 * 134_515_008


@functools.cache
def _files() -> tempfile.TemporaryDirectory[str]:
    from examples import language_model

    folder = tempfile.TemporaryDirectory()
    model = pretrained.load(pretrained.SMOL, "cpu", torch.bfloat16)[0]
    language_model.export(model, Path(folder.name, "ours"))
    for kind in llama_cpp.KINDS:
        llama_cpp.write(model, kind, Path(folder.name, kind))
    return folder


def _steps(step: Callable[..., Any], ids: Tensor, blank: Any, decodes: bool) -> Callable[[], Any]:
    """What gives the last logits: of the prompt, or of the ids after it, one at a time."""

    def prompt() -> Any:
        return step(ids[:, :_PROMPT], blank)

    if not decodes:
        return lambda: prompt()[0]
    start, tokens = prompt()[2], torch.split(ids[:, _PROMPT:], 1, 1)

    def decode() -> Any:
        cache = start
        for token in tokens:
            logits, _, cache = step(token, cache)
        return logits

    return decode


def _in_torch(model: Any, ids: Tensor, decodes: bool) -> Callable[[], Any]:
    @torch.inference_mode()
    def step(new: Tensor, cache: Any) -> Any:
        if cache is not None and cache.get_seq_length() == ids.shape[1]:
            cache.crop(-_TOKENS)  # It has grown in place.
        output = model(new, cache=cache, logits_to_keep=1)
        return output.logits, None, output.cache

    return _steps(step, ids, None, decodes)


def _contest(decodes: bool) -> Contest:
    from examples import language_model

    folder = Path(_files().name)
    model, ids = pretrained.language_model(
        _PROMPT + _TOKENS, "cpu", pretrained.SMOL, torch.bfloat16
    )
    ours = _steps(samebits.load(folder / "ours"), ids, language_model.blank_cache(model), decodes)
    others = {
        "torch, float32": _in_torch(copy.deepcopy(model).float(), ids, decodes),
        "torch, bfloat16": _in_torch(model, ids, decodes),
    }
    prompt, later = ids[0, :_PROMPT].tolist(), ids[0, _PROMPT:].tolist()
    for kind in llama_cpp.KINDS:
        others[f"llama.cpp, {kind}"] = llama_cpp.start(folder / kind, prompt, later * decodes)

    def check(logits: Tensor) -> None:
        error = 0.05 * float(logits.abs().max())
        for name, peer in others.items():
            found = logits.float().flatten(), peer().float().flatten()
            torch.testing.assert_close(*found, rtol=0, atol=error, msg=f"{name} differs")

    return Contest(ours, others, check)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    if device == "cpu" and pretrained.are_available():
        name = f"exported SmolLM2, decoding {_TOKENS} tokens"
        read = _TOKENS * _WEIGHT_BYTES
        yield Row(name, partial(_contest, True), 1.3, bytes_read=read, target_share=0.8)
        yield Row(f"exported SmolLM2, a prompt of {_PROMPT} tokens", partial(_contest, False))
