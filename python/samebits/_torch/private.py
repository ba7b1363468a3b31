"""Every name of torch's that we use and that torch does not promise to keep.

A name that this torch lacks is listed in `MISSING`, and raises when it is called.
"""

import contextlib
import ctypes
import operator
import pkgutil
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from samebits._core import dtypes
from samebits._core.errors import Error

MISSING: list[str] = []


def _lacking(name: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> Any:
        raise Error(f"samebits needs {name}, which torch {torch.__version__} lacks")

    MISSING.append(name)
    return refuse


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return _lacking(name.replace(":", "."))


def _attribute(example: Any, name: str) -> Any:
    """What reads an attribute of objects like this one."""
    if hasattr(example, name):
        return operator.attrgetter(name)
    return _lacking(f"{getattr(example, '__name__', type(example).__name__)}.{name}")


# ---- What watches or changes a thread's calls ----

are_transforms_active = _find("torch._C:_are_functorch_transforms_active")
count_dispatch_modes = _find("torch._C:_len_torch_dispatch_stack")
count_function_modes = _find("torch._C:_len_torch_function_stack")
default_device = _find("torch._C:_get_default_device")
is_autocasting = _find("torch._C:_is_any_autocast_enabled")
is_transformed = _find("torch._C._functorch:is_functorch_wrapped_tensor")
is_multithreading = _find("torch._C:_is_multithreading_enabled")
is_optimizing_scripts = _find("torch._C:_get_graph_executor_optimize")
optimize_scripts = _find("torch._C:_set_graph_executor_optimize")
current_autograd_node = _find("torch._C:_current_autograd_node")
evaluate_batch_norm = _find("torch:_native_batch_norm_legit_no_training")

# For the bindings: the questions that send a call through torch.library, and where forward mode
# keeps its level.
is_tracing = _find("torch._C:_is_tracing")
WATCHERS = count_dispatch_modes, is_tracing, are_transforms_active
_find("torch.autograd.forward_ad:_current_level")
FORWARD_AD = vars(torch.autograd.forward_ad), "_current_level"


def is_in_forward_mode() -> bool:
    """Whether tensors may carry tangents."""
    return bool(FORWARD_AD[0][FORWARD_AD[1]] >= 0)


is_forward_grad_enabled = _find("torch._C:_is_fwd_grad_enabled")
forward_grad = _find("torch.autograd.forward_ad:_set_fwd_grad_enabled")
make_dual = _find("torch:_make_dual")
unpack_dual = _find("torch:_unpack_dual")

# TorchScript's tracer.
tracing_state = _find("torch._C:_get_tracing_state")
set_tracing_state = _find("torch._C:_set_tracing_state")
traced_value_of = _find("torch._C:_get_value_trace")
set_traced_value = _find("torch._C:_set_value_trace")


# ---- Dispatch modes ----

DispatchMode = _find("torch.utils._python_dispatch:TorchDispatchMode")
dispatch_mode_at = _find("torch._C:_get_dispatch_stack_at")
push_dispatch_mode = _find("torch._C:_push_on_torch_dispatch_stack")
pop_dispatch_mode = _find("torch._C:_pop_torch_dispatch_stack")
without_dispatch_modes = _find("torch.utils._python_dispatch:_disable_current_modes")

_infrastructure_mode = _find("torch._C:_get_dispatch_mode")
_FAKE_MODE = _find("torch._C:_TorchDispatchModeKey.FAKE")


def is_faking() -> bool:
    """Whether new tensors hold no values, as while torch.export traces."""
    return _infrastructure_mode(_FAKE_MODE) is not None


# torch.compile asks one of these whether to skip a function. It imports them from the first module.
ASKERS_OF_DISPATCH_MODES = "torch.utils._python_dispatch", "torch._dynamo.convert_frame"
QUESTIONS_OF_DISPATCH_MODES = (
    "is_in_any_mode_without_ignore_compile_internals",
    "any_torch_dispatch_mode_on_stack",
)
_find(f"{ASKERS_OF_DISPATCH_MODES[0]}:{QUESTIONS_OF_DISPATCH_MODES[0]}")

# torch.nn.attention.bias asks these of torch._C, and then calls a fused kernel by its own name.
QUESTIONS_OF_FUSED_ATTENTION = "_can_use_flash_attention", "_can_use_mem_efficient_attention"
NATIVE = _find("torch:_C")

# Printing a tensor turns the dispatch modes off.
PRINTER = "torch._tensor_str"
_find(f"{PRINTER}:_str")

# ---- The dispatcher ----

UPPER, AUTOCAST, LOWER = "TESTING_ONLY_GenericMode", "TESTING_ONLY_GenericWrapper", "Fake"

key_named = _find("torch._C:_parse_dispatch_key")
include_key = _find("torch._C:_dispatch_tls_set_dispatch_key_included")
is_key_included = _find("torch._C:_dispatch_tls_is_dispatch_key_included")
exclude_key = _find("torch._C:_dispatch_tls_set_dispatch_key_excluded")
is_key_excluded = _find("torch._C:_dispatch_tls_is_dispatch_key_excluded")
# Unlike torch.library's, it keeps its kernels while the exit handlers run.
new_library = _find("torch._C:_dispatch_library")
all_operator_names = _find("torch._C:_dispatch_get_all_op_names")
has_kernel = _find("torch._C:_dispatch_has_kernel")
has_kernel_for = _find("torch._C:_dispatch_has_kernel_for_dispatch_key")
has_fallback = _find("torch._C:_dispatch_has_backend_fallback")
HigherOrderOperator = _find("torch._ops:HigherOrderOperator")
ORDERED_EFFECT = _find("torch._library.effects:EffectType.ORDERED")

schema_of = _attribute(torch.ops.aten.add.Tensor, "_schema")
# Takes an operator to a function of a key and the arguments, which calls that key's kernel.
keyed_call_of = _attribute(torch.ops.aten.add.Tensor, "_op_dk")

_KeySet = _find("torch._C:DispatchKeySet")
_kernels_for = _find("torch._C:_dispatch_get_registrations_for_dispatch_key")
_higher_order_operators = _find("torch._ops:_higher_order_ops")
_passed_by_later_ones = _find("torch._ops:_HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS")


def is_idle_below_python(name: str) -> bool:
    """Whether torch has a key, makes no use of it, and runs dispatch modes and subclasses first."""
    key, python = key_named(name), key_named("Python")
    if key is None or has_fallback(key) or _kernels_for(name):
        return False
    return bool((_KeySet(key) | _KeySet(python)).highestPriorityTypeId() == python)


def is_composite(name: str) -> bool:
    """Whether other operators define this one, on the CPU at least."""
    return bool(
        has_kernel(name)
        and has_kernel_for(name, "CompositeImplicitAutograd")
        and not has_kernel_for(name, "CPU")
    )


def let_higher_order_operators_pass(key: Any) -> None:
    """Such as torch.cond, which has a dispatcher of its own in Python."""
    _passed_by_later_ones.append(key)
    for each in list(_higher_order_operators.values()):
        each.fallthrough(key)


_AFTER_AUTOGRAD = _find("torch._C:_after_autograd_keyset")
_without_autograd = _find("torch._C:_AutoDispatchBelowAutograd")


def below_autograd(op: Any, keys: Any, modes: tuple[bool, bool], *args: Any) -> Any:
    """Passes a call on, with the modes of backward and forward that other transforms go by."""
    with torch.set_grad_enabled(modes[0]), forward_grad(modes[1]), _without_autograd():
        return op.redispatch(keys & _AFTER_AUTOGRAD, *args)


# ---- torch.func ----

# The keys of vmap's own kernels, and just above that, of its checks on random operators.
BATCHED, VMAP_MODE = "FuncTorchBatched", "FuncTorchVmapMode"

transform_level = _find("torch._C._functorch:current_level")
unwrap_batch = _find("torch._C._functorch:_unwrap_batched")
wrap_batch = _find("torch._C._functorch:_add_batch_dim")
is_batched = _find("torch._C._functorch:is_batchedtensor")
# Forward mode's stand-in for a tangent of zeros, which has no memory.
is_unstored_zero = _find("torch:_is_zerotensor")
unwrapped = _find("torch._C._functorch:get_unwrapped")
unwrapped_if_ended = _find("torch._C._functorch:unwrap_if_dead")
# Lets a kernel record its call for the one transform that it is running under.
single_level_functions = _find("torch._functorch.utils:enable_single_level_autograd_function")
_excluding = _find("torch._C:_ExcludeDispatchKeyGuard")
_letting_inputs_be_made = _find("torch._functorch.eager_transforms:enable_inplace_requires_grad")
_TRANSFORMS, _AUTOGRAD = map(key_named, ("FuncTorchDynamicLayerFrontMode", "AutogradFunctionality"))


def without_vmap() -> Any:
    """Within it, calls go on to the transform around the vmap that is running."""
    return _excluding(_KeySet(key_named(BATCHED)) | _KeySet(key_named(VMAP_MODE)))


def innermost(tensor: torch.Tensor) -> torch.Tensor:
    """The plain tensor beneath those of the transforms."""
    while is_transformed(tensor):
        tensor = unwrapped(tensor)
    return tensor


def is_transform_next(keys: Any) -> bool:
    """For a kernel at the upper key, which a call meets before each transform and within it."""
    return bool(keys.has(_TRANSFORMS))


def is_autograd_next(keys: Any) -> bool:
    """Likewise."""
    return bool(keys.has(_AUTOGRAD)) and not is_transform_next(keys)


def tracked(tensor: torch.Tensor) -> torch.Tensor:
    """A new tensor, which now requires a gradient: under a transform, for that one alone."""
    with _letting_inputs_be_made(True):
        return tensor.requires_grad_()


def apply_function(function: Any, *args: Any) -> Any:
    """`function.apply`, which for one with `setup_context` first spends long on its signature."""
    if are_transforms_active():
        return function.apply(*args)
    return super(torch.autograd.Function, function).apply(*args)


# With deterministic algorithms on, `pad` replicates by this function on CUDA, and not by its own.
DECOMPOSED_PADDING = "torch._decomp.decompositions", "_replication_pad"
_find(":".join(DECOMPOSED_PADDING))
native_pad = _find("torch._C:_nn.pad")
# Likewise for `interpolate` in two and three dims, by the input's rank.
DECOMPOSED_INTERPOLATION = "torch._decomp.decompositions", "_upsample_linear_vec"
_find(":".join(DECOMPOSED_INTERPOLATION))
NATIVE_INTERPOLATIONS = {
    4: _find("torch._C:_nn.upsample_bilinear2d"),
    5: _find("torch._C:_nn.upsample_trilinear3d"),
}

# ---- Autograd, modules and optimizers ----

context_decorator = _find("torch.utils._contextlib:context_decorator")
uncompiled = _find("torch:_disable_dynamo")
leaves_of = _find("torch.utils._pytree:tree_leaves")

version_of = _attribute(torch.Tensor, "_version")
_base_of = _attribute(torch.Tensor, "_base")
_backward_class_of = _attribute(type("Function", (torch.autograd.Function,), {}), "_backward_cls")

# torch.autocast and GradScaler ask this whether to turn themselves off.
QUESTION_OF_AMP = "torch.cuda.amp.common", "amp_definitely_not_available"
_find(":".join(QUESTION_OF_AMP))

# An optimizer's step calls this method to gather its work.
GATHERER = "_init_group"
_find(f"torch.optim:Adam.{GATHERER}")
_find(f"torch.optim:SGD.{GATHERER}")
# It then calls one of up to three functions of its module, which take the same arguments.
SINGLE_TENSOR = "_single_tensor_"
PATH_OF_A_STEP = re.compile(f"({SINGLE_TENSOR}|_multi_tensor_|_fused_)(?P<optimizer>[a-z]+)")
_find(f"torch.optim.rmsprop:{SINGLE_TENSOR}rmsprop")
DEVICES_OF_FOREACH = "_get_foreach_kernels_supported_devices"
_find(f"torch.optim.optimizer:{DEVICES_OF_FOREACH}")

# Every optimizer's step runs within a function with this code, which calls the hooks.
CODE_OF_A_STEP = _find("torch.optim:Optimizer.profile_hook_step")(print).__code__

# samebits.nn overrides these.
for _method in ("_apply", "_load_from_state_dict", "_replicate_for_data_parallel"):
    _find(f"torch.nn:Module.{_method}")


def base_of(tensor: torch.Tensor) -> Any:
    """The tensor that this one is a view of, or itself."""
    base = _base_of(tensor)
    return tensor if base is None else base


def autograd_function(name: str, forward: Any, backward: Any, jvp: Any = None) -> Any:
    """The `apply` of a new `autograd.Function`, which does not go by way of the transforms."""
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    members |= {"jvp": staticmethod(jvp)} if jvp else {}
    function: Any = type(name, (torch.autograd.Function,), members)
    # torch's own looks `backward` up each time.
    _backward_class_of(function).apply = lambda ctx, *grads: backward(ctx, *grads)
    return super(torch.autograd.Function, function).apply


# ---- torch.distributed ----

backend_of = _find("torch.distributed:ProcessGroup._get_backend")
group_named = _find("torch._C._distributed_c10d:_resolve_process_group")
register_work = _find("torch._C._distributed_c10d:_register_work")
work_from_future = _find("torch._C._distributed_c10d:_create_work_from_future")
# Between these two methods of a process group, NCCL holds its collectives back.
COALESCING = "_start_coalescing", "_end_coalescing"
for _method in COALESCING:
    _find(f"torch.distributed:ProcessGroup.{_method}")

# ---- Recording programs ----

shares_memory = _find("torch._C:_is_alias_of")
leaves_with_paths = _find("torch.utils._pytree:tree_leaves_with_path")
# Within it, more of torch's rules for fake tensors take symbolic sizes.
python_dispatcher = _find("torch._dispatch.python:enable_python_dispatcher")
is_fake = _find("torch._subclasses.fake_tensor:is_fake")
fake_mode_of = _find("torch._guards:detect_fake_mode")
_FakeMode = _find("torch._subclasses.fake_tensor:FakeTensorMode")
DEPENDS_ON_VALUES = tuple(
    _find(f"torch._subclasses.fake_tensor:{name}Exception")
    for name in ("DataDependentOutput", "DynamicOutputShape")
)


def new_fake_mode() -> Any:
    """One whose sizes may be symbolic. Importing what that takes is slow, so it waits till now."""
    environment = _find("torch.fx.experimental.symbolic_shapes:ShapeEnv")()
    return _FakeMode(shape_env=environment, static_shapes=True)


@contextlib.contextmanager
def taking_guards(fake_mode: Any) -> Iterator[None]:
    """Within it, what is assumed of symbolic sizes is listed, though Dynamo has finished."""
    environment = fake_mode.shape_env or types.SimpleNamespace(frozen=False)
    before, environment.frozen = environment.frozen, False
    try:
        yield
    finally:
        environment.frozen = before


@contextlib.contextmanager
def defined_by(functions: dict[Any, Any]) -> Iterator[None]:
    """Replaces the definitions in Python that torch takes while it traces. None removes one."""
    before = {op: dict(op.py_kernels) for op in functions}
    for op, function in functions.items():
        for key in map(key_named, ("Autograd", "CompositeImplicitAutograd")):
            if op.py_kernels.pop(key, None) and function:
                op.py_kernels[key] = function
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op, kernels in before.items():
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()


# ---- Compiling. Importing Dynamo takes seconds, so these look for their names when called. ----


def takes_one_list(function: Any) -> None:
    """Tells AOTAutograd to pass the arguments so."""
    function._boxed_call = True


def trace_both_ways(module: Any, inputs: Any, compiler: Any) -> Any:
    """Has AOTAutograd make graphs of forward and backward, with nothing broken up or redone.

    Each draw of random numbers stays in forward, used or not.
    """
    make = _find("torch._dynamo.backends.common:aot_autograd")
    keeping_draws = _find("torch._inductor.config:patch")

    def partition(joint: Any, *args: Any, **kwargs: Any) -> Any:
        for node in joint.graph.nodes:  # Or `checkpoint` would have backward draw again.
            if node.target is torch.ops.higher_order.with_effects:
                for each in (node, *node.users):
                    each.meta.pop("recompute", None)
        graphs = _find("torch._functorch.partitioners:default_partition")(joint, *args, **kwargs)
        graphs[1].graph.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))
        graphs[1].recompile()
        return graphs

    with keeping_draws(fallback_random=True):
        return make(fw_compiler=compiler, partition_fn=partition)(module, inputs)


def wrap_fake_calls(wrap: Callable[[Any], Any]) -> None:
    """Has a decorator apply to all that torch does to find a fake result."""
    wrapped = wrap(_FakeMode.dispatch)
    _FakeMode.dispatch = lambda *args, **kwargs: wrapped(*args, **kwargs)


def adopt_backend(backend: Any, context: Any, settings: Any, unseen: tuple[str, ...]) -> None:
    """Has calls that are compiled with a backend run in a context, which `torch.compile` forgets.

    Dynamo then traces with those of `settings()` that it has, and leaves alone the functions of
    some packages, and all that those call.
    """
    frames = _find("torch._dynamo.eval_frame")
    wrapper = _find("torch._dynamo.convert_frame:CatchErrorsWrapper")
    kinds, config = _find("torch._dynamo.types"), _find("torch._dynamo:config")
    resolve, convert = frames.get_compiler_fn, wrapper.__call__

    def with_context(given: Any) -> Any:
        found = resolve(given)
        if getattr(given, "compiler_fn", given) is backend:
            found.backend_ctx_ctor = context
        return found

    def unless_unseen(self: Any, frame: Any, *args: Any) -> Any:
        if str(frame.f_globals.get("__name__")).startswith(unseen):
            skip = kinds.FrameAction.SKIP
            return kinds.ConvertFrameReturn(kinds.FrameExecStrategy(skip, skip))
        with config.patch({key: each for key, each in settings().items() if hasattr(config, key)}):
            return convert(self, frame, *args)

    frames.get_compiler_fn, wrapper.__call__ = with_context, unless_unseen


# ---- Functions of torch's libraries, which the bindings call ----

LIBRARY = _find("torch._C:__file__")

_STABLE = "empty_strided get_data_ptr delete_tensor_object device_type_cpu device_type_cuda"
_SYMBOLS = {
    **{name: f"aoti_torch_{name}" for name in _STABLE.split()},
    **{f"dtype_{name}": f"aoti_torch_dtype_{name}" for name in dtypes.NAMES},
    "to_python": "_Z16THPVariable_WrapRKN2at10TensorBaseE",
    "is_key_excluded": "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE",
    "set_key_excluded": "_ZN3c104impl29tls_set_dispatch_key_excludedENS_11DispatchKeyEb",
}
_library = ctypes.CDLL(LIBRARY)
_refusals = {name: _lacking(each) for name, each in _SYMBOLS.items() if not hasattr(_library, each)}


def address_of(name: str) -> int | None:
    """That of a function, by our name for it."""
    if name in _refusals:
        _refusals[name]()
    return ctypes.cast(_library[_SYMBOLS[name]], ctypes.c_void_p).value
