// The vectorised loop behind LRN and its gradient.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// An element is divided by (floor + gain * s) ^ beta, where s sums the squares of the channels that
// are within `reach` of it.
struct LocalResponse {
  int64_t channels, reach;
  double floor, gain, beta;
};

// The loop may read so many floats beyond the last zeros.
inline constexpr int64_t kResponseMargin = 16;

struct LocalResponseLoops {
  // Writes the result, or the data's gradient if `grad` is not null. False if a base was too large
  // or NaN. `squares` and `terms` each have room for the pixels and a margin, with `reach` zeros
  // around each pixel.
  bool (*respond)(const LocalResponse& layer, int64_t pixels, const float* data, const float* grad,
                  float* squares, float* terms, float* to);
};

MXLITE_DECLARE_SIMD_TABLE(LocalResponseLoops);

}  // namespace mxlite::native
