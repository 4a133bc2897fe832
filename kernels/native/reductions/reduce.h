// Kernels that reduce an array, in stages that Python chooses.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "native/reductions/reduce_loops.h"

namespace mxlite::native {

// Reads `outer` matrices of `length` elements in rows of `width`, and reduces their rows. Each is
// cut into `parts` runs of rows, so the result has the shape (outer, parts, width).
struct ReduceStage {
  int64_t outer, length, width, parts;
  int64_t strips;  // Into how many ranges the columns are cut, to share them among threads.
  int64_t threads;
};

bool CanFold(Fold fold, DType dtype);

// Each stage reads the results of the one before. The last results are divided by `divisor`, or,
// for a sum of squares, replaced by their roots.
Ref<Kernel> MakeFoldKernel(Fold fold, DType dtype, const std::vector<ReduceStage>& stages,
                           int64_t divisor);

// Finds the row of each column's maximum or minimum, over all of the stage's parts.
Ref<Kernel> MakeSearchKernel(Fold fold, DType dtype, const ReduceStage& stage);

}  // namespace mxlite::native
