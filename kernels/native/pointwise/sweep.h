// The kernel behind every pointwise function, cast, copy and fill, and every region of those.
#pragma once

#include "mxlite/kernel.h"
#include "native/pointwise/pass.h"

namespace mxlite::native {

// The passes write disjoint parts of the outputs, except that all add to the same totals.
Ref<Kernel> MakeSweep(std::vector<Pass> passes, int threads);

}  // namespace mxlite::native
