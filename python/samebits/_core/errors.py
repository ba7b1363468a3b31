"""The exceptions."""


class Error(RuntimeError):
    """What samebits raises: also a ValueError, TypeError, IndexError or MemoryError if that fits.

    The message names the operator, the argument, what was expected and what came.
    """

    __module__ = "samebits"


class BadValueError(Error, ValueError):
    """A shape, a device or a number that the operator cannot take."""


class BadTypeError(Error, TypeError):
    """A dtype, or an argument of the wrong kind."""


class BadIndexError(Error, IndexError):
    """A dim or an index out of range."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


# In the order of the core's ErrorKind.
BY_KIND = (BadValueError, BadTypeError, BadIndexError, Error, OutOfMemoryError)
