// A primitive divides its work and its scratch memory for the thread count that it was made under,
// and is wrong or hangs if OpenMP then gives it fewer.
#pragma once

#include <omp.h>

#include <string>

#include "mxlite/error.h"
#include "mxlite/resources.h"

namespace mxlite::onednn {

// While one lives, each parallel region that this thread begins has exactly `count` threads.
// `count` is one that ThreadCount gave, and is 1 if this thread is in a parallel region already.
class WholeTeam {
 public:
  explicit WholeTeam(int count) : count_(count) {
    if (count_ != count_before_) omp_set_num_threads(count_);
    if (was_dynamic_) omp_set_dynamic(false);
    if (was_serial_) omp_set_max_active_levels(1);
    if (GatherOpenMpTeam(count_)) return;
    Restore();
    throw Error(ErrorKind::kMemory,
                "oneDNN needs " + std::to_string(count_) +
                    " threads, and the system will not start that many: ask for fewer with "
                    "mx.set_num_threads, or raise the limit on processes or memory");
  }
  WholeTeam(const WholeTeam&) = delete;
  ~WholeTeam() { Restore(); }

 private:
  void Restore() const {
    if (count_ != count_before_) omp_set_num_threads(count_before_);
    if (was_dynamic_) omp_set_dynamic(true);
    if (was_serial_) omp_set_max_active_levels(0);
  }

  const int count_, count_before_ = omp_get_max_threads();
  const bool was_dynamic_ = count_ > 1 && omp_get_dynamic();
  const bool was_serial_ = count_ > 1 && omp_get_max_active_levels() == 0;
};

}  // namespace mxlite::onednn
