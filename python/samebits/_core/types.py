"""Names for annotations."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np
    import torch

# A torch tensor or a NumPy array. A function returns the kind that it was given.
Array = TypeVar("Array", "torch.Tensor", "np.ndarray[Any, Any]")
