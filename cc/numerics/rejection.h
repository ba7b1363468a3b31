// Distributions that are drawn by rejection. Each formula is one attempt.
//
// Attempt t at element i takes the two float64 numbers u and v of block i + 2^48 t of the draw. So
// an element depends on its place, its parameters and the key, and on no other element.
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/incomplete_gamma.h"
#include "samebits/numerics/iteration.h"
#include "samebits/numerics/random.h"

namespace samebits::numerics {

inline constexpr int kElementBits = 48;
// Each attempt succeeds more often than not, so the counter has room to spare.
inline constexpr int kMostAttempts = 1 << (64 - kElementBits);

SAMEBITS_INLINE void draw_attempt(uint64_t seed, uint64_t stream, uint64_t element,
                                  uint64_t attempt, double& u, double& v) {
  uint64_t pairs[2];
  philox_block(seed, stream, element + (attempt << kElementBits), pairs);
  u = unit_uniform<double>(pairs[0]);
  v = unit_uniform<double>(pairs[1]);
}

namespace detail {

// From this mean on, a count is drawn by rejection.
inline constexpr double kLargeMean = 10;

// The first k at which the masses add up to u, in the lanes with a small mean. The first mass is
// given, and mass k + 1 is mass k times rate (n - k shrink) / (k + 1).
template <class V>
SAMEBITS_INLINE V invert_count(V mean, V u, V mass, V rate, V n, V shrink) {
  V left = select(mean < V(kLargeMean), u - mass, V(0));
  V count(0);
  for (double k = 0; any(left > V(0)); k += 1) {
    mass = mass * (rate * fma(V(-k), shrink, n) * V(1 / (k + 1)));
    // The rounded masses may add up to less than u.
    left = select(mass > V(0x1p-64), left, V(0));
    count = count + flag<V>(left > V(0));
    left = select(left > V(0), left - mass, left);
  }
  return count;
}

// Hoermann's transformed rejection (1993): a count under a hat with the parameters a and b, and the
// logarithm of a height there, which the mass must reach.
template <class V>
struct Proposal {
  SAMEBITS_INLINE Proposal(V u, V v, V a, V b, V centre, V scale) {
    const V side = u - V(0.5);
    const V room = V(0.5) - abs(side);
    const V spread = a / room;
    count = Floor::apply(fma(spread + spread + b, side, centre));
    height = log((V(1) - v) * scale / (spread / room + b));
  }

  SAMEBITS_INLINE V judge(V log_mass) const {
    return select(count < V(0), V(kRejected), select(height > log_mass, V(kRejected), count));
  }

  V count;
  V height;
};

}  // namespace detail

// Marsaglia and Tsang's method (2000), for a shape of at least 1.
struct GammaAttempt : Iteration<1, true> {
  static constexpr const char* kName = "gamma";

  template <class V>
  SAMEBITS_INLINE static V apply(V shape, V u, V v) {
    const V d = shape - V(1.0 / 3);
    const V z = normal_quantile(fma(u, V(2), V(kUniformStep<double> - 1)));
    const V t = z / (V(3) * sqrt(d));
    const V cube = (V(1) + t) * (V(1) + t) * (V(1) + t);
    const V shortfall = detail::log_shortfall(t * fma(t, t + V(3), V(3)), log(cube));
    const V limit = fma(-d, shortfall, V(0.5) * z * z);
    return select(cube < V(0), V(kRejected), select(log(V(1) - v) > limit, V(kRejected), d * cube));
  }
};

struct PoissonAttempt : Iteration<1, true> {
  static constexpr const char* kName = "poisson";

  template <class V>
  SAMEBITS_INLINE static V apply(V mean, V u, V v) {
    using namespace detail;
    V count = invert_count(mean, u, exp(-mean), mean, V(1), V(0));
    if (any(flag<V>(mean < V(kLargeMean)) == V(0))) {
      const V b = fma(sqrt(mean), V(2.53), V(0.931));
      const Proposal<V> proposal(u, v, fma(b, V(0.02483), V(-0.059)), b, mean + V(0.43),
                                 V(1.1239) + V(1.1328) / (b - V(3.4)));
      count =
          select(mean < V(kLargeMean), count, proposal.judge(log_poisson(proposal.count, mean)));
    }
    return select(mean == V(std::numeric_limits<double>::infinity()), mean, count);
  }
};

// The trials are rounded down, and the chance is held to [0, 1].
struct BinomialAttempt : Iteration<2, true> {
  static constexpr const char* kName = "binomial";

  template <class V>
  SAMEBITS_INLINE static V apply(V trials, V chance, V u, V v) {
    using namespace detail;
    const V n = Floor::apply(at_least(trials, V(0)));
    const auto counts_failures = chance > V(0.5);
    const V p = at_least(select(counts_failures, V(1) - chance, chance), V(0));
    const V mean = n * p;
    V count = invert_count(mean, u, exp(n * log1p(-p)), p / (V(1) - p), n, V(1));
    if (any(flag<V>(mean < V(kLargeMean)) == V(0))) {
      const V deviation = sqrt(mean * (V(1) - p));
      const V b = fma(deviation, V(2.53), V(1.15));
      const Proposal<V> proposal(u, v, fma(p, V(0.01), fma(b, V(0.0248), V(-0.0873))), b,
                                 mean + V(0.5), (V(2.83) + V(5.1) / b) * deviation);
      // Up to a factor, a mass is that of the successes times that of the failures, if both are
      // Poisson counts. This is its ratio to the mode's.
      const V mode = Floor::apply(mean + p);
      V log_ratio(0);
      SAMEBITS_NO_UNROLL for (int i = 0; i < 4; ++i) {
        const auto is_mode = V(i & 2) > V(0);
        const auto fails = V(i & 1) > V(0);
        const V k = select(is_mode, mode, proposal.count);
        const V term = log_poisson(select(fails, n - k, k), select(fails, n - mean, mean));
        log_ratio = log_ratio + select(is_mode, -term, term);
      }
      const V drawn = select(proposal.count > n, V(kRejected), proposal.judge(log_ratio));
      count = select(mean < V(kLargeMean), count, drawn);
    }
    return select(count == V(kRejected), count, select(counts_failures, n - count, count));
  }
};

}  // namespace samebits::numerics
