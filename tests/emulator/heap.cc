#include "tests/emulator/heap.h"

#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <iterator>

#include "tests/emulator/fault.h"

namespace samebits::emulator {
namespace {

constexpr size_t kRangeSize = size_t{1} << 40;
// The unused addresses on each side of an allocation, which an overrun is charged to. It is a
// multiple of any host's page size.
constexpr size_t kMargin = size_t{1} << 16;
// All that CUDA promises, so allocations are aligned to no more.
constexpr size_t kAlignment = 256;

std::byte* range = nullptr;
std::atomic<const void*> host_access = nullptr;
struct sigaction earlier_handler;

uintptr_t number(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::byte* reserve(void* at, int flags) {
  void* mapped =
      mmap(at, kRangeSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  if (mapped == MAP_FAILED) fail("cannot reserve ", kRangeSize, " bytes of address space");
  return static_cast<std::byte*>(mapped);
}

// Notes the access and lets it proceed on scratch pages, so that the test fails and the process
// lives. Any other fault happens again under the handler that was there before.
void on_segfault(int signal, siginfo_t* info, void* /*context*/) {
  if (Heap::holds(info->si_addr)) {
    host_access = info->si_addr;
    const size_t offset = (number(info->si_addr) - number(range)) / kMargin * kMargin;
    if (mprotect(range + offset, kMargin, PROT_READ | PROT_WRITE) == 0) return;
  }
  sigaction(signal, &earlier_handler, nullptr);
}

}  // namespace

Allocation::Allocation(uintptr_t address, size_t size, const Stream& stream)
    : Buffer(size), address_(address), device_(stream.device) {
  claim(stream, /*writes=*/true);
}

void Allocation::claim(const Stream& stream, bool writes) {
  if (stream.device != device_) {
    fail("wrong device: work on device ", stream.device, " uses memory of device ", device_);
  }
  for (const auto& [other, claim] : claims_) {
    if (other != &stream && (writes ? claim.used : claim.written) > other->awaited) {
      fail("wrong stream: pending work on another stream uses this memory");
    }
  }
  Claim& claim = claims_[&stream];
  claim.used = stream.submitted;
  if (writes) claim.written = stream.submitted;
}

Heap::Heap() {
  range = reserve(nullptr, 0);
  struct sigaction handler = {};
  handler.sa_sigaction = on_segfault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &earlier_handler);
}

bool Heap::holds(const void* pointer) { return number(pointer) - number(range) < kRangeSize; }

void* Heap::allocate(size_t size, const Stream& stream) {
  // Addresses come round again only after the whole range, so a stale pointer stays invalid.
  const auto footprint = [](size_t bytes) { return (bytes / kMargin + 4) * kMargin; };
  for (int laps = 0; laps < 2 && size < kRangeSize;) {
    const auto above = allocations_.lower_bound(number(range) + next_);
    const bool last = above == allocations_.end();
    const size_t limit = last ? kRangeSize : above->first - number(range) - kMargin - kAlignment;
    if (next_ + footprint(size) <= limit) {
      std::byte* pointer = range + next_ + kMargin + kAlignment;
      next_ += footprint(size);
      allocations_.try_emplace(number(pointer), number(pointer), size, stream);
      return pointer;
    }
    next_ = last ? 0 : limit + footprint(above->second.size());
    laps += int{last};
  }
  fail("out of memory: cannot allocate ", size, " bytes");
}

void Heap::free(const void* pointer, const Stream& stream) {
  const auto found = allocations_.find(number(pointer));
  if (found == allocations_.end()) fail("invalid free: ", pointer, " starts no live allocation");
  auto node = allocations_.extract(found);
  node.mapped().claim(stream, /*writes=*/true);
}

Allocation& Heap::find(uintptr_t address) {
  if (address - number(range) >= kRangeSize)
    fail("not device memory: a null, host or wild pointer");
  const auto above = allocations_.upper_bound(address + kMargin);
  if (above != allocations_.begin()) {
    auto& [start, allocation] = *std::prev(above);
    if (address < start + allocation.size() + kMargin) return allocation;
  }
  fail("out of bounds or freed: no allocation is near the address");
}

std::optional<const void*> Heap::take_host_access() {
  const void* address = host_access.exchange(nullptr);
  if (address == nullptr) return std::nullopt;
  reserve(range, MAP_FIXED);
  return address;
}

}  // namespace samebits::emulator
