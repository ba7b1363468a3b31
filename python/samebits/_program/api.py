"""Exporting a model, and loading one."""

import importlib
import operator
import os
from typing import Any

from samebits._core.errors import BadTypeError, Error
from samebits._program.loading import Model


def _check_path(name: str, path: Any) -> None:
    if not isinstance(path, str | bytes | os.PathLike):
        raise BadTypeError(f"{name}: path must be a string or a path, got {type(path).__name__}")


def export(
    model: Any,
    args: tuple[Any, ...],
    path: Any,
    dynamic_shapes: Any = None,
    *,
    kwargs: dict[str, Any] | None = None,
) -> None:
    """Writes a model to one safetensors file, which C++, C and `load` run without torch.

    They give the bits that the model gives under `reproducible()`, with no gradients. The file
    appears whole or not at all. docs/embedding.md says what can be exported.

    Args:
        model: A `torch.nn.Module`, whose inputs and outputs are tensors or nests of them.
        args: Example arguments, as for `torch.export.export`. Any that is not a tensor is fixed.
        path: Where to write.
        dynamic_shapes: The sizes that may vary, as for `torch.export.export`.
        kwargs: Example arguments by name.

    Raises:
        Error: For what a file cannot hold, with its operator and the model's line.

    Example:
        >>> import tempfile
        >>> folder = tempfile.TemporaryDirectory()
        >>> model, x = torch.nn.Linear(300, 5), torch.randn(8, 300)
        >>> samebits.export(model, (x,), f"{folder.name}/model", [{0: torch.export.Dim("batch")}])
        >>> with samebits.reproducible():
        ...     torch.equal(samebits.load(f"{folder.name}/model")(x[:3]), model(x[:3]))
        True
        >>> folder.cleanup()
    """
    _check_path("export", path)
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise Error("export: torch is not installed") from error
    exporting = importlib.import_module("samebits._program.exporting")
    exporting.export(model, args, path, dynamic_shapes, kwargs)


def load(path: Any, device: Any = "cpu", *, memory_limit: int = 16 << 30) -> Model:
    """The model in a file that `export` wrote. The file need not be trusted.

    Call it with the tensors that the model took, in the same nests: NumPy arrays, or torch tensors.
    Its `inputs` and `outputs` list their names, dtypes and shapes.

    Args:
        path: The file.
        device: "cpu", or a GPU such as "cuda:0", for which inputs are torch tensors.
        memory_limit: The most bytes that a run may hold at once, beside the weights.

    Raises:
        Error: If the file is malformed, or is from a newer samebits.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     samebits.export(torch.nn.ReLU(), (torch.ones(2),), f"{folder}/model")
        ...     model = samebits.load(f"{folder}/model")
        >>> model.inputs
        (Port(name='input', dtype='float32', shape=(2,)),)
        >>> model(np.float32([-1, 2]))
        array([0., 2.], dtype=float32)
    """
    _check_path("load", path)
    if not hasattr(memory_limit, "__index__"):
        raise BadTypeError(f"load: memory_limit must be an integer, got {memory_limit!r}")
    return Model(path, device, max(min(operator.index(memory_limit), 1 << 62), -1))
