"""Times one LSTM step (input 128, hidden 128, batch 1) from C++, against ONNX Runtime from C++.

tools/bazel run //benchmarks/step
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from onnx import helper, numpy_helper

_SIZE = 128


def _onnx_model(weights: dict[str, np.ndarray]) -> bytes:
    def reorder(name: str) -> np.ndarray:
        i, f, g, o = np.split(weights[name], 4)
        return np.concatenate([i, o, f, g])[None]

    def values(*names: str) -> list[onnx.ValueInfoProto]:
        shape = (1, 1, _SIZE)
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in names]

    constants = {"W": reorder("weight_ih"), "R": reorder("weight_hh")}
    constants["B"] = np.concatenate([reorder("bias_ih"), reorder("bias_hh")], 1)
    # The output of a single step is its h, so ONNX Runtime is spared that copy.
    inputs, outputs = ["x", *constants, "", "h", "c"], ["", "next_h", "next_c"]
    graph = helper.make_graph(
        [helper.make_node("LSTM", inputs, outputs, hidden_size=_SIZE)],
        "step",
        values("x", "h", "c"),
        values("next_h", "next_c"),
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def main() -> None:
    """Writes one model in both formats, for the C++ program to time."""
    random = np.random.default_rng(0)
    weights = {
        f"{kind}_{side}": random.uniform(-1, 1, shape).astype(np.float32) / _SIZE**0.5
        for kind, shape in (("weight", (4 * _SIZE, _SIZE)), ("bias", (4 * _SIZE,)))
        for side in ("ih", "hh")
    }
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "step.safetensors"), Path(folder, "step.onnx")
        safetensors.numpy.save_file(weights, ours)
        theirs.write_bytes(_onnx_model(weights))
        subprocess.run([Path(__file__).with_name("time_steps"), ours, theirs, library], check=True)


if __name__ == "__main__":
    main()
