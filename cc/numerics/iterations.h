// The list of the formulas that loop.
#pragma once

#include "samebits/numerics/incomplete_gamma.h"
#include "samebits/numerics/orthogonal.h"
#include "samebits/numerics/rejection.h"
#include "samebits/numerics/type_list.h"
#include "samebits/numerics/zeta.h"

namespace samebits::numerics {

using Iterations = TypeList<IncompleteGamma, GammaSlope, BetaSlope, Zeta, Chebyshev, Hermite,
                            Laguerre, Legendre, GammaAttempt, PoissonAttempt, BinomialAttempt>;

}  // namespace samebits::numerics
