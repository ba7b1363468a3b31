#include "samebits/cpu/simd/map.h"

#include "samebits/cpu/simd/halves.h"
#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/pointwise.h"
#include "samebits/numerics/random.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

constexpr int kMostArguments = 7;

// A long formula has work enough of its own to overlap, and more registers would only spill.
template <class Formula, class T>
using Stretch = Vec<T, kIsa == Isa::kScalar ? 1
                       : Formula::kIsLong   ? 2
                                            : 4>;

// `count` is a whole number of stretches.
template <class Formula, class T>
[[gnu::flatten]] void loop(const Argument<T>* arguments, T* out, int64_t count) {
  using V = Stretch<Formula, T>;
  constexpr int kArity = Formula::kInputs + Formula::kScalars;
  static_assert(kArity <= kMostArguments && V::kSize <= Argument<T>::kRepeats);
  Argument<T> local[kArity];  // Which the compiler knows that the stores cannot change.
  for (int j = 0; j < kArity; ++j) local[j] = arguments[j];
  _Pragma("GCC unroll 1") for (int64_t i = 0; i < count; i += V::kSize) {
    V values[kArity];
    SAMEBITS_UNROLL for (int j = 0; j < kArity; ++j) {
      values[j] = V::load(local[j].data + (i & local[j].mask));
    }
    numerics::evaluate<Formula>(values).store(out + i);
  }
}

template <class T>
struct Loop {
  void (*run)(const Argument<T>*, T*, int64_t);
  int arity;
  int stretch;
};

template <class T, class... Formulas>
const Loop<T>& loop_of(numerics::TypeList<Formulas...> /*list*/, int formula) {
  static constexpr Loop<T> kLoops[] = {
      {loop<Formulas, T>, Formulas::kInputs + Formulas::kScalars, Stretch<Formulas, T>::kSize}...};
  return kLoops[formula];
}

// The end of a row is padded to a stretch, so each formula is compiled only once.
template <class T>
[[gnu::noinline]] void apply(const Loop<T>& loop, const Argument<T>* arguments, T* out,
                             int64_t count) {
  using R = Register<T>;
  const int64_t rest = count & (loop.stretch - 1);
  const int64_t whole = count - rest;
  if (whole > 0) loop.run(arguments, out, whole);
  if (rest == 0) return;
  const auto lanes_from = [&](int64_t i) { return rest - i < kLanes<T> ? rest - i : kLanes<T>; };
  alignas(64) T padded[kMostArguments][Argument<T>::kRepeats];
  Argument<T> ends[kMostArguments];
  for (int j = 0; j < loop.arity; ++j) {
    ends[j] = arguments[j];
    if (ends[j].mask == 0) continue;
    for (int i = 0; i < loop.stretch; i += kLanes<T>) {
      R::store(i < rest ? R::load_first(ends[j].data + whole + i, lanes_from(i)) : R::set(0),
               padded[j] + i);
    }
    ends[j].data = padded[j];
  }
  loop.run(ends, padded[0], loop.stretch);
  for (int i = 0; i < rest; i += kLanes<T>) {
    R::store_first(R::load(padded[0] + i), out + whole + i, lanes_from(i));
  }
}

// The compiler vectorises the plain loop, but not with the instructions for half precision.
template <class To, class From>
[[gnu::flatten, gnu::noinline]] void convert(const From* __restrict from, To* __restrict to,
                                             int64_t count) {
  constexpr int kStep = kLanes<float>;
  int64_t i = 0;
  if constexpr (numerics::kIsHalf<From> && std::is_same_v<To, float>) {
    for (; i + kStep <= count; i += kStep) {
      prefetch(from + i, 1024);  // The program's steps come between two blocks' loads.
      Register<float>::store(Halves<From>::load_exactly(from + i), to + i);
    }
  } else if constexpr (numerics::kIsHalf<To> && std::is_same_v<From, float>) {
    for (; i + kStep <= count; i += kStep) {
      prefetch(to + i, 1024);
      Halves<To>::store(Register<float>::load(from + i), to + i);
    }
  }
  for (; i < count; ++i) to[i] = numerics::convert<To>(from[i]);
}

}  // namespace

template <class T>
void map(int formula, const Argument<T>* arguments, T* out, int64_t count) {
  apply(loop_of<T>(numerics::PointwiseFormulas(), formula), arguments, out, count);
}

template <class T>
void map_random(int formula, const Argument<T>* arguments, T* out, int64_t count) {
  apply(loop_of<T>(numerics::RandomFormulas(), formula), arguments, out, count);
}

template <class T>
void load_as(DType dtype, const void* from, T* to, int64_t count) {
  numerics::RealElements::visit(static_cast<int>(dtype), [&]<class From>(From) {
    if constexpr (!std::is_same_v<From, T>) convert(static_cast<const From*>(from), to, count);
  });
}

template <class T>
void store_as(DType dtype, const T* from, void* to, int64_t count) {
  numerics::StoredElements::visit(static_cast<int>(dtype), [&]<class To>(To) {
    if constexpr (!std::is_same_v<To, T>) convert(from, static_cast<To*>(to), count);
  });
}

template <class T>
void load_part(const T* __restrict from, T* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
}

template <class T>
void store_parts(const T* real, const T* imag, T* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    to[2 * i] = real[i];
    to[2 * i + 1] = imag[i];
  }
}

template void map(int, const Argument<float>*, float*, int64_t);
template void map(int, const Argument<double>*, double*, int64_t);
template void map_random(int, const Argument<float>*, float*, int64_t);
template void map_random(int, const Argument<double>*, double*, int64_t);
template void load_as(DType, const void*, float*, int64_t);
template void load_as(DType, const void*, double*, int64_t);
template void store_as(DType, const float*, void*, int64_t);
template void store_as(DType, const double*, void*, int64_t);
template void load_part(const float*, float*, int64_t);
template void load_part(const double*, double*, int64_t);
template void store_parts(const float*, const float*, float*, int64_t);
template void store_parts(const double*, const double*, double*, int64_t);

}  // namespace samebits::cpu::SAMEBITS_ISA
