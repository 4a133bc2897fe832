// Refusing a run-time argument that an integer dtype cannot hold.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

// Runs `kernel` if its first argument, truncated, fits `dtype`: from `lowest` to `highest`.
Ref<Kernel> IfArgumentFits(Ref<Kernel> kernel, DType dtype, int64_t lowest, int64_t highest);

}  // namespace mxlite::native
