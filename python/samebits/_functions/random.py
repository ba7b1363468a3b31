"""Random numbers. Each call takes one key, which fixes every element by its position."""

import operator
import struct
import sys
from typing import Any

import numpy as np

from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._core.types import Array
from samebits._functions import factory
from samebits._functions.calls import call, call_into

_STATE = struct.Struct("<QQ")


class Generator:
    """A seed and a count of draws, for random numbers that do not depend on torch's generator.

    It serves every device, and needs no torch. It can be pickled and copied. Activation
    checkpointing does not rewind it, as it does torch's own.

    Example:
        >>> generator = samebits.Generator().manual_seed(7)
        >>> state = generator.get_state()
        >>> first = samebits.rand(3, generator=generator)
        >>> torch.equal(first, samebits.rand(3, generator=generator.set_state(state)))
        True
    """

    __module__ = "samebits"

    def __init__(self) -> None:
        self._seed = 0
        self._draws = 0

    def manual_seed(self, seed: int) -> "Generator":
        """Starts afresh from a seed, and returns the generator. A negative seed has 2⁶⁴ added."""
        if not hasattr(seed, "__index__"):
            raise BadTypeError(f"Generator: seed must be an integer, got {type(seed).__name__}")
        if not -(1 << 63) <= seed < 1 << 64:
            raise BadValueError(f"Generator: seed must fit 64 bits, got {seed}")
        self._seed, self._draws = operator.index(seed) % (1 << 64), 0
        return self

    def initial_seed(self) -> int:
        """The last seed that was given, or 0."""
        return self._seed

    def get_state(self) -> bytes:
        """16 bytes: the seed and the number of draws so far, as little-endian uint64."""
        return _STATE.pack(self._seed, self._draws)

    def set_state(self, new_state: bytes) -> "Generator":
        """Goes back to what `get_state` returned, and returns the generator."""
        if not isinstance(new_state, bytes) or len(new_state) != _STATE.size:
            raise BadValueError("Generator: the state must be the 16 bytes that get_state returns")
        self._seed, self._draws = _STATE.unpack(new_state)
        return self

    def __getstate__(self) -> bytes:
        return self.get_state()

    def __setstate__(self, state: bytes) -> None:
        self.set_state(state)

    def _next_key(self) -> list[int]:
        """The seed and the stream, as the int64 with their bits."""
        key = [(word + (1 << 63)) % (1 << 64) - (1 << 63) for word in (self._seed, self._draws)]
        self._draws = (self._draws + 1) % (1 << 64)
        return key


def draw_key(name: str, generator: Any, for_torch: bool) -> Any:
    """The next key of a generator or of torch's: a tensor if `for_torch`, and else an array."""
    if isinstance(generator, Generator) and not for_torch:
        return np.array(generator._next_key(), np.int64)
    try:
        import torch

        import samebits._torch.random as glue
    except ImportError as error:
        raise Error(
            f"{name}: torch is not installed; give a samebits.Generator and use NumPy's types"
        ) from error
    if isinstance(generator, Generator):
        glue.refuse_capture(name)
        return torch.tensor(generator._next_key(), dtype=torch.int64, device="cpu")
    if generator is not None and not (
        isinstance(generator, torch.Generator) and generator.device.type == "cpu"
    ):
        raise BadTypeError(
            f"{name}: generator must be a samebits.Generator or a torch.Generator on the CPU, "
            f"got {generator!r}"
        )
    key = glue.draw_key(name, generator)
    return key if for_torch else key.numpy()


def _shape(name: str, sizes: tuple[Any, ...], size: Any) -> Any:
    if bool(sizes) == (size is not None):
        raise BadTypeError(f"{name}: give the shape once, as integers or as a sequence of them")
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        return sizes[0]
    return sizes or size


def _create(
    name: str, shape: Any, scalars: Any, generator: Any, out: Any, dtype: Any, *options: Any
) -> Any:
    chosen = getattr(out, "dtype", None) if dtype is None else dtype
    for_numpy = isinstance(chosen, np.dtype) or (type(chosen) is type and chosen is not float)
    key = draw_key(name, generator, not for_numpy)
    return factory.create(name, (key, shape, *scalars), out, dtype, *options)


def rand(
    *sizes: Any,
    size: Any = None,
    generator: Any = None,
    out: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """Uniform numbers in [0, 1): multiples of 2⁻²⁴ in float32, and of 2⁻⁵³ in float64.

    Half precision has the nearest to float32's that is below 1.

    Args:
        *sizes: The shape, as integers or as one sequence of them.
        size: That sequence, by name instead.
        generator: A `Generator`, or a torch.Generator on the CPU. By default it is torch's own CPU
            generator on every device, which `torch.manual_seed` seeds.
        out: Where to write the result, instead of a new array.
        dtype: A floating one: torch's for a tensor, or NumPy's for an array.
        layout: torch.strided, if given.
        device: It changes no bit.
        requires_grad: As in torch.

    Raises:
        Error: While a CUDA graph is being captured, since each replay would repeat the numbers.

    Example:
        >>> samebits.rand(2, generator=samebits.Generator(), dtype=np.float32).tolist()
        [0.3990464210510254, 0.8805201649665833]
    """
    shape = _shape("rand", sizes, size)
    return _create("rand", shape, (0.0, 1.0), generator, out, dtype, layout, device, requires_grad)


def randn(
    *sizes: Any,
    size: Any = None,
    generator: Any = None,
    out: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """Standard normal numbers: the quantiles of those of `rand`, which has the arguments.

    They reach ±5.4 in float32, and ±8.3 in float64.

    Example:
        >>> _ = torch.manual_seed(0)
        >>> round(samebits.randn(100_000).std().item(), 1)
        1.0
    """
    shape, scalars = _shape("randn", sizes, size), (0.0, 1.0, None, None)
    return _create("randn", shape, scalars, generator, out, dtype, layout, device, requires_grad)


def _needs_grad(tensor: Any) -> bool:
    import samebits._torch.calls as glue

    return glue.needs_grad([tensor])


def dropout(
    input: Array,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Any = None,
) -> Array:
    """Multiplies each element by 0 with probability p, and else by 1 / (1 − p).

    No mask is stored: backward makes it again from the key.

    Args:
        input: Floating, of any shape.
        p: In [0, 1].
        training: If False, or if p is 0, the input itself is returned and nothing is drawn.
        inplace: Whether to write the result to `input`, and return that.
        generator: As in `rand`.

    Example:
        >>> samebits.dropout(np.ones(4, np.float32), generator=samebits.Generator()).tolist()
        [0.0, 2.0, 2.0, 2.0]
    """
    if not (isinstance(p, int | float | np.floating) and 0 <= p <= 1):
        raise BadValueError(f"dropout: p must lie in [0, 1], got {p!r}")
    if not training or p == 0:
        return input
    torch = sys.modules.get("torch")
    for_torch = torch is not None and isinstance(input, torch.Tensor)
    key = draw_key("dropout", generator, for_torch)
    result: Any
    if not inplace:
        result = call("dropout", input, key, p)
    elif for_torch and _needs_grad(input):
        result = input.copy_(call("dropout", input, key, p))  # type: ignore[attr-defined]
    else:
        result = call_into(input, "dropout", input, key, p)
    return result  # type: ignore[no-any-return]
