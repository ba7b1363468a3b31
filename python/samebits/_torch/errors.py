"""The exceptions, as they are once torch has been imported."""

import torch

from samebits._core import errors


class OutOfMemoryError(errors.OutOfMemoryError, torch.OutOfMemoryError):
    """An allocation failed. Batch-size finders catch torch's class, or look for its words."""

    def __init__(self, message: str) -> None:
        on_gpu = " on cuda" in message and not message.startswith("CUDA")
        super().__init__(f"CUDA out of memory. {message}" if on_gpu else message)


BY_KIND = tuple(
    OutOfMemoryError if each is errors.OutOfMemoryError else each for each in errors.BY_KIND
)
