// Reads the tuples of mxlite._backends.native.pointwise.sweep.
#pragma once

#include "native/pointwise/pass.h"
#include "python/casters.h"

namespace mxlite::python {

native::Pass ToPass(py::handle description);

// Loop number `index` of a ufunc. It is defined beside the kernel that runs such loops alone.
native::Instruction InnerLoopInstruction(py::handle ufunc, int index, DType dtype, DType operands);

}  // namespace mxlite::python
