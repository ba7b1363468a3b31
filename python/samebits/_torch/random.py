"""Random numbers, for torch. A key is an argument, so only drawing one touches any state."""

import torch
from torch import Tensor

from samebits._core.errors import Error
from samebits._torch import private


def refuse_capture(name: str) -> None:
    """A key is chosen on the host, so a captured graph would replay the same numbers."""
    if torch.compiler.is_compiling():
        return
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
        raise Error(f"{name}: a CUDA graph cannot capture a draw of random numbers")


def _draw(name: str = "draw_key", generator: torch.Generator | None = None) -> Tensor:
    refuse_capture(name)
    return torch.randint(1 << 62, (2,), generator=generator, device="cpu")


def draw_key(name: str, generator: torch.Generator | None) -> Tensor:
    """Two integers from a CPU generator, by default torch's own."""
    if generator is None and torch.compiler.is_compiling():
        return torch.ops.samebits.draw_key.default()  # type: ignore[no-any-return]
    return _draw(name, generator)


# A compiler would replace torch.randint with a generator of its own. It leaves this one alone, and
# the effect keeps it from merging, dropping or reordering draws.
_DRAW_KEY = torch.library.custom_op(
    "samebits::draw_key",
    _draw,
    mutates_args=(),
    schema="() -> Tensor",
    tags=(torch.Tag.nondeterministic_seeded, torch.Tag.cudagraph_unsafe),
)
_DRAW_KEY.register_fake(lambda: torch.empty(2, dtype=torch.int64, device="cpu"))
_DRAW_KEY.register_effect(private.ORDERED_EFFECT)
