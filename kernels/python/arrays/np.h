// The two kinds of callable that mxlite.np is made of, and the kernel behind most ufuncs.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

void BindUfunc(py::module_ module);
void BindDelegate(py::module_ module);
void BindInnerLoop(py::module_ module);

}  // namespace mxlite::python
