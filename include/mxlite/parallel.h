// Splitting work over threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

namespace mxlite {

// The calling thread's limit: the last SetThreadCount, unless OpenMP, which oneDNN and
// threadpoolctl go by, was told otherwise since.
int ThreadCount();
// Applies to every thread, from its next call on.
void SetThreadCount(int count);

// How many of `threads` are worth waking, when each should get at least `grain` of `work`.
inline int ThreadsFor(int64_t work, int64_t grain, int threads) {
  return static_cast<int>(std::clamp<int64_t>(work / grain, 1, threads));
}

// Calls `run(work, share)` once for each share in [0, count). A share goes to the same thread on
// every call, unless that thread is late and the caller takes it over. So shares must not wait for
// one another. Nor may they throw, or split their work again.
void RunShares(int count, void (*run)(const void* work, int share), const void* work);

// Says that OpenMP's workers are about to run. For a while our shares then go to them too, since
// two sets of workers that take turns lose far more than either gains.
void ShareOpenMpWorkers();

template <class Body>
void ParallelShares(int count, const Body& body) {
  const auto run = [](const void* work, int share) { (*static_cast<const Body*>(work))(share); };
  RunShares(count, run, &body);
}

// Calls `body(begin, end, thread)` on one contiguous share of [0, count) for each thread, so that
// successive calls find their share in the same core's cache.
template <class Body>
void ParallelRanges(int64_t count, int threads, const Body& body) {
  if (threads <= 1) return body(int64_t{0}, count, 0);
  ParallelShares(threads, [&body, count, threads](int thread) {
    const int64_t begin = count * thread / threads, end = count * (thread + 1) / threads;
    if (begin < end) body(begin, end, thread);
  });
}

// Calls `body(task, thread)` for each task in [0, count). A thread works through its own share in
// order, and then helps with the others', so one that is slow holds nobody up for long.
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
  const auto owned = std::make_unique<Share[]>(threads);
  for (int share = 0; share < threads; ++share) {
    owned[share].next.store(count * share / threads, std::memory_order_relaxed);
    owned[share].end = count * (share + 1) / threads;
  }
  ParallelShares(threads, [&body, shares = owned.get(), threads](int thread) {
    for (int turn = 0; turn < threads; ++turn) {
      Share& share = shares[(thread + turn) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) body(task, thread);
      }
    }
  });
}

}  // namespace mxlite
