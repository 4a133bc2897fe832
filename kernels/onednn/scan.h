// Searching a primitive's operands at memory speed.
#pragma once

#include <omp.h>

#include "mxlite/parallel.h"

// Compiles a loop for each instruction set.
#ifdef __x86_64__
#define MXLITE_CLONED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define MXLITE_CLONED
#endif

namespace mxlite::onednn {

// Without an early exit, so that it is vectorised.
template <class Predicate>
bool Any(const float* begin, const float* end, Predicate holds) {
  int found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < end - begin; ++i) found |= holds(begin[i]) ? -1 : 0;
  return found != 0;
}

// Calls `body(begin, end)` on shares of [0, count).
template <class Body>
void InParallel(int64_t count, int64_t elements_each, const Body& body) {
  constexpr int64_t kGrain = 1 << 15;  // Elements: several times what waking a thread costs.
  ParallelRanges(count, ThreadsFor(count * elements_each, kGrain, omp_get_max_threads()),
                 [&](int64_t begin, int64_t end, int) { body(begin, end); });
}

// Whether `holds(begin, end)` for any share.
template <class Predicate>
bool AnyInParallel(int64_t count, int64_t elements_each, const Predicate& holds) {
  std::atomic<bool> found = false;
  InParallel(count, elements_each, [&](int64_t begin, int64_t end) {
    if (holds(begin, end)) found = true;
  });
  return found;
}

}  // namespace mxlite::onednn
