// Python's operators on np's scalars, where the machine's own answer is NumPy's.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

// Both return null for all that NumPy must decide: rare dtypes and promotions, and any result of
// which it might warn. `slot` is such as Py_nb_add, and `right` is null for a unary one.
py::object TryScalarArithmetic(int slot, PyObject* left, PyObject* right);
py::object TryScalarComparison(int comparison, PyObject* left, PyObject* right);

}  // namespace mxlite::python
