// Splitting work over OpenMP's threads, which oneDNN uses too.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

namespace mxlite {

// The calling thread's limit: the last SetThreadCount, unless OpenMP was told otherwise since.
int ThreadCount();
// Applies to every thread, from its next call on.
void SetThreadCount(int count);

// How many of `threads` are worth waking, when each should get at least `grain` of `work`.
inline int ThreadsFor(int64_t work, int64_t grain, int threads) {
  return static_cast<int>(std::clamp<int64_t>(work / grain, 1, threads));
}

// Keeps a thread that finishes early awake until the others have. OpenMP's own spin is kept short
// for NumPy's sake, and a thread that sleeps at the barrier delays the next kernel.
class alignas(64) Team {
 public:
  void Begin() { working_.fetch_add(1, std::memory_order_relaxed); }
  void End();

 private:
  std::atomic<int> working_ = 0;
};

// Calls `body(begin, end, thread)` on one contiguous share of [0, count) for each thread, so that
// successive calls find their share in the same core's cache. OpenMP may grant fewer than
// `threads`. `body` must not throw.
template <class Body>
void ParallelRanges(int64_t count, int threads, const Body& body) {
  if (threads <= 1) return body(int64_t{0}, count, 0);
  Team team;
#pragma omp parallel num_threads(threads)
  {
    team.Begin();
    const int64_t size = omp_get_num_threads(), thread = omp_get_thread_num();
    const int64_t begin = count * thread / size, end = count * (thread + 1) / size;
    if (begin < end) body(begin, end, static_cast<int>(thread));
    team.End();
  }
}

// Calls `body(task, thread)` for each task in [0, count). A thread works through its own share in
// order, and then helps with the others', so one that is slow or late holds nobody up for long.
template <class Body>
void ParallelTasks(int64_t count, int threads, const Body& body) {
  if (threads <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  const auto shares = std::make_unique<Share[]>(threads);
  for (int share = 0; share < threads; ++share) {
    shares[share].next.store(count * share / threads, std::memory_order_relaxed);
    shares[share].end = count * (share + 1) / threads;
  }
  Team team;
#pragma omp parallel num_threads(threads)
  {
    team.Begin();
    const int thread = omp_get_thread_num();
    for (int turn = 0; turn < threads; ++turn) {
      Share& share = shares[(thread + turn) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) body(task, thread);
      }
    }
    team.End();
  }
}

}  // namespace mxlite
