// Pooling and resampling of the last one to three dims, whose sizes in the result are `size`.
//
// The dim before them holds the channels, which with `channels_last` are the result's innermost.
// With `backward`, a primitive is its own transpose: `input` is a gradient, and `size` is that of
// the forward pass's input.
#include "samebits/kernels/window.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/spans.h"

namespace samebits {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

// The spans of each dim.
using Table = std::vector<Spans>;

// Tensors that share their leading dims and their memory format. They are dense in that format.
class Images {
 public:
  Images(Call& call, const Dims& shape, const Dims& size, bool channels_last)
      : call_(call), dims_(size.size()), channels_last_(channels_last) {
    SAMEBITS_CHECK(dims_ > 0 && dims_ <= kWindowAxes && shape.size() > dims_, call.name(),
                   ": size must have 1 to 3 dims, and the input more, got ", size, " and ", shape);
    leading_ = shape.drop_back(dims_);
    for (int dim = -dims_; dim < 0; ++dim) {
      SAMEBITS_CHECK(
          0 < shape[dim] && shape[dim] <= kLargest && 0 < size[dim] && size[dim] <= kLargest,
          call.name(), ": the sizes of an image must lie in [1, 2^31), got ", size, " from ",
          shape);
    }
  }

  bool are_empty() const { return numel(leading_) == 0; }
  bool has_wide_pixels() const { return channels_last_ && leading_[-1] >= 16; }
  Dims size_of(View image) const { return Dims(std::span(image.shape.end() - dims_, dims_)); }

  Tensor empty(const Dims& size, DType dtype) const {
    const TensorView like = describe(nullptr, size, dtype);
    return call_.empty(like.shape, like.strides, dtype);
  }

  TensorView scratch(const Dims& size, DType dtype) const {
    TensorView view = describe(nullptr, size, dtype);
    view.data = call_.scratch(view.shape, dtype).data;
    return view;
  }

  TensorView dense(View image) const {
    const Dims strides = describe(image.data, size_of(image), image.dtype).strides;
    for (int dim = 0; dim < image.rank(); ++dim) {
      if (image.size(dim) == 1 || image.stride(dim) == strides[dim]) continue;
      const TensorView copy = scratch(size_of(image), image.dtype);
      call_.copy(image, copy);
      return copy;
    }
    return image;
  }

  // The windows of the dims from `first` on, for sources of `size`. Any other dim stays as it is.
  // They last until the next call.
  Windows windows(const Dims& size, std::span<const Spans> table, int first = 0) {
    const int64_t channels = channels_last_ ? leading_[-1] : 1;
    Windows windows = {.outer = numel(leading_) / channels, .inner = channels};
    for (int dim = 0; dim < dims_; ++dim) {
      if (dim < first) windows.outer *= size[dim];
      if (dim >= first + std::ssize(table)) windows.inner *= size[dim];
    }
    spans_.assign(kWindowAxes - table.size(), Span{.count = 1});
    weights_.clear();
    WindowAxis* next = windows.axes + spans_.size();
    for (const Spans& spans : table) {
      *next++ = {spans.sources, std::ssize(spans.each), spans.step};
      for (Span span : spans.each) {
        span.weight = weight_offset(span.weight + weights_.size());
        spans_.push_back(span);
      }
      weights_.insert(weights_.end(), spans.weights.begin(), spans.weights.end());
    }
    const Span* start = spans_.data();
    for (WindowAxis& axis : windows.axes) axis.spans = std::exchange(start, start + axis.results);
    return windows;
  }

  // Those that the last windows refer to.
  const std::vector<double>& weights() const { return weights_; }

  // As `windows`, with the outermost and innermost dims that stay as they are taken out of the
  // axes. That leaves a CPU longer stretches for its registers.
  Windows fewest_windows(const Dims& size, std::span<const Spans> table) {
    int first = 0;
    while (!table.empty() && table.back().is_identity()) table = table.first(table.size() - 1);
    for (; !table.empty() && table.front().is_identity(); ++first) table = table.subspan(1);
    return windows(size, table, first);
  }

 private:
  TensorView describe(const void* data, const Dims& size, DType dtype) const {
    Dims shape = leading_;
    for (const int64_t each : size) shape.push_back(each);
    Dims strides = contiguous_strides(shape);
    if (channels_last_) {
      for (int dim = -dims_; dim < 0; ++dim) strides[dim] *= leading_[-1];
      strides[-dims_ - 1] = 1;
    }
    return {data, dtype, shape, strides, call_.device()};
  }

  Call& call_;
  int dims_;
  bool channels_last_;
  Dims leading_;
  std::vector<Span> spans_;
  std::vector<double> weights_;
};

// With no kernel, the windows are adaptive.
struct Pooling {
  void check(const Call& call, int dims) const {
    const auto holds = [&](const Dims& values, int64_t least) {
      return values.size() == dims && std::ranges::min(values) >= least &&
             std::ranges::max(values) <= kLargest;
    };
    SAMEBITS_CHECK(kernel.empty() || (holds(kernel, 1) && holds(stride, 1) && holds(padding, 0) &&
                                      holds(dilation, 1)),
                   call.name(), ": kernel ", kernel, ", stride ", stride, ", padding ", padding,
                   " and dilation ", dilation, " must each be ", dims,
                   " numbers below 2^31, which but for the padding are positive");
    numel(kernel);  // Throws unless a divisor fits.
  }

  Table table(const Dims& sources, const Dims& results, bool counts_padding = false) const {
    Table all;
    for (int i = 0; i < sources.size(); ++i) {
      all.push_back(kernel.empty() ? adaptive_spans(sources[i], results[i])
                                   : sliding_spans(sources[i], results[i],
                                                   {kernel[i], stride[i], padding[i], dilation[i]},
                                                   counts_padding));
    }
    return all;
  }

  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
};

Table transposed(Table table) {
  for (Spans& spans : table) spans = spans.transposed();
  return table;
}

// Each window's maximum, and where in its image that lies, counted in row-major order.
Values max_pool(Context& context, View input, const Dims& size, const Dims& kernel,
                const Dims& stride, const Dims& padding, const Dims& dilation, bool channels_last) {
  Call call(context, "_max_pool");
  const TensorView x = call.floating("input", input);
  Images images(call, x.shape, size, channels_last);
  const Pooling pooling = {kernel, stride, padding, dilation};
  pooling.check(call, size.size());
  const Dims sources = images.size_of(x);
  SAMEBITS_CHECK(numel(sources) <= kLargest, call.name(),
                 ": an image must have fewer than 2^31 pixels, got ", sources);
  Tensor values = images.empty(size, x.dtype);
  Tensor pixels = images.empty(size, DType::kInt64);
  if (!images.are_empty()) {
    call.run(WindowJob{WindowRule::kMax, x.dtype,
                       images.windows(sources, pooling.table(sources, size)), images.dense(x).data,
                       values.data, pixels.data_as<int64_t>()});
  }
  return pack(std::move(values), std::move(pixels));
}

Tensor max_pool_backward(Context& context, View grad, View indices, const Dims& size,
                         const Dims& kernel, const Dims& stride, const Dims& padding,
                         const Dims& dilation, bool channels_last) {
  Call call(context, "_max_pool_backward");
  const TensorView terms = call.floating("grad", grad);
  SAMEBITS_CHECK_AS(kType, indices.dtype == DType::kInt64, call.name(),
                    ": indices must be int64, got ", indices.dtype);
  call.check_shape("indices", indices, grad.shape);
  const TensorView pixels = call.operand("indices", indices);
  Images images(call, grad.shape, size, channels_last);
  const Pooling pooling = {kernel, stride, padding, dilation};
  pooling.check(call, size.size());
  Tensor result = images.empty(size, grad.dtype);
  if (images.are_empty()) return result;
  const Dims pooled = images.size_of(grad);
  call.run(ChosenJob{grad.dtype, images.windows(pooled, transposed(pooling.table(size, pooled))),
                     images.dense(terms).data, images.dense(pixels).data_as<int64_t>(),
                     result.data});
  return result;
}

// A `divisor` of zero stands for the size of each window.
Tensor mean_pool(Context& context, View input, const Dims& size, const Dims& kernel,
                 const Dims& stride, const Dims& padding, bool counts_padding, int64_t divisor,
                 bool backward, bool channels_last) {
  Call call(context, "_mean_pool");
  const TensorView x = call.floating("input", input);
  Images images(call, x.shape, size, channels_last);
  Pooling pooling = {kernel, stride, padding, kernel};
  std::ranges::fill(pooling.dilation, 1);
  pooling.check(call, size.size());
  Tensor result = images.empty(size, x.dtype);
  if (images.are_empty()) return result;
  const Dims sources = images.size_of(x);
  const auto run = [&](WindowRule rule, const Table& table, View from, View to) {
    call.run(WindowJob{rule, x.dtype, images.fewest_windows(sources, table), from.data, to.data,
                       nullptr, divisor});
  };
  if (!backward) {
    run(WindowRule::kMean, pooling.table(sources, size, counts_padding), images.dense(x), result);
    return result;
  }
  // Each gradient is divided once, as the mean of itself alone, and the shares are then added.
  Table table = pooling.table(size, sources, counts_padding);
  const Table readers = transposed(table);
  for (Spans& spans : table) {
    spans.sources = std::ssize(spans.each);
    for (int32_t i = 0; i < spans.sources; ++i) spans.each[i] = {i, 1, spans.each[i].extent};
  }
  const TensorView shares = images.scratch(sources, x.dtype);
  run(WindowRule::kMean, table, images.dense(x), shares);
  run(WindowRule::kSum, readers, shares, result);
  return result;
}

Filter filter_named(const Call& call, std::string_view name) {
  constexpr std::array<std::string_view, 7> kNames = {
      "nearest",       "nearest-exact", "linear",        "cubic",
      "smooth-linear", "smooth-cubic",  "smooth-lanczos"};
  const auto* const found = std::ranges::find(kNames, name);
  SAMEBITS_CHECK(found != kNames.end(), call.name(), ": there is no filter called ", name);
  return static_cast<Filter>(found - kNames.begin());
}

// A dim at a time. Those that shrink go first, from the outermost, and then the others from the
// innermost. So the innermost dim, which is the slowest to resample, meets the fewest elements.
void weigh(Call& call, Images& images, const Table& table, TensorView from, View result) {
  const auto shrinks = [&](int dim) { return std::ssize(table[dim].each) < table[dim].sources; };
  std::vector<int> order;
  for (int dim = static_cast<int>(table.size()) - 1; dim >= 0; --dim) {
    if (!table[dim].is_identity()) order.insert(shrinks(dim) ? order.begin() : order.end(), dim);
  }
  if (order.empty()) call.copy(from, result);
  for (size_t next = 0; next < order.size();) {
    // Two passes become one with the same bits, where that reads few more elements than they do.
    const int last = order[next++];
    const bool joins = next < order.size() && order[next] == last - 1 &&
                       table[last - 1].weights.size() <= 2 * table[last - 1].each.size() &&
                       images.has_wide_pixels();
    const int first = joins ? order[next++] : last;
    Dims size = images.size_of(from);
    const Windows windows = images.windows(size, std::span(&table[first], joins ? 2 : 1), first);
    for (int dim = first; dim <= last; ++dim) size[dim] = std::ssize(table[dim].each);
    const TensorView to = next == order.size() ? result : images.scratch(size, from.dtype);
    visit_floating(from.dtype, [&]<class T>(T) {
      const std::vector<T> weights(images.weights().begin(), images.weights().end());
      call.run(WindowJob{joins ? WindowRule::kNested : WindowRule::kWeighted, from.dtype, windows,
                         from.data, to.data, nullptr, 0, weights.data(), std::ssize(weights)});
    });
    from = to;
  }
}

// A factor is that of the forward pass, for the first, second or third of the resampled dims. As
// in torch, one that is not positive counts as none. The nearest filters move any dtype forward.
Tensor resample(Context& context, View input, const Dims& size, std::string_view filter_name,
                bool align_corners, bool backward, bool channels_last, std::optional<double> first,
                std::optional<double> second, std::optional<double> third) {
  Call call(context, "_resample");
  const Filter filter = filter_named(call, filter_name);
  const bool is_nearest = filter <= Filter::kNearestExact;
  const bool moves = is_nearest && !backward;
  const TensorView x = moves ? call.operand("input", input) : call.floating("input", input);
  Images images(call, x.shape, size, channels_last);
  Tensor result = images.empty(size, x.dtype);
  if (images.are_empty()) return result;
  const Dims sources = images.size_of(x);
  const std::array factors = {first, second, third};
  Table table;
  for (int dim = 0; dim < size.size(); ++dim) {
    const Resampling how = {filter, align_corners, factors[dim] > 0 ? factors[dim] : std::nullopt};
    table.push_back(backward ? resampling_spans(size[dim], sources[dim], how, x.dtype).transposed()
                             : resampling_spans(sources[dim], size[dim], how, x.dtype));
  }
  if (is_nearest) {
    call.run(WindowJob{moves ? WindowRule::kCopy : WindowRule::kSum, x.dtype,
                       images.fewest_windows(sources, table), images.dense(x).data, result.data});
  } else {
    weigh(call, images, table, images.dense(x), result);
  }
  return result;
}

// The rule for `results`, which calls image(dtype) for each.
std::string shaped(std::string_view input, std::string_view results) {
  return std::string("x = ")
      .append(input)
      .append(
          "; at = -len(size) - 1; lead, channels = x.shape[:at], x.shape[at]; "
          "image = lambda dtype=None: "
          "new(x, (*lead, *size, channels), dtype).movedim(-1, at) if channels_last "
          "else new(x, (*lead, channels, *size), dtype); ")
      .append(results);
}

}  // namespace

void declare_windows(Primitives& all) {
  all.declare({"_max_pool(Tensor input, SymInt[] size, int[] kernel, int[] stride, int[] padding, "
               "int[] dilation, bool channels_last) -> (Tensor, Tensor)",
               shaped("input", "image(), image('int64')")},
              max_pool);
  all.declare({"_max_pool_backward(Tensor grad, Tensor indices, SymInt[] size, int[] kernel, "
               "int[] stride, int[] padding, int[] dilation, bool channels_last) -> Tensor",
               shaped("grad", "image()")},
              max_pool_backward);
  all.declare({"_mean_pool(Tensor input, SymInt[] size, int[] kernel, int[] stride, int[] padding, "
               "bool counts_padding, int divisor, bool backward, bool channels_last) -> Tensor",
               shaped("input", "image()")},
              mean_pool);
  all.declare({"_resample(Tensor input, SymInt[] size, str filter, bool align_corners, "
               "bool backward, bool channels_last, float? first, float? second, float? third) "
               "-> Tensor",
               shaped("input", "image()"), /*any_dtype=*/true},
              resample);
}

}  // namespace samebits
