#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "samebits/core/error.h"
#include "samebits/core/executor.h"

namespace samebits {
namespace {

// Long enough to bridge the gap between two operators, or two steps of a recurrent layer.
constexpr std::chrono::microseconds kSpinTime{100};

// Polls for at most kSpinTime, and says whether `ready` came true.
template <class Ready>
bool spin_until(const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Each worker has a mailbox of its own, so a small job wakes only the workers that it needs, and
// the same share goes to the same core each time. The caller takes back any share that its worker
// has not started, so a sleeping or descheduled worker delays nothing.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads) : mailboxes_(threads - 1) {
    workers_.reserve(mailboxes_.size());
    try {
      for (int share = 1; share < threads; ++share)
        workers_.emplace_back([=, this] { work(share); });
    } catch (const std::system_error& error) {
      stop();
      internal::fail(ErrorKind::kRuntime, "cannot start ", threads, " threads: ", error.what());
    } catch (...) {
      stop();
      throw;
    }
  }

  ~ThreadPool() override { stop(); }

  int threads() const override { return static_cast<int>(mailboxes_.size()) + 1; }

  void run(int count, Task task) override {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      for (int index = 0; index < count; ++index) task(index);
      return;
    }
    task_ = &task;
    count_ = count;
    const int shares = std::min(count, threads());
    for (int share = 1; share < shares; ++share) post(mailbox(share), kPosted);
    run_share(0);
    for (int share = 1; share < shares; ++share) try_share(share);
    for (int share = 1; share < shares; ++share) {
      while (!spin_until([&] { return mailbox(share).load() == kIdle; })) std::this_thread::yield();
    }
    busy_.store(false, std::memory_order_release);
  }

 private:
  enum State : uint32_t { kIdle, kPosted, kRunning, kStop };  // NOLINT(performance-enum-size)
  struct alignas(128) Mailbox {
    std::atomic<State> state{kIdle};
  };

  std::atomic<State>& mailbox(int share) { return mailboxes_[share - 1].state; }

  static void post(std::atomic<State>& box, State state) {
    box.store(state);
    box.notify_one();
  }

  void run_share(int share) const {
    for (int index = share; index < count_; index += threads()) (*task_)(index);
  }

  void try_share(int share) {
    State expected = kPosted;
    if (!mailbox(share).compare_exchange_strong(expected, kRunning)) return;
    run_share(share);
    mailbox(share).store(kIdle, std::memory_order_release);
  }

  void work(int share) {
    State state = kIdle;
    const auto has_mail = [&] {
      state = mailbox(share).load();
      return state == kPosted || state == kStop;
    };
    while (state != kStop) {
      if (spin_until(has_mail)) {
        try_share(share);
      } else {
        mailbox(share).wait(state);
      }
    }
  }

  void stop() {
    for (Mailbox& box : mailboxes_) post(box.state, kStop);
    for (std::thread& worker : workers_) worker.join();
  }

  std::vector<Mailbox> mailboxes_;
  std::vector<std::thread> workers_;
  std::atomic<bool> busy_{false};
  const Task* task_ = nullptr;
  int count_ = 0;
};

}  // namespace

Executor::~Executor() = default;

std::unique_ptr<Executor> make_thread_pool(int threads) {
  SAMEBITS_CHECK(1 <= threads && threads <= kMaxThreads, "the thread count must lie in [1, ",
                 kMaxThreads, "], got ", threads);
  return std::make_unique<ThreadPool>(threads);
}

}  // namespace samebits
