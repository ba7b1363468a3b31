"""The operators for which one of torch's own definitions gives one order on every device."""

from typing import Any

from samebits._core.errors import BadValueError
from samebits._lowerings.table import NotCoveredError, replaces


@replaces(
    """
    binary_cross_entropy_backward celu dist glu glu_backward
    hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh_backward huber_loss
    huber_loss_backward leaky_relu_backward log_sigmoid_backward log_sigmoid_forward logaddexp
    logit logit_backward logsumexp mish mish_backward mse_loss mse_loss_backward nan_to_num
    native_dropout_backward native_group_norm native_group_norm_backward
    smooth_l1_loss smooth_l1_loss_backward
    softplus softplus_backward threshold trace unfold_backward xlogy _prelu_kernel
    _prelu_kernel_backward _safe_softmax binary_cross_entropy_with_logits
    """,
    borrowed=True,
)
def _decompose(op: Any, *args: Any, **kwargs: Any) -> Any:
    from torch._decomp import decomposition_table  # Which takes a while, and few models need.

    if op not in decomposition_table:
        raise NotCoveredError("in this form")
    return decomposition_table[op](*args, **kwargs)


@replaces("binary_cross_entropy", borrowed=True)
def _binary_cross_entropy(op: Any, *args: Any, **kwargs: Any) -> Any:
    """With the check that torch's kernel makes, and its decomposition leaves out."""
    if not all(((each >= 0) & (each <= 1)).all() for each in args[:2]):
        raise BadValueError("binary_cross_entropy: input and target must lie in [0, 1]")
    return _decompose(op, *args, **kwargs)
