// The C API's errors, contexts and operators.
#include <algorithm>
#include <cstring>
#include <new>

#include "samebits/core/dlpack.h"
#include "samebits/core/version.h"
#include "samebits/ops/memory.h"
#include "samebits/serve/c_support.h"

namespace samebits::c {
namespace {

static_assert(static_cast<int>(ErrorKind::kValue) + 1 == SAMEBITS_BAD_VALUE &&
              static_cast<int>(ErrorKind::kType) + 1 == SAMEBITS_BAD_TYPE &&
              static_cast<int>(ErrorKind::kIndex) + 1 == SAMEBITS_BAD_INDEX &&
              static_cast<int>(ErrorKind::kRuntime) + 1 == SAMEBITS_RUNTIME_ERROR &&
              static_cast<int>(ErrorKind::kMemory) + 1 == SAMEBITS_OUT_OF_MEMORY);

// Of a fixed size, as it must be able to say that memory has run out.
thread_local std::array<char, 2048> last_error;

samebits_status record(samebits_status status, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

Exported export_result(Context& context, const Value& result) {
  const auto as_tensor = [&]<class T>(const T& value) -> Tensor {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return copy(context, {&value, {}});
    } else if constexpr (std::is_same_v<T, Dims>) {
      return copy(context, {value.begin(), {value.size()}});
    } else {
      internal::fail(ErrorKind::kType, "this operator has a result that is not a tensor");
    }
  };
  if (std::holds_alternative<std::monostate>(result)) return nullptr;
  return Exported(to_dlpack(std::visit(as_tensor, result)));
}

}  // namespace

void HostExecutor::run(int count, Task task) {
  host.run(host.user, count, [](void* work, int i) { (*static_cast<Task*>(work))(i); }, &task);
}

std::shared_ptr<void> HostAllocator::allocate(size_t bytes, Device device, Stream stream) {
  const DLDevice place = {device.is_cuda() ? kDLCUDA : kDLCPU, device.index};
  void* const memory = host.allocate(host.user, bytes, place, stream);
  if (memory == nullptr) return nullptr;
  return {memory, [owner = host, bytes, place, stream](void* data) {
            owner.release(owner.user, data, bytes, place, stream);
          }};
}

samebits_status Boundary::record_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(static_cast<samebits_status>(static_cast<int>(error.kind()) + 1), error.what());
  } catch (const std::bad_alloc&) {
    return record(SAMEBITS_OUT_OF_MEMORY, "samebits is out of memory");
  } catch (const std::exception& error) {
    return record(SAMEBITS_RUNTIME_ERROR, error.what());
  } catch (...) {
    return record(SAMEBITS_RUNTIME_ERROR, "a callback threw an exception");
  }
}

TensorView Boundary::view(const DLTensor* tensor, std::string_view argument) const {
  SAMEBITS_CHECK(need(tensor, argument).ndim == 0 || tensor->shape != nullptr, function_,
                 ": the shape of ", argument, " must not be null");
  return from_dlpack(*tensor, function_, argument);
}

Device Boundary::device(DLDevice device) const {
  SAMEBITS_CHECK(device.device_type == kDLCPU || device.device_type == kDLCUDA, function_,
                 ": device must be kDLCPU or kDLCUDA, got device type ", device.device_type);
  return device.device_type == kDLCUDA ? Device::cuda(device.device_id) : Device::cpu();
}

Value Boundary::convert(const samebits_value& value, std::string_view argument) const {
  switch (value.kind) {
    case SAMEBITS_NONE:
      return {};
    case SAMEBITS_TENSOR:
      return Tensor(view(value.as.tensor, argument), nullptr);
    case SAMEBITS_BOOL:
      return value.as.integer != 0;
    case SAMEBITS_INTEGER:
      return value.as.integer;
    case SAMEBITS_REAL:
      return value.as.real;
    case SAMEBITS_DIMS:
      return Dims(array(value.as.dims.values, value.as.dims.count, argument));
    case SAMEBITS_STRING:
      return std::string(text(value.as.string, argument));
    default:
      internal::fail(ErrorKind::kType, function_, ": ", argument, " has the unknown kind ",
                     value.kind);
  }
}

void Boundary::call(const Operator& op, Context& context, const samebits_value* arguments,
                    size_t count, DLManagedTensorVersioned** results, size_t capacity) const {
  op.check_count(count);
  const std::span slots = array(results, capacity, "results");
  Values values;
  for (const samebits_value& argument : array(arguments, count, "arguments")) {
    values.push_back(convert(argument, op.parameters()[values.size()]));
  }
  values = op(context, values);
  std::vector<Exported> exported(capacity);
  for (size_t i = 0; i < std::min(capacity, values.size()); ++i) {
    exported[i] = export_result(context, values[i]);
  }
  std::ranges::transform(exported, slots.begin(), &Exported::release);
}

}  // namespace samebits::c

using samebits::c::Boundary;

int samebits_c_api_version() { return SAMEBITS_C_API_VERSION; }
const char* samebits_version() { return samebits::kVersion; }
int samebits_numerics_version() { return samebits::kNumericsVersion; }
const char* samebits_last_error() { return samebits::c::last_error.data(); }

samebits_status samebits_context_create(int threads, samebits_context** result) {
  const Boundary c(__func__);
  return c([&] {
    c.need(result, "result");
    *result = new samebits_context(threads);
  });
}

void samebits_context_destroy(samebits_context* context) { delete context; }

samebits_status samebits_context_set_stream(samebits_context* context, void* stream) {
  const Boundary c(__func__);
  return c([&] { c.need(context, "context").context.set_stream(stream); });
}

samebits_status samebits_context_set_executor(samebits_context* context,
                                              const samebits_executor* executor) {
  const Boundary c(__func__);
  return c([&] {
    if (executor == nullptr) return c.need(context, "context").context.set_executor(nullptr);
    SAMEBITS_CHECK(executor->run != nullptr && 1 <= executor->threads &&
                       executor->threads <= samebits::kMaxThreads,
                   c.function(), ": the executor needs `run`, and from 1 to ",
                   samebits::kMaxThreads, " threads");
    c.need(context, "context").executor.host = *executor;
    context->context.set_executor(&context->executor);
  });
}

samebits_status samebits_context_set_allocator(samebits_context* context,
                                               const samebits_allocator* allocator) {
  const Boundary c(__func__);
  return c([&] {
    if (allocator == nullptr) return c.need(context, "context").context.set_allocator(nullptr);
    SAMEBITS_CHECK(allocator->allocate != nullptr && allocator->release != nullptr, c.function(),
                   ": the allocator needs both `allocate` and `release`");
    c.need(context, "context").allocator.host = *allocator;
    context->context.set_allocator(&context->allocator);
  });
}

const char* samebits_operator_name(size_t index) {
  const char* found = nullptr;
  const Boundary c(__func__);
  c([&] {
    if (index < samebits::operators().size()) found = samebits::operators()[index].name();
  });
  return found;
}

const char* samebits_operator_parameter(const char* name, size_t index) {
  const char* found = nullptr;
  const Boundary c(__func__);
  c([&] {
    const auto& parameters = samebits::find_operator(c.text(name, "name")).parameters();
    if (index < parameters.size()) found = parameters[index].c_str();
  });
  return found;
}

samebits_status samebits_call(samebits_context* context, const char* name,
                              const samebits_value* arguments, size_t count,
                              DLManagedTensorVersioned** results, size_t capacity) {
  const Boundary c(__func__);
  return c([&] {
    c.call(samebits::find_operator(c.text(name, "name")), c.need(context, "context").context,
           arguments, count, results, capacity);
  });
}
