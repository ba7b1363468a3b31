#include "samebits/cpu/simd/fourier.h"

#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using Form = FourierRows::Form;
using Kind = FourierStep::Kind;
using numerics::Complex;

// Complex numbers, as an array of each part.
template <class T>
struct Planes {
  using V = Vec<T>;

  SAMEBITS_INLINE Planes from(int64_t at) const { return {real + at, imag + at}; }
  SAMEBITS_INLINE Complex<V> repeat(int64_t at) const { return {V(real[at]), V(imag[at])}; }
  SAMEBITS_INLINE Complex<V> load(int64_t at) const {
    return {V::load(real + at), V::load(imag + at)};
  }
  SAMEBITS_INLINE void store(const Complex<V>& x, int64_t at) const {
    x.real.store(real + at);
    x.imag.store(imag + at);
  }

  T* real;
  T* imag;
};

template <class T>
SAMEBITS_INLINE Vec<T> reversed(Vec<T> x) {
#if !defined(SAMEBITS_ISA_SCALAR)
  x.raw[0] = hn::Reverse(typename Register<T>::Tag(), x.raw[0]);
#endif
  return x;
}

// A register's worth of complex numbers, each with its two parts together in memory.
template <class T>
SAMEBITS_INLINE Complex<Vec<T>> load_pairs(const T* from) {
#if defined(SAMEBITS_ISA_SCALAR)
  return {Vec<T>::load(from), Vec<T>::load(from + 1)};
#else
  Complex<Vec<T>> x;
  hn::LoadInterleaved2(typename Register<T>::Tag(), from, x.real.raw[0], x.imag.raw[0]);
  return x;
#endif
}

template <class T>
SAMEBITS_INLINE void store_pairs(Vec<T> real, Vec<T> imag, T* to) {
#if defined(SAMEBITS_ISA_SCALAR)
  real.store(to);
  imag.store(to + 1);
#else
  hn::StoreInterleaved2(real.raw[0], imag.raw[0], typename Register<T>::Tag(), to);
#endif
}

// Calls body(start) for stretches of `width` that cover at least so many elements. The last one
// steps back, and does some of them again.
template <class Body>
SAMEBITS_INLINE void cover(int64_t count, int64_t width, const Body& body) {
  for (int64_t start = 0; start < count; start += width) body(smaller(start, count - width));
}

// One butterfly for each lane. twiddle(x, j) is point j as it enters.
template <int kRadix, class T, class Twiddle>
SAMEBITS_INLINE void join(Planes<T> from, int64_t from_gap, Planes<T> to, int64_t to_gap,
                          const Twiddle& twiddle) {
  Complex<Vec<T>> x[kRadix];
  x[0] = from.load(0);
  SAMEBITS_UNROLL for (int j = 1; j < kRadix; ++j) x[j] = twiddle(from.load(j * from_gap), j);
  numerics::butterfly(x);
  SAMEBITS_UNROLL for (int j = 0; j < kRadix; ++j) to.store(x[j], j * to_gap);
}

// A stage on points that lie (point, subsequence, row), with `run` elements for each point after
// it.
template <int kRadix, class T>
[[gnu::noinline]] void stage_by_subsequence(Planes<T> from, Planes<T> to, Planes<T> table,
                                            int64_t done, int64_t run) {
  if (done == 1) {
    return cover(run, kLanes<T>, [&](int64_t i) {
      join<kRadix>(from.from(i), run, to.from(i), run, [](auto x, int) { return x; });
    });
  }
  for (int64_t k = 0; k < done; ++k) {
    Complex<Vec<T>> roots[kRadix];
    SAMEBITS_UNROLL for (int j = 1; j < kRadix; ++j) roots[j] = table.repeat(j * done + k);
    cover(run, kLanes<T>, [&](int64_t i) {
      join<kRadix>(from.from(k * kRadix * run + i), run, to.from(k * run + i), done * run,
                   [&](auto x, int j) { return x * roots[j]; });
    });
  }
}

// A stage on points that lie (subsequence, point), with `left` subsequences after it.
template <int kRadix, class T>
[[gnu::noinline]] void stage_by_point(Planes<T> from, Planes<T> to, Planes<T> table, int64_t done,
                                      int64_t left) {
  for (int64_t m = 0; m < left; ++m) {
    cover(done, kLanes<T>, [&](int64_t k) {
      join<kRadix>(from.from(m * done + k), left * done, to.from(m * kRadix * done + k), done,
                   [&](auto x, int j) { return x * table.load(j * done + k); });
    });
  }
}

template <class T>
[[gnu::noinline]] void transpose(Planes<T> from, Planes<T> to, int64_t rows, int64_t columns) {
  for (T* Planes<T>::* const part : {&Planes<T>::real, &Planes<T>::imag}) {
    cover(columns, kTransposed<T>, [&](int64_t column) {
      cover(rows, kLanes<T>, [&](int64_t row) {
        const auto tile = load_transposed(from.*part + row * columns + column, columns);
        for (int i = 0; i < kTransposed<T>; ++i) {
          Register<T>::store(tile.raw[i], to.*part + (column + i) * rows + row);
        }
      });
    });
  }
}

// Visits the points of `kRows` rows, which is one or a register's worth. Those that are no more
// than two numbers in memory go to whole(i), a register's worth from point i on, if they lie side
// by side, and else to plain(i). The rest go to other(i).
template <int kRows, class T, class Whole, class Plain, class Other>
SAMEBITS_INLINE void each_point(const FourierRows& rows, const T* const* starts, const Whole& whole,
                                const Plain& plain, const Other& other) {
  constexpr int kPoints = kLanes<T> / kRows;
  const int begin = rows.form == Form::kPairs ? 0 : 1;
  const int end = rows.form == Form::kPairs   ? rows.count
                  : rows.form == Form::kReals ? 1
                                              : (rows.period + 1) / 2;
  bool is_dense = rows.gap == 1 && (kPoints == 1 || rows.stride == 2) && end - begin >= kPoints;
  for (int64_t lane = 1; lane < kRows; ++lane) is_dense &= starts[lane] - starts[0] == 2 * lane;
  if (is_dense) {
    cover(end - begin, kPoints, [&](int64_t i) { whole(begin + i); });
  } else {
    for (int64_t i = begin; i < end; ++i) plain(i);
  }
  if (begin > 0) other(0);
  for (int i = end; i < rows.count; ++i) other(i);
}

template <int kRows, class T>
[[gnu::noinline]] void read_rows(const FourierRows& rows, const T* const* starts, Planes<T> to) {
  const T sign = rows.conjugates ? -1 : 1;
  const T* const first = starts[0];
  const int64_t stride = rows.stride;
  const int64_t gap = rows.gap;
  each_point<kRows>(
      rows, starts,
      [&](int64_t i) {
        const Complex<Vec<T>> x = load_pairs(first + i * stride);
        to.store({x.real, x.imag * Vec<T>(sign)}, i * kRows);
      },
      [&](int64_t i) {
        for (int lane = 0; lane < kRows; ++lane) {
          to.real[i * kRows + lane] = starts[lane][i * stride];
          to.imag[i * kRows + lane] = starts[lane][i * stride + gap] * sign;
        }
      },
      [&](int i) {
        for (int lane = 0; lane < kRows; ++lane) {
          const Complex<T> point = rows.read(starts[lane], i);
          to.real[int64_t{i} * kRows + lane] = point.real;
          to.imag[int64_t{i} * kRows + lane] = point.imag;
        }
      });
}

template <int kRows, class T>
[[gnu::noinline]] void write_rows(const FourierRows& rows, Planes<T> from, T scale,
                                  T* const* starts) {
  const T signed_scale = rows.conjugates ? -scale : scale;
  T* const first = starts[0];
  const int64_t stride = rows.stride;
  const int64_t gap = rows.gap;
  each_point<kRows, T>(
      rows, starts,
      [&](int64_t i) {
        const Complex<Vec<T>> x = from.load(i * kRows);
        store_pairs(FourierRows::scaled(x.real, Vec<T>(scale)),
                    FourierRows::scaled(x.imag, Vec<T>(signed_scale)), first + i * stride);
      },
      [&](int64_t i) {
        Complex<T> parts[kRows];
        for (int lane = 0; lane < kRows; ++lane) {
          parts[lane] = {FourierRows::scaled(from.real[i * kRows + lane], scale),
                         FourierRows::scaled(from.imag[i * kRows + lane], signed_scale)};
        }
        for (int lane = 0; lane < kRows; ++lane) {
          starts[lane][i * stride] = parts[lane].real;
          starts[lane][i * stride + gap] = parts[lane].imag;
        }
      },
      [&](int i) {
        const Planes<T> point = from.from(int64_t{rows.source(i)} * kRows);
        for (int lane = 0; lane < kRows; ++lane) {
          rows.write<T>(starts[lane], i, {point.real[lane], point.imag[lane]}, scale);
        }
      });
}

// Takes one row through the job's steps if `kAlong`, and else a row for each lane.
template <class T, bool kAlong>
class Transform {
 public:
  static constexpr int kRows = kAlong ? 1 : kLanes<T>;

  Transform(const FourierJob& job, const FourierWork& work) : job_(job), turn_(work.turn) {
    T* const memory = static_cast<T*>(work.memory);
    T* const table = static_cast<T*>(const_cast<void*>(job.table));
    points_ = {memory, memory + work.plane};
    next_ = points_.from(2 * work.plane);
    table_ = {table, table + job.pitch};
  }

  // Spare lanes take the last row again.
  void run(int64_t first, int64_t last) {
    const T* inputs[kRows];
    T* outs[kRows];
    for (int lane = 0; lane < kRows; ++lane) {
      inputs[lane] = job_.input.row<T>(smaller(first + lane, last));
      outs[lane] = job_.out.row<T>(smaller(first + lane, last));
    }
    read(inputs);
    for (int i = 0; i < job_.step_count; ++i) {
      const FourierStep step = job_.steps[i];
      if (step.kind == Kind::kStages) stages();
      if (step.kind == Kind::kUntangle) untangle(step);
      if (step.kind == Kind::kWeigh) weigh(step);
    }
    write(outs);
  }

 private:
  static constexpr int kPoints = kLanes<T> / kRows;  // In a register.

  // Dense rows that go across the lanes are moved one at a time, and transposed.
  static bool goes_by_rows(const FourierRows& rows) {
    return kRows > 1 && rows.stride == 2 && rows.gap == 1 && rows.count > kLanes<T>;
  }

  void read(const T* const (&starts)[kRows]) const {
    const FourierRows& rows = job_.input;
    if (!goes_by_rows(rows)) return read_rows<kRows>(rows, starts, points_);
    const int64_t count = rows.count;
    for (int i = 0; i < kRows; ++i) read_rows<1>(rows, starts + i, next_.from(i * count));
    transpose(next_, points_, kRows, count);
  }

  void write(T* const (&starts)[kRows]) const {
    const FourierRows& rows = job_.out;
    const auto scale = static_cast<T>(job_.scale);
    const int64_t count = smaller(rows.count, job_.size + 1);  // Of the points that are sources.
    if (!goes_by_rows(rows) || count < kLanes<T>) {
      return write_rows<kRows>(rows, points_, scale, starts);
    }
    transpose(points_, next_, count, kRows);
    for (int i = 0; i < kRows; ++i) write_rows<1>(rows, next_.from(i * count), scale, starts + i);
  }

  void advance() {
    const Planes<T> spare = points_;
    points_ = next_;
    next_ = spare;
  }

  void stages() {
    int64_t done = 1;
    int64_t left = job_.size;
    for (int stage = 0; stage < job_.stage_count; done *= job_.radices[stage++]) {
      if (kAlong && stage == turn_) {
        transpose(points_, next_, done, left);
        advance();
      }
      visit_radix(job_.radices[stage], [&](auto radix) {
        left /= radix;
        if (kAlong && stage >= turn_)
          return stage_by_point<radix>(points_, next_, table_, done, left);
        stage_by_subsequence<radix>(points_, next_, table_, done, left * kRows);
      });
      advance();
    }
  }

  SAMEBITS_INLINE static Complex<Vec<T>> entry(Planes<T> table, int64_t at) {
    return kAlong ? table.load(at) : table.repeat(at);
  }

  void untangle(FourierStep step) {
    const Planes<T> from = points_;
    const Planes<T> to = next_;
    const Planes<T> table = table_.from(step.origin);
    if (step.results > step.given) from.store(from.load(0), int64_t{step.given} * kRows);
    cover(step.results, kPoints, [&](int64_t k) {
      Complex<Vec<T>> mirror = from.load((step.given - k - (kPoints - 1)) * kRows);
      if (kAlong) mirror = {reversed(mirror.real), reversed(mirror.imag)};
      to.store(numerics::untangled(from.load(k * kRows), mirror, entry(table, k)), k * kRows);
    });
    advance();
  }

  void weigh(FourierStep step) {
    const Planes<T> from = points_;
    const Planes<T> to = next_;
    const Planes<T> table = table_.from(step.origin);
    cover(step.given, kPoints, [&](int64_t k) {
      const Complex<Vec<T>> x = from.load(k * kRows);
      to.store(Complex<Vec<T>>{x.real, step.conjugates ? -x.imag : x.imag} * entry(table, k),
               k * kRows);
    });
    for (int64_t k = step.given; k < step.results; k += kPoints) {
      to.store({Vec<T>(0), Vec<T>(0)}, k * kRows);
    }
    advance();
  }

  const FourierJob& job_;
  int turn_;
  Planes<T> points_;
  Planes<T> next_;
  Planes<T> table_;
};

template <class T, bool kAlong>
void transform_rows(const FourierJob& job, const FourierWork& work, Range rows) {
  Transform<T, kAlong> each(job, work);
  for (int64_t row = rows.begin; row < rows.end; row += each.kRows) each.run(row, rows.end - 1);
}

template <class T>
void store_entries(const RootsJob& job, const double* parts, int64_t count, int64_t at) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(job.table)[at + i] = static_cast<T>(parts[i]);
}

}  // namespace

void fill(const RootsJob& job, Range entries) {
  using V = Vec<double>;
  constexpr int kBlock = 64;
  double exponents[kBlock] = {};
  double real[kBlock];
  double imag[kBlock];
  const RootsJob::Part* part = job.parts;
  for (int64_t first = entries.begin; first < entries.end;) {
    while (part->end <= first) ++part;
    const int64_t count = smaller(smaller(part->end, entries.end) - first, kBlock);
    for (int i = 0; i < count; ++i) exponents[i] = static_cast<double>(part->exponent(first + i));
    for (int i = 0; i < count; i += V::kSize) {
      Planes<double>{real, imag}.store(RootsJob::entry(V::load(exponents + i), V(part->order)), i);
    }
    visit_floating(job.dtype, [&]<class T>(T) {
      store_entries<T>(job, real, count, first);
      store_entries<T>(job, imag, count, job.pitch + first);
    });
    first += count;
  }
}

void transform(const FourierJob& job, const FourierWork& work, Range rows) {
  visit_floating(job.dtype, [&]<class T>(T) {
    if constexpr (kLanes<T> > 1) {
      if (work.turn > 0) return transform_rows<T, true>(job, work, rows);
    }
    transform_rows<T, false>(job, work, rows);
  });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
