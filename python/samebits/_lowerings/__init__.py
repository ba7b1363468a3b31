"""What each ATen operator means, in a few lines over the primitives. A module enters its own.

table     the one table of operators
formulas  elementwise expressions, which become map programs
pairs     the same for complex numbers, as pairs of real ones
operands  dtypes and their conversions
refusals  the arguments that torch refuses, and so do we
passing   the operators that are left to torch
"""

from samebits._lowerings import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    bags,
    batch_norm,
    bessel,
    comparisons,
    complex_arithmetic,
    complex_functions,
    complex_products,
    complex_reductions,
    convolution,
    ctc,
    distances,
    distributions,
    exponential,
    filling,
    floats,
    fourier,
    histograms,
    losses,
    margins,
    normalization,
    order_statistics,
    ordering,
    passing,
    polynomials,
    pooling,
    products,
    random,
    recurrent,
    reductions,
    reflections,
    resampling,
    sampling,
    scaling,
    scattering,
    segments,
    sets,
    solving,
    special,
    spectra,
    tapers,
    trigonometry,
)
