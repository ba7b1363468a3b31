"""The arguments that torch refuses though a lowering could take them, by the kind of fault.

Code that is written inside the mode then runs outside it too.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._lowerings.operands import HALVES, is_inexact
from samebits._torch.calls import RECORDING

# It takes the operator's name, its positional arguments and its named ones.
Check = Callable[[str, Sequence[Any], dict[str, Any]], None]

# Those that run before a lowering. A name without a last underscore holds in place too.
CHECKS: dict[str, list[Check]] = {}

# Their `out` must have the dtype of the result. Any other's may be wider.
EXACT_OUTS = frozenset(
    """
    abs addbmm addmm addmv amax amin aminmax argmax argmin baddbmm bmm bucketize ceil dot floor frac
    gather gelu histc index_add index_copy isneginf isposinf lerp linalg_vector_norm linear
    log_sigmoid_forward log_softmax matmul max min mm multinomial mv nan_to_num neg nonzero round
    scatter scatter_add scatter_reduce searchsorted sgn sign signbit softmax softplus sort topk
    trunc vdot where _log_softmax _softmax
    complex cummax cummin frexp hardshrink heaviside histogram index_reduce isin kthvalue
    linalg_cross median mode nanmedian polar renorm softshrink
    """.split()  # noqa: SIM905
)

# What these write may be an input, but not a part of one. So it is for all that torch tags as
# pointwise.
WRITE_APART = frozenset(
    """
    addbmm addmm addmv addr baddbmm cumprod cumsum gelu index_add index_copy scatter scatter_add
    index_reduce scatter_reduce softplus where
    """.split()  # noqa: SIM905
)

_LARGEST = torch.finfo(torch.float32).max


def _checks(names: str) -> Callable[[Check], Check]:
    def decorate(check: Check) -> Check:
        for name in names.split():
            CHECKS.setdefault(name, []).append(check)
        return check

    return decorate


def _dtypes(values: Iterable[Any]) -> list[torch.dtype]:
    return [each.dtype for each in values if isinstance(each, Tensor)]


def _listed(dtypes: Iterable[torch.dtype]) -> str:
    return " and ".join(map(name_of, dict.fromkeys(dtypes)))


def _floating(places: slice) -> Check:
    """Some tensor in these places must be floating."""

    def check(name: str, args: Sequence[Any], _: Any) -> None:
        dtypes = _dtypes(args[places])
        if dtypes and not any(map(is_inexact, dtypes)):
            raise BadTypeError(f"{name}: expected a floating tensor, got {_listed(dtypes)}")

    return check


@_checks(
    """
    binary_cross_entropy binary_cross_entropy_with_logits binomial cauchy celu elu frac frexp gelu
    glu hardshrink hardsigmoid hardswish histogram huber_loss leaky_relu lerp linalg_vecdot
    log_normal log_sigmoid_forward logcumsumexp mish multi_margin_loss
    multilabel_margin_loss_forward nll_loss_forward nll_loss2d_forward poisson renorm
    rrelu_with_noise segment_reduce silu soft_margin_loss softplus softshrink _cdist_forward
    _ctc_loss _dirichlet_grad _histogramdd_bin_edges _histogramdd_from_bin_tensors _logcumsumexp
    _pdist_forward _prelu_kernel _sample_dirichlet _standard_gamma _standard_gamma_grad
    """
)
def _floating_input(name: str, args: Sequence[Any], _: Any) -> None:
    if not is_inexact(args[0].dtype):
        raise BadTypeError(f"{name}: input must be floating, got {name_of(args[0].dtype)}")


_checks("dist hypot igamma igammac logaddexp logaddexp2 mse_loss nextafter normal smooth_l1_loss")(
    _floating(slice(2))
)
_checks("binary_cross_entropy_with_logits")(_floating(slice(1, 2)))
_checks("addcdiv")(_floating(slice(1, 3)))


@_checks("bernoulli")
def _floating_chances(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """They are the input, unless that is written in place or others follow it."""
    _floating(slice(int(name.endswith("_") or len(args) > 1), 2))(name, args, kwargs)


def _alike(*places: int) -> Check:
    """The tensors in these places must have one dtype."""

    def check(name: str, args: Sequence[Any], _: Any) -> None:
        dtypes = _dtypes([args[place] for place in places if place < len(args)])
        if len(set(dtypes)) > 1:
            raise BadTypeError(f"{name}: the tensors must have one dtype, got {_listed(dtypes)}")

    return check


_checks("allclose binary_cross_entropy heaviside linalg_vecdot _cdist_forward")(_alike(0, 1))
_checks("nll_loss_forward nll_loss2d_forward")(_alike(0, 2))
_checks("binomial _standard_gamma_grad")(_alike(0, 1))
_checks("_dirichlet_grad")(_alike(0, 1, 2))
_checks("index_add")(_alike(0, 3))
_checks("multi_margin_loss")(_alike(0, 4))


@_checks("native_group_norm")
def _alike_but_for_half_input(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    _alike(0, 1, 2)(name, args[1:3] if args[0].dtype in HALVES else args, kwargs)


@_checks("lerp")
def _alike_but_for_one_weight(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    _alike(0, 1, 2)(name, args if getattr(args[2], "ndim", 0) else args[:2], kwargs)


@_checks(
    """
    addbmm addcdiv addcmul addmm addmv addr baddbmm celu clamp clamp_max clamp_min constant_pad_nd
    elu fill full full_like hardtanh index_add index_fill leaky_relu lerp masked_fill new_full
    scalar_tensor scatter softplus threshold
    """
)
def numbers_fit(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """No finite number may become an infinity as it is rounded to the dtype of the call."""
    values = (*args, *kwargs.values())
    for number in values:
        if type(number) is float and _LARGEST < abs(number) < math.inf:
            dtypes = [kwargs["dtype"]] if kwargs.get("dtype") else _dtypes(values)
            dtypes = dtypes or [torch.get_default_dtype()]
            if torch.float32 in dtypes and torch.float64 not in dtypes:
                raise BadValueError(f"{name}: the value {number} does not fit float32")


# These store a number as it is, so in half precision it must fit that.
STORE_NUMBERS = frozenset(
    """
    clamp clamp_max clamp_min constant_pad_nd fill full full_like hardtanh index_fill masked_fill
    new_full scatter threshold
    """.split()  # noqa: SIM905
)


def numbers_fit_half(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """As `numbers_fit`, for a call with an argument in half precision."""
    dtype: Any = kwargs.get("dtype") or getattr(kwargs.get("out", args[0]), "dtype", None)
    for number in args if dtype in HALVES else ():
        if type(number) in (int, float) and torch.finfo(dtype).max < abs(number) < math.inf:
            raise BadValueError(f"{name}: the value {number} does not fit {name_of(dtype)}")


@_checks("fill index_fill masked_fill")
def _one_value(name: str, args: Sequence[Any], _: Any) -> None:
    if dims := getattr(args[-1], "ndim", 0):
        raise BadValueError(f"{name}: the value to fill with must have no dims, got {dims}")


def _is_dense(tensor: Tensor) -> bool:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return sum((size - 1) * stride for size, stride in steps) + 1 == tensor.numel() > 0


def refuse_overlap(name: str, target: Tensor, inputs: Iterable[Any], whole: bool = False) -> None:
    """Raises if the target shares a part of an input's memory, or with `whole` even all of it.

    As in torch, tensors with gaps between their elements are not looked into.
    """
    if RECORDING.recorder is not None:  # A program reads all before it writes.
        return
    for each in inputs:
        if (
            isinstance(each, Tensor)
            and -each.nbytes < (offset := each.data_ptr() - target.data_ptr()) < target.nbytes
            and (whole or offset or each.nbytes != target.nbytes or not _in_step(each, target))
            and each.untyped_storage() is target.untyped_storage()
            and _is_dense(each)
            and _is_dense(target)
        ):
            raise BadValueError(
                f"{name}: the tensor to be written shares memory with an input; clone that first"
            )


def _in_step(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors on the same memory have each element in the same place."""
    return a.squeeze().stride() == b.squeeze().stride()


@_checks("cat stack")
def _joined_apart(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    if (out := kwargs.get("out")) is not None:
        if any(each is out for each in args[0]):
            raise BadValueError(f"{name}: out must not be one of the inputs")
        refuse_overlap(name, out, args[0], whole=True)


@_checks("index_add_ index_copy_ index_reduce_ scatter_ scatter_add_")
def _not_expanded(name: str, args: Sequence[Any], _: Any) -> None:
    steps = zip(args[0].shape, args[0].stride(), strict=True)
    if args[0].numel() and any(size > 1 and stride == 0 for size, stride in steps):
        raise BadValueError(
            f"{name}: several elements of the tensor to be written share their memory, as after"
            " expand; clone it first"
        )
