"""What takes the place of torch's operators. Each module enters its own in the table."""

from samebits._mode.replacements import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    borrowed,
    filling,
    layers,
    ordering,
    products,
    random,
    recurrent,
    reductions,
    scattering,
)
