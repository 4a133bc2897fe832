// The gradient of depthwise filters, whose vectors lie along the channels.
#pragma once

#include "native/products/kernels.h"

namespace mxlite::native {

// Each channel has one filter, and both operands are channels-last.
Ref<Kernel> DepthwiseFilterGradient(const ConvolutionShape& shape, int threads);

}  // namespace mxlite::native
