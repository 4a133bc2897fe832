// The kernel for an optimizer's update operator.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

// For arrays of `size` contiguous elements. Null if the operator `name` has no loop for `dtype`.
Ref<Kernel> MakeUpdateKernel(const char* name, DType dtype, int64_t size, int threads);

}  // namespace mxlite::native
