// The process-wide thread count, and OpenMP's survival of fork.
#include "mxlite/parallel.h"

#include <pthread.h>
#include <sched.h>

namespace mxlite {
namespace {

constexpr int kPausesPerYield = 256;  // A few microseconds.

// OpenMP keeps a limit for each thread, so each copies ours when it sees a new generation.
int wanted_count = 0;
uint64_t generation = 0;
thread_local uint64_t applied_generation = 0;

// A child would wait for ever on its parent's workers. Both sides start new ones on demand.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);

}  // namespace

int ThreadCount() {
  if (generation != 0 && applied_generation != generation) [[unlikely]] {
    omp_set_num_threads(wanted_count);
    applied_generation = generation;
  }
  return omp_get_max_threads();
}

void Team::End() {
  working_.fetch_sub(1, std::memory_order_relaxed);
  // Yielding lets the awaited thread run, if it shares this core.
  for (int turn = 1; working_.load(std::memory_order_relaxed) > 0; ++turn) {
    if (turn % kPausesPerYield == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

void SetThreadCount(int count) {
  wanted_count = count;
  ++generation;
}

}  // namespace mxlite
