// The instructions that a pass can hold. Each is made without its operands.
#pragma once

#include <string>

#include "native/pointwise/pass.h"

namespace mxlite::native {

// `name` is that of a row loop, or one of these:
//   copy                    converts from the dtype of `first`, its first operand
//   normalize               (x - mean) * scale + shift
//   spread                  repeats a value for each row along that row
//   sum, mean, max, min     give a value for each row
//   dot                     likewise, of float64 rows and a vector
//   softmax, log_softmax    of the row times `parameter`; softmax takes a length for each row too
//   layer_norm              with gamma and beta, and `parameter` as epsilon
// Throws if there is no loop for the dtypes.
Instruction MakeInstruction(const std::string& name, DType dtype, DType first, double parameter);

// An inner loop of NumPy's, by the signature that its ufuncs have.
using StridedLoop = void (*)(char** data, const intptr_t* count, const intptr_t* steps, void* own);
Instruction StridedInstruction(StridedLoop loop, void* own, DType dtype, DType operands);

// Merges each link of a chain into the one instruction that reads it, where that is a link too.
void JoinChains(Pass& pass);

}  // namespace mxlite::native
