// The float32 kernel for bilinear resizing and adaptive average pooling, and for their gradients.
#pragma once

#include "mxlite/kernel.h"

namespace mxlite::native {

enum class Resampling {
  kBilinear,         // The outer edges of the images are aligned.
  kBilinearCorners,  // The centres of their corner pixels are.
  kAverage,
};

// From an array of shape (outer, height, width, channels) to one with the new extents.
struct Resize {
  int64_t outer, height, width, channels, new_height, new_width;
};

// Backward it reads the gradient of the result, and writes that of the data.
Ref<Kernel> MakeResampleKernel(Resampling resampling, const Resize& resize, bool is_backward,
                               int threads);

}  // namespace mxlite::native
