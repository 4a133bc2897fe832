// The kernels for Pooling and its gradient.
#pragma once

#include "mxlite/kernel.h"
#include "native/layers/pool_loops.h"

namespace mxlite::native {

Ref<Kernel> MakePoolKernel(const Pooling& pooling, int threads);
// The maximum of 8-bit codes.
Ref<Kernel> MakeCodePoolKernel(const Pooling& pooling, bool is_signed, int threads);
// Reads the gradient of the output and, for a maximum, the data.
Ref<Kernel> MakePoolGradientKernel(const Pooling& pooling, int threads);

}  // namespace mxlite::native
