"""The plain tensor inside one of torch.distributed's, which have no memory of their own."""

from typing import Any


def local(tensor: Any) -> Any:
    """This rank's part of a DTensor, or a functional collective's result. Any other is itself."""
    if hasattr(tensor, "placements"):
        tensor = tensor.to_local()
    return tensor.trigger_wait() if hasattr(tensor, "trigger_wait") else tensor
