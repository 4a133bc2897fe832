// Splitting work over OpenMP's threads, which oneDNN uses too.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace mxlite {

// The calling thread's limit: the last SetThreadCount, unless OpenMP was told otherwise since.
int ThreadCount();
// Applies to every thread, from its next call on.
void SetThreadCount(int count);

// How many of `threads` are worth waking, when each should get at least `grain` of `work`.
inline int ThreadsFor(int64_t work, int64_t grain, int threads) {
  return static_cast<int>(std::clamp<int64_t>(work / grain, 1, threads));
}

// Calls `body(begin, end, thread)` on one contiguous share of [0, count) for each thread, so that
// successive calls find their share in the same core's cache. OpenMP may grant fewer than
// `threads`. `body` must not throw.
template <class Body>
void ParallelRanges(int64_t count, int threads, const Body& body) {
  if (threads <= 1) return body(int64_t{0}, count, 0);
#pragma omp parallel num_threads(threads)
  {
    const int64_t team = omp_get_num_threads(), thread = omp_get_thread_num();
    const int64_t begin = count * thread / team, end = count * (thread + 1) / team;
    if (begin < end) body(begin, end, static_cast<int>(thread));
  }
}

}  // namespace mxlite
