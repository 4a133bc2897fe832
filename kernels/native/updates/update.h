// The plan for an optimizer's update operator.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/plan.h"

namespace mxlite::native {

// For arrays of `size` contiguous elements. Null if the operator `name` has no loop for `dtype`.
Ref<Plan> MakeUpdatePlan(const char* name, DType dtype, int64_t size, int threads);

}  // namespace mxlite::native
