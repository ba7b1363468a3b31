// Runs operator calls from standard input, so that a Python on another machine can check this
// build.
//
// Everything is a 64-bit little-endian integer or a run of bytes; tests/golden_replay.py is the
// other side. The program first writes the names of its instruction sets. A request is an
// instruction set, a thread count, an operator and a list of values, and its answer a list of
// values.
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "samebits/ops/memory.h"
#include "samebits/ops/operator.h"

namespace samebits {
namespace {

void read_bytes(void* to, size_t count) {
  SAMEBITS_CHECK(std::fread(to, 1, count, stdin) == count, "replay: the input ends early");
}

int64_t read_integer() {
  int64_t value = 0;
  read_bytes(&value, sizeof(value));
  return value;
}

std::string read_text() {
  std::string text(read_integer(), '\0');
  read_bytes(text.data(), text.size());
  return text;
}

Dims read_dims() {
  Dims dims;
  for (int64_t left = read_integer(); left > 0; --left) dims.push_back(read_integer());
  return dims;
}

// The block is just what the view spans, so a sanitizer sees a step past either end.
Tensor read_tensor() {
  const DType dtype = parse_dtype(read_text());
  const Dims shape = read_dims();
  const Dims strides = read_dims();
  const int64_t misalignment = read_integer();
  const int64_t first = read_integer();
  const int64_t bytes = read_integer();
  const std::shared_ptr<void> block(std::malloc(misalignment + bytes), std::free);
  char* const start = static_cast<char*>(block.get()) + misalignment;
  read_bytes(start, bytes);
  return {TensorView(start + first, dtype, shape, strides), block};
}

// Tagged with its place in Value.
Value read_value() {
  switch (read_integer()) {
    case 0:
      return {};
    case 1:
      return read_tensor();
    case 2:
      return read_integer() != 0;
    case 3:
      return read_integer();
    case 4:
      return std::bit_cast<double>(read_integer());
    case 5:
      return read_dims();
    case 6:
      return read_text();
    default: {
      LargeInteger large{};
      read_bytes(&large.value, sizeof(large.value));
      return large;
    }
  }
}

void write(int64_t value) { std::fwrite(&value, sizeof(value), 1, stdout); }
void write(std::monostate) {}
void write(LargeInteger large) { std::fwrite(&large.value, sizeof(large.value), 1, stdout); }
void write(bool value) { write(int64_t{value}); }
void write(double value) { write(std::bit_cast<int64_t>(value)); }

void write(std::string_view bytes) {
  write(int64_t{std::ssize(bytes)});
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

void write(const Dims& dims) {
  write(int64_t{dims.size()});
  for (const int64_t size : dims) write(size);
}

void write(const Tensor& tensor) {
  Context context;
  const Tensor dense = copy(context, tensor);
  write(info(dense.dtype).name);
  write(dense.shape);
  write(
      std::string_view(static_cast<const char*>(dense.data), dense.numel() * size_of(dense.dtype)));
}

void serve() {
  std::string names;
  for (const Isa isa : supported_isas()) names.append(isa_name(isa)).append(" ");
  write(names);
  std::map<int64_t, Context> contexts;
  while (std::fflush(stdout) == 0 && std::ungetc(std::getchar(), stdin) != EOF) {
    const Isa isa = parse_isa(read_text());
    const int64_t threads = read_integer();
    Context& context = contexts.try_emplace(threads, threads).first->second;
    context.set_isa(isa);
    const Operator& op = find_operator(read_text());
    Values arguments(read_integer());
    for (Value& argument : arguments) argument = read_value();
    const Values results = op(context, arguments);
    write(int64_t{std::ssize(results)});
    for (const Value& result : results) {
      write(static_cast<int64_t>(result.index()));
      std::visit([](const auto& value) { write(value); }, result);
    }
  }
}

}  // namespace
}  // namespace samebits

int main() { samebits::serve(); }
