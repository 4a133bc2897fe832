// The kernel that draws random samples.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

// Its one input is a Draw, and its output has `size` contiguous elements. Null if the distribution
// has no loop for `dtype`.
Ref<Kernel> MakeSampleKernel(const char* distribution, DType dtype, int64_t size, int threads);

}  // namespace mxlite::native
