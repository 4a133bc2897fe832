// Where Winograd's method may stand in for the direct one.
//
// Its transforms mix a whole patch, so every output inherits the rounding errors of pixels outside
// its own window, and no sum is exact. That is harmless only if each window holds a fair share of
// the patch's norm, and nobody chose the filter to get an exact answer.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// From squared norms: that of all the pixels that are mixed, and that of the faintest window.
inline bool IsEvenlyLit(float whole, float faintest) {
  // An evenly lit patch has twice a window's norm, and one of ResNet's on a photograph up to 3.8.
  constexpr float kLargestRatio = 5;
  // Beyond these bounds, squares may have underflowed or overflowed.
  return faintest > 1e-30f && whole < 1e38f && whole <= kLargestRatio * kLargestRatio * faintest;
}

struct GuardLoops {
  // Whether any column is a filter that was designed and not learned: it has a zero, or one sign
  // throughout, or holds only whole numbers or short binary fractions.
  bool (*looks_designed)(const float* values, int64_t rows, int64_t stride, int64_t columns);
  // Whether any column has a peak that dwarfs many of its values.
  bool (*has_outliers)(const float* values, int64_t rows, int64_t stride, int64_t columns);
  // Gives the squared norm of each pixel's channels.
  void (*square_pixels)(float* squares, const float* const* pixels, int count, int64_t channels);
  // Adds each channel's squares over `count` adjacent pixels to its total.
  void (*square_channels)(float* totals, const float* pixels, int64_t count, int64_t channels);
};

MXLITE_DECLARE_SIMD_TABLE(GuardLoops);

}  // namespace mxlite::native
