"""Peers that take some setting up, each with its best settings."""

import dataclasses
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Peers = dict[str, Callable[[], Any]]


@dataclasses.dataclass
class _Options:
    compile: bool = True


options = _Options()


def has_gpu() -> bool:
    """Whether torch can run on one."""
    return torch.cuda.is_available()


def compiled(function: Callable[..., Any], *args: Any) -> Peers:
    """The function under torch.compile, for these very shapes."""
    if not options.compile:
        return {}
    torch.compiler.reset()
    fast = torch.compile(function, dynamic=False, fullgraph=True)
    return {"torch.compile": lambda: fast(*args)}


def with_tf32(function: Callable[[], Any], device: str) -> Peers:
    """On a GPU, the function with cuDNN's default of TF32, which is less precise than float32."""

    def run() -> Any:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
            return function()

    return {"torch with TF32": run} if device == "cuda" else {}


def onnx_session(model: str | bytes) -> Any:
    """With all of its graph optimizations, and torch's number of threads."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])


def onnx_runtime(
    operator: str,
    inputs: dict[str, torch.Tensor],
    constants: dict[str, torch.Tensor],
    order: list[str],
    outputs: int = 1,
    **attributes: Any,
) -> Peers:
    """A graph of one float32 operator, whose arguments `order` names. It prepacks its constants."""
    if importlib.util.find_spec("onnxruntime") is None or next(iter(inputs.values())).is_cuda:
        return {}
    import onnx

    def value(name: str, shape: Any = None) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    names = [f"output{i}" for i in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, order, names, **attributes)],
        operator,
        [value(name, tensor.shape) for name, tensor in inputs.items()],
        [value(name) for name in names],
        [onnx.numpy_helper.from_array(t.detach().numpy(), name) for name, t in constants.items()],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    session = onnx_session(model.SerializeToString())
    feed = {name: np.ascontiguousarray(tensor.detach().numpy()) for name, tensor in inputs.items()}
    return {"ONNX Runtime": lambda: session.run(names, feed)}
