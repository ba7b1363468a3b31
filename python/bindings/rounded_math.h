// The C library's functions of doubles, built from IEEE operations alone.
//
// Each works with about 100 bits and rounds once, so its error is below 0.5 + 2^-30 ULP. The
// arguments must be finite and not zero. The result is NaN at a pole and outside the domain.
#pragma once

namespace samebits::rounded {

double exp(double x);
double exp2(double x);
double expm1(double x);
double log(double x);
double log2(double x);
double log10(double x);
double log1p(double x);
double pow(double x, double y);
double cbrt(double x);
double hypot(double x, double y);

double sin(double x);
double cos(double x);
double tan(double x);
double asin(double x);
double acos(double x);
double atan(double x);
double atan2(double y, double x);

double sinh(double x);
double cosh(double x);
double tanh(double x);
double asinh(double x);
double acosh(double x);
double atanh(double x);

double erf(double x);
double erfc(double x);

}  // namespace samebits::rounded
