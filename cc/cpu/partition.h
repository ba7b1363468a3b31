// How products and recurrent layers are cut up among threads. No result depends on it.
#pragma once

#include <cstdint>

namespace samebits::cpu {

// An output is cut into rows x columns parts.
struct Grid {
  int parts() const { return rows * columns; }

  int rows = 1;
  int columns = 1;
};

// At most `tasks` parts of an (m, n) product, with columns cut at multiples of `unit`, such that
// the largest part ends soonest.
Grid partition_product(int tasks, int64_t m, int64_t n, int64_t unit);

// Into how many parts each product of a batch is cut. A long batch shares out evenly as it is.
int count_cuts(int tasks, int64_t batch);

struct RecurrentWork {
  int64_t steps;
  int64_t batch;
  int64_t unit_blocks;    // The most parts that the units can be cut into.
  int64_t step_weights;   // Multiply-adds for each row that must wait for the previous step.
  int64_t other_weights;  // Those that need not.
};

// Rows are sequences and columns are units. Parts with different sequences never meet. Parts with
// different units meet after every step, but each keeps only its own weights in its cache.
Grid partition_recurrence(int threads, const RecurrentWork& work);

// Multiply-adds that outweigh handing a task to another thread.
inline constexpr double kProductGrain = 1 << 17;

}  // namespace samebits::cpu
