// Refusing a run-time argument that an integer dtype cannot hold.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/plan.h"

namespace mxlite::native {

// Runs `plan` if its first argument, truncated, is from `lowest` to `highest`, which `dtype` holds.
Ref<Plan> IfArgumentFits(Ref<Plan> plan, DType dtype, int64_t lowest, int64_t highest);

}  // namespace mxlite::native
