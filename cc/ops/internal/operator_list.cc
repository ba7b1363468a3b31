// The one list of operators. Both Python modules and the parity tests are driven by it.
#include "samebits/ops/elementwise.h"
#include "samebits/ops/internal/basic_entries.h"
#include "samebits/ops/internal/private_entries.h"
#include "samebits/ops/internal/recurrent_entries.h"
#include "samebits/ops/internal/training_entries.h"
#include "samebits/ops/matmul.h"
#include "samebits/ops/memory.h"
#include "samebits/ops/operator.h"

namespace samebits {
namespace {

std::vector<Operator> list_operators() {
  std::vector<Operator> list = {
      {"copy", "input out", copy},

      {"exp", "input out", exp},
      {"expm1", "input out", expm1},
      {"tanh", "input out", tanh},
      {"sigmoid", "input out", sigmoid},
      {"elu", "input alpha out", elu},
      {"log", "input out", log},
      {"erf", "input out", erf},
      {"sqrt", "input out", sqrt},
      {"exp_backward", "grad result", exp_backward},
      {"expm1_backward", "grad input", expm1_backward},
      {"tanh_backward", "grad result", tanh_backward},
      {"sigmoid_backward", "grad result", sigmoid_backward},
      {"elu_backward", "grad input alpha", elu_backward},
      {"log_backward", "grad input", log_backward},
      {"erf_backward", "grad input", erf_backward},
      {"sqrt_backward", "grad result", sqrt_backward},

      {"matmul", "input other out", matmul},
      {"linear", "input weight bias out", linear},
  };
  for (Operator& entry : basic_entries()) list.push_back(std::move(entry));
  for (Operator& entry : recurrent_entries()) list.push_back(std::move(entry));
  for (Operator& entry : training_entries()) list.push_back(std::move(entry));
  for (Operator& entry : private_entries()) list.push_back(std::move(entry));
  return list;
}

}  // namespace

std::span<const Operator> operators() {
  // Never destroyed, so that a thread may still call in while the process exits.
  static const auto& list = *new std::vector<Operator>(list_operators());
  return list;
}

}  // namespace samebits
