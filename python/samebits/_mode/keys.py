"""Interception at two of torch's dispatch keys, which are idle but on a thread inside a block.

The lower key lies below autograd, dispatch modes and tensor subclasses, and gets every operator
that is not a view. The upper one lies above autograd, and gets those that torch would break up by
device. The kernels are registered once and stay, as torch takes no lock against other threads.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from samebits._core import native
from samebits._lowerings.operands import HALVES, WORDS
from samebits._lowerings.table import TABLE
from samebits._mode import autocast, running, shortcuts, vmap
from samebits._mode.overloads import Overload, falls_through, overload_named, overload_of
from samebits._mode.state import THREAD, in_force
from samebits._torch import private

HAS_LOWER = private.is_idle_below_python(private.LOWER)

_UPPER = private.key_named(private.UPPER)
_LOWER = private.key_named(private.LOWER) if HAS_LOWER else None
_NESTED = private.key_named("AutogradNestedTensor")
_BOTH = tuple(int(key) for key in (_UPPER, _LOWER) if key is not None)

_NEUTRAL = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.strided, torch.contiguous_format, torch.preserve_format, torch.channels_last),
    torch.device("cpu"),
    torch.device("cuda"),
    *(torch.device("cuda", index) for index in range(16)),
)
# The place in a kernel's plan that each calls for. A call with any other object among its arguments
# gets a closer look.
_USUAL: dict[Any, int] = (
    dict.fromkeys(_NEUTRAL, 0) | dict.fromkeys(WORDS, 1) | dict.fromkeys(HALVES, 2)
)

_LIBRARIES: dict[str, Any] = {}
_is_registered = False


def suspended(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with the operators that it calls left to torch."""
    wrapped: Callable[..., Any] = native.module().suspended(_BOTH, function)
    return wrapped


def _kernel(name: str, suspends: bool) -> Any:
    def plan() -> tuple[Any, ...]:
        overload = overload_named(name)
        run, recover = (
            functools.partial(each, overload) for each in (running.run, running.recover)
        )
        return overload.for_integers, overload.for_floats, overload.for_halves, run, recover

    return native.module().kernel(_BOTH if suspends else (), THREAD, _USUAL, plan)


def _defined_later(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    overload = overload_of(op)
    if overload.pieces is not None:
        return overload.pieces(*args, **kwargs)
    return suspended(running.run)(overload, *args, **kwargs)


def _traced(op: Any, kernel: Any, args: Any, kwargs: Any) -> Any:
    """Our result, while the tracer records torch's own operator, which loads without samebits."""
    with torch.random.fork_rng(), private.without_dispatch_modes():
        recorded = suspended(op)(*args, **kwargs)
    state = private.tracing_state()
    private.set_tracing_state(None)
    try:
        result = kernel(*args, **kwargs)
    finally:
        private.set_tracing_state(state)
    for ours, theirs in zip(private.leaves_of(result), private.leaves_of(recorded), strict=True):
        private.set_traced_value(ours, private.traced_value_of(theirs))
    return result


def _above_autograd(overload: Overload, kernel: Any) -> Callable[..., Any]:
    writes = overload.name.endswith(("_", "batch_norm"))  # So it must not run twice.

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if keys.has(_NESTED):  # Whose own kernel calls it again, on the values.
            return overload.op.redispatch(keys.remove(_UPPER), *args, **kwargs)
        function = traced if private.is_tracing() and not writes else kernel
        if private.are_transforms_active():  # The kernel takes milliseconds to give up on those.
            function = functools.partial(running.run, overload)
        if private.is_autocasting():
            if in_force() is None:  # Another thread has ended the mode, so torch's policy holds.
                return overload.op.redispatch(keys.remove(_UPPER), *args, **kwargs)
            return autocast.apply(overload, function, args, kwargs)
        return function(*args, **kwargs)

    def traced(*args: Any, **kwargs: Any) -> Any:
        return _traced(overload.op, kernel, args, kwargs)

    return run


def _library(namespace: str) -> Any:
    if namespace not in _LIBRARIES:
        _LIBRARIES[namespace] = private.new_library("IMPL", namespace, "")
    return _LIBRARIES[namespace]


def _give(name: str, key: str, kernel: Any) -> None:
    # The first kernel stays, and so an attempt that was interrupted can be made again.
    if (HAS_LOWER or key != private.LOWER) and not private.has_kernel_for(name, key):
        _library(name.partition("::")[0]).impl(name, key, kernel, key != private.LOWER)


def _give_fallback(key: str, kernel: Any) -> None:
    if not private.has_fallback(private.key_named(key)):
        _library("_").fallback(key, kernel, False)
    private.let_higher_order_operators_pass(private.key_named(key))


def register() -> None:
    """Gives the operators their kernels, the first time that it is called."""
    global _is_registered
    if _is_registered:
        return
    for each in (*shortcuts.kernels(), *vmap.kernels()):
        _give(*each)
    for name in private.all_operator_names():
        namespace, _, short = name.partition(".")[0].partition("::")
        rule = TABLE.get(short) if namespace == "aten" else None
        is_early = rule is not None and rule.early
        stays_inside = is_early or short.startswith("_foreach_") or private.is_composite(name)
        if is_early and not (overload := overload_named(name)).outs:  # Those have no gradient.
            _give(name, private.UPPER, _above_autograd(overload, _kernel(name, suspends=False)))
        if autocast.concerns(name):
            _give(name, private.AUTOCAST, autocast.kernel(overload_named(name)))
        if HAS_LOWER:
            passes = not is_early and falls_through(name, rule)
            kernel = torch.library.fallthrough_kernel if passes else _kernel(name, not stays_inside)
            _give(name, private.LOWER, kernel)
    for key in (private.UPPER, private.AUTOCAST):
        _give_fallback(key, torch.library.fallthrough_kernel)
    if HAS_LOWER:
        _give_fallback(private.LOWER, _defined_later)
    _is_registered = True


def include(upper: bool, lower: bool) -> None:
    """Sets whether this thread's calls reach each key."""
    private.include_key(_UPPER, upper)
    if _LOWER is not None:
        private.include_key(_LOWER, lower)
    autocast.follow()


def resume(excluded: tuple[bool, ...] = (False, False)) -> tuple[bool, ...]:
    """Ends any suspension of the keys, or puts back what an earlier call returned."""
    pairs = [pair for pair in zip((_UPPER, _LOWER), excluded, strict=False) if pair[0] is not None]
    before = tuple(private.is_key_excluded(key) for key, _ in pairs)
    for key, wanted in pairs:
        private.exclude_key(key, wanted)
    return before


def are_included() -> bool:
    """Whether this thread's calls reach the upper key, as they do in any block."""
    return bool(private.is_key_included(_UPPER))
