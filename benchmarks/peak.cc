// A loop of nothing but fused multiply-adds on registers: the limit of any arithmetic.
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace {

// Independent chains, enough to hide the latency on every unit. No caller expects these registers
// to survive a call.
constexpr int64_t kChains = 16;
#if defined(__x86_64__)
#define SAMEBITS_EACH_CHAIN(text) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr"
#else
#define SAMEBITS_EACH_CHAIN(text) \
  ".irp r,v16,v17,v18,v19,v20,v21,v22,v23,v24,v25,v26,v27,v28,v29,v30,v31\n" text "\n.endr"
#endif

constexpr int64_t kTurns = 3'000'000;

// Runs the loop, and returns how many float32 multiply-adds that was.
[[gnu::noinline]] int64_t spin([[maybe_unused]] bool avx512) {
#if defined(__x86_64__)
  asm volatile("vzeroall");
  for (int64_t turn = avx512 ? kTurns : 0; turn > 0; --turn) {
    asm volatile(SAMEBITS_EACH_CHAIN("vfmadd231ps %zmm\\r, %zmm\\r, %zmm\\r"));
  }
  for (int64_t turn = avx512 ? 0 : kTurns; turn > 0; --turn) {
    asm volatile(SAMEBITS_EACH_CHAIN("vfmadd231ps %ymm\\r, %ymm\\r, %ymm\\r"));
  }
  asm volatile("vzeroupper");
  return kTurns * kChains * (avx512 ? 16 : 8);
#else
  asm volatile(SAMEBITS_EACH_CHAIN("movi \\r\\().4s, 0"));
  for (int64_t turn = kTurns; turn > 0; --turn) {
    asm volatile(SAMEBITS_EACH_CHAIN("fmla \\r\\().4s, \\r\\().4s, \\r\\().4s"));
  }
  return kTurns * kChains * 4;
#endif
}

}  // namespace

// The same on several threads at once, each on a core of its own. Left to itself, the scheduler can
// take longer to spread them out than the loop lasts.
extern "C" [[gnu::visibility("default")]] int64_t samebits_peak(bool avx512, int threads) {
  if (threads == 1) return spin(avx512);
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::atomic<int64_t> total = 0;
  std::atomic<bool> placed = false;
  std::vector<std::jthread> team;
  for (int core = 0; core < CPU_SETSIZE && std::ssize(team) < threads; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    team.emplace_back([&] {
      placed.wait(false);
      total += spin(avx512);
    });
    cpu_set_t own = {};
    CPU_SET(core, &own);
    pthread_setaffinity_np(team.back().native_handle(), sizeof(own), &own);
  }
  placed = true;
  placed.notify_all();
  team.clear();
  return total;
}
