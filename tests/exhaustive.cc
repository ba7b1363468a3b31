// Runs each float32 function on all 2^32 inputs. Checks its error against the C library's float64
// function, whose own error is 2^29 times smaller, and that every instruction set gives the same
// bits.
//
//   tools/bazel run //tests:exhaustive [-- STEP [FUNCTION...]]
//
// A STEP above 1 takes only every STEPth input.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {
namespace {

struct Function {
  const char* name;  // Of the formula.
  double (*exact)(double);
  double bound;
  const char* numbers = "";
};

const Function kFunctions[] = {
    {"exp", [](double x) { return std::exp(x); }, 1.5},
    {"expm1", [](double x) { return std::expm1(x); }, 1.5},
    {"tanh", [](double x) { return std::tanh(x); }, 2.5},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 2.5},
    {"log", [](double x) { return std::log(x); }, 1.5},
    {"erf", [](double x) { return std::erf(x); }, 2.5},
    {"sqrt", [](double x) { return std::sqrt(x); }, 0.5},
    {"elu", [](double x) { return x > 0 ? x : std::expm1(x); }, 1.5, " 1"},
    {"sin", [](double x) { return std::sin(x); }, 1.5},
    {"cos", [](double x) { return std::cos(x); }, 1.5},
    {"log1p", [](double x) { return std::log1p(x); }, 2.5},
    {"log2", [](double x) { return std::log2(x); }, 1},
    {"log10", [](double x) { return std::log10(x); }, 1},
};

double ulps(float ours, double exact) {
  if (std::isnan(exact)) return std::bit_cast<uint32_t>(ours) == 0x7FC00000 ? 0 : INFINITY;
  if (std::isnan(ours) || std::signbit(ours) != std::signbit(exact)) return INFINITY;
  // An infinity stands for the power of two that follows the largest number.
  if (ours == exact) return 0;
  exact = std::min(exact, 0x1p128);
  const double binade = std::bit_cast<double>(std::bit_cast<uint64_t>(exact) & 0x7FF0000000000000);
  return std::abs(std::min<double>(ours, 0x1p128) - exact) / (std::max(binade, 0x1p-126) * 0x1p-23);
}

struct Findings {
  double worst = 0;
  float worst_input = 0;
  int64_t unequal_blocks = 0;
};

Findings sweep(const Function& function, int64_t step, int64_t share, int64_t shares) {
  constexpr int64_t kBlock = 4096;
  Context context;
  const Operator& ours = find_operator("_map");
  const std::string program = function.name + std::string(" $0") + function.numbers + "; store %0;";
  Findings found;
  std::vector<float> x(kBlock), first(kBlock), other(kBlock);
  for (int64_t start = share * kBlock; start * step < int64_t{1} << 32; start += shares * kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) {
      x[i] = std::bit_cast<float>(static_cast<uint32_t>((start + i) * step));
    }
    for (const Isa isa : supported_isas()) {
      context.set_isa(isa);
      std::vector<float>& y = isa == Isa::kScalar ? first : other;
      const Values arguments = {program, std::string("float32"),
                                Tensor(TensorView(y.data(), {kBlock}), nullptr),
                                Tensor(TensorView(x.data(), {kBlock}), nullptr)};
      ours(context, arguments);
      found.unequal_blocks += std::memcmp(y.data(), first.data(), kBlock * sizeof(float)) != 0;
    }
    for (int64_t i = 0; i < kBlock; ++i) {
      const double error = ulps(first[i], function.exact(x[i]));
      if (error > found.worst) found = {error, x[i], found.unequal_blocks};
    }
  }
  return found;
}

bool check(const Function& function, int64_t step) {
  std::vector<std::future<Findings>> sweeps(std::max(1U, std::thread::hardware_concurrency()));
  for (size_t i = 0; i < sweeps.size(); ++i) {
    sweeps[i] = std::async(std::launch::async, sweep, function, step, i, sweeps.size());
  }
  Findings all;
  for (auto& each : sweeps) {
    Findings found = each.get();
    found.unequal_blocks = all.unequal_blocks += found.unequal_blocks;
    if (found.worst > all.worst) all = found;
  }
  std::printf("%-8s %.3f ULP at %-16a (bound %.1f), instruction sets %s\n", function.name,
              all.worst, all.worst_input, function.bound,
              all.unequal_blocks == 0 ? "agree" : "DIFFER");
  std::fflush(stdout);
  return all.worst <= function.bound && all.unequal_blocks == 0;
}

}  // namespace
}  // namespace samebits

int main(int argc, char** argv) {
  const int64_t step = argc > 1 ? std::max(1LL, std::stoll(argv[1])) : 1;
  bool passed = true;
  const std::vector<std::string> names(argv + std::min(argc, 2), argv + argc);
  size_t checked = 0;
  for (const auto& function : samebits::kFunctions) {
    if (!names.empty() && std::ranges::count(names, function.name) == 0) continue;
    passed &= samebits::check(function, step);
    ++checked;
  }
  if (checked < names.size()) {
    std::puts("Not every name is that of a function.");
    return 2;
  }
  return passed ? 0 : 1;
}
