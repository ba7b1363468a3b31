// One kernel interprets any program. Its registers lie in shared memory, which can be indexed at
// run time, and each thread keeps to its own. A thread takes several elements through each step, so
// that finding the step's formula costs little and several loads are in flight.
#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/map.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/pointwise.h"

namespace samebits::cuda {
namespace {

using Kind = MapJob::Kind;

constexpr int kTurns = 2;  // The packs that a thread takes, a block's width apart.

// How the elements of a pack lie in a tensor.
enum class Access : uint8_t { kTogether, kAlongOneDim, kAnywhere };

// The numbers arrive in the kernel's own precision.
template <class T>
struct Map {
  MapJob job;
  T numbers[MapJob::kMaxNumbers];
  Access access[MapJob::kMaxTensors];
};

// A thread's share of a job.
template <class T>
class Worker {
 public:
  __device__ __forceinline__ Worker(const Map<T>& map, Pack<T>* registers)
      : map_(map),
        registers_(registers + threadIdx.x),
        first_(int64_t{blockIdx.x} * kTurns * kApart + threadIdx.x * kSize),
        left_(static_cast<int>(smaller(map.job.count - first_, kTurns * kApart))) {}

  __device__ __forceinline__ void load(const MapJob::Value& value) const {
    const MapJob::Operand& tensor = map_.job.tensors[value.index];
    const auto visit = [&](const auto& function) {
      numerics::RealElements::visit(static_cast<int>(tensor.dtype), [&]<class From>(From) {
        function(static_cast<const From*>(tensor.memory.data));
      });
    };
    const auto keep = [&](int turn, const auto& loaded) {
      Pack<T> pack;
      SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
        pack.values[j] = numerics::convert<T>(loaded.values[j]);
      }
      home(value, turn) = pack;
    };
    in_packs(
        value.index, map_.job.first,
        [&](const int64_t (&starts)[kTurns]) {
          visit([&]<class From>(const From* data) {
            Pack<From, kSize> packs[kTurns];
            SAMEBITS_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
              packs[turn] = Pack<From, kSize>::load(data + starts[turn]);
            }
            SAMEBITS_UNROLL for (int turn = 0; turn < kTurns; ++turn) keep(turn, packs[turn]);
          });
        },
        [&](int turn, const int64_t (&offsets)[kSize]) {
          visit([&]<class From>(const From* data) {
            Pack<From, kSize> pack;
            SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) pack.values[j] = data[offsets[j]];
            keep(turn, pack);
          });
        });
  }

  // Unless it is unrolled, the loop moves each element to the front, as registers have no index.
  template <class Formula, bool kUnrolled>
  __device__ __forceinline__ void step(const MapJob::Value& value) const {
    constexpr int kArity = Formula::kInputs + Formula::kScalars;
    SAMEBITS_ROLLED for (int turn = 0; turn * kApart < left_; ++turn) {
      Pack<T> packs[kArity];
      SAMEBITS_UNROLL for (int i = 0; i < kArity; ++i) packs[i] = read(value.arguments[i], turn);
#pragma unroll(kUnrolled ? kSize : 1)
      for (int j = 0; j < kSize; ++j) {
        T arguments[kArity];
        SAMEBITS_UNROLL for (int i = 0; i < kArity; ++i) {
          arguments[i] = packs[i].values[0];
          SAMEBITS_UNROLL for (int k = 1; k < kSize; ++k) {
            packs[i].values[k - 1] = packs[i].values[k];
          }
        }
        packs[0].values[kSize - 1] = numerics::evaluate<Formula>(arguments);
      }
      home(value, turn) = packs[0];
    }
  }

  __device__ __forceinline__ void store(int index) const {
    const MapJob::Operand& tensor = map_.job.tensors[index];
    const auto visit = [&](int turn, const auto& function) {
      const Pack<T> results = read(tensor.value, turn);
      numerics::StoredElements::visit(static_cast<int>(tensor.dtype), [&]<class To>(To) {
        Pack<To, kSize> pack;
        SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
          pack.values[j] = numerics::convert<To>(results.values[j]);
        }
        function(pack, static_cast<To*>(const_cast<void*>(tensor.memory.data)));
      });
    };
    in_packs(
        index, 0,
        [&](const int64_t (&starts)[kTurns]) {
          static_assert(kTurns == 2);
          SAMEBITS_ROLLED for (int turn = 0; turn < kTurns; ++turn) {
            const int64_t start = turn == 0 ? starts[0] : starts[1];
            visit(turn, [&](const auto& pack, auto* data) { pack.store(data + start); });
          }
        },
        [&](int turn, const int64_t (&offsets)[kSize]) {
          visit(turn, [&](const auto& pack, auto* data) {
            SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) data[offsets[j]] = pack.values[j];
          });
        });
  }

 private:
  static constexpr int kSize = kPack<T>;
  static constexpr int kApart = kThreads * kSize;

  __device__ __forceinline__ Pack<T>& home(const MapJob::Value& value, int turn) const {
    return registers_[(value.home * kTurns + turn) * kThreads];
  }

  __device__ __forceinline__ Pack<T> read(int index, int turn) const {
    const MapJob::Value& value = map_.job.values[index];
    if (value.kind != Kind::kNumber) return home(value, turn);
    Pack<T> pack;
    for (T& each : pack.values) each = map_.numbers[value.index];
    return pack;
  }

  // Calls whole(where each pack starts) if each is one access, and otherwise singly(turn, where its
  // elements lie) for each. A pack at the job's end repeats its first element.
  template <class Whole, class Singly>
  __device__ __forceinline__ void in_packs(int tensor, int64_t skipped, const Whole& whole,
                                           const Singly& singly) const {
    const Layout& layout = map_.job.tensors[tensor].memory.layout;
    const Access access = map_.access[tensor];
    const int64_t first = skipped + first_;
    if (access == Access::kTogether && left_ >= (kTurns - 1) * kApart + kSize) {
      int64_t starts[kTurns];
      SAMEBITS_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
        starts[turn] = layout.offset(first + turn * kApart);
      }
      return whole(starts);
    }
    SAMEBITS_ROLLED for (int turn = 0; turn * kApart < left_; ++turn) {
      const int64_t position = first + turn * kApart;
      int64_t offsets[kSize] = {layout.offset(position)};
      SAMEBITS_UNROLL for (int j = 1; j < kSize; ++j) {
        const int ahead = turn * kApart + j < left_ ? j : 0;
        offsets[j] = access == Access::kAnywhere ? layout.offset(position + ahead)
                                                 : offsets[0] + ahead * layout.strides[0];
      }
      singly(turn, offsets);
    }
  }

  const Map<T>& map_;
  Pack<T>* registers_;
  int64_t first_;
  int left_;
};

// Long formulas need so many registers that fewer blocks fit. Only one of the kernels has them.
template <class T, bool kHasLong>
__global__ __launch_bounds__(kThreads,
                             kHasLong ? 1 : 4) void interpret(const __grid_constant__ Map<T> map) {
  extern __shared__ Pack<char, 16> memory[];
  const MapJob& job = map.job;
  const Worker<T> worker(map, reinterpret_cast<Pack<T>*>(memory));
  SAMEBITS_ROLLED for (int i = 0; i < job.value_count; ++i) {
    const MapJob::Value& value = job.values[i];
    if (value.kind == Kind::kInput) worker.load(value);
    if (value.kind != Kind::kStep) continue;
    numerics::PointwiseFormulas::visit(value.index, [&]<class Formula>(Formula) {
      if constexpr (kHasLong || !Formula::kIsLong) worker.template step<Formula, !kHasLong>(value);
    });
  }
  SAMEBITS_ROLLED for (int i = 0; i < job.tensor_count; ++i) {
    if (job.tensors[i].is_output) worker.store(i);
  }
}

Access access_to(const MapJob::Operand& tensor, int64_t first, int pack) {
  const Layout& layout = tensor.memory.layout;
  if (layout.rank > 1 && (layout.sizes[0] | first) % pack != 0) return Access::kAnywhere;
  bool together =
      layout.strides[0] == 1 && first % pack == 0 &&
      reinterpret_cast<uintptr_t>(tensor.memory.data) % (pack * size_of(tensor.dtype)) == 0;
  for (int dim = 1; dim < layout.rank; ++dim) together &= layout.strides[dim] % pack == 0;
  return together ? Access::kTogether : Access::kAlongOneDim;
}

template <class T>
void map(const Context& context, const MapJob& job) {
  Map<T> map{.job = job, .numbers = {}, .access = {}};
  for (int i = 0; i < job.number_count; ++i) map.numbers[i] = static_cast<T>(job.numbers[i]);
  for (int i = 0; i < job.tensor_count; ++i) {
    const MapJob::Operand& tensor = job.tensors[i];
    map.access[i] = access_to(tensor, tensor.is_output ? 0 : job.first, kPack<T>);
  }
  bool has_long = false;
  for (int i = 0; i < job.value_count; ++i) {
    if (job.values[i].kind != Kind::kStep) continue;
    numerics::PointwiseFormulas::visit(
        job.values[i].index, [&]<class Formula>(Formula) { has_long |= Formula::kIsLong; });
  }
  Launch shape = threads_for(ceil_div(job.count, kTurns * kPack<T>));
  shape.shared_bytes = job.registers * kTurns * kThreads * sizeof(Pack<T>);
  launch(context, has_long ? interpret<T, true> : interpret<T, false>, shape, map);
}

}  // namespace

void run(Context& context, const MapJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) { map<T>(context, job); });
}

}  // namespace samebits::cuda
