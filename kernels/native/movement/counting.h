// The kernel for evenly spaced values.
#pragma once

#include <optional>

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

// Element `i` of `size` is `first + step * (i / repeat)`. An integer dtype truncates `first` and
// `step`. Without `first`, both are the run-time arguments. It throws if the dtype, which is
// float32, float64, int32 or int64, cannot hold a value.
Ref<Kernel> MakeCountingKernel(int64_t size, int64_t repeat, std::optional<double> first,
                               double step, DType dtype);

}  // namespace mxlite::native
