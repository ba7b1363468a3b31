"""From a module to a file."""

import inspect
import json
import os
import struct
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from samebits._core import native
from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._mode import keys
from samebits._mode.reproducible import reproducible
from samebits._program import fusion, layouts, units
from samebits._program.graph import Statement, UnrecordableError, schedule, text_of
from samebits._program.interpreter import WHOLE, Interpreter
from samebits._program.loading import FORMAT, OUTPUT
from samebits._program.recorder import Recorder, add_output
from samebits._torch import private

_SAFETENSORS = dict(
    zip(
        "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
        + "float16 bfloat16 float32 float64 complex64".split(),  # noqa: SIM905
        "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64".split(),  # noqa: SIM905
        strict=True,
    )
)


def _names(root: str, nest: Any) -> Iterator[str]:
    """Those of its leaves: the keys and the positions that lead to each, with dots between."""
    for path, _ in private.leaves_with_paths(nest):
        steps: list[Any] = [
            getattr(e, "idx", getattr(e, "key", getattr(e, "name", None))) for e in path
        ]
        for step in steps:
            is_plain = isinstance(step, str) and step.isprintable() and not step.isdigit()
            if not (isinstance(step, int) or (is_plain and "." not in step)):
                raise BadValueError(f"export: the key {step!r} in {root} cannot be part of a name")
        yield ".".join([root, *map(str, steps)])


def _input_names(model: torch.nn.Module, exported: Any, args: Any) -> list[str]:
    """Each starts with that of its parameter."""
    positional, named = exported.call_spec.in_spec.unflatten(
        range(exported.call_spec.in_spec.num_leaves)
    )
    signature = inspect.signature(model.forward)
    roots = [
        each
        for name, value in signature.bind_partial(*args).arguments.items()
        for each in (
            [f"{name}_{i}" for i in range(len(value))]
            if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            else [name]
        )
    ]
    nests = [*zip(roots, positional, strict=True), *named.items()]
    return [name for root, nest in nests for name in _names(root, nest)]


def _apart(nest: Any) -> Any:
    """With a tensor of its own in each place. torch would read one that is given twice as one."""
    if type(nest) is dict:
        return {key: _apart(each) for key, each in nest.items()}
    if type(nest) in (tuple, list):
        return type(nest)(map(_apart, nest))
    return nest.detach() if isinstance(nest, Tensor) else nest


def _traced(model: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> Any:
    """The model's Python runs as it does in the mode, but its operators stay whole."""
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):  # It knows tensors by their ids.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, args, kwargs)  # type: ignore[no-untyped-call]
    if kwargs:  # The file's inputs may be given by position, so they take the parameters' order.
        names = [each for each in inspect.signature(model.forward).parameters if each in kwargs]
        kwargs = dict.fromkeys(names) | kwargs
    args, kwargs = _apart((args, kwargs))
    tensors = [each for each in private.leaves_of((args, kwargs)) if isinstance(each, Tensor)]
    if len(set(map(id, tensors))) < len(tensors):  # In a nest of another type.
        raise BadValueError("one tensor is the example for two inputs; pass a clone of it")
    with reproducible(), torch.no_grad(), private.defined_by(WHOLE), warnings.catch_warnings():
        # It says this of torch's own recurrent layers.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights")
        trace = keys.suspended(torch.export.export)
        return trace(model, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)


def _recorded(exported: Any, input_names: list[str]) -> Recorder:
    nodes = [node for node in exported.graph.nodes if node.op == "placeholder"]
    fakes = [node.meta["val"] for node in nodes]
    fake_mode = private.fake_mode_of(fakes) or private.new_fake_mode()
    recorder, names = Recorder(fake_mode, for_file=True), iter(input_names)
    stored = exported.state_dict | exported.constants
    for spec, fake in zip(exported.graph_signature.input_specs, fakes, strict=True):
        name = next(names) if spec.target is None else spec.target
        if spec.target is not None:
            recorder.add_weight(fake, name, stored[name])
        elif isinstance(fake, Tensor):
            recorder.add_input(fake, name)
        elif isinstance(fake, torch.SymInt):
            raise UnrecordableError(f"the input {name} varies, so it must be a tensor")
    with recorder.recording():
        results = Interpreter(exported.graph_module, recorder).run(*fakes)
    recorder.sizes.require_assumptions(fake_mode.shape_env)
    layouts.simplify(recorder.graph)

    if all(each is None for each in results):
        raise UnrecordableError("the model returns no tensor")
    nest = exported.call_spec.out_spec.unflatten(range(len(results)))
    for name, result in zip(_names(OUTPUT, nest), results, strict=True):
        if isinstance(result, Tensor):
            value = recorder.value_of(result)
            add_output(recorder.graph, name, value, layouts.grow_in_place(value))
        elif result is not None:
            raise UnrecordableError(f"{name} must be a tensor, got {type(result).__name__}")
    return recorder


def _write(file: Any, statements: list[Statement], weights: dict[str, Tensor]) -> None:
    """Unlike the safetensors package, it writes the same bytes each time, and holds no copy."""
    notes = {
        "samebits.format": str(FORMAT),
        "samebits.numerics": str(native.module().describe()["numerics"]),
        "samebits.program": text_of(statements),
    }
    used = [each.arguments[0] for each in statements if each.name == "weight"]
    used.sort(key=lambda key: -weights[key].itemsize)  # Which keeps each one aligned.
    header: dict[str, Any] = {"__metadata__": notes}
    end = 0
    for key in used:
        weight = weights[key]
        if (dtype := _SAFETENSORS.get(name_of(weight.dtype))) is None:
            raise BadTypeError(f"export: {key} is {name_of(weight.dtype)}, which safetensors lacks")
        header[key] = {
            "dtype": dtype,
            "shape": weight.shape,
            "data_offsets": [end, end + weight.nbytes],
        }
        end += weight.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for key in used:
        dense = weights[key].detach().cpu().contiguous()
        file.write(dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy().data)


def export(model: Any, args: Any, path: Any, dynamic_shapes: Any, kwargs: Any) -> None:
    """`samebits.export`, which has the details."""
    target = Path(os.fsdecode(path))
    if target.is_dir() or not target.parent.is_dir():
        raise BadValueError(f"export: path must name a file in a folder that exists, got {target}")
    try:
        exported = _traced(model, args, kwargs, dynamic_shapes)
    except Exception as error:
        raise Error(f"export: torch.export cannot trace the model: {error}") from error
    try:
        recorder = _recorded(exported, _input_names(model, exported, args))
    except UnrecordableError as error:
        raise Error(f"export: {error}") from error.__cause__
    statements = schedule(recorder.graph)
    layouts.keep_channels_last(statements)
    statements = fusion.fused(units.joined(statements))

    # A folder of its own gives the file the usual permissions, which a temporary file lacks.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name[:100]}.") as folder:
        written = Path(folder, "model")
        with written.open("wb") as file:
            _write(file, statements, recorder.weights)
            file.flush()
            os.fsync(file.fileno())
        try:
            native.module().check_program(text_of(statements))
        except Error as error:
            raise Error(f"export: a file cannot hold this model: {error}") from None
        written.replace(target)
