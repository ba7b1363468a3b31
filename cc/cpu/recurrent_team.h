// The threads of one recurrent pass, and the part of the layer that each one owns.
#pragma once

#include <algorithm>
#include <cstdint>
#include <new>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/partition.h"
#include "samebits/cpu/product.h"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/recurrent.h"

namespace samebits::cpu {

template <class T>
void copy_strided(const T* from, int64_t stride, int64_t count, T* to) {
  if (stride == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

struct Part {
  int index = 0;  // Of the thread's buffers.
  Range sequences;
  Range units;
  Range columns;  // Of h. The same as `units`, unless there is a projection.
};

// A buffer for each thread, each on cache lines of its own.
template <class T>
class Buffers {
 public:
  Buffers(Scratch& scratch, const Grid& grid, int64_t size)
      : stride_(round_up(size, 128 / sizeof(T))), data_(scratch.take<T>(grid.parts() * stride_)) {}

  T* operator[](const Part& part) const { return data_ + part.index * stride_; }

 private:
  int64_t stride_;
  T* data_;
};

class Team {
 public:
  // Units are cut at multiples of `unit`, and the columns of a projection at multiples of `panel`.
  Team(Context& context, Scratch& scratch, const RecurrentPass& pass, int64_t other_weights,
       int64_t unit, int64_t panel);

  const Grid& grid() const { return grid_; }
  bool in_lockstep() const { return grid_.columns > 1; }

  // The most that a part given to a phase can hold.
  int64_t most_sequences() const { return most_sequences_; }
  int64_t most_units() const { return part(0).units.size(); }
  int64_t most_columns() const { return part(0).columns.size(); }

  // Calls function(part) on parts that cover every unit and column once, and no sequence.
  template <class Function>
  void share_weights(const Function& function) const {
    const int tasks = in_lockstep() ? grid_.columns : grid_.rows;
    parallel(context_, tasks, [&](int task) { function(cut(task, {}, tasks, task)); });
  }

  // Runs program(each), where each(phase) calls phase(part) for parts that cover the layer, and a
  // phase may read what earlier phases wrote for its sequences. A thread that owns all the units
  // of its sequences runs the whole program by itself.
  template <class Program>
  void run(const Program& program) const {
    if (in_lockstep()) {
      return program([&](const auto& phase) {
        parallel(context_, grid_.parts(), [&](int task) { for_each_band(part(task), phase); });
      });
    }
    parallel(context_, grid_.parts(), [&](int task) {
      for_each_band(part(task),
                    [&](const Part& band) { program([&](const auto& phase) { phase(band); }); });
    });
  }

 private:
  template <class Function>
  void for_each_band(Part part, const Function& function) const {
    const Range all = part.sequences;
    const int64_t bands = ceil_div(all.size(), most_sequences_);
    for (int64_t i = 0; i < bands; ++i) {
      const Range band = piece(all.size(), bands, i);
      part.sequences = {all.begin + band.begin, all.begin + band.end};
      function(part);
    }
  }

  Part cut(int index, Range sequences, int pieces, int which) const;
  Part part(int index) const;

  Context& context_;
  const Recurrence& layer_;
  int64_t unit_;
  int64_t panel_;
  Grid grid_;
  int64_t* first_sequences_;  // Of each row of the grid, and then the batch size.
  int64_t most_sequences_ = 1;
};

}  // namespace samebits::cpu
