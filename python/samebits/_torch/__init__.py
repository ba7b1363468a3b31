"""Makes the operators known to torch: to autograd, and as `torch.ops.samebits`."""

from samebits._torch import (  # noqa: F401
    basic,
    elementwise,
    matmul,
    random,
    recurrent,
    reductions,
    rows,
)
from samebits._torch.operators import call_autograd, call_into, call_library

__all__ = ["call_autograd", "call_into", "call_library"]
