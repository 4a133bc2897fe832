// The loop that makes a graph's calls. mxlite/_runtime/steps.py writes its code.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

void BindSteps(py::module_ module);

}  // namespace mxlite::python
