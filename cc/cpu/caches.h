// The sizes of one core's caches, in bytes. They choose blocks, on which no result depends.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace samebits::cpu {

struct Caches {
  int64_t first;
  int64_t second;
};

inline const Caches& caches() {
  // Arm's cores do not tell a program theirs.
  constexpr auto kAsk = [](int name, int64_t usual) {
    const int64_t size = sysconf(name);
    return size > 0 ? size : usual;
  };
  static const Caches kCaches = {kAsk(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
                                 kAsk(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
  return kCaches;
}

}  // namespace samebits::cpu
