"""Pretrained models under `reproducible()`, against the same code outside it."""

import copy
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import samebits
from benchmarks import pretrained
from benchmarks.pretrained import GPT, MINILM, SMOL
from benchmarks.row import Contest, Row
from samebits._cli.runs.logs import Log
from samebits._cli.runs.plan import Plan
from samebits._cli.runs.steps import Steps


def _inference(work: Callable[[], Any]) -> Contest:
    work = torch.inference_mode()(work)
    return Contest(samebits.reproducible()(work), {"torch": work})


def _whole_pass(device: str) -> Contest:
    model, ids = pretrained.language_model(256, device)
    return _inference(lambda: model(ids, use_cache=False).logits)


def _decoding(device: str) -> Contest:
    model, ids = pretrained.language_model(16, device)
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}
    return _inference(lambda: model.generate(ids, **options))


def _sentences(device: str) -> Contest:
    model, tokenizer, text = pretrained.load(MINILM, device)
    sentences = [line for line in text.splitlines() if line][:32]
    batch = tokenizer(sentences, padding=True, return_tensors="pt").to(device)
    return _inference(lambda: model(**batch).last_hidden_state)


def _small_model(decodes: bool, dtype: torch.dtype, device: str) -> Contest:
    """The logits after a prompt of 128 tokens, or after 8 more that come one at a time."""
    model, ids = pretrained.language_model(136, device, SMOL, dtype)

    def prompt() -> Any:
        return model(ids[:, :128], logits_to_keep=1)

    with torch.inference_mode():
        start = prompt().cache

    def decode() -> Any:
        cache = copy.deepcopy(start)
        return [model(token, cache=cache) for token in torch.split(ids[:, 128:], 1, 1)][-1]

    contest = _inference(lambda: (decode if decodes else prompt)().logits)

    def check(logits: torch.Tensor) -> None:
        expected = contest.peers["torch"]()
        error = float(expected.abs().max()) * (1e-4 if dtype == torch.float32 else 0.05)
        torch.testing.assert_close(logits, expected, rtol=0, atol=error)

    return dataclasses.replace(contest, check=check)


def _training(
    device: str, name: str = GPT, rows: int = 2, autocast: bool = False
) -> tuple[Callable[[], float], torch.optim.Optimizer]:
    """What takes a step and returns its loss, and its optimizer."""
    model, ids = pretrained.language_model(rows * 128, device, name)
    ids = ids.view(rows, 128)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-6, fused=True)

    def step() -> float:
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            loss = model(ids, labels=ids, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step, optimizer


def _fine_tuning(device: str, **options: Any) -> Contest:
    (stock, _), (ours, _) = (_training(device, **options) for _ in range(2))

    def check(loss: float) -> None:  # The two drop out different elements.
        torch.testing.assert_close(loss, stock(), rtol=0.05, atol=0)

    return Contest(samebits.reproducible()(ours), {"torch": stock}, check)


def _logging(device: str) -> Contest:
    """What `samebits run --log` adds to a step, against the step."""
    step, optimizer = _training(device)
    folder = tempfile.TemporaryDirectory()
    steps = Steps(Plan(log=f"{folder.name}/log.jsonl", claims=folder.name))

    def check(_: None) -> None:
        (line,) = Log(Path(folder.name, "log.jsonl")).steps()
        assert len(line.parameters) == len(optimizer.param_groups[0]["params"])

    inside = samebits.reproducible()
    return Contest(inside(lambda: steps.after(optimizer)), {"the step": inside(step)}, check)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    if not pretrained.are_available():
        return
    for name, prepare, target in (
        ("distilgpt2, 256 tokens", _whole_pass, 1),
        ("MiniLM, 32 sentences", _sentences, 1),
        ("distilgpt2, decoding 32 tokens", _decoding, 1 / 1.3),
        ("distilgpt2, a step of fine-tuning on 2 × 128 tokens", _fine_tuning, 1 / 1.3),
        ("distilgpt2, logging that step", _logging, 20),
    ):
        yield Row(name, functools.partial(prepare, device), target if device == "cpu" else None)
    even = 1 if device == "cpu" else None
    for work, decodes in (("decoding 8 tokens", True), ("a prompt of 128 tokens", False)):
        for dtype in ("float32", "bfloat16"):
            contest = functools.partial(_small_model, decodes, getattr(torch, dtype), device)
            yield Row(f"SmolLM2, {work}, {dtype}", contest, even)
    contest = functools.partial(_fine_tuning, device, name=SMOL, rows=1, autocast=True)
    yield Row("SmolLM2, a step of fine-tuning on 128 tokens, under autocast", contest, even)
