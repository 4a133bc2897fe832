// Process-wide counters, which mx.stats() reports. The GIL guards them.
#pragma once

#include <cstdint>

namespace mxlite {

struct Stats {
  int64_t plan_hits = 0;
  int64_t plan_misses = 0;
  int64_t plan_refits = 0;
  int64_t reorders = 0;
  int64_t repacks = 0;
  int64_t fallbacks = 0;
  int64_t pool_misses = 0;
  // What the caches hold now.
  int64_t pooled_bytes = 0;
  int64_t packed_bytes = 0;
};

inline Stats stats;

}  // namespace mxlite
