// A Python function of integers, recorded once on extents and then evaluated without Python.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

void BindFormula(py::module_ module);

}  // namespace mxlite::python
