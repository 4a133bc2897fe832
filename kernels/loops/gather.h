// The plan for take and Embedding.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/plan.h"

namespace mxlite::loops {

// What becomes of an index beyond the axis.
enum class Bounds { kClip, kWrap, kRaise };

// Picks `count` of the `extent` slices in each of `outer` tables.
struct Gather {
  int64_t outer, extent, count, slice_bytes;
};

// Reads the tables and then the indices, which are float32, float64, int32 or int64.
Ref<Plan> MakeGatherPlan(const Gather& gather, Bounds bounds, DType index_dtype, int threads);

}  // namespace mxlite::loops
