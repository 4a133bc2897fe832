// Giving a float32 kernel a float16 result.
#pragma once

#include "mxlite/kernel.h"

namespace mxlite::native {

// Runs `wide`, whose one output is a buffer of `size` float32 elements, and rounds those.
Ref<Kernel> MakeNarrowingKernel(Ref<Kernel> wide, int64_t size, int threads);

}  // namespace mxlite::native
