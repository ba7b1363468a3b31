"""Bessel functions."""

from samebits._lowerings.comparisons import is_infinite
from samebits._lowerings.formulas import Formula, where
from samebits._lowerings.table import lowers

lowers("i0 special_modified_bessel_i0")(Formula(lambda x: x.i0(0)))
lowers("special_i1 special_modified_bessel_i1")(Formula(lambda x: x.i1(0)))
lowers("special_i0e")(Formula(lambda x: x.i0(1)))
lowers("special_i1e")(Formula(lambda x: x.i1(1)))
lowers("special_spherical_bessel_j0")(
    Formula(lambda x: where(is_infinite(x), 0, where(x, x.sin() / x, 1)))
)
