"""The backend of torch.compile. torch traces, and each graph then becomes one program."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from samebits._core.errors import Error
from samebits._mode import keys
from samebits._mode.reproducible import reproducible
from samebits._mode.state import THREAD
from samebits._program import fusion, layouts, rules
from samebits._program.graph import UnrecordableError, schedule
from samebits._program.interpreter import WHOLE, Interpreter
from samebits._program.recorder import Recorder, add_output
from samebits._program.sizes import REFUSAL
from samebits._torch import private
from samebits._torch.calls import RECORDING
from samebits._torch.random import draw_key

# Dynamo's. Without these it would round in steps of its own, or leave recurrent layers out.
_SETTINGS = {"allow_rnn": True, "enable_dynamo_decompositions": False, "specialize_float": True}

_LENGTHS = range(1 << 48)  # A program takes an integer as the length of a view.


def _in_the_mode() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if THREAD.blocks else reproducible()


@contextlib.contextmanager
def _without_autocast() -> Iterator[None]:
    """A graph has its casts already."""
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def _is_view(node: fx.Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) or (
        node.target is torch.ops.aten._unsafe_view.default
    )


def _last_views(graph: fx.Graph) -> tuple[list[fx.Node], Callable[..., Any]]:
    """What the outputs are views of, and the function from those to the outputs.

    torch makes these views, so they share memory as it expects, and a weight is not copied.
    """
    tail, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    bases: list[fx.Node] = []

    def copied(node: fx.Node) -> fx.Node:
        if node not in copies:
            if _is_view(node):
                copies[node] = tail.node_copy(node, copied)
            else:
                with tail.inserting_before(None):  # Which puts the last one first.
                    copies[node] = tail.placeholder(f"base_{len(bases)}")
                bases.insert(0, node)
        return copies[node]

    tail.output(fx.map_arg(graph.output_node().args[0], copied))
    return bases, fx.GraphModule({}, tail).forward


class _Program:
    """A graph of ATen operators, as one native call. Making it raises if it cannot be one."""

    def __init__(self, module: fx.GraphModule) -> None:
        places = {node: i for i, node in enumerate(module.graph.find_nodes(op="placeholder"))}
        fakes = [node.meta.get("val") for node in places]
        tensors = [
            each
            for each in private.leaves_of([n.meta.get("val") for n in module.graph.nodes])
            if isinstance(each, Tensor)
        ]
        fake_mode = private.fake_mode_of(tensors) or private.new_fake_mode()
        recorder = Recorder(fake_mode, for_file=False)
        bases, self._finish = _last_views(module.graph)
        with private.taking_guards(fake_mode), recorder.recording():
            inputs = {recorder.add_argument(each, str(i)): i for i, each in enumerate(fakes)}
            interpreter = Interpreter(module, recorder, keeps_values=True)
            interpreter.run(*fakes)
        if fake_mode.shape_env is not None:
            recorder.sizes.require_assumptions(fake_mode.shape_env)
        layouts.simplify(recorder.graph)

        # Each base is an argument, or one of the program's results, which follow the arguments.
        self._bases: list[int] = []
        self._sizes: list[int] = []  # The results that stand for a number.
        by_id = {id(each): i for i, each in enumerate(fakes)}
        count = len(fakes)
        for node in bases:
            found = interpreter.env[node]
            self._bases.append(places.get(node, by_id.get(id(found), count)))
            if self._bases[-1] < len(fakes):
                continue
            if isinstance(found, Tensor):
                # A buffer that only torch's own backward would read is empty here.
                like = node.meta["val"] if node.meta["val"].ndim == found.ndim else found
                value, order = recorder.value_of(found), rules.dims_by_stride(like)
            elif type(found) in (int, torch.SymInt):
                if isinstance(is_length := found >= 0, torch.SymBool):
                    recorder.sizes.require(is_length.node.expr)
                elif not is_length:
                    raise UnrecordableError(f"{node} is negative")
                value, order = recorder.graph.constant(0, torch.bool).expand((found, 0)), []
                self._sizes.append(count)
            else:
                raise UnrecordableError(f"a program cannot return {node}")
            add_output(recorder.graph, str(count), value, order)
            count += 1
        if count == len(fakes):
            raise UnrecordableError("the graph has only views")

        statements = fusion.fused(schedule(recorder.graph, keeps_inputs=False))
        given = [each.results[0] for each in statements if each.name == "input"]
        self._draws = len(recorder.keys)
        inputs |= {each: len(fakes) + i for i, each in enumerate(recorder.keys)}
        self._inputs = [inputs[each] for each in given]
        self._numbers = [
            i for i in self._inputs if i < len(fakes) and not torch.is_tensor(fakes[i])
        ]
        self._like = torch.empty(1, device=_device_of(tensors, self._draws))
        self._run = recorder.runnable(statements, self._like)

    def __call__(self, args: Sequence[Any]) -> Any:
        given = [*args, *(draw_key("compile", None) for _ in range(self._draws))]
        for i in self._numbers:
            given[i] = self._like.expand(args[i])
        found = [*args, *self._run(*[given[i] for i in self._inputs])]
        for i in self._sizes:
            found[i] = found[i].shape[0]
        return self._finish(*[found[i] for i in self._bases])


def _device_of(tensors: Sequence[Tensor], draws: int) -> torch.device:
    """The only one, but that keys and the empty tensors which order their draws are on the CPU."""
    aside = ((torch.int64, (2,)), (torch.float32, (0,))) if draws else ()
    devices = {
        each.device
        for each in tensors
        if not (each.is_cpu and (each.dtype, tuple(map(rules.hint, each.shape))) in aside)
    }
    if len(devices) != 1 or next(iter(devices)).type not in ("cpu", "cuda"):
        raise UnrecordableError("the graph is not on one device")
    return devices.pop()


class Compiled:
    """A forward or a backward graph. The mode runs one that cannot be a program."""

    def __init__(self, module: fx.GraphModule, *_: Any) -> None:
        self._module = module
        self._varies = any(
            isinstance(node.meta.get("val"), torch.SymInt) for node in module.graph.nodes
        )
        private.takes_one_list(self)

    @functools.cached_property
    def program(self) -> _Program | None:
        """It is made at the first call, when torch has finished with the sizes' constraints."""
        try:
            with _without_autocast():
                return _Program(self._module)
        except UnrecordableError:
            return None

    def __call__(self, args: list[Any]) -> Any:
        """The outputs. It empties the list, as torch asks."""
        given = args.copy()
        args.clear()
        if self.program is not None and not self._varies:
            return self.program(given)
        if self.program is not None and all(n in _LENGTHS for n in given if type(n) is int):
            state = torch.get_rng_state()
            try:
                return self.program(given)
            except Error as error:
                if REFUSAL not in str(error):
                    raise
                torch.set_rng_state(state)  # A lowering takes another path for these sizes.
        with _in_the_mode(), _without_autocast():
            return self._module(*given)


def backend(module: fx.GraphModule, inputs: Any, **_: Any) -> Any:
    """`torch.compile(model, backend="samebits")`. It passes over `mode` and `options`."""
    with reproducible(), private.defined_by(WHOLE):
        excluded, RECORDING.is_tracing = keys.resume((False, True)), True
        try:
            return private.trace_both_ways(module, inputs, Compiled)
        finally:
            RECORDING.is_tracing = False
            keys.resume(excluded)


class _EachCall:
    """Around a compiled function, so that what falls between its graphs runs in the mode too."""

    def __enter__(self) -> None:
        self._block = _in_the_mode()
        self._block.__enter__()
        self._before, THREAD.may_compile = THREAD.may_compile, True

    def __exit__(self, *error: Any) -> None:
        THREAD.may_compile = self._before
        self._block.__exit__(*error)


private.adopt_backend(
    backend,
    _EachCall,
    settings=lambda: _SETTINGS if THREAD.may_compile else {},
    unseen=("samebits._mode.", "samebits._lowerings."),
)
private.wrap_fake_calls(keys.suspended)  # Or Dynamo's would meet the lowerings, in a block.
