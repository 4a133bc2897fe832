// The plan for Pooling in float32.
#pragma once

#include "loops/pool_loops.h"
#include "mxlite/plan.h"

namespace mxlite::loops {

Ref<Plan> MakePoolPlan(const Pooling& pooling, int threads);

}  // namespace mxlite::loops
