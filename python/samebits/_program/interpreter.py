"""Takes a graph of torch's through a recorder."""

import functools
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from samebits._core.errors import Error
from samebits._lowerings.table import lowering_of
from samebits._mode.overloads import overload_named
from samebits._program.graph import UnrecordableError
from samebits._program.recorder import Recorder
from samebits._torch import private

_NOT_USERS = f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/"

# SymPy reorders arithmetic, which changes the bits of floats. So these are taken as they come.
_OF_FLOATS = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
}


def _upsampled(op: Any, input: Any, size: Any, *rest: Any) -> Any:
    """Torch's own definition of the `vec` overloads, which cannot take symbolic sizes."""
    *options, factors = rest
    lengths = input.shape[2:]
    if size is None:
        scaled = (n * float(factor) for n, factor in zip(lengths, factors, strict=True))
        size = list(map(torch.sym_int, scaled))
    return op.overloadpacket.default(input, size, *options, *(factors or ()))


def _upsampling() -> Iterator[tuple[Any, Any]]:
    for name in private.all_operator_names():
        if re.fullmatch(r"aten::_?upsample_\w+(\.vec)?", name):
            op = overload_named(name).op
            yield op, functools.partial(_upsampled, op) if name.endswith(".vec") else None


# While it traces, torch would break these into other operators, or into the steps of one length.
_LEAVES = "hardshrink", "softshrink", "multi_margin_loss", "multilabel_margin_loss_forward"
WHOLE = (
    dict(_upsampling())
    | {getattr(torch.ops.aten, name).default: None for name in _LEAVES}
    | {getattr(torch.ops.aten, name).input: lowering_of(name) for name in ("lstm", "gru")}
)


def _line_of(node: torch.fx.Node) -> str:
    """The line that made a node, and then the user's own if that is in a library."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    frames = [each for each in frames if not each[0].startswith(_NOT_USERS)]
    own = [each for each in frames if "-packages/" not in each[0]]
    lines = dict.fromkeys(":".join(each) for each in frames[-1:] + own[-1:])
    return " at " + ", called from ".join(lines) if lines else ""


class Interpreter(torch.fx.Interpreter):
    """Its `run` must be within `recorder.recording()`. It raises only `UnrecordableError`."""

    def __init__(
        self, module: torch.fx.GraphModule, recorder: Recorder, keeps_values: bool = False
    ) -> None:
        super().__init__(module, garbage_collect_values=not keeps_values)
        self.extra_traceback = False
        self._recorder = recorder

    def run_node(self, n: torch.fx.Node) -> Any:
        """With its operator and its line in any error."""
        try:
            result = super().run_node(n)
            if name := self._recorder.sizes.fixed_dim():
                raise UnrecordableError(f"it needs {name} to be fixed")
        except Exception as error:
            if isinstance(error, UnrecordableError) and error.__cause__ is not None:
                raise  # It comes from a graph within this one.
            cause = str(error).partition("\n")[0]
            if isinstance(error, Error):  # A gap's own line would be that of the recording.
                cause = re.sub(r"^reproducible: (.*?) \(\S+:\d+.*", r"\1", cause)
            target = getattr(n.target, "overloadpacket", None) or getattr(n.target, "__name__", n)
            raise UnrecordableError(f"{target}{_line_of(n)}: {cause}") from error
        return result

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Those that hold a graph are gone into, if they only change a setting around it."""
        name = getattr(target, "__name__", "")
        if name == "wrap_with_set_grad_enabled":
            return Interpreter(args[1], self._recorder).run(*args[2:])
        if name == "wrap_with_autocast":
            with torch.autocast(*args[:4]):
                return Interpreter(args[4], self._recorder).run(*args[5:])
        if name == "with_effects":
            return args[0], self.call_function(args[1], args[2:], kwargs)
        if any(isinstance(each, torch.fx.GraphModule) for each in args):
            raise UnrecordableError("a program has no branches or loops")
        if "upsample_" in name and name.endswith(".vec"):
            return _upsampled(target, *args)
        result = target(*args, **kwargs)
        if isinstance(result, torch.SymFloat) and target in _OF_FLOATS:
            sizes = self._recorder.sizes
            sizes.define(result, sizes.formula(_OF_FLOATS[target], *args))
        return result
