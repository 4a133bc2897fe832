// Exchange with NumPy. numpy.cc is the only file that uses its C interface.
#pragma once

#include "mxlite/array.h"
#include "python/interpreter.h"

namespace mxlite::python {

py::object ScalarType(DType dtype);
bool IsNumPyArray(PyObject* object);
// A Python or NumPy bool, integer or float.
bool IsRealNumber(PyObject* object);
bool IsNumPyInteger(PyObject* object);

py::object CopyToNumPy(const Array& array);
// A view. The storage counts as shared for as long as it, or any view of it, lives.
py::object ExportToNumPy(const Array& array);

void BindNumPy(py::module_ module);

}  // namespace mxlite::python
