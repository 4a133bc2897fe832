// Whether the user has asked, with NumPy's `errstate` or `seterr`, to hear of floating-point
// errors.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

// False until either is used in this thread or task, and while they say to ignore everything.
bool ReportsErrors();

void BindErrorState(py::module_ module);

}  // namespace mxlite::python
