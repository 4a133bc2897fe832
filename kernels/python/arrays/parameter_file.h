// The fast path of nd.load.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

void BindParameterFile(py::module_ module);

}  // namespace mxlite::python
