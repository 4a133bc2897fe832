// The process-wide thread count.
#include "mxlite/parallel.h"

#include <omp.h>

namespace mxlite {
namespace {

// OpenMP keeps a limit for each thread, so each copies ours when it sees a new generation.
int wanted_count = 0;
uint64_t generation = 0;
thread_local uint64_t applied_generation = 0;

}  // namespace

int ThreadCount() {
  if (generation != 0 && applied_generation != generation) [[unlikely]] {
    omp_set_num_threads(wanted_count);
    applied_generation = generation;
  }
  return omp_get_max_threads();
}

void SetThreadCount(int count) {
  wanted_count = count;
  ++generation;
}

}  // namespace mxlite
