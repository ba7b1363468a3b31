"""The samples of torch's OpInfo database, and harder ones that are derived from them.

Stock torch makes them from fixed seeds, so they are the same from run to run on one machine.
"""

import functools
import itertools
import math
import random

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo
from torch.utils._pytree import tree_leaves

DTYPES = (torch.float32, torch.float64, torch.int64, torch.bool)
# A kernel divides this many elements among threads.
LARGE = 110_000
# They return uninitialised memory, take sparse tensors, or need a GPU.
_LEFT_OUT = ("empty", "resize_", "sparse", "jiterator", "_scaled_mm", "_attention_forward")
_LEFT_OUT += ("meshgrid",)  # Its samples come in the order of a set of strings.
# The work grows with the square of an input, though no result does. For cumprod, it is that of
# the second derivative where there are zeros.
_QUADRATIC = ("attention", "combinations", "linear_cross_entropy", "multi_dot", "masked.cumprod")


def operators():
    return [
        op
        for op in op_db
        if op.name.endswith("multi_head_attention_forward")
        or not any(word in op.name for word in _LEFT_OUT)
    ]


def seed(number):
    """torch.manual_seed would also note a stack trace for each kind of GPU, which is slow."""
    torch.default_generator.manual_seed(number)
    np.random.seed(number)
    random.seed(number)


def tensors(nest):
    if isinstance(nest, SampleInput):
        nest = (nest.input, nest.args, nest.kwargs)
    return [each for each in tree_leaves(nest) if isinstance(each, torch.Tensor)]


def call(function, sample, **more):
    return function(sample.input, *sample.args, **sample.kwargs, **more)


def describe(sample):
    def brief(x):
        if isinstance(x, torch.Tensor):
            return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
        return f"[{', '.join(map(brief, x))}]" if isinstance(x, list | tuple) else repr(x)

    options = [f"{name}={brief(x)}" for name, x in sample.kwargs.items()]
    return ", ".join([*map(brief, (sample.input, *sample.args)), *options])[:160]


@functools.cache
def _weights():
    return np.random.default_rng(0).random(2**18) * 4 - 2


def pulled_back(results, inputs, again=False):
    """The gradients of a fixed combination of the results."""
    results = [
        torch.view_as_real(y.resolve_conj()) if y.is_complex() else y
        for y in tensors(results)
        if y.requires_grad
    ]
    if not results:
        return ()
    weights = [
        torch.from_numpy(np.resize(_weights()[i : i + y.numel() + 1], y.shape)).to(y.dtype)
        for i, y in enumerate(results)
    ]
    return torch.autograd.grad(results, inputs, weights, create_graph=again, allow_unused=True)


def mapped(sample, function, grad=True):
    """The sample with a function of each tensor. If `grad`, the same ones need a gradient."""

    def leaf(x):
        if not isinstance(x, torch.Tensor):
            return x
        y = function(x.detach())
        return y.requires_grad_(
            grad and x.requires_grad and (y.is_floating_point() or y.is_complex())
        )

    result = sample.transform(leaf)
    result.name = sample.name
    return result


def copied(x):
    """Unlike `clone`, this keeps the gaps and the overlaps of a view."""
    if x.layout is not torch.strided:
        return x.clone()
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def column_major(x):
    reverse = tuple(reversed(range(x.ndim)))
    return x.permute(reverse).contiguous().permute(reverse)


def _spaced(x):
    return torch.stack([torch.zeros_like(x), x], -1)[..., 1]


def given(op, dtype, grad=True):
    """OpInfo's own samples, made one at a time."""
    grad = grad and op.supports_autograd and dtype.is_floating_point
    seed(0)
    samples = iter(op.sample_inputs_func(op, "cpu", dtype, grad))
    for number in itertools.count():
        seed(number)
        if (sample := next(samples, None)) is None:
            return
        yield sample


def _spread(samples, count):
    """At most `count` of them, from the last to the first."""
    return samples[::-1][:: max(1, math.ceil(len(samples) / count))]


def _special_values(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype == torch.int64:
        return torch.tensor([0, 1, -1, 2, -3, 63, 2**24 + 1, -(2**53) - 1, 2**63 - 1])
    info = torch.finfo(dtype)
    sizes = [0, info.tiny * info.eps, info.tiny / 3, info.tiny, info.eps, 0.5, 1, 2, 3, 6, 20.5]
    sizes += [89, 710, 2**24 + 2, math.sqrt(info.max) * 2, info.max, math.inf]
    sizes = torch.tensor(sizes, dtype=dtype)
    return torch.cat([sizes, -sizes, torch.tensor([math.nan], dtype=dtype)])


def _sprinkled(x, share):
    if not x.is_floating_point():
        return x
    values = _special_values(x.dtype)
    return torch.where(torch.rand(x.shape) < share, values[torch.randint(len(values), x.shape)], x)


def _all_special(op, dtype):
    """Each special value, and each pair of them, for an elementwise operator."""
    values = _special_values(dtype)
    grad = op.supports_autograd and dtype.is_floating_point
    if isinstance(op, UnaryUfuncInfo):
        options = op.sample_kwargs("cpu", dtype, values)[0]
        yield SampleInput(values.requires_grad_(grad), kwargs=options)
    elif isinstance(op, BinaryUfuncInfo):
        a, b = (
            x.clone().requires_grad_(grad) for x in torch.meshgrid(values, values, indexing="ij")
        )
        options = op.sample_kwargs("cpu", dtype, a)[0]
        yield SampleInput(a, args=(b,), kwargs=options)
        if op.supports_rhs_python_scalar:
            for number in values.tolist():
                yield SampleInput(a[:, 0], args=(number,), kwargs=options)


def _stretched(sample, size, factor):
    """Each dim of `size` is repeated `factor` times, and the repeats of a float are told apart."""

    def stretch(x):
        x = x.repeat([factor if n == size else 1 for n in x.shape]) if x.ndim else x
        return x * (1 - torch.rand_like(x) / 4) if x.is_floating_point() else x

    return mapped(sample, stretch)


def _enlarged(op, sample, elements, turn):
    """The sample with about that many elements in its largest tensor, if its shapes allow it."""

    def sizes(sample):
        sample = mapped(sample, copied, grad=False)
        results = call(op, sample)
        return [max(1, x.numel()) for x in tensors(sample) + tensors(results)]

    shape = list(dict.fromkeys(n for x in tensors(sample) for n in x.shape if n > 1))
    for size in shape[turn % max(1, len(shape)) :] + shape:
        try:
            pairs = list(zip(sizes(sample), sizes(_stretched(sample, size, 2)), strict=True))
        except (RuntimeError, ValueError, IndexError, AssertionError):
            continue  # The size is also given as a number, or is that of a list of results.
        factors = [(elements / a) ** (1 / math.log2(b / a)) for a, b in pairs if b >= 2 * a]
        if factors:
            return _stretched(sample, size, math.ceil(min(factors)))
    return None


def _retyped(sample, position, dtype):
    positions = itertools.count()
    return mapped(sample, lambda x: x.to(dtype) if next(positions) == position else x)


def derived(op, dtype, samples):
    """Pairs of a kind and a sample: other layouts, mixed dtypes, special values, large tensors."""
    samples = [each for each in samples if any(x.numel() > 1 for x in tensors(each))]
    floating = dtype.is_floating_point
    for sample in _spread(samples, 6 if floating else 2):
        yield "transposed", mapped(sample, column_major)
        yield "spaced", mapped(sample, _spaced)
    several = [each for each in samples if sum(x.dtype == dtype for x in tensors(each)) > 1]
    for sample, other in itertools.product(_spread(several, 2), DTYPES):
        places = [i for i, x in enumerate(tensors(sample)) if x.dtype == dtype != other]
        for position in places[:3]:
            yield "mixed", _retyped(sample, position, other)
    for sample in _all_special(op, dtype):
        yield "special", sample
    for turn, sample in enumerate(_spread(samples, 6) if floating else ()):
        seed(turn)
        longer = _enlarged(op, sample, 2000, turn) or sample
        yield "special", mapped(longer, lambda x, share=(0.6, 0.03)[turn % 2]: _sprinkled(x, share))
    count = 1 if isinstance(op, UnaryUfuncInfo) or dtype != torch.float32 else 4
    elements = 4000 if any(word in op.name for word in _QUADRATIC) else LARGE
    made = 0
    for turn, sample in enumerate(_spread(samples, 4) + _spread(samples, 11)):
        seed(turn)
        if made < count and (large := _enlarged(op, sample, elements, turn)) is not None:
            made += 1
            yield "large", mapped(large, column_major) if made == 3 else large
