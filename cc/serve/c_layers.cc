// The C API's weights, layers and streams.
#include <variant>

#include "samebits/core/dlpack.h"
#include "samebits/serve/c_support.h"
#include "samebits/serve/entries.h"
#include "samebits/serve/layers.h"

using samebits::Recurrent;
using samebits::StateDict;
using samebits::c::Boundary;

struct samebits_layer {
  std::variant<Recurrent, samebits::Linear, samebits::Embedding, samebits::LayerNorm> any;
};

struct samebits_state {
  samebits::StreamState stream;
};

namespace {

// Sets `result` to a new handle that holds what `make` returns.
template <class Handle, class Make>
samebits_status create(const Boundary& c, Handle** result, const Make& make) {
  return c([&] {
    c.need(result, "result");
    *result = new Handle{make()};
  });
}

template <class Layer, class... Options>
samebits_status create_layer(const Boundary& c, samebits_context* context,
                             const samebits_weights* weights, const char* prefix, DLDevice device,
                             samebits_layer** result, Options... options) {
  return create(c, result, [&] {
    return Layer(c.need(context, "context").context, c.need(weights, "weights").dict,
                 c.text(prefix, "prefix"), c.device(device), options...);
  });
}

const Recurrent& recurrent(const Boundary& c, const samebits_layer* layer) {
  const auto* const found = std::get_if<Recurrent>(&c.need(layer, "layer").any);
  SAMEBITS_CHECK_AS(kType, found != nullptr, c.function(), ": the layer must be recurrent");
  return *found;
}

}  // namespace

samebits_status samebits_weights_open(const char* path, samebits_weights** result) {
  const Boundary c(__func__);
  return create(c, result, [&] { return StateDict::open(c.text(path, "path")); });
}

samebits_status samebits_weights_parse(const void* bytes, size_t size, samebits_weights** result) {
  const Boundary c(__func__);
  return create(c, result, [&] { return StateDict::parse(c.bytes(bytes, size)); });
}

void samebits_weights_destroy(samebits_weights* weights) { delete weights; }

samebits_status samebits_weights_read(samebits_context* context, const samebits_weights* weights,
                                      const char* key, DLDevice device,
                                      DLManagedTensorVersioned** result) {
  const Boundary c(__func__);
  return c([&] {
    c.need(result, "result");
    const StateDict& dict = c.need(weights, "weights").dict;
    *result = samebits::to_dlpack(
        dict.read(c.need(context, "context").context, c.text(key, "key"), c.device(device)));
  });
}

samebits_status samebits_recurrent_create(samebits_context* context,
                                          const samebits_weights* weights, const char* prefix,
                                          DLDevice device, samebits_layer** result) {
  return create_layer<Recurrent>(Boundary(__func__), context, weights, prefix, device, result);
}

samebits_status samebits_linear_create(samebits_context* context, const samebits_weights* weights,
                                       const char* prefix, DLDevice device,
                                       samebits_layer** result) {
  return create_layer<samebits::Linear>(Boundary(__func__), context, weights, prefix, device,
                                        result);
}

samebits_status samebits_embedding_create(samebits_context* context,
                                          const samebits_weights* weights, const char* prefix,
                                          DLDevice device, samebits_layer** result) {
  return create_layer<samebits::Embedding>(Boundary(__func__), context, weights, prefix, device,
                                           result);
}

samebits_status samebits_layer_norm_create(samebits_context* context,
                                           const samebits_weights* weights, const char* prefix,
                                           DLDevice device, double eps, samebits_layer** result) {
  return create_layer<samebits::LayerNorm>(Boundary(__func__), context, weights, prefix, device,
                                           result, eps);
}

void samebits_layer_destroy(samebits_layer* layer) { delete layer; }

samebits_status samebits_layer_sizes(const samebits_layer* layer, int64_t* input_size,
                                     int64_t* output_size) {
  const Boundary c(__func__);
  return c([&] {
    std::tie(c.need(input_size, "input_size"), c.need(output_size, "output_size")) =
        std::visit([](const auto& any) { return std::pair(any.input_size(), any.output_size()); },
                   c.need(layer, "layer").any);
  });
}

samebits_status samebits_layer_apply(samebits_context* context, const samebits_layer* layer,
                                     const DLTensor* input, const DLTensor* out) {
  const Boundary c(__func__);
  const auto apply = [&]<class Layer>(const Layer& any) {
    if constexpr (std::is_same_v<Layer, Recurrent>) {
      samebits::internal::fail(samebits::ErrorKind::kType, c.function(),
                               ": a recurrent layer takes samebits_recurrent_step or _call");
    } else {
      any(c.need(context, "context").context, c.view(input, "input"), c.view(out, "out"));
    }
  };
  return c([&] { std::visit(apply, c.need(layer, "layer").any); });
}

samebits_status samebits_recurrent_call(samebits_context* context, const samebits_layer* layer,
                                        const samebits_value* arguments, size_t count,
                                        DLManagedTensorVersioned** results, size_t capacity) {
  const Boundary c(__func__);
  return c([&] {
    c.call(as_operator(recurrent(c, layer)), c.need(context, "context").context, arguments, count,
           results, capacity);
  });
}

samebits_status samebits_state_create(samebits_context* context, const samebits_layer* layer,
                                      samebits_state** result) {
  const Boundary c(__func__);
  return create(c, result,
                [&] { return recurrent(c, layer).new_state(c.need(context, "context").context); });
}

samebits_status samebits_state_restore(samebits_context* context, const samebits_layer* layer,
                                       const void* bytes, size_t size, samebits_state** result) {
  const Boundary c(__func__);
  return create(c, result, [&] {
    return recurrent(c, layer).restore_state(c.need(context, "context").context,
                                             c.bytes(bytes, size));
  });
}

void samebits_state_destroy(samebits_state* state) { delete state; }

samebits_status samebits_state_save(samebits_context* context, const samebits_state* state,
                                    void* buffer, size_t capacity, size_t* size) {
  const Boundary c(__func__);
  return c([&] {
    const std::string saved =
        c.need(state, "state").stream.save(c.need(context, "context").context);
    SAMEBITS_CHECK(buffer == nullptr || saved.size() <= capacity, c.function(),
                   ": the state takes ", saved.size(), " bytes, but the buffer has ", capacity);
    c.need(size, "size") = saved.size();
    if (buffer != nullptr) saved.copy(static_cast<char*>(buffer), saved.size());
  });
}

samebits_status samebits_recurrent_step(samebits_context* context, const samebits_layer* layer,
                                        const DLTensor* input, samebits_state* const* states,
                                        size_t count, const DLTensor* out,
                                        const DLTensor* lengths) {
  const Boundary c(__func__);
  return c([&] {
    auto& streams = c.need(context, "context").streams;
    streams.clear();
    for (samebits_state* const state : c.array(states, count, "states")) {
      streams.push_back(&c.need(state, "a state").stream);
    }
    recurrent(c, layer).step(
        context->context, c.view(input, "input"), streams, c.view(out, "out"),
        lengths != nullptr ? samebits::OptionalView(c.view(lengths, "lengths")) : std::nullopt);
  });
}
