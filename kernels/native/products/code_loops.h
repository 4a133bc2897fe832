// Loops between floats and 8-bit codes that every int8 microkernel shares.
#pragma once

#include "native/products/tiles.h"

namespace mxlite::native {

// The greatest bits of some floats and of zero, as a signed and as an unsigned integer. So the
// first is their maximum, the second their minimum if it is negative, and NaN wins in one of them.
struct Extremes {
  int32_t as_signed = 0;
  uint32_t as_unsigned = 0;
};

struct CodeLoops {
  // Gives those of each of `count` rows.
  void (*measure)(Extremes* extremes, const float* rows, int64_t stride, int64_t count,
                  int64_t length);
  // Rounds each column of a panel to integers from -127 to 127, unless it `is_integer` already, and
  // gives its scale and its sum. A column that is not finite becomes zeros with a scale of NaN.
  void (*round_columns)(float* panel, int64_t rows, int64_t width, bool is_integer, float* scales,
                        int32_t* sums);
  // Gives (code ^ flip) - zero.
  void (*widen)(float* to, const uint8_t* codes, int64_t count, uint8_t flip, int32_t zero);
  // Gives the low byte of the nearest integer plus `zero`.
  void (*narrow)(uint8_t* codes, const float* from, int64_t count, int32_t zero);

  // The transforms of integer_winograd.h. The first makes 16 planes from 4x4 pixels of `words`
  // pairs of int16. The second makes 2x2 pixels from 16 planes of int32, in whole vectors.
  void (*spread_tile)(float* planes, int64_t plane_stride, const float* pixels, int64_t line_stride,
                      int64_t words);
  void (*gather_tile)(float* pixels, int64_t line_stride, int64_t pixel_stride, const float* planes,
                      int64_t plane_stride, int64_t count);
};

MXLITE_DECLARE_SIMD_TABLE(CodeLoops);

}  // namespace mxlite::native
