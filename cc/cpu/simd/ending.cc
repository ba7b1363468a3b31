#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/arithmetic.h"

namespace samebits::cpu::SAMEBITS_ISA {

[[gnu::flatten]] void end_sums(const Ending& ending, Matrix<float> sums, int64_t rows,
                               Range columns) {
  const Ending e = ending;  // Which the compiler knows that the stores cannot change.
  for_each_stretch<float, 4>(columns.size(), [&]<class At>(At at) {
    using V = typename At::V;
    const auto of_column = [&](const float* numbers) {
      return numbers != nullptr ? at.load(numbers + columns.begin) : V(0);
    };
    const V centre = of_column(e.centre);
    const V slope = of_column(e.slope);
    const V offset = of_column(e.offset);
    for (int64_t r = 0; r < rows; ++r) {
      float* const row = sums.at(r, 0);
      V x = at.load(row);
      if (e.centre != nullptr) x = fma(x - centre, slope, offset);
      if (e.addend != nullptr) x = x + at.load(e.addend + (row - e.result));
      if (e.rectifies) x = numerics::Maximum::apply(x, V(0));
      at.store(numerics::canonical(x), row);
    }
  });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
