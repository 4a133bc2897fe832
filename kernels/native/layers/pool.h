// The plans for Pooling and its gradient, in float32.
#pragma once

#include "mxlite/plan.h"
#include "native/layers/pool_loops.h"

namespace mxlite::native {

Ref<Plan> MakePoolPlan(const Pooling& pooling, int threads);
// Reads the gradient of the output and, for a maximum, the data.
Ref<Plan> MakePoolGradientPlan(const Pooling& pooling, int threads);

}  // namespace mxlite::native
