// The Fourier transform along one dim: its plan, and the table that the plan reads.
#include "samebits/kernels/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

using Form = FourierRows::Form;
using Kind = FourierStep::Kind;

constexpr int64_t kLongest = int64_t{1} << 29;  // So that the points of any step count in an int.

// Sets the job's size and radices. False if the size has a prime factor above 7.
bool factor(FourierJob& job, int size) {
  job.size = size;
  job.stage_count = 0;
  for (const int radix : {4, 2, 3, 5, 7}) {
    for (; size % radix == 0; size /= radix) job.radices[job.stage_count++] = radix;
  }
  return size == 1;
}

// The least that is 1, 3 or 5 times a power of two, and holds a convolution of so many points.
int convolution_size(int points) {
  int64_t least = INT64_MAX;
  for (const int odd : {1, 3, 5}) {
    const auto quotient = static_cast<uint64_t>(ceil_div(2 * int64_t{points} - 1, odd));
    least = std::min(least, odd * static_cast<int64_t>(std::bit_ceil(quotient)));
  }
  return static_cast<int>(least);
}

// Gives a job the steps that transform `points` points, and their table.
class Planner {
 public:
  Planner(FourierJob& job, int points) : job_(job), points_(points) {
    convolves_ = !factor(job, points);
    if (convolves_) factor(job, convolution_size(points));
    for (int stage = 0, done = 1; stage < job.stage_count; done *= job.radices[stage++]) {
      const int order = done * job.radices[stage];
      add_part(0, order, done, order, /*is_chirp=*/false);
    }
  }

  void untangle(int results) {
    const int64_t origin = roots_.size();
    const int period = points_ + 1;
    add_part(origin - period, origin + results, period, 2 * points_, /*is_chirp=*/false);
    add({Kind::kUntangle, false, points_, results, origin});
  }

  // Where the size has a large factor, it is Bluestein's convolution with a chirp. The way back
  // from the product of two transforms is one more forward transform, between conjugations.
  void transform() {
    const int size = job_.size;
    if (!convolves_) return add(stages());
    chirp_ = roots_.size();
    add_part(chirp_, chirp_ + size, size, 2 * points_, /*is_chirp=*/true);
    add({Kind::kWeigh, false, points_, size, chirp_});
    add(stages());
    response_ = job_.step_count;
    add({Kind::kWeigh, true, size, size, 0});
    add(stages());
    add({Kind::kWeigh, true, points_, points_, chirp_});
  }

  // Nothing is kept between calls: the table takes about as long as the transform of a few rows.
  void fill_table(Call& call) {
    roots_.dtype = job_.dtype;
    job_.pitch = roots_.pitch = round_up(roots_.size() + (convolves_ ? job_.size : 1), 16);
    job_.table = roots_.table = call.scratch({2, roots_.pitch}, job_.dtype).data;
    if (roots_.size() > 0) call.run(roots_);
    if (!convolves_) return;
    job_.steps[response_].origin = roots_.size();
    FourierJob response = job_;
    response.rows = 1;
    response.input = entries(chirp_);
    response.out = entries(roots_.size());
    response.scale = 1.0 / job_.size;
    response.steps[0] = stages();
    response.step_count = 1;
    call.run(response);
  }

 private:
  FourierStep stages() const { return {Kind::kStages, false, job_.size, job_.size, 0}; }
  void add(const FourierStep& step) { job_.steps[job_.step_count++] = step; }

  void add_part(int64_t origin, int64_t end, uint32_t period, uint32_t order, bool is_chirp) {
    roots_.parts[roots_.part_count++] = {origin, end, period, order, is_chirp};
  }

  FourierRows entries(int64_t origin) const {
    char* const data = static_cast<char*>(roots_.table) + origin * size_of(job_.dtype);
    return {.data = data, .starts = {}, .stride = 1, .gap = roots_.pitch, .count = job_.size};
  }

  FourierJob& job_;
  RootsJob roots_;
  int points_;
  bool convolves_;
  int64_t chirp_ = 0;
  int response_ = 0;  // The step that multiplies by the chirp's transform.
};

// The lines of a tensor along a dim. If `packs`, two reals make one point.
FourierRows rows_of(const TensorView& view, int dim, bool packs) {
  const bool is_complex = info(view.dtype).kind == DTypeKind::kComplex;
  const int64_t parts = is_complex ? 2 : 1;
  FourierRows rows;
  rows.data = view.data;
  for (int other = view.rank() - 1; other >= 0; --other) {
    if (other != dim) rows.starts.add_outer(view.size(other), parts * view.stride(other));
  }
  const bool has_pairs = is_complex || packs;
  rows.form = has_pairs ? Form::kPairs : Form::kReals;
  rows.stride = (has_pairs ? 2 : 1) * view.stride(dim);
  rows.gap = is_complex ? 1 : view.stride(dim);
  rows.count = static_cast<int>(view.size(dim) / (has_pairs && !is_complex ? 2 : 1));
  return rows;
}

// The result has `size` elements along the dim, and is divided by the transform's length to the
// power of 0, 1 or 2 halves. A real input goes forward, to its whole spectrum or to the first
// length / 2 + 1 points. A real result comes by the inverse, from that many points.
Tensor fft(Context& context, View input, int64_t dim, int64_t size, bool inverse, bool to_real,
           int64_t halves) {
  Call call(context, "_fft");
  const TensorView x = call.operand("input", input);
  const bool from_real = x.dtype == DType::kFloat32 || x.dtype == DType::kFloat64;
  SAMEBITS_CHECK_AS(kType, from_real || info(x.dtype).kind == DTypeKind::kComplex,
                    "_fft: input must be float32, float64, complex64 or complex128, got ", x.dtype);
  SAMEBITS_CHECK(x.rank() > 0, "_fft: input must have a dim");
  SAMEBITS_CHECK(!(from_real && inverse) && (inverse || !to_real),
                 "_fft: a real input goes forward, and a real result comes by the inverse");
  SAMEBITS_CHECK(halves >= 0 && halves <= 2, "_fft: normalization must be 0, 1 or 2, got ", halves);
  const int axis = wrap_dim("_fft", dim, x.rank());
  const int64_t length = to_real ? size : x.size(axis);
  SAMEBITS_CHECK(length >= 1 && length <= kLongest, "_fft: the length must lie in [1, ", kLongest,
                 "], got ", length);
  const int64_t half = length / 2 + 1;
  SAMEBITS_CHECK(to_real ? x.size(axis) >= half : size == length || (from_real && size == half),
                 "_fft: ", x.size(axis), " points cannot give ", size);

  const bool is_single = x.dtype == DType::kFloat32 || x.dtype == DType::kComplex64;
  FourierJob job;
  job.dtype = is_single ? DType::kFloat32 : DType::kFloat64;
  Dims shape = x.shape;
  shape[axis] = size;
  Tensor result =
      call.empty(shape, to_real ? job.dtype : (is_single ? DType::kComplex64 : DType::kComplex128));
  job.rows = result.numel() / size;
  if (job.rows == 0) return result;

  const bool packs = (from_real || to_real) && length % 2 == 0;
  const auto points = static_cast<int>(packs ? length / 2 : length);
  job.input = rows_of(x, axis, packs);
  job.out = rows_of(result, axis, packs);
  job.input.conjugates = job.out.conjugates = inverse;
  if (from_real || to_real) {
    FourierRows& spectrum = from_real ? job.out : job.input;
    spectrum.form = Form::kSpectrum;
    spectrum.period = static_cast<int>(length);
    if (to_real) spectrum.count = packs ? points + 1 : points;
  }
  const auto divisor = static_cast<double>(halves == 0 ? 1 : length);
  job.scale = (packs && from_real ? 0.5 : 1) / (halves == 1 ? std::sqrt(divisor) : divisor);

  Planner planner(job, points);
  if (packs && to_real) planner.untangle(points);
  planner.transform();
  if (packs && from_real) planner.untangle(points + 1);
  planner.fill_table(call);
  call.run(job);
  return result;
}

}  // namespace

void declare_fourier(Primitives& all) {
  all.declare({"_fft(Tensor input, int dim, int size, bool inverse, bool to_real, int "
               "normalization) -> Tensor",
               "shape = list(input.shape); shape[dim] = size; input.new_empty(shape, "
               "dtype=input.dtype.to_real() if to_real else input.dtype.to_complex())"},
              fft);
}

}  // namespace samebits
