"""A copy has its input's bytes."""


def check(case, result):
    source = case.arguments()[0]
    assert (result.dtype, result.shape) == (source.dtype, source.shape)
    assert result.tobytes() == source.tobytes()
