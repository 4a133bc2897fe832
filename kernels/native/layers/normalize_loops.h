// The vectorised float32 loops behind softmax, LayerNorm, L2Normalization and BatchNorm. All may
// run in place.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// Lines `begin` to `end` of an array of shape (outer, extent, inner), each along the middle axis.
struct Lines {
  int64_t extent, inner, begin, end;
  const float* from;
  float* to;
  float* spare;  // Room for one line, unless `inner` is 1.
};

// BatchNorm's coefficients for `period` adjacent elements: the means, the scales, then the betas.
struct Coefficients {
  const float* values;
  int64_t period;
};

struct NormalizeLoops {
  // Of the data times `scale`, which is finite and not zero.
  void (*softmax)(const Lines& lines, float scale);
  void (*log_softmax)(const Lines& lines, float scale);
  void (*layer_norm)(const Lines& lines, const float* gamma, const float* beta, float eps);
  // For `count` adjacent runs of `length` elements, each with the next set of coefficients.
  void (*batch_norm)(Coefficients coefficients, int64_t count, int64_t length, const float* from,
                     float* to);
  void (*l2_norm)(const Lines& lines, double eps);
};

MXLITE_DECLARE_SIMD_TABLE(NormalizeLoops);

}  // namespace mxlite::native
