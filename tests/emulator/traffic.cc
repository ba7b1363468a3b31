#include "tests/emulator/traffic.h"

#include <algorithm>
#include <array>
#include <vector>

namespace samebits::emulator {
namespace {

constexpr size_t kSectorBytes = 32;
constexpr size_t kBanks = 32;
constexpr size_t kBankBytes = 4;

// The numbers of the units that the accesses touch, each once.
std::vector<uint64_t> units(std::span<const uint64_t> addresses, size_t bytes, size_t unit) {
  std::vector<uint64_t> found;
  for (const uint64_t address : addresses) {
    for (size_t i = 0; i < bytes; i += unit) found.push_back((address + i) / unit);
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

int64_t enough_for(size_t count, size_t each) {
  return static_cast<int64_t>((count + each - 1) / each);
}

}  // namespace

void Meter::global_request(std::span<const uint64_t> addresses, size_t bytes, bool writes) {
  for (const uint64_t sector : units(addresses, bytes, kSectorBytes)) {
    ++total_.sectors;
    if (touched_[writes ? 1 : 0].insert(sector).second) total_.bytes += kSectorBytes;
  }
  total_.least_sectors += enough_for(units(addresses, bytes, bytes).size() * bytes, kSectorBytes);
}

void Meter::shared_request(std::span<const uint64_t> addresses, size_t bytes) {
  const std::vector<uint64_t> words = units(addresses, bytes, kBankBytes);
  std::array<int64_t, kBanks> queues = {};
  for (const uint64_t word : words) ++queues[word % kBanks];
  total_.passes += std::ranges::max(queues);
  total_.least_passes += enough_for(words.size(), kBanks);
}

}  // namespace samebits::emulator
