// The settings in force: the defaults, and what `with` blocks override in a thread or task.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

// This thread's or task's settings, as mxlite._runtime.config packs them.
uint32_t Modes();
// Whether this thread or task records its calls for autograd.
bool IsRecording();

void BindModes(py::module_ module);

}  // namespace mxlite::python
