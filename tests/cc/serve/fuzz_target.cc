// Does with a file all that a service would. Anything but a result or an Error is a fault.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "samebits/samebits.h"

namespace samebits {
namespace {

template <class Body>
void attempt(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    // No file this small has reason to exhaust memory.
    if (error.kind() == ErrorKind::kMemory) std::abort();
  }
}

TensorView zeros(const Dims& shape, DType dtype = DType::kFloat32) {
  static constexpr int64_t kZero = 0;
  return TensorView(&kZero, dtype, {}).expand(shape);
}

void serve(std::string_view bytes) {
  const StateDict dict = StateDict::parse(bytes);
  Context context;
  for (const std::string& key : dict.keys()) attempt([&] { dict.read(context, key); });
  attempt([&] {
    const Recurrent layer(context, dict, "rnn");
    layer(context, zeros({2, 1, layer.input_size()}, layer.dtype()));
  });
  attempt([&] { Linear(context, dict, "rnn"); });
  attempt([&] { Embedding(context, dict, "rnn"); });
  attempt([&] { LayerNorm(context, dict, "rnn"); });
  attempt([&] {
    StateDict cell;
    cell.insert("weight_ih", zeros({4, 1}));
    cell.insert("weight_hh", zeros({4, 1}));
    const Recurrent layer(context, cell);
    StreamState stream = layer.restore_state(context, bytes);
    layer.step(context, zeros({1}), stream);
  });
}

}  // namespace
}  // namespace samebits

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  samebits::attempt([&] { samebits::serve({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
