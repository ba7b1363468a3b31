"""What takes the place of torch's operators. Each module enters its own in the table."""

from samebits._lowerings import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    borrowed,
    filling,
    layers,
    ordering,
    passing,
    products,
    random,
    recurrent,
    reductions,
    scattering,
)
