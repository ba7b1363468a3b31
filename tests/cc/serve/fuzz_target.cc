// Does with a file all that a service would. Anything but a result or an Error is a fault.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "tests/cc/serve/support.h"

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

// Puts each block between pages that cannot be touched, so that any kernel which strays from it
// faults, whether or not it was built with a sanitizer.
class Fenced final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, Device /*device*/, Stream /*stream*/) override {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t used = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    const size_t inside = (used + page - 1) / page * page;
    void* const all =
        mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char* const first = static_cast<char*>(all) + page;
    if (all == MAP_FAILED || mprotect(first, inside, PROT_READ | PROT_WRITE) != 0) std::abort();
    return {at_end_ ? first + inside - used : first,
            [=](void*) { munmap(all, inside + 2 * page); }};
  }

  explicit Fenced(bool at_end) : at_end_(at_end) {}

 private:
  bool at_end_;
};

// A program may ask for more memory than its limit, and is then refused.
void run_model(const StateDict& dict, bool at_end) try {
  Fenced fenced(at_end);
  Context context;
  context.set_allocator(&fenced);
  const Model model(context, dict, {}, /*memory_limit=*/1 << 20);
  for (const int64_t size : {6, 6, 1, 0}) {
    const std::vector<Tensor> inputs = test::inputs_for(model, size);
    for (const Tensor& output :
         model(context, std::vector<TensorView>(inputs.begin(), inputs.end()))) {
      test::bytes_of(output);
    }
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

void serve(std::string_view bytes) {
  const StateDict dict = StateDict::parse(bytes);
  run_model(dict, /*at_end=*/bytes.size() % 4 != 0);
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
