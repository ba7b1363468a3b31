"""The memory format that torch gives a result."""

from torch import Tensor


def is_channels_last(tensor: Tensor) -> bool:
    """Whether torch takes an image or a volume for channels-last. It need not be dense."""
    strides = tensor.stride()
    if len(strides) not in (4, 5) or not 0 < strides[1] <= strides[-1]:
        return False
    shape, least = tensor.shape, 0
    for dim in (1, *range(len(shape) - 1, 1, -1), 0):
        # One pixel of one channel is in both formats, and counts as row-major.
        if shape[dim] == 0 or strides[dim] < least or (dim == 0 and least == strides[1]):
            return False
        least = strides[dim] * shape[dim]
    return True
