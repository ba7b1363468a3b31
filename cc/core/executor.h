// Where CPU work runs.
#pragma once

#include <memory>

#include "samebits/core/export.h"

namespace samebits {

// A reference to a callable that takes a task number. It never throws.
class Task {
 public:
  template <class Function>
  explicit Task(const Function& function)
      : function_(&function), call_([](const void* erased, int index) {
          (*static_cast<const Function*>(erased))(index);
        }) {}

  void operator()(int index) const noexcept { call_(function_, index); }

 private:
  const void* function_;
  void (*call_)(const void*, int);
};

// Implement this to run the library on threads of your own. Results do not depend on it.
class SAMEBITS_API Executor {
 public:
  virtual ~Executor();

  // How many tasks can usefully run at once.
  virtual int threads() const = 0;

  // Calls task(0) to task(count - 1) once each, and returns when all have ended. Tasks never wait
  // for each other, so any order on any threads will do. Caches work best when the same number
  // keeps going to the same thread.
  virtual void run(int count, Task task) = 0;
};

inline constexpr int kMaxThreads = 1024;

// An executor that starts `threads - 1` workers; the caller of run() is the other thread. Idle
// workers spin briefly, then sleep. It may be shared: a caller that finds it busy works alone.
SAMEBITS_API std::unique_ptr<Executor> make_thread_pool(int threads);

}  // namespace samebits
