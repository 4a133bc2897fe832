// Kernels that go through each line in order: running sums, and choosing the greatest elements.
// Their data is float32, float64, int32 or int64.
#pragma once

#include "mxlite/dtype.h"
#include "native/layers/normalize.h"

namespace mxlite::native {

// Sums of float32 are carried in float64. Integers wrap.
Ref<Kernel> MakeRunningSumKernel(AroundAxis shape, DType dtype, int threads);

// What is written of the chosen elements.
enum class Choice {
  kValues,
  kIndices,
  kBoth,
  kMask,      // Ones in their places, among zeros.
  kGradient,  // In their places the elements of a second input, which has the shape of the values.
};

// Chooses the `count` greatest of each line, or the least, in order. NaN is the greatest, and equal
// elements keep their order. `index_dtype` must hold every position.
Ref<Kernel> MakeTopKernel(AroundAxis shape, int64_t count, bool is_least, Choice choice,
                          DType dtype, DType index_dtype, int threads);

}  // namespace mxlite::native
