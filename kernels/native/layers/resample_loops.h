// The vectorised loop that resamples one axis.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// An output is a weighted sum of `count` neighbours from `first` on. Of none, it is zero.
struct Taps {
  int64_t first, count;
  const float* weights;
};

struct ResampleLoops {
  // Writes `outputs` rows of `width`, each from the rows of `from` that its taps name.
  void (*combine_rows)(const Taps* taps, int64_t outputs, int64_t width, const float* from,
                       float* to);
};

MXLITE_DECLARE_SIMD_TABLE(ResampleLoops);

}  // namespace mxlite::native
