#include "python/bindings/rounded_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/trigonometry.h"
#include "samebits/numerics/two_part.h"

// Of <cmath>, this file calls only what is exact: fma, sqrt, and the functions of signs and
// exponents.
namespace samebits::rounded {
namespace {

using numerics::exact_product;
using numerics::exact_sum;
using Limits = std::numeric_limits<double>;
using Wide = numerics::TwoPart<double>;

constexpr double kNan = Limits::quiet_NaN();
constexpr Wide kOne = {1, 0};
constexpr Wide kLn2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
constexpr Wide kLn10 = {0x1.26bb1bbb55516p1, -0x1.f48ad494ea3e9p-53};
constexpr Wide kHalfPi = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};
constexpr Wide kRootPi = {0x1.c5bf891b4ef6bp0, -0x1.618f13eb7ca89p-54};

// ---- Numbers in two parts ----

Wide wide(double x) { return {x, 0}; }
Wide times(Wide a, double power_of_two) { return {a.high * power_of_two, a.low * power_of_two}; }
// With the low part below half a unit of the high one, as it is not after a cancellation.
Wide tidy(Wide a) { return exact_sum(a.high, a.low); }
Wide operator-(Wide a, Wide b) { return tidy(a + times(b, -1)); }
double nearest(Wide a) { return a.high + a.low; }

Wide operator/(Wide a, Wide b) {
  const double quotient = a.high / b.high;
  const double rest = std::fma(-quotient, b.high, a.high) + (a.low - quotient * b.low);
  return {quotient, rest / b.high};
}

Wide root(Wide a) {
  const double r = std::sqrt(a.high);
  return {r, r == 0 ? 0 : (std::fma(-r, r, a.high) + a.low) / (r + r)};
}

// a 2^n. A subnormal result is rounded once too.
double nearest(Wide a, int n) {
  a = tidy(a);
  const double y = std::ldexp(a.high, n);
  if (std::abs(y) > Limits::min()) return y;
  const double lost = a.high - std::ldexp(y, -n);
  const bool is_false_tie = std::abs(lost) == std::ldexp(1.0, -1075 - n) && lost * a.low > 0;
  return is_false_tie ? y + std::copysign(Limits::denorm_min(), lost) : y;
}

// An odd function with the slope 1 at zero, given its values above zero.
template <class Function>
double odd(double x, const Function& function) {
  return std::abs(x) < 0x1p-60 ? x : std::copysign(function(std::abs(x)), x);
}

// ---- Series ----

using Coefficients = std::array<Wide, 46>;

template <class Next>
Coefficients tabulate(const Next& next) {
  Coefficients table = {kOne};
  for (size_t k = 1; k < table.size(); ++k) table[k] = tidy(next(table[k - 1], wide(k)));
  return table;
}

const Coefficients kOverFactorial = tabulate([](Wide last, Wide k) { return last / k; });
const Coefficients kOverInteger = tabulate([](Wide, Wide k) { return kOne / k; });

// The sum of c[first + k stride] x^k over k < terms. The later terms are too small for two parts.
Wide series(Wide x, const Coefficients& c, int first, int stride, int terms) {
  Wide sum = {0, 0};
  int k = terms - 1;
  for (; 5 * k > 3 * terms; --k) sum.high = sum.high * x.high + c[first + k * stride].high;
  for (; k >= 0; --k) {
    const Wide product = exact_product(sum.high, x.high);
    sum = Wide{product.high, product.low + (sum.high * x.low + sum.low * x.high)} +
          c[first + k * stride];
  }
  return sum;
}

// atanh(s) if `sign` is 1, and atan(s) if it is -1, for |s| <= 0.2.
Wide inverse_tangent_series(Wide s, double sign) {
  return s * series(times(s * s, sign), kOverInteger, 1, 2, 22);
}

// ---- Exponentials and logarithms ----

// 2^n (1 + rest).
struct Exponential {
  int n;
  Wide rest;

  Wide value() const { return times(kOne + rest, std::ldexp(1.0, n)); }
  Wide less_one() const { return n == 0 ? rest : value() - kOne; }
  double rounded() const { return nearest(kOne + rest, n); }
};

Exponential exponential(Wide x) {
  constexpr double kPastTheRange = 800;
  if (std::abs(x.high) > kPastTheRange) x = wide(std::copysign(kPastTheRange, x.high));
  const double n = numerics::nearest_integer(x.high / kLn2.high);
  const Wide r = x - kLn2 * wide(n);
  return {static_cast<int>(n), r * series(r, kOverFactorial, 1, 1, 22)};
}

Wide log_near_one(Wide f) { return times(inverse_tangent_series(f / (wide(2) + f), 1), 2); }

Wide logarithm(Wide x) {
  const auto [n, f] = numerics::detail::split(x.high);
  return kLn2 * wide(n) + log_near_one(exact_sum(f, std::ldexp(x.low, -static_cast<int>(n))));
}

Wide log_of_one_plus(Wide x) {
  return std::abs(x.high) < 0.25 ? log_near_one(x) : logarithm(tidy(kOne + x));
}

// From here on, exp(-x) is nothing beside exp(x), and from the next, 1 beside x^2.
constexpr double kLargeExponent = 45;
constexpr double kLargeRoot = 0x1p60;

double half_exp(double x) {
  const Exponential e = exponential(wide(x));
  return nearest(kOne + e.rest, e.n - 1);
}

// ---- Angles ----

// sin(x + quarters pi / 2).
Wide sine(double x, int quarters) {
  const auto angle = numerics::detail::reduce_angle(x);
  const int64_t quadrant = (static_cast<int64_t>(angle.quarters) + quarters) & 3;
  const Wide r = tidy(angle.rest);
  const Wide square = times(r * r, -1);
  const Wide y = quadrant % 2 == 0 ? r * series(square, kOverFactorial, 1, 2, 14)
                                   : series(square, kOverFactorial, 0, 2, 14);
  return times(y, quadrant < 2 ? 1 : -1);
}

// For |t| <= 1.
Wide arctangent(Wide t) {
  for (int halving = 0; halving < 2; ++halving) t = t / (kOne + root(kOne + t * t));
  return times(inverse_tangent_series(t, -1), 4);
}

// That of the point (x, y), for y >= 0.
double angle_of(Wide x, Wide y) {
  if (y.high > std::abs(x.high)) return nearest(kHalfPi - arctangent(x / y));
  return nearest(arctangent(y / x) + times(kHalfPi, x.high < 0 ? 2 : 0));
}

Wide other_leg(double x) { return root(exact_sum(1.0, -x) * exact_sum(1.0, x)); }

// ---- The error function ----

constexpr double kErfTail = 2.5;

// erf(x) / x, for |x| < kErfTail, from the series whose terms are all positive.
Wide erf_over(double x) {
  const Wide square = exact_product(x, x);
  Wide sum = kOne;
  Wide term = kOne;
  for (int k = 1; term.high > 0x1p-110 * sum.high; ++k) {
    term = term * square / wide(k + 0.5);
    sum = sum + term;
  }
  return times(sum, 2) * exponential(times(square, -1)).value() / kRootPi;
}

// erfc(x), for x >= kErfTail, by Laplace's continued fraction.
Exponential erfc_of_tail(double x) {
  x = std::min(x, 28.0);  // Where it is 0 already.
  Wide fraction = wide(x);
  for (int k = 16 + static_cast<int>(750 / (x * x)); k > 0; --k) {
    fraction = wide(x) + wide(k * 0.5) / fraction;
  }
  const Exponential e = exponential(exact_product(-x, x));
  return {e.n - 6, times(kOne + e.rest, 64) / (fraction * kRootPi) - kOne};
}

Wide error_function(double x) {
  if (std::abs(x) < kErfTail) return wide(x) * erf_over(x);
  return times(kOne - erfc_of_tail(std::abs(x)).value(), std::copysign(1.0, x));
}

}  // namespace

double exp(double x) { return exponential(wide(x)).rounded(); }
double exp2(double x) { return exponential(kLn2 * wide(x)).rounded(); }

double expm1(double x) {
  if (std::abs(x) < 0x1p-60) return x;
  return x > 2 * kLargeExponent ? exp(x) : nearest(exponential(wide(x)).less_one());
}

double log(double x) { return x < 0 ? kNan : nearest(logarithm(wide(x))); }
double log2(double x) { return x < 0 ? kNan : nearest(logarithm(wide(x)) / kLn2); }
double log10(double x) { return x < 0 ? kNan : nearest(logarithm(wide(x)) / kLn10); }

double log1p(double x) {
  if (std::abs(x) < 0x1p-60) return x;
  return x <= -1 ? kNan : nearest(log_of_one_plus(wide(x)));
}

double pow(double x, double y) {
  if (y == 2) return x * x;
  if (y == -1) return 1 / x;
  if (y == 0.5) return std::sqrt(x);
  if (x < 0) {
    if (numerics::nearest_integer(y) != y) return kNan;
    return numerics::nearest_integer(y / 2) == y / 2 ? pow(-x, y) : -pow(-x, y);
  }
  const Exponential e = exponential(logarithm(wide(x)) * wide(y));
  // A power can lie exactly between two doubles, as 10^23 does. Dropping the bits that are only
  // error lets it go to the even one.
  Wide power = tidy(kOne + e.rest);
  constexpr double kShifter = 0x1.8p-35;
  power.low = (power.low + kShifter) - kShifter;
  return nearest(power, e.n);
}

double cbrt(double x) {
  return std::copysign(exponential(logarithm(wide(std::abs(x))) / wide(3)).rounded(), x);
}

double hypot(double x, double y) {
  const int n = std::max(std::ilogb(x), std::ilogb(y));
  x = std::ldexp(x, -n);
  y = std::ldexp(y, -n);
  return nearest(root(exact_product(x, x) + exact_product(y, y)), n);
}

double sin(double x) { return nearest(sine(x, 0)); }
double cos(double x) { return nearest(sine(x, 1)); }
double tan(double x) { return nearest(sine(x, 0) / sine(x, 1)); }

double asin(double x) {
  if (std::abs(x) > 1) return kNan;
  return odd(x, [](double a) { return angle_of(other_leg(a), wide(a)); });
}

double acos(double x) { return std::abs(x) > 1 ? kNan : angle_of(wide(x), other_leg(x)); }
double atan(double x) { return atan2(x, 1); }

double atan2(double y, double x) {
  if (x > 0 && std::ilogb(y) < std::ilogb(x) - 60) return y / x;
  const int n = std::max(std::ilogb(x), std::ilogb(y));
  return std::copysign(angle_of(wide(std::ldexp(x, -n)), wide(std::ldexp(std::abs(y), -n))), y);
}

double sinh(double x) {
  return odd(x, [](double a) {
    if (a > kLargeExponent) return half_exp(a);
    const Wide e = exponential(wide(a)).less_one();
    return nearest(e + e / (e + kOne)) / 2;
  });
}

double cosh(double x) {
  if (std::abs(x) > kLargeExponent) return half_exp(std::abs(x));
  const Wide e = exponential(wide(x)).value();
  return nearest(e + kOne / e) / 2;
}

double tanh(double x) {
  return odd(x, [](double a) {
    const Wide e = exponential(wide(2 * std::min(a, kLargeExponent))).less_one();
    return nearest(e / (e + wide(2)));
  });
}

double asinh(double x) {
  return odd(x, [](double a) {
    if (a > kLargeRoot) return nearest(logarithm(wide(a)) + kLn2);
    const Wide square = exact_product(a, a);
    return nearest(log_of_one_plus(wide(a) + square / (kOne + root(kOne + square))));
  });
}

double acosh(double x) {
  if (x < 1) return kNan;
  if (x > kLargeRoot) return asinh(x);
  const Wide above = exact_sum(x, -1.0);
  return nearest(log_of_one_plus(above + root(above * exact_sum(x, 1.0))));
}

double atanh(double x) {
  if (std::abs(x) >= 1) return kNan;
  return odd(
      x, [](double a) { return nearest(log_of_one_plus(wide(2 * a) / exact_sum(1.0, -a))) / 2; });
}

double erf(double x) {
  if (std::abs(x) >= kErfTail) return nearest(error_function(x));
  const int n = std::ilogb(x);
  return nearest(wide(std::ldexp(x, -n)) * erf_over(x), n);
}

double erfc(double x) {
  return x < kErfTail ? nearest(kOne - error_function(x)) : erfc_of_tail(x).rounded();
}

}  // namespace samebits::rounded
