// Serves the model that examples/char_model.py saved, to many streams at once.
//
//   char_server MODEL.safetensors [LOGITS] < PROMPTS
//
// Each line of the input starts a stream, which is continued with the likeliest bytes. Threads
// share one model. Each steps its streams as a batch, and takes on a new stream when one ends. No
// stream's bits depend on any of that. LOGITS receives them all as float32, stream after stream.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <future>
#include <iostream>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "samebits/samebits.h"

namespace {

constexpr int kThreads = 4;
constexpr int64_t kBatch = 8;
constexpr size_t kNewBytes = 48;
constexpr int64_t kSymbols = 256;

struct Model {
  Model(samebits::Context& context, const samebits::StateDict& weights)
      : embedding(context, weights, "embedding"),
        recurrent(context, weights, "recurrent"),
        head(context, weights, "head") {
    if (weights.contains("norm.weight")) norm.emplace(context, weights, "norm");
  }

  samebits::Embedding embedding;
  samebits::Recurrent recurrent;
  std::optional<samebits::LayerNorm> norm;
  samebits::Linear head;
};

struct Request {
  std::string text;  // The prompt, and then what has been written.
  size_t final_size = 0;
  std::vector<float> logits = {};
};

struct Stream {
  Request* request;
  samebits::StreamState state;
  size_t bytes_fed = 0;
};

void work(const Model& model, std::span<Request> requests, std::atomic<size_t>& next,
          bool keep_logits) {
  samebits::Context context;
  const samebits::Tensor inputs = empty(context, {kBatch, model.embedding.output_size()});
  const samebits::Tensor outputs = empty(context, {kBatch, model.recurrent.output_size()});
  const samebits::Tensor logits = empty(context, {kBatch, kSymbols});
  std::list<Stream> streams;
  std::vector<int64_t> symbols;
  std::vector<samebits::StreamState*> states;

  while (true) {
    for (size_t index = 0; std::ssize(streams) < kBatch && (index = next++) < requests.size();) {
      streams.push_back({&requests[index], model.recurrent.new_state(context)});
    }
    if (streams.empty()) return;
    symbols.clear();
    states.clear();
    for (Stream& stream : streams) {
      symbols.push_back(static_cast<unsigned char>(stream.request->text[stream.bytes_fed++]));
      states.push_back(&stream.state);
    }

    const int64_t count = std::ssize(streams);
    const samebits::TensorView x = inputs.narrow(0, 0, count);
    const samebits::TensorView y = outputs.narrow(0, 0, count);
    model.embedding(context, {symbols.data(), {count}}, x);
    model.recurrent.step(context, x, states, y);
    if (model.norm) (*model.norm)(context, y, y);
    model.head(context, y, logits.narrow(0, 0, count));

    const float* row = logits.data_as<float>();
    for (const Stream& stream : streams) {
      Request& request = *stream.request;
      if (keep_logits) request.logits.insert(request.logits.end(), row, row + kSymbols);
      if (stream.bytes_fed == request.text.size()) {
        request.text += static_cast<char>(std::max_element(row, row + kSymbols) - row);
      }
      row += kSymbols;
    }
    streams.remove_if([](Stream& s) { return s.request->text.size() == s.request->final_size; });
  }
}

void serve(const char* model_path, const char* logits_path) {
  samebits::Context context;
  const Model model(context, samebits::StateDict::open(model_path));
  std::vector<Request> requests;
  for (std::string line; std::getline(std::cin, line);) {
    if (line.empty()) line += '\n';  // The model needs a byte to start from.
    requests.push_back({line, line.size() + kNewBytes});
  }

  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(kThreads);
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async,
                        [&] { work(model, requests, next, logits_path != nullptr); });
  }
  for (std::future<void>& worker : workers) worker.get();

  for (Request& request : requests) {
    std::ranges::replace_if(request.text, [](unsigned char byte) { return byte < ' '; }, ' ');
    std::cout << request.text << '\n';
  }
  if (logits_path == nullptr) return;
  std::ofstream file(logits_path, std::ios::binary);
  for (const Request& request : requests) {
    file.write(reinterpret_cast<const char*>(request.logits.data()),
               std::ssize(std::as_bytes(std::span(request.logits))));
  }
  if (!file.flush()) throw std::runtime_error(std::string("cannot write ") + logits_path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: char_server MODEL.safetensors [LOGITS] < PROMPTS\n";
    return 2;
  }
  serve(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
