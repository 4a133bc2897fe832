// The float32 kernel for LRN and its gradient, on channels-last data.
#pragma once

#include "mxlite/kernel.h"
#include "native/layers/local_response_loops.h"

namespace mxlite::native {

// Forward it reads the data. Backward it reads the result's gradient, and then the data.
Ref<Kernel> MakeLocalResponseKernel(const LocalResponse& layer, int64_t pixels, bool is_backward,
                                    int threads);

}  // namespace mxlite::native
