// A step of linear algebra, on each matrix of a stack.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/one_of.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/elimination.h"
#include "samebits/numerics/indefinite.h"
#include "samebits/numerics/reflections.h"
#include "samebits/numerics/spectra.h"

namespace samebits {

using TeamStep =
    OneOf<numerics::Substitute, numerics::CholeskyBlock, numerics::LuPanel, numerics::ExchangeRows,
          numerics::Ldl, numerics::LdlSolve, numerics::QrPanel, numerics::TakeTriangle,
          numerics::SpellOut, numerics::Tridiagonalize, numerics::Bidiagonalize, numerics::Rescale,
          numerics::SetIdentity, numerics::Diagonalize, numerics::Orient>;

// A matrix has one team, or one for each kColumns columns of a step that treats those alike.
struct Teams {
  static constexpr int64_t kColumns = 256;

  SAMEBITS_INLINE int64_t count() const { return matrices * ceil_div(columns, kColumns); }
  SAMEBITS_INLINE int64_t matrix_of(int64_t team) const {
    return team / ceil_div(columns, kColumns);
  }
  SAMEBITS_INLINE Range columns_of(int64_t team) const {
    const int64_t first = team % ceil_div(columns, kColumns) * kColumns;
    return {first, smaller(columns, first + kColumns)};
  }

  int64_t matrices = 0;
  int64_t work = 0;  // About how many operations a matrix takes, for each of the columns.
  int64_t columns = 1;
};

// There is at least one team.
struct TeamJob {
  TeamStep step;
  Teams teams;
};
SAMEBITS_DECLARE_JOB(TeamJob);

}  // namespace samebits
