"""Exported models, against ONNX Runtime and eager torch."""

import copy
import importlib.util
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import samebits
from benchmarks import networks, peers, pretrained
from benchmarks.row import Contest, Row

Example = tuple[nn.Module, tuple[Tensor, ...]]


def _resnet(batch: int) -> Example:
    model = networks.resnet50()
    for layer in model.modules():  # As training leaves them, so that values stay in range.
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model(torch.randn(2, 3, 64, 64))
    return model.eval(), (torch.randn(batch, 3, 224, 224),)


def _whisper() -> Example:
    return networks.WhisperEncoder().eval(), (torch.randn(1, 80, 3000),)


class _Sentences(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = pretrained.load(pretrained.MINILM, "cpu")[0]

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.model(ids, mask).last_hidden_state


def _minilm(batch: int, length: int) -> Example:
    mask = torch.arange(length) < length - 1 - torch.arange(batch)[:, None]
    return _Sentences().eval(), (torch.randint(1000, 30000, (batch, length)), mask.long())


def _in_torch(model: Any, args: tuple[Tensor, ...]) -> Callable[[], Any]:
    if args[0].ndim == 4:
        model = copy.deepcopy(model).to(memory_format=torch.channels_last)
        args = (args[0].to(memory_format=torch.channels_last),)
    return torch.inference_mode()(partial(model, *args))


def _contest(example: Callable[[], Example], times_loading: bool) -> Contest:
    model, args = example()
    folder = tempfile.TemporaryDirectory()  # Which the functions below keep.
    samebits.export(model, args, f"{folder.name}/ours")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, args, f"{folder.name}/theirs", dynamo=False)
    arrays = [each.numpy() for each in args]

    def ours() -> Any:
        return samebits.load(f"{folder.name}/ours")

    def theirs() -> Any:
        return peers.onnx_session(f"{folder.name}/theirs")

    session = theirs()
    feed = dict(zip((each.name for each in session.get_inputs()), arrays, strict=True))

    def check(result: Any) -> None:
        expected = torch.from_numpy(session.run(None, feed)[0])
        found = torch.from_numpy(result(*arrays) if times_loading else result)
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-3 * float(expected.abs().max()))

    if times_loading:
        return Contest(ours, {"ONNX Runtime": theirs}, check)
    others: peers.Peers = {
        "ONNX Runtime": partial(session.run, None, feed),
        "torch": _in_torch(model, args),
    }
    return Contest(partial(ours(), *arrays), others, check)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    if device != "cpu" or importlib.util.find_spec("onnxruntime") is None:
        return
    examples: dict[str, Callable[[], Example]] = {
        "ResNet-50, 1 image": partial(_resnet, 1),
        "ResNet-50, 8 images": partial(_resnet, 8),
        "Whisper's encoder, 30 seconds": _whisper,
    }
    if pretrained.are_available():
        for batch, length in ((1, 12), (4, 48), (16, 128)):
            examples[f"MiniLM, {batch} × {length} tokens"] = partial(_minilm, batch, length)
    for name, example in examples.items():
        yield Row(f"exported {name}", partial(_contest, example, times_loading=False))
        if ", 1 " in name:
            title = f"loading {name.partition(',')[0]}"
            yield Row(title, partial(_contest, example, times_loading=True))
