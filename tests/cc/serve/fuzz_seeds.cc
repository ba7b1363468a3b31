// Helps libFuzzer past the checks that random bytes would never pass.
#include <cstdint>
#include <cstring>

#include "tests/cc/serve/support.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  static const std::vector<std::string> kSeeds = samebits::test::seed_files();
  if (const std::string& file = kSeeds[seed / 64 % kSeeds.size()];
      seed % 64 == 0 && file.size() <= capacity) {
    return file.copy(reinterpret_cast<char*>(data), capacity);
  }
  if (const std::string file = seed % 3 == 0 ? samebits::test::mutated_model(seed) : "";
      !file.empty() && file.size() <= capacity) {
    return file.copy(reinterpret_cast<char*>(data), capacity);
  }
  const size_t changed = LLVMFuzzerMutate(data, size, capacity);
  // Half of the time, the header's length follows what was put in or taken out.
  if (uint64_t length = 0; seed % 2 == 0 && changed >= sizeof(length)) {
    std::memcpy(&length, data, sizeof(length));
    length += changed - size;
    std::memcpy(data, &length, sizeof(length));
  }
  return changed;
}
