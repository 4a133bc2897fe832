// The inner loops of matrix-vector products, which read each element once and so pack nothing.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

// Both set out[i] to the sum over k of matrix(i, k) * vector[k].
template <class T>
struct VectorLoopsOf {
  using Loop = void (*)(T* out, int64_t count, const T* matrix, int64_t stride, const T* vector,
                        int64_t depth);
  Loop along_rows;     // matrix(i, k) is matrix[i * stride + k].
  Loop along_columns;  // matrix(i, k) is matrix[k * stride + i].
};

MXLITE_DECLARE_SIMD_TABLE(VectorLoopsOf<float>);
MXLITE_DECLARE_SIMD_TABLE(VectorLoopsOf<double>);

}  // namespace mxlite::native
