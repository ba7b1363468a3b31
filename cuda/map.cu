#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/map.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/pointwise.h"

namespace samebits::cuda {
namespace {

using Kind = MapJob::Kind;

// The numbers arrive in the kernel's own precision.
template <class T>
struct Map {
  MapJob job;
  T numbers[MapJob::kMaxNumbers];
  bool in_packs[MapJob::kMaxTensors];       // Whether it is contiguous, aligned and of T.
  bool in_half_packs[MapJob::kMaxTensors];  // The same, but in half precision.
  bool narrow;                              // Whether every position and offset fits 32 bits.
};

// A thread's share of a job: up to one pack of neighbouring elements.
template <class T>
struct Share {
  __device__ __forceinline__ explicit Share(const Map<T>& whole)
      : map(whole),
        first(global_thread() * kPack<T>),
        count(static_cast<int>(smaller(map.job.count - first, kPack<T>))) {}

  __device__ __forceinline__ int64_t offset(int tensor, int64_t position) const {
    const Layout& layout = map.job.tensors[tensor].memory.layout;
    return map.narrow ? layout.offset(static_cast<int32_t>(position)) : layout.offset(position);
  }

  template <class Element>
  __device__ __forceinline__ Element* data(int tensor) const {
    return static_cast<Element*>(const_cast<void*>(map.job.tensors[tensor].memory.data));
  }

  const Map<T>& map;
  int64_t first;
  int count;
};

// Calls function(H{}) with the type of a tensor in half precision, for a thread that has a whole
// pack of it. Returns whether it did.
template <class T, class Function>
__device__ __forceinline__ bool visit_half_pack(const Share<T>& share, int tensor,
                                                const Function& function) {
  if constexpr (std::is_same_v<T, float>) {
    if (share.map.in_half_packs[tensor] && share.count == kPack<T>) {
      share.map.job.tensors[tensor].dtype == DType::kFloat16 ? function(numerics::Float16{})
                                                             : function(numerics::BFloat16{});
      return true;
    }
  }
  return false;
}

// Runs any program. Its registers lie in shared memory, which can be indexed at run time, and each
// thread keeps to its own. Every branch goes one way for the whole launch, but at the job's end.
template <class T>
__global__ __launch_bounds__(kThreads, 1) void interpret(const __grid_constant__ Map<T> map) {
  extern __shared__ Pack<char, 16> memory[];
  const MapJob& job = map.job;
  const Share<T> share(map);
  if (job.count <= share.first) return;
  const auto home = [&](int value) {
    return reinterpret_cast<T*>(&memory[job.values[value].home * kThreads + threadIdx.x]);
  };
  const auto read = [&](int value, int j) {
    const MapJob::Value& each = job.values[value];
    return each.kind == Kind::kNumber ? map.numbers[each.index] : home(value)[j];
  };

#pragma unroll 1
  for (int i = 0; i < job.value_count; ++i) {
    const MapJob::Value& value = job.values[i];
    if (value.kind == Kind::kNumber) continue;
    T* const to = home(i);
    if (value.kind == Kind::kInput && map.in_packs[value.index] && share.count == kPack<T>) {
      Pack<T>::load(share.template data<T>(value.index) + job.first + share.first).store(to);
      continue;
    }
    const auto widen = [&]<class H>(H) {
      const auto halves =
          Pack<H, kPack<T>>::load(share.template data<H>(value.index) + job.first + share.first);
      Pack<T> pack;
      SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
        pack.values[j] = numerics::convert<T>(halves.values[j]);
      }
      pack.store(to);
    };
    if (value.kind == Kind::kInput && visit_half_pack(share, value.index, widen)) continue;
#pragma unroll 1
    for (int j = 0; j < share.count; ++j) {
      if (value.kind == Kind::kInput) {
        const int64_t at = share.offset(value.index, job.first + share.first + j);
        numerics::RealElements::visit(
            static_cast<int>(job.tensors[value.index].dtype), [&]<class From>(From) {
              to[j] = numerics::convert<T>(share.template data<From>(value.index)[at]);
            });
        continue;
      }
      T arguments[MapJob::kMaxArguments];
      SAMEBITS_UNROLL for (int k = 0; k < MapJob::kMaxArguments; ++k) {
        arguments[k] = read(value.arguments[k < value.arity ? k : 0], j);
      }
      numerics::PointwiseFormulas::visit(value.index, [&]<class Formula>(Formula) {
        to[j] = numerics::evaluate<Formula>(arguments);
      });
    }
  }

#pragma unroll 1
  for (int i = 0; i < job.tensor_count; ++i) {
    const MapJob::Operand& output = job.tensors[i];
    if (!output.is_output) continue;
    const auto store_pack = [&]<class To>(To) {
      Pack<To, kPack<T>> pack;
      SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
        pack.values[j] = numerics::convert<To>(read(output.value, j));
      }
      pack.store(share.template data<To>(i) + share.first);
    };
    if (map.in_packs[i] && share.count == kPack<T>) {
      store_pack(T{});
      continue;
    }
    if (visit_half_pack(share, i, store_pack)) continue;
#pragma unroll 1
    for (int j = 0; j < share.count; ++j) {
      const int64_t at = share.offset(i, share.first + j);
      const T result = read(output.value, j);
      numerics::StoredElements::visit(static_cast<int>(output.dtype), [&]<class To>(To) {
        share.template data<To>(i)[at] = numerics::convert<To>(result);
      });
    }
  }
}

// One formula on whole packs, with nothing to interpret: the last value, into the last tensor.
template <class Formula, class T>
__global__ __launch_bounds__(kThreads) void apply(const __grid_constant__ Map<T> map) {
  const MapJob& job = map.job;
  const Share<T> share(map);
  if (job.count <= share.first) return;
  Pack<T> inputs[Formula::kInputs];
  SAMEBITS_UNROLL for (int i = 0; i < Formula::kInputs; ++i) {
    const MapJob::Value& value = job.values[job.values[job.value_count - 1].arguments[i]];
    if (Formula::kInputs > 1 && value.kind == Kind::kNumber) {
      for (T& each : inputs[i].values) each = map.numbers[value.index];
    } else {
      inputs[i] = Pack<T>::load(share.template data<T>(value.index) + job.first + share.first);
    }
  }
  Pack<T> out;
  SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
    T arguments[Formula::kInputs];
    SAMEBITS_UNROLL for (int i = 0; i < Formula::kInputs; ++i) arguments[i] = inputs[i].values[j];
    out.values[j] = numerics::evaluate<Formula>(arguments);
  }
  out.store(share.template data<T>(job.tensor_count - 1) + share.first);
}

// The formulas that most often stand alone.
using Direct = numerics::TypeList<numerics::Add, numerics::Multiply, numerics::Exp, numerics::Tanh,
                                  numerics::Sigmoid>;

template <class T, class... Formulas>
auto direct_kernel(const Map<T>& map, numerics::TypeList<Formulas...> /*list*/) {
  const MapJob& job = map.job;
  const MapJob::Value& last = job.values[job.value_count - 1];
  int inputs = 0;
  bool suits = last.kind == Kind::kStep && job.count % kPack<T> == 0;
  for (int i = 0; i + 1 < job.value_count; ++i) {
    suits &= job.values[i].kind != Kind::kStep && job.values[i].last_use == job.value_count - 1;
    inputs += job.values[i].kind == Kind::kInput ? 1 : 0;
  }
  for (int i = 0; i < job.tensor_count; ++i) suits &= map.in_packs[i];
  suits &= inputs > 0 && job.tensor_count == inputs + 1 && job.tensors[inputs].is_output;
  void (*kernel)(Map<T>) = nullptr;
  ((suits && last.index == numerics::PointwiseFormulas::index_of<Formulas>()
        ? kernel = apply<Formulas, T>
        : nullptr),
   ...);
  return kernel;
}

template <class T>
void map(const Context& context, const MapJob& job) {
  Map<T> map{.job = job, .numbers = {}, .in_packs = {}, .in_half_packs = {}, .narrow = true};
  for (int i = 0; i < job.number_count; ++i) map.numbers[i] = static_cast<T>(job.numbers[i]);
  for (int i = 0; i < job.tensor_count; ++i) {
    const MapJob::Operand& tensor = job.tensors[i];
    const bool is_packed = tensor.memory.layout.is_contiguous() &&
                           is_pack_aligned(tensor.memory.data) && job.first % kPack<T> == 0;
    map.in_packs[i] = is_packed && tensor.dtype == job.dtype;
    map.in_half_packs[i] = is_packed && is_half(tensor.dtype);
    map.narrow &= tensor.memory.layout.fits_32_bits();
  }
  Launch shape = threads_for(ceil_div(job.count, kPack<T>));
  if (const auto kernel = direct_kernel(map, Direct())) return launch(context, kernel, shape, map);
  shape.shared_bytes = job.registers * kThreads * sizeof(Pack<T>);
  launch(context, interpret<T>, shape, map);
}

}  // namespace

void run(Context& context, const MapJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) { map<T>(context, job); });
}

}  // namespace samebits::cuda
