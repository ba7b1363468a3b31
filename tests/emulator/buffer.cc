#include "tests/emulator/buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/emulator/fault.h"

namespace samebits::emulator {
namespace {

constexpr uint32_t kEndOfTime = (1U << 29) - 1;

[[noreturn]] void race(const char* use, const char* earlier_use, uint32_t thread, bool among) {
  fail("race: ", use, " that no barrier separates from ", earlier_use, " by thread ",
       thread % (1U << kThreadBits), " of block ", thread >> kThreadBits,
       among ? " and others" : "");
}

}  // namespace

uint32_t tick() {
  static uint32_t now = 1;
  if (now == kEndOfTime) fail("the emulator's logical clock has run out");
  return ++now;
}

Accessor Accessor::copy_engine() {
  // Every launch starts later than 1, and a copy finds all earlier work finished.
  return {.now = 1, .horizon = {kEndOfTime, kEndOfTime, kEndOfTime, kEndOfTime}};
}

void check_bounds(int64_t offset, size_t count, size_t size) {
  if (offset < 0 || count > size || static_cast<size_t>(offset) > size - count) {
    fail("out of bounds: ", count, " bytes at offset ", offset, " of ", size);
  }
}

inline Scope Buffer::Stamp::scope_with(const Accessor& by) const {
  const uint32_t differing = thread ^ by.thread;
  const int between =
      int{differing > 0} + int{differing >= 32} + int{differing >= 1U << kThreadBits};
  return static_cast<Scope>(std::max<int>(between, scope));
}

inline bool Buffer::Stamp::precedes(const Accessor& by) const {
  return time < by.horizon[scope_with(by)];
}

inline void Buffer::Stamp::add(const Accessor& by) {
  *this = {by.thread, by.now, precedes(by) ? kThread : scope_with(by), atomic};
}

inline void Buffer::Cell::record(Use use, const Accessor& by) {
  if (use != Use::kWrite && write.time == 0) fail("uninitialised read");
  const bool reads_only = use == Use::kRead || use == Use::kNonCoherentRead;
  if (!write.precedes(by) && !(use == Use::kAtomic && write.atomic)) {
    race(reads_only ? "a read" : "a write", "a write", write.thread, write.scope != kThread);
  }
  if (use == Use::kNonCoherentRead && write.time >= by.launched) {
    fail("stale read: the read-only cache does not see what this launch has written");
  }
  if (reads_only) return read.add(by);
  if (!read.precedes(by)) race("a write", "a read", read.thread, read.scope != kThread);
  write.add(by);
  write.atomic = use == Use::kAtomic;
}

void Buffer::Page::split_words() {
  std::vector<Cell> split(cells.size() * 4);
  for (size_t i = 0; i < split.size(); ++i) split[i] = cells[i / 4];
  cells = std::move(split);
  cell_shift = 0;
}

Buffer::Buffer(size_t size) : size_(size), pages_((size + kPageSize - 1) / kPageSize) {}

std::byte* Buffer::access(int64_t offset, size_t count, Use use, const Accessor& by) {
  check_bounds(offset, count, size_);
  const size_t first = static_cast<size_t>(offset) % kPageSize;
  std::unique_ptr<Page>& page = pages_[static_cast<size_t>(offset) / kPageSize];
  if (!page) {
    const size_t bytes = std::min(size_, kPageSize);
    page = std::make_unique<Page>(
        Page{std::vector<std::byte>(bytes), std::vector<Cell>((bytes + 3) / 4)});
  }
  if ((first | count) % 4 != 0 && page->cell_shift != 0) page->split_words();
  const size_t end = (first + count) >> page->cell_shift;
  for (size_t i = first >> page->cell_shift; i < end; ++i) page->cells[i].record(use, by);
  return &page->bytes[first];
}

size_t Buffer::in_page(int64_t offset, size_t count) {
  return std::min(count, kPageSize - static_cast<size_t>(offset) % kPageSize);
}

void Buffer::read(int64_t offset, size_t count, void* to) {
  check_bounds(offset, count, size_);
  for (size_t done = 0, step = 0; done < count; done += step) {
    const int64_t at = offset + static_cast<int64_t>(done);
    step = in_page(at, count - done);
    const std::byte* bytes = access(at, step, Use::kRead, Accessor::copy_engine());
    std::memcpy(static_cast<std::byte*>(to) + done, bytes, step);
  }
}

void Buffer::write(int64_t offset, size_t count, const void* from) {
  check_bounds(offset, count, size_);
  for (size_t done = 0, step = 0; done < count; done += step) {
    const int64_t at = offset + static_cast<int64_t>(done);
    step = in_page(at, count - done);
    std::byte* bytes = access(at, step, Use::kWrite, Accessor::copy_engine());
    std::memcpy(bytes, static_cast<const std::byte*>(from) + done, step);
  }
}

}  // namespace samebits::emulator
