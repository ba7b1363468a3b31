// The C API's models.
#include <algorithm>

#include "samebits/core/dlpack.h"
#include "samebits/serve/c_support.h"
#include "samebits/serve/model.h"

using samebits::Model;
using samebits::c::Boundary;

struct samebits_model {
  explicit samebits_model(Model loaded)
      : model(std::move(loaded)),
        inputs(described(model.inputs())),
        outputs(described(model.outputs())) {}

  static std::vector<samebits_port> described(const std::vector<Model::Port>& ports) {
    std::vector<samebits_port> list;
    list.reserve(ports.size());
    for (const auto& [name, dtype, shape] : ports) {
      const samebits::c::Exported like(samebits::to_dlpack({{nullptr, dtype, {0}}, nullptr}));
      list.push_back({name.c_str(),
                      like->dl_tensor.dtype,
                      {shape.begin(), static_cast<size_t>(shape.size())}});
    }
    return list;
  }

  Model model;
  std::vector<samebits_port> inputs;
  std::vector<samebits_port> outputs;
};

samebits_status samebits_model_create(samebits_context* context, const samebits_weights* file,
                                      DLDevice device, int64_t memory_limit,
                                      samebits_model** result) {
  const Boundary c(__func__);
  return c([&] {
    c.need(result, "result");
    *result = new samebits_model(
        Model(c.need(context, "context").context, c.need(file, "file").dict, c.device(device),
              memory_limit != 0 ? memory_limit : samebits::kDefaultMemoryLimit));
  });
}

void samebits_model_destroy(samebits_model* model) { delete model; }

const samebits_port* samebits_model_input(const samebits_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const samebits_port* samebits_model_output(const samebits_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

samebits_status samebits_model_run(samebits_context* context, const samebits_model* model,
                                   const DLTensor* inputs, size_t count,
                                   DLManagedTensorVersioned** results, size_t capacity) {
  const Boundary c(__func__);
  return c([&] {
    const std::span slots = c.array(results, capacity, "results");
    std::vector<samebits::TensorView> views;
    for (const DLTensor& input : c.array(inputs, count, "inputs")) {
      views.push_back(c.view(&input, "an input"));
    }
    const std::vector<samebits::Tensor> outputs =
        c.need(model, "model").model(c.need(context, "context").context, views);
    std::vector<samebits::c::Exported> exported(capacity);
    for (size_t i = 0; i < std::min(capacity, outputs.size()); ++i) {
      exported[i].reset(to_dlpack(outputs[i]));
    }
    std::ranges::transform(exported, slots.begin(), &samebits::c::Exported::release);
  });
}
