"""Whole models as programs: compiled against eager torch, and exported against ONNX Runtime."""

import importlib.util
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import samebits
from benchmarks import networks
from benchmarks.row import Contest, Row

Example = tuple[nn.Module, tuple[Tensor, ...]]


def _training_step(device: str) -> Contest:
    def way(compiles: bool) -> Callable[[], Tensor]:
        torch.manual_seed(0)
        layers = nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
        model = nn.Sequential(*layers).to(device)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
        x, target = torch.randn(64, 8, device=device), torch.randn(64, 2, device=device)

        def eager_loss() -> Any:
            return nn.functional.mse_loss(model(x), target)

        with samebits.reproducible():
            loss_of = torch.compile(eager_loss) if compiles else eager_loss

        def steps() -> Any:
            for _ in range(10):
                optimizer.zero_grad()
                (loss := loss_of()).backward()
                optimizer.step()
            return loss

        return steps

    torch.compiler.reset()
    return Contest(samebits.reproducible()(way(compiles=True)), {"torch": way(compiles=False)})


def _resnet(make: Callable[[], nn.Module], batch: int) -> Example:
    model = make()
    for layer in model.modules():  # As training leaves them, so that values stay in range.
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model(torch.randn(2, 3, 64, 64))
    return model.eval(), (torch.randn(batch, 3, 224, 224),)


class _Sentences(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        transformers.logging.disable_progress_bar()
        self.model = transformers.AutoModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2"
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.model(ids, mask).last_hidden_state


def _minilm(batch: int, length: int) -> Example:
    mask = torch.arange(length) < length - 1 - torch.arange(batch)[:, None]
    return _Sentences().eval(), (torch.randint(1000, 30000, (batch, length)), mask.long())


def _exported(example: Callable[[], Example], times_loading: bool) -> Contest:
    import onnxruntime

    model, args = example()
    folder = tempfile.TemporaryDirectory()  # Which the functions below keep.
    samebits.export(model, args, f"{folder.name}/ours")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, args, f"{folder.name}/theirs", dynamo=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    arrays = [each.numpy() for each in args]

    def ours() -> Any:
        return samebits.load(f"{folder.name}/ours")

    def theirs() -> Any:
        path = f"{folder.name}/theirs"
        return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])

    session = theirs()
    feed = dict(zip((each.name for each in session.get_inputs()), arrays, strict=True))

    def check(result: Any) -> None:
        expected = torch.from_numpy(session.run(None, feed)[0])
        found = torch.from_numpy(result(*arrays) if times_loading else result)
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-3 * float(expected.abs().max()))

    if times_loading:
        return Contest(ours, {"ONNX Runtime": theirs}, check)
    return Contest(
        partial(ours(), *arrays), {"ONNX Runtime": partial(session.run, None, feed)}, check
    )


def rows(device: str) -> Iterator[Row]:
    """The family's rows. Those of MiniLM need transformers and a download."""
    name = "compiled, 10 times: a step of an 8-64-64-2 network on 64 rows"
    yield Row(name, partial(_training_step, device), 1 if device == "cpu" else None)
    if device != "cpu" or importlib.util.find_spec("onnxruntime") is None:
        return
    examples: dict[str, Callable[[], Example]] = {
        "ResNet-50, 1 image": partial(_resnet, networks.resnet50, 1),
        "ResNet-50, 8 images": partial(_resnet, networks.resnet50, 8),
    }
    if importlib.util.find_spec("transformers") is not None:
        examples["MiniLM, 1 × 32 tokens"] = partial(_minilm, 1, 32)
        examples["MiniLM, 16 × 128 tokens"] = partial(_minilm, 16, 128)
    for name, example in examples.items():
        yield Row(f"exported {name}", partial(_exported, example, times_loading=False), 0.8)
        if ", 1 " in name:
            title = f"loading {name.partition(',')[0]}"
            yield Row(title, partial(_exported, example, times_loading=True))
