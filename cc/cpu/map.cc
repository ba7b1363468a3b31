// A program runs a block at a time, each step through its SIMD loop, so its values stay in the L1
// cache. Operands that are contiguous and of the program's dtype are used where they lie.
#include "samebits/kernels/map.h"

#include <algorithm>
#include <cstring>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/strided.h"

namespace samebits::cpu {
namespace {

using Kind = MapJob::Kind;

constexpr int64_t kElementsPerTask = 8192;
constexpr int64_t kBlock = 512;
constexpr int64_t kShortestRow = 128;  // That is worth ending a block for.

template <class T>
class Interpreter {
 public:
  Interpreter(Isa isa, const MapJob& job) : isa_(isa), job_(job) {
    int steps = 0;
    for (int i = 0; i < job.value_count; ++i) {
      const MapJob::Value& value = job.values[i];
      writes_to_[i] = -1;
      steps += value.kind == Kind::kStep ? 1 : 0;
      if (value.kind == Kind::kNumber) {
        values_[i] = repeated(static_cast<T>(job.numbers[value.index]), numbers_[value.index]);
      }
    }
    bool needs_buffers = steps > 1;
    for (int i = 0; i < job.tensor_count; ++i) {
      const MapJob::Operand& tensor = job.tensors[i];
      const Layout& layout = tensor.memory.layout;
      const bool in_rows = layout.rank == 1 || layout.sizes[0] >= kShortestRow;
      if (in_rows && layout.rank > 1) row_ = std::min(row_, layout.sizes[0]);
      is_dense_[i] = in_rows && layout.strides[0] == 1;
      repeats_[i] = in_rows && layout.strides[0] == 0;
      is_part_[i] = in_rows && layout.strides[0] == 2 && tensor.dtype == job.dtype;
      const bool in_place = is_dense_[i] && tensor.dtype == job.dtype;
      if (tensor.is_output && in_place && may_write_early(tensor)) writes_to_[tensor.value] = i;
      needs_buffers |= tensor.is_output ? writes_to_[tensor.value] != i : !in_place && !repeats_[i];
      const bool is_stream = layout.is_contiguous() || (is_part_[i] && layout.rank == 1);
      if (steps > 1 && !tensor.is_output && is_stream) streams_[stream_count_++] = i;
    }
    for (int i = 0; i < job.value_count; ++i) {
      needs_buffers |= job.values[i].kind == Kind::kStep && writes_to_[i] < 0;
    }
    block_ = needs_buffers ? kBlock : job.count;
    if (steps > 1) share_ = round_up(ceil_div(kBlock, steps), 16);
  }

  void run(Range range) {
    for (int64_t begin = range.begin; begin < range.end;) {
      int64_t count = smaller(block_, range.end - begin);
      if (row_ != kNoRows) count = smaller(count, row_ - (job_.first + begin) % row_);
      run_block(begin, count);
      begin += count;
    }
  }

 private:
  static constexpr int kRepeats = Argument<T>::kRepeats;
  static constexpr int64_t kNoRows = INT64_MAX;

  static Argument<T> repeated(T value, T* buffer) {
    std::fill_n(buffer, kRepeats, value);
    return {buffer, 0};
  }

  // Whether a value can go straight to its output, with no later step still to read what was there.
  bool may_write_early(const MapJob::Operand& output) const {
    const auto is_read_later = [&](const MapJob::Operand& input) {
      return !input.is_output && input.memory.data == output.memory.data &&
             job_.values[input.value].last_use > output.value;
    };
    return job_.values[output.value].kind != Kind::kNumber && writes_to_[output.value] < 0 &&
           std::none_of(job_.tensors, job_.tensors + job_.tensor_count, is_read_later);
  }

  char* address(int tensor, int64_t position) const {
    const MapJob::Operand& operand = job_.tensors[tensor];
    return static_cast<char*>(const_cast<void*>(operand.memory.data)) +
           operand.memory.layout.offset(position) * size_of(operand.dtype);
  }

  void run_block(int64_t begin, int64_t count) {
    int step = 0;
    for (int i = 0; i < job_.value_count; ++i) {
      const MapJob::Value& value = job_.values[i];
      if (value.kind == Kind::kNumber) continue;
      T* const to = writes_to_[i] < 0 ? registers_[value.home]
                                      : reinterpret_cast<T*>(address(writes_to_[i], begin));
      if (value.kind == Kind::kInput) {
        values_[i] = load(value.index, job_.first + begin, count, to);
        continue;
      }
      Argument<T> arguments[MapJob::kMaxArguments];
      for (int j = 0; j < value.arity; ++j) arguments[j] = values_[value.arguments[j]];
      if (count == kBlock) fetch_next_block(job_.first + begin, step++);
      SAMEBITS_FOR_ISA(isa_, map(value.index, arguments, to, count));
      values_[i] = {to, -1};
    }
    for (int i = 0; i < job_.tensor_count; ++i) {
      if (!job_.tensors[i].is_output) continue;
      if (store_as_complex(i, begin, count)) {
        ++i;
      } else {
        store(i, begin, count);
      }
    }
  }

  // Stores this output and the next at once, if they are the two parts of complex numbers.
  bool store_as_complex(int tensor, int64_t position, int64_t count) const {
    const int next = tensor + 1;
    if (!is_part_[tensor] || next == job_.tensor_count || !is_part_[next]) return false;
    const Argument<T>& real = values_[job_.tensors[tensor].value];
    const Argument<T>& imag = values_[job_.tensors[next].value];
    char* const place = address(tensor, position);
    if (!job_.tensors[next].is_output || real.mask == 0 || imag.mask == 0 ||
        address(next, position) != place + sizeof(T)) {
      return false;
    }
    SAMEBITS_FOR_ISA(isa_, store_parts(real.data, imag.data, reinterpret_cast<T*>(place), count));
    return true;
  }

  // Memory would idle while the later steps run, so each step asks for a share of what comes next.
  void fetch_next_block(int64_t position, int step) const {
    for (int i = 0; i < stream_count_; ++i) {
      const MapJob::Operand& input = job_.tensors[streams_[i]];
      const int64_t size = size_of(input.dtype) * (is_part_[streams_[i]] ? 2 : 1);
      const int64_t end = (position + kBlock + smaller(kBlock, (step + 1) * share_)) * size;
      for (int64_t at = (position + kBlock + step * share_) * size; at < end; at += 64) {
        prefetch(static_cast<const char*>(input.memory.data), at);
        asm volatile("");  // Or GCC drops the loop, as one that does nothing.
      }
    }
  }

  Argument<T> load(int tensor, int64_t position, int64_t count, T* buffer) {
    const MapJob::Operand& input = job_.tensors[tensor];
    const bool converts = input.dtype != job_.dtype;
    const void* from = converts ? static_cast<void*>(unconverted_) : buffer;
    if (is_dense_[tensor] || repeats_[tensor]) {
      from = address(tensor, position);
    } else if (is_part_[tensor]) {
      const auto* const first = reinterpret_cast<const T*>(address(tensor, position));
      SAMEBITS_FOR_ISA(isa_, load_part(first, buffer, count));
    } else {
      gather(input.memory, size_of(input.dtype), {position, position + count},
             const_cast<void*>(from));
    }
    T first;
    if (converts) {
      T* const to = repeats_[tensor] ? &first : buffer;
      SAMEBITS_FOR_ISA(isa_, load_as(input.dtype, from, to, repeats_[tensor] ? 1 : count));
      from = to;
    }
    if (repeats_[tensor]) return repeated(*static_cast<const T*>(from), repeated_[tensor]);
    // An output that overwrites this input must not change another output that is the input itself.
    if (from != buffer && job_.values[input.value].last_use == MapJob::kMaxValues &&
        job_.tensor_count > 2) {
      from = std::memmove(buffer, from, count * sizeof(T));
    }
    return {static_cast<const T*>(from), -1};
  }

  void store(int tensor, int64_t position, int64_t count) {
    const MapJob::Operand& output = job_.tensors[tensor];
    const Argument<T>& value = values_[output.value];
    const bool converts = output.dtype != job_.dtype;
    char* const place = is_dense_[tensor] ? address(tensor, position) : nullptr;
    const void* from = value.data;
    if (value.mask == 0) {
      T* const to = place != nullptr && !converts ? reinterpret_cast<T*>(place) : filled_;
      std::fill_n(to, count, value.data[0]);
      from = to;
    }
    if (converts) {
      void* const to = place != nullptr ? static_cast<void*>(place) : unconverted_;
      SAMEBITS_FOR_ISA(isa_, store_as(output.dtype, static_cast<const T*>(from), to, count));
      from = to;
    }
    if (place == nullptr) {
      scatter(from, size_of(output.dtype), {position, position + count}, output.memory);
    } else if (from != place) {
      std::memcpy(place, from, count * sizeof(T));
    }
  }

  Isa isa_;
  const MapJob& job_;
  int64_t block_;
  int64_t row_ = kNoRows;   // Blocks end with the shortest long row, which divides the others.
  int64_t share_ = kBlock;  // Of a block, that each step fetches.
  int stream_count_ = 0;
  int streams_[MapJob::kMaxTensors];
  bool is_dense_[MapJob::kMaxTensors];  // Within a block.
  bool repeats_[MapJob::kMaxTensors];   // One element, within a block.
  bool is_part_[MapJob::kMaxTensors];   // Every other element, within a block.
  int writes_to_[MapJob::kMaxValues];   // The output that is a value's home, or -1.
  Argument<T> values_[MapJob::kMaxValues];
  alignas(kAlignment) T registers_[MapJob::kMaxRegisters][kBlock];
  alignas(kAlignment) T numbers_[MapJob::kMaxNumbers][kRepeats];
  alignas(kAlignment) T repeated_[MapJob::kMaxTensors][kRepeats];
  alignas(kAlignment) T filled_[kBlock];
  alignas(kAlignment) int64_t unconverted_[kBlock];
};

}  // namespace

void run(Context& context, const MapJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_ranges(context, job.count, kElementsPerTask,
                    [&](Range range) { Interpreter<T>(context.isa(), job).run(range); });
  });
}

}  // namespace samebits::cpu
