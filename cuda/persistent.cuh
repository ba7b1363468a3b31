// What keeps a recurrent layer's time loop on the device.
//
// Each block owns a few units, whose state weights stay in its shared memory from the first step to
// the last, and takes its share of the sequences a tile at a time. The grid meets after each step.
#pragma once

#include <optional>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/recurrent.h"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {

inline constexpr int kTileSequences = 8;

// The sizes of a block's product: (a tile of sequences, depth) by (depth, columns).
struct Residence {
  // In elements. A row is an odd number of packs, which spreads a column over the banks.
  template <class T>
  SAMEBITS_INLINE int row_stride() const {
    return (static_cast<int>(ceil_div(depth, kPack<T>)) | 1) * kPack<T>;
  }
  SAMEBITS_INLINE int leaves() const { return static_cast<int>(ceil_div(depth, numerics::kLeaf)); }

  template <class T>
  size_t shared_bytes() const {
    const int64_t operands = int64_t{columns + kTileSequences} * row_stride<T>();
    return sizeof(T) * (operands + int64_t{leaves()} * kTileSequences * columns);
  }

  int units;  // For each block.
  int columns;
  int depth;
};

struct PersistentPlan {
  Residence residence;
  Launch launch;
};

// None if the layer is better served by a tiled product at each step.
template <class T, class Arguments>
std::optional<PersistentPlan> plan_persistent(void (*kernel)(Arguments), const RecurrentPass& pass,
                                              int columns_per_unit, int64_t depth) {
  // About as many multiply-adds as a step can do in the time that its three launches would take.
  constexpr int64_t kMostWork = int64_t{1} << 25;
  const Recurrence& layer = pass.layer;
  if (layer.projects() || layer.gate_width() * layer.width > kMostWork / pass.schedule.batch) {
    return std::nullopt;
  }
  const int processors = multiprocessors();
  const auto units = static_cast<int>(larger(4, ceil_div(layer.units, processors)));
  const Residence residence = {units, units * columns_per_unit, static_cast<int>(depth)};
  const size_t bytes = residence.shared_bytes<T>();
  // More blocks than this would only slow the meeting down.
  const int64_t room = smaller(resident_blocks(reinterpret_cast<const void*>(kernel), bytes),
                               int64_t{2} * processors);
  const int64_t across = ceil_div(layer.units, units);
  if (room < across) return std::nullopt;
  const int64_t down = smaller(room / across, ceil_div(pass.schedule.batch, kTileSequences));
  return PersistentPlan{residence, {across, down, bytes, /*cooperative=*/true}};
}

// A block's shared memory, and the product in it. All threads of the block call each member.
template <class T>
class ResidentProduct {
 public:
  // weight(column, k) gives the weights.
  template <class Weight>
  __device__ __forceinline__ ResidentProduct(const Residence& sizes, const Weight& weight)
      : sizes_(sizes), stride_(sizes.row_stride<T>()) {
    extern __shared__ Pack<uint64_t> shared[];
    weights_ = reinterpret_cast<T*>(shared);
    rows_ = weights_ + sizes.columns * stride_;
    leaves_ = rows_ + kTileSequences * stride_;
    fill(weights_, sizes.columns, weight);
  }

  // Multiplies `count` rows, which element(row, k) gives. Threads take a leaf each.
  template <class Element>
  __device__ __forceinline__ void multiply(int count, const Element& element) const {
    fill(rows_, count, element);
    __syncthreads();
    const int outputs = count * sizes_.columns;
    for (int item = threadIdx.x; item < outputs * sizes_.leaves(); item += kThreads) {
      const int leaf = item / outputs;
      const int output = item % outputs;
      const T* const row = rows_ + output / sizes_.columns * stride_;
      const T* const column = weights_ + output % sizes_.columns * stride_;
      const int end = min(sizes_.depth, (leaf + 1) * numerics::kLeaf);
      T sum = 0;
#pragma unroll 4
      for (int k = leaf * numerics::kLeaf; k < end; k += kPack<T>) {
        const Pack<T> a = Pack<T>::load(row + k);
        const Pack<T> b = Pack<T>::load(column + k);
        SAMEBITS_UNROLL for (int i = 0; i < kPack<T>; ++i) {
          sum = numerics::fma(a.values[i], b.values[i], sum);
        }
      }
      leaves_[output * sizes_.leaves() + leaf] = sum;
    }
    __syncthreads();
  }

  // An element of the last product. Any thread may ask, until it calls multiply again.
  __device__ __forceinline__ T result(int row, int column) const {
    const T* const leaves = leaves_ + (row * sizes_.columns + column) * sizes_.leaves();
    return numerics::add_leaves<T>(sizes_.leaves(), [&](int leaf) { return leaves[leaf]; });
  }

 private:
  template <class Element>
  __device__ __forceinline__ void fill(T* to, int count, const Element& element) const {
    for (int i = threadIdx.x; i < count * stride_; i += kThreads) {
      const int k = i % stride_;
      to[i] = k < sizes_.depth ? element(i / stride_, k) : T{0};
    }
  }

  Residence sizes_;
  int stride_;
  T* weights_;
  T* rows_;
  T* leaves_;
};

// The units of this block.
__device__ __forceinline__ Range own_units(const Residence& sizes, const Recurrence& layer) {
  const int64_t first = int64_t{blockIdx.x} * sizes.units;
  return {first, smaller(first + sizes.units, layer.units)};
}

// Calls function(sequences) for each tile of this block.
template <class Function>
__device__ __forceinline__ void for_each_tile(const Schedule& schedule, const Function& function) {
  for (int64_t first = blockIdx.y * kTileSequences; first < schedule.batch;
       first += gridDim.y * kTileSequences) {
    function(Range{first, smaller(first + kTileSequences, schedule.batch)});
  }
}

// Shares out function(i, j) for i < rows and j < columns among the block's threads.
template <class Function>
__device__ __forceinline__ void for_each_pair(int64_t rows, int64_t columns,
                                              const Function& function) {
  const auto width = static_cast<int>(columns);
  for (int item = threadIdx.x; item < rows * width; item += kThreads) {
    function(item / width, item % width);
  }
}

}  // namespace samebits::cuda
