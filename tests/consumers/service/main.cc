// A program outside the repository. It writes the bytes of its results, and nothing else.
#include <samebits/samebits.h>

#include <cstdio>

namespace {

void write(const samebits::Tensor& tensor) {
  std::fwrite(tensor.data, size_of(tensor.dtype), tensor.numel(), stdout);
}

}  // namespace

int main(int /*argc*/, char** argv) {
#ifndef __FAST_MATH__
#error "This shows that -ffast-math changes no result, so it must be built with it."
#endif
  samebits::Context context(2);
  const auto weights = samebits::StateDict::open(argv[1]);
  const samebits::Recurrent lstm(context, weights, "lstm");
  const samebits::Linear head(context, weights, "head");
  const samebits::Tensor input = weights.read(context, "input");
  const samebits::Tensor extremes = weights.read(context, "extremes");

  for (const samebits::Isa isa : samebits::supported_isas()) {
    context.set_isa(isa);
    samebits::StreamState stream = lstm.new_state(context);
    for (int t = 0; t < input.size(0); ++t) {
      write(head(context, lstm.step(context, input.select(0, t), stream)));
    }
    write(samebits::exp(context, extremes));
    write(samebits::tanh(context, extremes));
  }

  try {
    samebits::Linear(context, weights, "tail");
  } catch (const samebits::Error& error) {
    return error.kind() == samebits::ErrorKind::kValue ? 0 : 1;
  }
  return 1;
}
