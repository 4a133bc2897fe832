// The inner loop of the gradient of depthwise filters: one tap along part of a line.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

struct TapRun {
  const float *gradient, *image;
  int64_t pixels, channels;
  int64_t image_step;  // Between the pixels that the tap meets.
  float* sums;         // To be added to. There is room for whole vectors.
};

struct DepthwiseGradientLoops {
  void (*add)(const TapRun& run);
};

MXLITE_DECLARE_SIMD_TABLE(DepthwiseGradientLoops);

}  // namespace mxlite::native
