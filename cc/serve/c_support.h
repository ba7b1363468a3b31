// What stands behind the C API's handles, and the boundary that each of its functions crosses.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "samebits/ops/operator.h"
#include "samebits/serve/c_api.h"
#include "samebits/serve/recurrent.h"

namespace samebits::c {

struct Release {
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
using Exported = std::unique_ptr<DLManagedTensorVersioned, Release>;

class HostExecutor final : public Executor {
 public:
  int threads() const override { return host.threads; }
  void run(int count, Task task) override;

  samebits_executor host = {};
};

class HostAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, Device device, Stream stream) override;

  samebits_allocator host = {};
};

// Checks a function's arguments, and names the function in its errors.
class Boundary {
 public:
  explicit Boundary(const char* function) : function_(function) {}

  // Turns whatever `body` throws into a status and a message.
  template <class Body>
  samebits_status operator()(const Body& body) const noexcept {
    try {
      body();
      return SAMEBITS_OK;
    } catch (...) {
      return record_exception();
    }
  }

  const char* function() const { return function_; }

  template <class T>
  T& need(T* pointer, std::string_view argument) const {
    SAMEBITS_CHECK(pointer != nullptr, function_, ": ", argument, " must not be null");
    return *pointer;
  }

  template <class T>
  std::span<T> array(T* first, size_t count, std::string_view argument) const {
    return {count > 0 ? &need(first, argument) : nullptr, count};
  }

  const char* text(const char* string, std::string_view argument) const {
    return &need(string, argument);
  }

  std::string_view bytes(const void* first, size_t count) const {
    return {array(static_cast<const char*>(first), count, "bytes").data(), count};
  }

  TensorView view(const DLTensor* tensor, std::string_view argument) const;
  Device device(DLDevice device) const;

  void call(const Operator& op, Context& context, const samebits_value* arguments, size_t count,
            DLManagedTensorVersioned** results, size_t capacity) const;

 private:
  static samebits_status record_exception() noexcept;
  Value convert(const samebits_value& value, std::string_view argument) const;

  const char* function_;
};

}  // namespace samebits::c

struct samebits_weights {
  samebits::StateDict dict;
};

struct samebits_context {
  explicit samebits_context(int threads) : context(threads) {}

  samebits::c::HostExecutor executor;
  samebits::c::HostAllocator allocator;
  samebits::Context context;
  std::vector<samebits::StreamState*> streams;  // Kept, so that a warm step allocates nothing.
};
