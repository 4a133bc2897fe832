// The kinds of callable that mxlite.np is made of, and the kernel behind most ufuncs.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

PyObject* NpTranspose(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords);

void BindHistogram(py::module_ module);
void BindUfunc(py::module_ module);
void BindDelegate(py::module_ module);
void BindSpelling(py::module_ module);
void BindErrorScope(py::module_ module);
void BindInnerLoop(py::module_ module);

}  // namespace mxlite::python
