"""Runs the mode on fake tensors, and writes down what its lowerings call.

So a program is made by the code that makes eager results, and has their bits. Two dispatch modes
lie above torch's fake one. The upper applies the table of lowerings. The lower sees what those
leave to torch, and `native.raw` shows their primitives. A write in place becomes a new value for
the tensor, and for all that share its memory.
"""

import contextlib
import dataclasses
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core import native
from samebits._core.dtypes import NAMES, name_of
from samebits._core.errors import Error
from samebits._lowerings import normalization
from samebits._mode import keys, running
from samebits._mode.overloads import overload_of
from samebits._mode.reproducible import reproducible
from samebits._program import integers, moves, rules  # noqa: F401
from samebits._program.graph import (
    Graph,
    Statement,
    UnrecordableError,
    Value,
    are_same,
    in_order,
    text_of,
)
from samebits._program.sizes import Sizes
from samebits._torch import operators, private
from samebits._torch.calls import RECORDING

_UNCHECKED = ("sym_constrain_range", "sym_constrain_range_for_size", "_assert_tensor_metadata")
_RANDOM = "it draws random numbers; call model.eval() to turn dropout off"
_BY_VALUES = "its result's size, or the path through the model, depends on a tensor's values"

_LOCK = threading.RLock()


@dataclasses.dataclass
class _Memory:
    """What some tensors share: the value of the one that the others are views of."""

    value: Value
    owner: str | None = None  # The input or weight that it is.


@dataclasses.dataclass
class _Tracked:
    tensor: Tensor  # Which keeps its id.
    memory: _Memory
    base: Value  # The memory's value when `value` was made from it, by views alone.
    value: Value


def _replayed(view: Value, old: Value, new: Value) -> Value:
    if view is old:
        return new
    parent, *rest = view.statement.arguments
    parent = _replayed(parent, old, new)
    return new.graph.tensor(view.statement.name, parent, *rest, shape=view.shape, dtype=view.dtype)


def _written_through(view: Value, new: Value) -> Value:
    """What the view's parent becomes."""
    name, (parent, *rest) = view.statement.name, view.statement.arguments
    if name == "slice":
        return moves.put(parent, new, rest[0], rest[1], rest[3])
    if name == "permute":
        return new.permute(map(rest[0].index, range(new.rank)))
    if name in ("reshape", "bitcast"):
        return new.bitcast(parent.dtype).reshape(parent.shape)
    raise UnrecordableError("it writes to a view whose elements may share memory")


class _Mode(private.DispatchMode):  # type: ignore[misc]
    def __init__(self, recorder: "Recorder", handle: Callable[..., Any]) -> None:
        super().__init__()
        self._recorder, self._handle = recorder, handle

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._recorder.is_passing or func.namespace == "prim":
            return func(*args, **(kwargs or {}))
        return self._handle(self, func, args, kwargs or {})


def _lower(mode: _Mode, func: Any, args: Any, kwargs: Any) -> Any:
    overload = overload_of(func)
    if func.overloadpacket.__name__.startswith("sym_"):
        return func(*args, **kwargs)
    with mode if overload.stays_inside else contextlib.nullcontext():
        return running.run(overload, *args, **kwargs)


@functools.cache
def _parameters(name: str) -> list[str]:
    signature = native.module().operators()[name][0]
    return re.findall(r"(\w+)[,)]", signature.split("->")[0])


@functools.cache
def _is_storable(name: str) -> bool:
    try:
        native.module().check_program(name)
    except Error:
        return False
    return True


def _seen(name: str, function: Callable[..., Any], *args: Any) -> Any:
    recorder = RECORDING.recorder
    if recorder is None or not any(isinstance(each, Tensor) for each in args):
        return function(*args)
    return recorder.primitive(name, args)


class Recorder:
    """Makes one graph.

    Attributes:
        weights: The tensors that statements name.
        keys: The inputs that are random keys, in the order of their draws.
        is_passing: Whether calls are the recorder's own.
    """

    def __init__(self, fake_mode: Any, for_file: bool) -> None:
        self.graph = Graph()
        self.sizes = Sizes(self.graph)
        self.weights: dict[str, Tensor] = {}
        self.keys: list[Value] = []
        self.is_passing = False
        self._for_file = for_file
        self._fake_mode = fake_mode
        self._tracked: dict[int, _Tracked] = {}
        self._tied: dict[Any, Value] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Within it, torch's calls on this thread are recorded."""
        with _LOCK, private.without_dispatch_modes(), reproducible(), torch.no_grad():
            plain = dict(native.raw)
            native.raw.update({key: functools.partial(_seen, key, plain[key]) for key in plain})
            excluded, RECORDING.recorder = keys.resume((False, True)), self
            try:
                with self._fake_mode, _Mode(self, self._record), _Mode(self, _lower):
                    yield
            finally:
                RECORDING.recorder = None
                keys.resume(excluded)
                native.raw.update(plain)

    @contextlib.contextmanager
    def _passing(self) -> Iterator[None]:
        before, self.is_passing = self.is_passing, True
        try:
            yield
        except private.DEPENDS_ON_VALUES:
            raise UnrecordableError(_BY_VALUES) from None
        finally:
            self.is_passing = before

    # ---- Tensors and their values ----

    def _track(self, tensor: Tensor, value: Value, owner: str | None = None) -> None:
        self._tracked[id(tensor)] = _Tracked(tensor, _Memory(value, owner), value, value)

    @staticmethod
    def _check(tensor: Tensor, name: str) -> None:
        if name_of(tensor.dtype) not in NAMES or tensor.layout is not torch.strided:
            raise UnrecordableError(
                f"{name} is a {tensor.layout} tensor of {name_of(tensor.dtype)}"
            )
        if tensor.is_conj() or tensor.is_neg():
            raise UnrecordableError(f"{name} is a conjugated or negated view")

    def add_input(self, tensor: Tensor, name: str) -> Value:
        """Takes note of a fake tensor that is given at each run."""
        self._check(tensor, f"the input {name}")
        value = self.graph.tensor(
            "input", name, *port_of(tensor), shape=tensor.shape, dtype=tensor.dtype
        )
        self._track(tensor, value, f"the input {name}")
        for dim, size in enumerate(tensor.shape):
            if _varies(size):
                self.sizes.add_dim(size, value, dim, f"{name}.shape[{dim}]")
        return value

    def add_argument(self, value: Any, name: str) -> Value | None:
        """The same for anything. An integer that varies is to be given as a tensor's length."""
        if _varies(value):
            if (value.node.hint or 0) < 0:
                raise UnrecordableError(f"the argument {name} is negative")
            with self._passing():
                value = torch.empty(value)
        return self.add_input(value, name) if isinstance(value, Tensor) else None

    def add_weight(self, tensor: Tensor, name: str, real: Tensor) -> None:
        """The same for one that stands for a real tensor. Those that are tied are kept once."""
        self._check(real, name)
        with private.without_dispatch_modes():
            place = real.data_ptr(), real.device, real.dtype, real.shape, real.stride()
        if place not in self._tied:
            self.weights[name] = real
            self._tied[place] = self.graph.tensor(
                "weight", name, shape=real.shape, dtype=real.dtype
            )
        self._track(tensor, self._tied[place], name)

    def value_of(self, tensor: Any) -> Any:
        """What a tensor holds now. Lists are gone through, and anything else stays as it is."""
        if isinstance(tensor, list | tuple):
            return [self.value_of(each) for each in tensor]
        if not isinstance(tensor, Tensor):
            return tensor
        if id(tensor) not in self._tracked:
            if private.is_fake(tensor):
                raise UnrecordableError("a tensor comes from outside the traced function")
            self.add_weight(tensor, f"constant:{len(self.weights)}", tensor)
        tracked = self._tracked[id(tensor)]
        if tracked.base is not tracked.memory.value:
            tracked.value = _replayed(tracked.value, tracked.base, tracked.memory.value)
            tracked.base = tracked.memory.value
        return tracked.value

    def _write(self, tensor: Tensor, new: Value) -> None:
        view, memory = self.value_of(tensor), self._tracked[id(tensor)].memory
        if memory.owner is not None:
            is_batch_norm = memory.owner.endswith("num_batches_tracked")
            advice = "call model.eval()" if is_batch_norm else "return the new tensor instead"
            raise UnrecordableError(f"it writes to {memory.owner}; {advice}")
        new = moves.converted(self.graph, new, view.dtype).expand(view.shape)
        while view is not memory.value:
            view, new = view.statement.arguments[0], _written_through(view, new)
        memory.value = new

    # ---- Calls ----

    def primitive(self, name: str, args: Sequence[Any]) -> Any:
        """The fake results of a call of `native.raw`."""
        given, parameters = list(args), _parameters(name)
        place = parameters.index("out") if "out" in parameters else len(given)
        out = given[place] if place < len(given) else None
        if self._for_file and not _is_storable(name):
            is_random = name in ("dropout", "rand", "randn")
            raise UnrecordableError(_RANDOM if is_random else f"a file has no primitive {name}")
        found: Any
        with self._passing():
            if name == "_map":
                given[0], found = rules.mapped(*given)
                given[place] = None
                found = found[0] if len(found) == 1 else tuple(found)
            elif rule := rules.RULES.get(name) or operators.RULES.get(name):
                del given[place:]
                found = rule(*given)
            else:
                raise UnrecordableError(f"a program cannot call the primitive {name}")
            if name == "allclose":
                raise UnrecordableError(_BY_VALUES)
            results = found if isinstance(found, tuple) else [found]
            kinds = [((), None) if each is None else (each.shape, each.dtype) for each in results]
        values = self.graph.add(name, self.value_of(given), kinds)
        if out is not None:
            self._write(out, values[0])
            return out
        for tensor, value in zip(results, values, strict=True):
            if tensor is not None:
                self._track(tensor, value)
        return found

    def _draw(self) -> Tensor:
        if self._for_file:
            raise UnrecordableError(_RANDOM)
        with self._passing():
            key = torch.empty(2, dtype=torch.int64, device="cpu")
        self.keys.append(self.add_input(key, f"key {len(self.keys)}"))
        return key

    def runnable(self, statements: Sequence[Statement], like: Tensor) -> Callable[..., Any]:
        """The program as a function of its inputs, on a tensor's device. It borrows the weights."""
        weights = [each for each in statements if each.name == "weight"]
        given = [self.weights[each.arguments[0]].detach().to(like.device) for each in weights]
        ports = [
            dataclasses.replace(
                each, name="input", arguments=[*each.arguments, *port_of(*each.results)]
            )
            for each in weights
        ]
        text = text_of([*ports, *(each for each in statements if each.name != "weight")])
        run = native.module().load_program(text, like)
        return lambda *inputs: run(*given, *inputs, like)

    def _item(self, value: Value) -> Any:
        """The number that a constant holds."""
        if value.statement.varies:
            raise UnrecordableError(_BY_VALUES)
        graph = Graph()
        add_output(graph, "item", value)
        with private.without_dispatch_modes():
            return self.runnable(in_order(graph.effects), torch.empty(0, device="cpu"))()[0].item()

    def _record(self, mode: _Mode, func: Any, args: Any, kwargs: Any) -> Any:
        name, overload = func.overloadpacket.__name__, overload_of(func)
        if overload.ours:
            if name == "draw_key":
                return self._draw()
            if name == "rms_scale":
                with mode:
                    return normalization.rms_scale(*args)
            return operators.without_none(self.primitive(name, args))
        if name == "randint" and list(args) == [1 << 62, [2]] and not kwargs.get("generator"):
            return self._draw()  # Which is how a key is drawn outside a compiler.
        if name == "_local_scalar_dense":
            return self._item(self.value_of(args[0]))
        if name == "_assert_scalar":
            return None if args[0] is True else self.sizes.require(args[0].node.expr)
        if name in _UNCHECKED:
            return None
        is_in_place = name.endswith("_") and not name.endswith("__")
        stem = name.removesuffix("_") if is_in_place else name
        stem = stem if stem in moves.TABLE else stem.removesuffix("_copy")
        if stem in moves.TABLE:
            return self._move(func, stem, args, kwargs)
        if overload.pieces is not None:
            with mode:
                return overload.pieces(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise UnrecordableError(_RANDOM)
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags):
            raise UnrecordableError(_BY_VALUES)
        if any("Tensor" in str(each.type) for each in private.schema_of(func).returns):
            raise UnrecordableError(f"a program cannot hold this call of {overload.name}")
        return func(*args, **kwargs)

    def _move(self, func: Any, stem: str, args: Any, kwargs: dict[str, Any]) -> Any:
        outs = overload_of(func).outs
        given = self.value_of(args)
        named = {key: self.value_of(each) for key, each in kwargs.items() if key not in outs}
        writes = private.schema_of(func).is_mutable and torch.Tag.inplace_view not in func.tags
        targets = [kwargs[each] for each in outs] or args[:1]
        with self._passing():
            if not writes:
                result = self._fake_result(func, args, kwargs)
            elif outs and any(are_same(each.shape, [0]) for each in targets):
                raise UnrecordableError("a program cannot resize an `out`")
            else:
                result = targets[0] if len(targets) == 1 else tuple(targets)
            likes = list(result) if isinstance(result, list | tuple) else [result]
            if any(_is_unknown(size) for each in likes if each is not None for size in each.shape):
                raise UnrecordableError(_BY_VALUES)
            graph = [self.graph] if stem in moves.FACTORIES else []
            found = moves.TABLE[stem](*graph, result, *given, **named)
        if result is None:
            return None
        source = self._tracked.get(id(args[0])) if args else None
        for like, value in zip(likes, found if isinstance(found, list) else [found], strict=True):
            if writes:
                self._write(like, value)
            elif source is not None and private.shares_memory(like, source.tensor):
                self._tracked[id(like)] = _Tracked(like, source.memory, source.base, value)
            else:
                self._check(like, "a result")
                self._track(like, value.expand(like.shape))
        return result

    @staticmethod
    def _fake_result(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A view that stock torch's strides allowed may be a copy with those of our results."""
        try:
            with private.python_dispatcher():
                return func(*args, **kwargs)
        except (RuntimeError, ValueError):
            if func not in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
                raise
            return args[0].reshape(args[1])


def _varies(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _is_unknown(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and size.node.hint is None


def port_of(tensor: Any) -> tuple[str, list[int]]:
    """The dtype and the shape that an input or an output declares."""
    return name_of(tensor.dtype), [-1 if _varies(size) else int(size) for size in tensor.shape]


def add_output(graph: Graph, name: str, value: Value, order: Sequence[int] = ()) -> None:
    """By default it is row-major."""
    graph.add("output", [name, *port_of(value), list(order or range(value.rank)), value], [])
