// np's commonest indices that are arrays: a mask over the leading axes, or positions on the first.
#pragma once

#include "python/arrays/ndarray.h"

namespace mxlite::python {

// Both decline all other keys, every error, and calls that the tape, a profile or a guard rail must
// see. NumPy serves those.
py::object TryGetSelection(PyObject* self, PyObject* key);
// `self` is writable.
bool TrySetSelection(PyObject* self, PyObject* key, PyObject* value);

void BindSelection(py::module_ module);

}  // namespace mxlite::python
