"""NumPy's flip and roll, on the bytes."""

import numpy as np


def check(case, result):
    source, *rest = case.arguments()
    if case.operator == "flip":
        expected = np.flip(source, rest[0]) if source.ndim else source
    else:
        expected = np.roll(source, rest[0], rest[1] or None)
    assert (result.dtype, result.shape) == (source.dtype, source.shape)
    assert result.tobytes() == expected.tobytes()
