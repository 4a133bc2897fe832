// Kernels for stacks of small triangular matrices of float32 or float64. They sum in float64.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

inline constexpr int64_t kLargestTriangle = 32;

// The Cholesky factors of `count` matrices, of which it reads the same triangle that it writes.
Ref<Kernel> Cholesky(int64_t count, int64_t size, bool is_lower, DType dtype, int threads);

// Solves T x = alpha b for `vectors` columns b of each second input, or rows if `are_rows`.
// T is a triangle of the first input, and is transposed if `flips`.
Ref<Kernel> Substitution(int64_t count, int64_t size, int64_t vectors, bool is_lower, bool flips,
                         bool are_rows, double alpha, DType dtype, int threads);

// Scales what lies below, on and above the diagonals. A factor of 0 gives 0 for any value.
Ref<Kernel> TriangleScaling(int64_t count, int64_t size, double below, double diagonal,
                            double above, DType dtype, int threads);

}  // namespace mxlite::native
