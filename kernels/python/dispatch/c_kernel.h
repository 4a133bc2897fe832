// Kernels that call a user's C function.
#pragma once

#include "python/casters.h"

namespace mxlite::python {

void BindCKernel(py::module_ module);

}  // namespace mxlite::python
