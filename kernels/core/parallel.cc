// The process-wide thread count.
#include "mxlite/parallel.h"

#include <omp.h>

namespace mxlite {
namespace {

// OpenMP keeps a limit for each thread, so each copies ours when it sees a new generation.
int wanted_count = 0;
uint64_t generation = 0;
thread_local uint64_t applied_generation = 0;

// The largest team that OpenMP's variables allow.
const int kMostThreads = omp_get_max_active_levels() == 0 ? 1 : omp_get_thread_limit();

}  // namespace

int ThreadCount() {
  if (omp_in_parallel()) [[unlikely]]
    return 1;
  if (generation != 0 && applied_generation != generation) [[unlikely]] {
    omp_set_num_threads(wanted_count);
    applied_generation = generation;
  }
  return std::min(omp_get_max_threads(), kMostThreads);
}

void SetThreadCount(int count) {
  wanted_count = count;
  ++generation;
}

}  // namespace mxlite
