#include "samebits/kernels/embedding.h"

#include <cstring>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/move.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 32768;

template <class Word>
void look_up(Isa isa, const LookUpJob& job, Range rows) {
  const auto table = job.table.as<const Word>();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    Word* const out = static_cast<Word*>(job.out) + row * job.width;
    const int64_t index = job.indices[row];
    if (index < 0) {
      std::memset(out, 0, job.width * sizeof(Word));
    } else if (table.column_stride == 1) {
      const int64_t next = larger(job.indices[smaller(row + 1, rows.end - 1)], 0);
      const auto bytes = [&](int64_t i) { return reinterpret_cast<const char*>(table.at(i, 0)); };
      SAMEBITS_FOR_ISA(isa, copy_row(bytes(index), reinterpret_cast<char*>(out),
                                     job.width * sizeof(Word), bytes(next)));
    } else {
      for (int64_t i = 0; i < job.width; ++i)
        std::memcpy(out + i, table.at(index, i), sizeof(Word));
    }
  }
}

}  // namespace

void run(Context& context, const LookUpJob& job) {
  visit_word(job, [&]<class Word>(Word) {
    parallel_items(context, job.rows, job.width, kElementsPerTask, 1,
                   [&](Range rows) { look_up<Word>(context.isa(), job, rows); });
  });
}

}  // namespace samebits::cpu
