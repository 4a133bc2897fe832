// The vectorised loops behind the optimizers' update operators.
#pragma once

#include <cstdint>

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"
#include "native/isa.h"

namespace mxlite::native {

// A loop chooses its precision for this many weights at a time. Threads take whole blocks, so no
// result depends on their number.
inline constexpr int64_t kUpdateBlock = 256;

// Updates elements `begin` to `end`. `from` has the weight, the gradient and the states, and `to`
// the weight and the states. Any of `to` may be the very memory of any of `from`.
using UpdateLoop = void (*)(const Scalar* arguments, const void* const* from, void* const* to,
                            int64_t begin, int64_t end);

struct UpdateLoops {
  // By the operator's name. Null if there is no such loop.
  UpdateLoop (*find)(const char* name, DType dtype);
};

MXLITE_DECLARE_SIMD_TABLE(UpdateLoops);

}  // namespace mxlite::native
