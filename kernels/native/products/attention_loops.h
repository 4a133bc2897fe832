// The inner loops of attention that are its own.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// out[r * out_stride + i] is the sum over k of rows[r][k] * matrix(i, k).
struct Streamed {
  static constexpr int kMostRows = 16;

  const float* rows[kMostRows];
  int64_t row_count, depth, columns;
  const void* matrix;
  int64_t stride;
  float* out;
  int64_t out_stride;
};

struct AttentionLoops {
  struct Streams {
    void (*along_rows)(const Streamed&);     // matrix(i, k) is matrix[i * stride + k].
    void (*along_columns)(const Streamed&);  // matrix(i, k) is matrix[k * stride + i].
  };

  Streams of_float32, of_float16;
  bool (*are_finite)(const float* values, int64_t count);
};

MXLITE_DECLARE_SIMD_TABLE(AttentionLoops);

}  // namespace mxlite::native
