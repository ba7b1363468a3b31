// The C++ half of step.py: time_steps MODEL.safetensors MODEL.onnx libonnxruntime.so
//
// Every call is timed by itself. The contestants take turns in short bursts, so that a slow spell
// of the machine falls on all. Each carries its state forward, and writes to memory that is set
// aside.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#define ORT_API_MANUAL_INIT
#include "onnxruntime_cxx_api.h"
#include "samebits/samebits.h"

namespace {

constexpr int64_t kSize = 128;
using Vector = std::array<float, kSize>;

struct Contestant {
  double percentile(double share) {
    std::ranges::sort(microseconds);
    return microseconds[static_cast<size_t>(share * static_cast<double>(microseconds.size()))];
  }

  std::string name;
  std::function<const Vector&()> step;
  std::vector<double> microseconds = {};
};

struct Ours {
  Ours(const char* path, int threads)
      : context(threads),
        layer(context, samebits::StateDict::open(path)),
        stream(layer.new_state(context)) {}

  const Vector& step(const Vector& x) {
    layer.step(context, {x.data(), {kSize}}, stream, samebits::TensorView(y.data(), {kSize}));
    return y;
  }

  samebits::Context context;
  samebits::Recurrent layer;
  samebits::StreamState stream;
  Vector y = {};
};

Ort::SessionOptions with_threads(int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  return options;
}

// Two sets of state take turns as input and as output.
class Theirs {
 public:
  Theirs(const Ort::Env& env, const char* path, int threads, Vector& x)
      : session_(env, path, with_threads(threads)) {
    const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    const std::array<int64_t, 3> shape = {1, 1, kSize};
    for (int turn = 0; turn < 2; ++turn) {
      for (Vector* vector : {&x, &h_[turn], &c_[turn], &h_[1 - turn], &c_[1 - turn]}) {
        values_[turn].push_back(
            Ort::Value::CreateTensor(cpu, vector->data(), kSize, shape.data(), shape.size()));
      }
      Ort::IoBinding& binding = bindings_.emplace_back(session_);
      for (int i = 0; i < 3; ++i) binding.BindInput(kNames[i], values_[turn][i]);
      for (int i = 3; i < 5; ++i) binding.BindOutput(kNames[i], values_[turn][i]);
    }
  }

  const Vector& step(bool bound) {
    Ort::Value* const values = values_[turn_].data();
    if (bound) {
      session_.Run(options_, bindings_[turn_]);
    } else {
      session_.Run(options_, &kNames[0], values, 3, &kNames[3], values + 3, 2);
    }
    turn_ = 1 - turn_;
    return h_[turn_];
  }

 private:
  static constexpr std::array<const char*, 5> kNames = {"x", "h", "c", "next_h", "next_c"};

  Ort::Session session_;
  Ort::RunOptions options_;
  std::array<Vector, 2> h_ = {};
  std::array<Vector, 2> c_ = {};
  std::array<std::vector<Ort::Value>, 2> values_;
  std::vector<Ort::IoBinding> bindings_;
  int turn_ = 0;
};

void race(char** paths, const Ort::Env& env, int threads) {
  Vector x;
  for (int i = 0; i < kSize; ++i) x[i] = std::sin(static_cast<float>(i));
  Ours ours(paths[0], threads);
  Theirs theirs(env, paths[1], threads, x);
  for (int step = 0; step < 10; ++step) {
    const auto close = [](float a, float b) { return std::abs(a - b) < 1e-5; };
    SAMEBITS_CHECK(std::ranges::equal(ours.step(x), theirs.step(step % 2 == 0), close),
                   "the two do not compute the same");
  }

  std::vector<Contestant> all = {
      {"samebits", [&]() -> const Vector& { return ours.step(x); }},
      {"ONNX Runtime", [&]() -> const Vector& { return theirs.step(false); }},
      {"ONNX Runtime, IoBinding", [&]() -> const Vector& { return theirs.step(true); }}};
  for (int burst = 0; burst < 40; ++burst) {
    for (Contestant& each : all) {
      for (int call = -200; call < 2000; ++call) {
        const auto start = std::chrono::steady_clock::now();
        each.step();
        const std::chrono::duration<double, std::micro> took =
            std::chrono::steady_clock::now() - start;
        if (call >= 0) each.microseconds.push_back(took.count());
      }
    }
  }
  for (Contestant& each : all) {
    std::printf("| %d | %s | %.1f | %.1f | %.2f |\n", threads, each.name.c_str(),
                each.percentile(0.5), each.percentile(0.99),
                all[0].percentile(0.5) / each.percentile(0.5));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  SAMEBITS_CHECK(argc == 4, "usage: time_steps MODEL.safetensors MODEL.onnx libonnxruntime.so");
  void* const library = dlopen(argv[3], RTLD_NOW);
  SAMEBITS_CHECK(library != nullptr, dlerror());
  const OrtApiBase* const base =
      reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"))();
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  const Ort::Env env;
  std::printf("ONNX Runtime %s, samebits on %s\n\n", base->GetVersionString(),
              std::string(isa_name(samebits::default_isa())).c_str());
  std::printf("| Threads | Library | p50, µs | p99, µs | Our p50 over theirs |\n");
  std::printf("|---|---|---|---|---|\n");
  for (const int threads : {1, 2}) race(argv + 1, env, threads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
