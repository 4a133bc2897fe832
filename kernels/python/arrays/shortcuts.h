// The plainest calls of NumPy's cheapest functions, which cost less than lending a view would.
#pragma once

#include <string_view>

#include "python/interpreter.h"

namespace mxlite::python {

// It gives what the delegate would, or null to leave the call to it. So NumPy raises all errors.
using Shortcut = py::object (*)(std::span<PyObject* const> args, PyObject* keywords);

// Null if the delegate of that name has none.
Shortcut FindShortcut(std::string_view name);

// It comes before any shortcut runs.
void PrepareShortcuts();

}  // namespace mxlite::python
