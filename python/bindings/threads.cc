#include "python/bindings/threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <mutex>

#include "python/bindings/torch.h"
#include "samebits/core/error.h"

namespace samebits::python {
namespace {

// torch's own OpenMP threads. They spin for a long time after each of torch's operators, and would
// take the cores from a second pool.
class OpenMpThreads final : public Executor {
 public:
  OpenMpThreads(void* library, int threads)
      : threads_(threads),
        parallel_(reinterpret_cast<Parallel>(dlsym(library, "GOMP_parallel"))),
        thread_number_(reinterpret_cast<Query>(dlsym(library, "omp_get_thread_num"))),
        team_size_(reinterpret_cast<Query>(dlsym(library, "omp_get_num_threads"))) {}

  bool found() const {
    return parallel_ != nullptr && thread_number_ != nullptr && team_size_ != nullptr;
  }
  int threads() const override { return threads_; }

  void run(int count, Task task) override {
    auto share = [&] {
      for (int index = thread_number_(); index < count; index += team_size_()) task(index);
    };
    // Always the whole team, since OpenMP ends the threads that a smaller one leaves out.
    parallel_([](void* erased) { (*static_cast<decltype(share)*>(erased))(); }, &share, threads_,
              0);
  }

 private:
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  using Query = int (*)();

  int threads_;
  Parallel parallel_;
  Query thread_number_;
  Query team_size_;
};

// Starts no thread until there is work for one.
class OwnThreads final : public Executor {
 public:
  explicit OwnThreads(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }

  void run(int count, Task task) override {
    std::call_once(started_, [&] { pool_ = make_thread_pool(threads_); });
    pool_->run(count, task);
  }

 private:
  int threads_;
  std::once_flag started_;
  std::unique_ptr<Executor> pool_;
};

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

struct Settings {
  int requested = 0;
  bool forked = false;
  const Torch* torch = nullptr;  // As it was when the executor was made.
  std::shared_ptr<Executor>* executor = new std::shared_ptr<Executor>();
};

Settings& settings() {
  static Settings instance = [] {
    // A child has none of its parent's threads. Their pool is abandoned, as joining them would
    // hang, and so is OpenMP, which would wait for them too.
    pthread_atfork(nullptr, nullptr, [] {
      settings().forked = true;
      settings().executor = new std::shared_ptr<Executor>();
    });
    return Settings();
  }();
  return instance;
}

}  // namespace

void set_threads(int threads) { settings().requested = threads; }

std::shared_ptr<Executor> current_executor() {
  static const int kCores = usable_cores();
  Settings& now = settings();
  const Torch* const torch = Torch::loaded();
  int threads = now.requested;
  if (threads == 0) threads = std::min(torch != nullptr ? torch->threads() : kCores, kMaxThreads);

  std::shared_ptr<Executor>& executor = *now.executor;
  if (executor != nullptr && executor->threads() == threads && now.torch == torch) return executor;
  now.torch = torch;
  if (torch != nullptr && torch->library() != nullptr && !now.forked) {
    const auto borrowed = std::make_shared<OpenMpThreads>(torch->library(), threads);
    if (borrowed->found()) return executor = borrowed;
  }
  return executor = std::make_shared<OwnThreads>(threads);
}

}  // namespace samebits::python
