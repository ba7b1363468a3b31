"""Makes the operators known to torch: to autograd, and as `torch.ops.samebits`."""

from samebits._torch import elementwise, matmul, random, recurrent, reductions, rows  # noqa: F401
from samebits._torch.operators import call_autograd, call_into, call_library

__all__ = ["call_autograd", "call_into", "call_library"]
