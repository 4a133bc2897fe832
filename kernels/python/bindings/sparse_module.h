// mxlite._core.sparse.
#pragma once

#include "python/casters.h"

namespace mxlite::python {

void BindSparse(py::module_ sparse);

}  // namespace mxlite::python
