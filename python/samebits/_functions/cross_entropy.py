"""The cross-entropy loss."""

from samebits._core.types import Array
from samebits._functions.calls import call


def cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """−Σ weight · target · log_softmax(input) over the classes, in one pass over the logits.

    Args:
        input: Floating logits: (C,), (N, C) or (N, C, ...).
        target: int64 or int32 classes, in the input's shape without C. Or probabilities, in the
            input's shape and dtype.
        weight: (C,), with no gradient. The mean over classes divides by the sum of their weights.
        size_average: False is torch's old way to say `reduction="sum"`.
        ignore_index: A class whose rows have no loss and no gradient, and do not count in a mean.
        reduce: False is torch's old way to say `reduction="none"`.
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of each target that is spread evenly over all classes.

    Raises:
        Error: An IndexError too, for a class out of range. To check them, a call on a GPU waits for
            the stream.

    Example:
        >>> samebits.cross_entropy(np.zeros((3, 2)), np.array([0, 1, -100])).item()
        0.6931471805599453
    """
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    result: Array = call(
        "cross_entropy", input, target, weight, ignore_index, reduction, label_smoothing
    )
    return result
